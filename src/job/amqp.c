/*
 * amqp.c
 *		Receive messages by AMQP 1.0.
 *
 * Qpid Proton speaks the protocol, but is given no socket and no thread: we move its
 * bytes, so that every wait is on the latch.
 */
#include "postgres.h"

#include "job/amqp.h"

#ifdef HAUL_WITH_PROTON

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <proton/condition.h>
#include <proton/connection.h>
#include <proton/connection_driver.h>
#include <proton/delivery.h>
#include <proton/link.h>
#include <proton/sasl.h>
#include <proton/session.h>
#include <proton/ssl.h>
#include <proton/transport.h>

#include "common/ip.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "common/settings.h"
#include "feed/process.h"
#include "value/charset.h"

#define CONNECT_MILLISECONDS 10000
#define RECONNECT_MILLISECONDS 1000
#define SILENCE_MILLISECONDS 60000
#define TICK_MILLISECONDS 500
#define MAX_REASON_BYTES 500

struct HaulAmqp
{
	const HaulBroker *broker;
	const char *address;
	int window;
	pn_ssl_domain_t *tls;

	pgsocket socket; /* if it is invalid, so is the rest */
	pn_connection_driver_t driver;
	pn_link_t *link;
	pn_delivery_t **unaccepted;
	int nunaccepted;

	char trouble[MAX_REASON_BYTES]; /* why the connection was lost, or "" */
	bool is_refused;				/* would another fare no better? */
	TimestampTz next_attempt;
};

/* The first reason is the one that counts. */
static void
note_trouble(HaulAmqp *amqp, const char *reason)
{
	if (amqp->trouble[0] == '\0')
		strlcpy(amqp->trouble, reason, sizeof(amqp->trouble));
}

static void
note_condition(HaulAmqp *amqp, pn_condition_t *condition)
{
	const char *name = pn_condition_get_name(condition);
	const char *description = pn_condition_get_description(condition);

	if (name == NULL)
	{
		note_trouble(amqp, "the broker has closed the connection");
		return;
	}
	amqp->is_refused |= strcmp(name, "amqp:unauthorized-access") == 0;
	note_trouble(amqp,
				 psprintf("%s (%s)", description != NULL ? description : "", name));
}

static void
report_trouble(const HaulAmqp *amqp, int level)
{
	ereport(level,
			(errcode(amqp->is_refused ? ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION :
										ERRCODE_CONNECTION_FAILURE),
			 errmsg("could not receive from \"%s\" on broker \"%s\": %s", amqp->address,
					amqp->broker->name,
					haul_charset_printable(amqp->trouble, (int) strlen(amqp->trouble),
										   MAX_REASON_BYTES)),
			 level < ERROR ? errdetail("The trickle will keep trying.") : 0));
}

static void
wait_for_socket(pgsocket socket, int events, TimestampTz deadline)
{
	long timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);

	WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH | events,
					  socket, Min(timeout, TICK_MILLISECONDS), PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	haul_process_pulse();
}

/* Moving bytes */

static void
handle_events(HaulAmqp *amqp)
{
	pn_event_t *event;

	while ((event = pn_connection_driver_next_event(&amqp->driver)) != NULL)
	{
		pn_event_type_t type = pn_event_type(event);

		if (type == PN_LINK_REMOTE_CLOSE || type == PN_LINK_REMOTE_DETACH)
			note_condition(amqp, pn_link_remote_condition(pn_event_link(event)));
		else if (type == PN_SESSION_REMOTE_CLOSE)
			note_condition(amqp, pn_session_remote_condition(pn_event_session(event)));
		else if (type == PN_CONNECTION_REMOTE_CLOSE)
			note_condition(amqp,
						   pn_connection_remote_condition(amqp->driver.connection));
		else if (type == PN_TRANSPORT_ERROR || type == PN_TRANSPORT_CLOSED)
			note_condition(amqp, pn_transport_condition(amqp->driver.transport));
	}
}

static void
note_socket_error(HaulAmqp *amqp)
{
	if (errno != EAGAIN && errno != EINTR)
		note_trouble(amqp, strerror(errno));
}

