/*
 * broker.h
 *		Where a message broker is, and how to log in: a server of the wrapper haul_amqp.
 */
#ifndef HAUL_BROKER_H
#define HAUL_BROKER_H

typedef struct HaulBroker
{
	const char *name;
	const char *host;
	const char *port;
	const char *virtual_host; /* or NULL */
	bool uses_tls;
	const char *ca_file; /* NULL for the system's */
	const char *user;	 /* NULL for none */
	const char *password;
} HaulBroker;

/* For the current user, who needs USAGE on it and a user mapping. */
extern HaulBroker *haul_broker_find(const char *name);

#endif /* HAUL_BROKER_H */
