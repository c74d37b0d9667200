/*
 * client.h
 *		Exchange data with the client, by the protocol of COPY.
 */
#ifndef HAUL_CLIENT_H
#define HAUL_CLIENT_H

#include "lib/stringinfo.h"

/*
 * Asks the client for data.  The result holds the message being read.  Unless that is
 * binary, psql sends it by lines, and drops the rest of one that has a zero byte.
 */
extern StringInfo haul_client_begin(bool is_binary);

/* Reads at most size bytes; returns 0 once the client has sent all. */
extern int haul_client_read(StringInfo message, char *buffer, int size);

/* Gives the client the answer to its data, and lets the outer query go on. */
extern void haul_client_end(uint64 rows);

/* The same three steps for data that goes to the client. */
extern void haul_client_begin_output(bool is_binary, int ncolumns);
extern void haul_client_write(const char *bytes, int len);
extern void haul_client_end_output(uint64 rows);

#endif /* HAUL_CLIENT_H */