/* Returns false if some is left. */
static bool
send_output(HaulAmqp *amqp)
{
	for (;;)
	{
		pn_bytes_t output = pn_connection_driver_write_buffer(&amqp->driver);
		ssize_t count =
			output.size > 0 ? send(amqp->socket, output.start, output.size, 0) : 0;

		if (count < 0)
			note_socket_error(amqp);
		if (count <= 0)
			return output.size == 0;
		pn_connection_driver_write_done(&amqp->driver, count);
	}
}

/* Reads once, or waits for that, though not past the deadline. */
static void
exchange(HaulAmqp *amqp, TimestampTz deadline)
{
	pn_rwbytes_t space = pn_connection_driver_read_buffer(&amqp->driver);
	ssize_t count =
		space.size > 0 ? recv(amqp->socket, space.start, space.size, 0) : -1;
	bool is_sent;

	if (count > 0)
		pn_connection_driver_read_done(&amqp->driver, count);
	else if (count == 0)
		pn_connection_driver_read_close(&amqp->driver);
	else if (space.size > 0)
		note_socket_error(amqp);

	pn_transport_tick(amqp->driver.transport, GetCurrentTimestamp() / 1000);
	handle_events(amqp);
	is_sent = send_output(amqp);
	CHECK_FOR_INTERRUPTS();
	if (count < 0 && amqp->trouble[0] == '\0')
		wait_for_socket(amqp->socket,
						WL_SOCKET_READABLE | (is_sent ? 0 : WL_SOCKET_WRITEABLE),
						deadline);
}

/* Connecting */

/* Returns 0, or what went wrong as an errno. */
static int
connect_socket(pgsocket socket, const struct addrinfo *address, TimestampTz deadline)
{
	if (!pg_set_noblock(socket))
		return errno;
	while (connect(socket, address->ai_addr, address->ai_addrlen) != 0 &&
		   errno != EISCONN)
	{
		if (errno != EINPROGRESS && errno != EALREADY && errno != EINTR)
			return errno;
		if (GetCurrentTimestamp() >= deadline)
			return ETIMEDOUT;
		wait_for_socket(socket, WL_SOCKET_WRITEABLE, deadline);
	}
	return 0;
}

static void
open_socket(HaulAmqp *amqp)
{
	struct addrinfo hints = {.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
	struct addrinfo *addresses = NULL;
	int error =
		pg_getaddrinfo_all(amqp->broker->host, amqp->broker->port, &hints, &addresses);

	if (error != 0)
	{
		note_trouble(amqp, gai_strerror(error));
		return;
	}

	for (const struct addrinfo *address = addresses;
		 address != NULL && amqp->socket == PGINVALID_SOCKET;
		 address = address->ai_next)
	{
		pgsocket candidate = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

		error = candidate == PGINVALID_SOCKET ?
					errno :
					connect_socket(candidate, address,
								   TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
															   CONNECT_MILLISECONDS));
		if (error == 0)
			amqp->socket = candidate;
		else if (candidate != PGINVALID_SOCKET)
			close(candidate);
	}
	pg_freeaddrinfo_all(hints.ai_family, addresses);
	if (error != 0)
		note_trouble(amqp, strerror(error));
}

static void
open_link(HaulAmqp *amqp)
{
	const HaulBroker *broker = amqp->broker;
	pn_connection_t *connection = pn_connection();
	pn_transport_t *transport = pn_transport();
	pn_session_t *session;

	if (pn_connection_driver_init(&amqp->driver, connection, transport) != 0)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));

	pn_connection_set_container(connection, psprintf("pg_haul-%d-" INT64_FORMAT,
													 MyProcPid, GetCurrentTimestamp()));
	pn_connection_set_hostname(
		connection, broker->virtual_host != NULL ? broker->virtual_host : broker->host);
	if (broker->user != NULL)
	{
		pn_connection_set_user(connection, broker->user);
		pn_connection_set_password(connection, broker->password);
	}

	/* No others, which could log in with the credentials of the server's own user. */
	pn_sasl_allowed_mechs(pn_sasl(transport),
						  broker->user != NULL ? "PLAIN" : "ANONYMOUS");
	pn_sasl_set_allow_insecure_mechs(pn_sasl(transport), true);
	if (amqp->tls != NULL &&
		(pn_ssl_init(pn_ssl(transport), amqp->tls, NULL) != 0 ||
		 pn_ssl_set_peer_hostname(pn_ssl(transport), broker->host) != 0))
		ereport(ERROR,
				(errcode(ERRCODE_CONNECTION_FAILURE), errmsg("could not start TLS")));
	pn_transport_set_idle_timeout(transport, SILENCE_MILLISECONDS);

	pn_connection_open(connection);
	session = pn_session(connection);
	pn_session_open(session);
	amqp->link = pn_receiver(session, "pg_haul");
	pn_terminus_set_address(pn_link_source(amqp->link), amqp->address);
	pn_link_set_snd_settle_mode(amqp->link, PN_SND_UNSETTLED);
	pn_link_open(amqp->link);
	pn_link_flow(amqp->link, amqp->window);
	handle_events(amqp);
}

