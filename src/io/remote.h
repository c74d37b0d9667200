/*
 * remote.h
 *		A connection to another PostgreSQL server, by a server of postgres_fdw.
 *
 * Every wait can be interrupted.  An error over there is raised here with its SQLSTATE,
 * and trouble with the connection has one of class 08.
 */
#ifndef HAUL_REMOTE_H
#define HAUL_REMOTE_H

#include "libpq-fe.h"

#include "lib/stringinfo.h"

typedef struct HaulRemoteRequest
{
	const char *server;
	Oid role; /* whose user mapping it takes */
	const char *application;
	bool replicates;
	int timeout;		   /* in seconds, to connect, unless the server has its own */
	void (*on_wait)(void); /* if set, called at least each second */
} HaulRemoteRequest;

typedef struct HaulRemote HaulRemote;

/* It needs a transaction to connect, and is closed with "memory" at the latest. */
extern HaulRemote *haul_remote_connect(const HaulRemoteRequest *request,
									   MemoryContext memory);
extern void haul_remote_close(HaulRemote *remote);

/* For a connection that stays its owner's.  It lasts as long as the current context. */
extern HaulRemote *haul_remote_borrow(PGconn *connection, const char *server);
extern int haul_remote_version(const HaulRemote *remote);

/*
 * The result is good until the next statement.  For a copy, it says only that it began.
 */
extern const PGresult *haul_remote_run(HaulRemote *remote, const char *statement);

/* The first value of the result, or NULL. */
extern char *haul_remote_value(HaulRemote *remote, const char *query);

/* For a result of any length.  Each row is good until the next; NULL is the end. */
extern void haul_remote_begin_rows(HaulRemote *remote, const char *query);
extern const PGresult *haul_remote_next_row(HaulRemote *remote);

/* The result has the query's columns, and no rows. */
extern const PGresult *haul_remote_describe(HaulRemote *remote, const char *query);

/* Copies */

/* Unlike haul_remote_run(), it does not wait for the copy to begin. */
extern void haul_remote_begin_copy(HaulRemote *remote, const char *statement);

typedef enum HaulReceipt
{
	HAUL_RECEIVED_MESSAGE,
	HAUL_RECEIVED_NOTHING_YET,
	HAUL_RECEIVED_END
} HaulReceipt;

/* It does not wait.  The message is good until the next. */
extern HaulReceipt haul_remote_receive(HaulRemote *remote, StringInfo message);

/* If the connection is lost, that is reported by the next haul_remote_receive(). */
extern void haul_remote_send(HaulRemote *remote, const StringInfoData *message);

/* Until there may be something to receive, the latch is set, or a second has passed. */
extern void haul_remote_wait(HaulRemote *remote);

/* A HaulReadFunction for a copy.  It waits. */
extern int haul_remote_read(void *remote, char *buffer, int size);

/* A COPY FROM STDIN, on a borrowed connection.  Each returns once all has been sent. */
extern void haul_remote_begin_put(HaulRemote *remote, const char *statement);
extern void haul_remote_put(HaulRemote *remote, const char *data, int len);
extern void haul_remote_end_put(HaulRemote *remote);

/* The result may be an error, which haul_remote_check() then raises. */
extern const PGresult *haul_remote_await_put(HaulRemote *remote);
extern void haul_remote_check(const HaulRemote *remote);

#endif /* HAUL_REMOTE_H */