static void
disconnect(HaulAmqp *amqp)
{
	if (amqp->socket != PGINVALID_SOCKET)
	{
		pn_connection_driver_destroy(&amqp->driver);
		close(amqp->socket);
	}
	amqp->socket = PGINVALID_SOCKET;
	amqp->nunaccepted = 0;
	amqp->next_attempt =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RECONNECT_MILLISECONDS);
}

/* A broker that refuses a link opens it with no source, and then says why. */
static bool
is_attached(const HaulAmqp *amqp)
{
	return (pn_link_state(amqp->link) & PN_REMOTE_ACTIVE) != 0 &&
		   pn_terminus_get_type(pn_link_remote_source(amqp->link)) != PN_UNSPECIFIED;
}

static bool
try_connecting(HaulAmqp *amqp)
{
	TimestampTz deadline;

	amqp->trouble[0] = '\0';
	open_socket(amqp);
	if (amqp->socket != PGINVALID_SOCKET)
		open_link(amqp);

	deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CONNECT_MILLISECONDS);
	while (amqp->trouble[0] == '\0' && !is_attached(amqp))
	{
		exchange(amqp, deadline);
		if (GetCurrentTimestamp() >= deadline)
			note_trouble(amqp, strerror(ETIMEDOUT));
	}
	if (amqp->trouble[0] != '\0')
		disconnect(amqp);
	return amqp->trouble[0] == '\0';
}

static pn_ssl_domain_t *
configure_tls(const HaulBroker *broker)
{
	pn_ssl_domain_t *tls = pn_ssl_domain(PN_SSL_MODE_CLIENT);

	if (tls == NULL ||
		(broker->ca_file != NULL &&
		 pn_ssl_domain_set_trusted_ca_db(tls, broker->ca_file) != 0) ||
		pn_ssl_domain_set_peer_authentication(tls, PN_SSL_VERIFY_PEER_NAME, NULL) != 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_CONFIG_FILE_ERROR),
			 errmsg("could not set up TLS for broker \"%s\"", broker->name),
			 errhint("Check the option \"ca_file\", and that Qpid Proton has TLS.")));
	return tls;
}

HaulAmqp *
haul_amqp_open(const HaulBroker *broker, const char *address, int window)
{
	HaulAmqp *amqp = palloc(sizeof(HaulAmqp));

	*amqp = (HaulAmqp){.broker = broker,
					   .address = address,
					   .window = window,
					   .tls = broker->uses_tls ? configure_tls(broker) : NULL,
					   .socket = PGINVALID_SOCKET,
					   .unaccepted = palloc(sizeof(pn_delivery_t *) * window)};
	if (!try_connecting(amqp))
		report_trouble(amqp, ERROR);
	return amqp;
}

/* Messages */

static bool
has_property(const HaulAmqp *amqp, const char *name, const char *prefix)
{
	pn_data_t *properties = pn_connection_remote_properties(amqp->driver.connection);
	pn_bytes_t value;

	pn_data_rewind(properties);
	if (!pn_data_next(properties) || !pn_data_enter(properties) ||
		!pn_data_lookup(properties, name))
		return false;
	value = pn_data_get_bytes(properties);
	return value.size >= strlen(prefix) &&
		   memcmp(value.start, prefix, strlen(prefix)) == 0;
}

/* It reverses those that are sent to it by AMQP 1.0, and nothing shows which were. */
static void
check_broker_keeps_order(const HaulAmqp *amqp)
{
	if (has_property(amqp, "product", "RabbitMQ") &&
		has_property(amqp, "version", "3."))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("a message on \"%s\" has several data sections", amqp->address),
				 errdetail("RabbitMQ 3 does not keep them in order."),
				 errhint("Remove it, and send its bytes as one section.")));
}

/* NULL unless one has come whole. */
static HaulMessage *
take_message(HaulAmqp *amqp)
{
	pn_delivery_t *delivery;
	HaulMessage *message;
	Size size;
	char *encoded;

	while ((delivery = pn_link_current(amqp->link)) != NULL &&
		   pn_delivery_aborted(delivery))
	{
		pn_delivery_settle(delivery);
		pn_link_flow(amqp->link, 1);
	}
	if (delivery == NULL || amqp->nunaccepted == amqp->window)
		return NULL;

	size = pn_delivery_pending(delivery);
	if (size > (Size) haul_max_record_size * 1024)
		ereport(
			ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg(
				 "a message on \"%s\" is longer than pg_haul.max_record_size (%d kB)",
				 amqp->address, haul_max_record_size)));
	if (pn_delivery_partial(delivery))
		return NULL;

	encoded = palloc(size);
	pn_link_recv(amqp->link, encoded, size);
	pn_link_advance(amqp->link);
	amqp->unaccepted[amqp->nunaccepted++] = delivery;

	message = haul_amqp_message_read(encoded, size, amqp->address);
	pfree(encoded);
	if (message->nsections > 1)
		check_broker_keeps_order(amqp);
	return message;
}

static void
recover(HaulAmqp *amqp, TimestampTz deadline)
{
	if (amqp->is_refused)
		report_trouble(amqp, ERROR);
	if (amqp->socket != PGINVALID_SOCKET)
	{
		report_trouble(amqp, WARNING);
		disconnect(amqp);
	}
	else if (GetCurrentTimestamp() >= amqp->next_attempt)
		try_connecting(amqp);
	else
		wait_for_socket(PGINVALID_SOCKET, 0, Min(deadline, amqp->next_attempt));
}

HaulMessage *
haul_amqp_receive(HaulAmqp *amqp, TimestampTz deadline)
{
	for (;;)
	{
		bool has_trouble = amqp->trouble[0] != '\0';
		HaulMessage *message = has_trouble ? NULL : take_message(amqp);

		if (message != NULL || GetCurrentTimestamp() >= deadline)
			return message;
		if (has_trouble)
			recover(amqp, deadline);
		else
			exchange(amqp, deadline);
	}
}

void
haul_amqp_accept(HaulAmqp *amqp)
{
	if (amqp->nunaccepted == 0)
		return;
	for (int i = 0; i < amqp->nunaccepted; i++)
	{
		pn_delivery_update(amqp->unaccepted[i], PN_ACCEPTED);
		pn_delivery_settle(amqp->unaccepted[i]);
	}
	pn_link_flow(amqp->link, amqp->nunaccepted);
	amqp->nunaccepted = 0;
	send_output(amqp);
}

void
haul_amqp_close(HaulAmqp *amqp)
{
	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CONNECT_MILLISECONDS);

	if (amqp->trouble[0] != '\0')
		report_trouble(amqp, ERROR);

	/* The broker's answer shows that it has had all that was accepted. */
	pn_connection_close(amqp->driver.connection);
	while (amqp->trouble[0] == '\0' && GetCurrentTimestamp() < deadline)
		exchange(amqp, deadline);
	disconnect(amqp);
}

#else /* HAUL_WITH_PROTON */

HaulAmqp *
haul_amqp_open(const HaulBroker *broker, const char *address, int window)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("this build of pg_haul cannot receive from a queue"),
			 errhint("Install the headers of Qpid Proton C, and build it again.")));
}

HaulMessage *
haul_amqp_receive(HaulAmqp *amqp, TimestampTz deadline)
{
	pg_unreachable();
}

void
haul_amqp_accept(HaulAmqp *amqp)
{
	pg_unreachable();
}

void
haul_amqp_close(HaulAmqp *amqp)
{
	pg_unreachable();
}

#endif /* HAUL_WITH_PROTON */
