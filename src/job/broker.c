/*
 * broker.c
 *		Where a message broker is, and how to log in: a server of the wrapper haul_amqp.
 *
 * So it is a superuser who decides what can be connected to, and passwords are kept
 * where the server hides them.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "common/names.h"
#include "job/broker.h"

#define WRAPPER "haul_amqp"
#define PLAIN_PORT "5672"
#define TLS_PORT "5671"

typedef enum ServerOption
{
	OPTION_HOST,
	OPTION_PORT,
	OPTION_VIRTUAL_HOST,
	OPTION_TLS,
	OPTION_CA_FILE
} ServerOption;

static const char *const server_options[] = {"host", "port",	"virtual_host",
											 "tls",	 "ca_file", NULL};
static const char *const mapping_options[] = {"user", "password", NULL};

PG_FUNCTION_INFO_V1(haul_amqp_validator);

static void
read_server_options(HaulBroker *broker, const List *options)
{
	const ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		switch (
			(ServerOption) haul_names_choose("option", option->defname, server_options))
		{
			case OPTION_HOST:
				broker->host = defGetString(option);
				break;
			case OPTION_PORT:
				broker->port = defGetString(option);
				break;
			case OPTION_VIRTUAL_HOST:
				broker->virtual_host = defGetString(option);
				break;
			case OPTION_TLS:
				broker->uses_tls = defGetBoolean(option);
				break;
			case OPTION_CA_FILE:
				broker->ca_file = defGetString(option);
				break;
		}
	}

	if (broker->host == NULL)
		haul_argument_refuse("a server of " WRAPPER " needs the option \"host\"");
	if (broker->ca_file != NULL && !broker->uses_tls)
		haul_argument_refuse("the option \"ca_file\" needs \"tls\"");
	if (broker->port == NULL)
		broker->port = broker->uses_tls ? TLS_PORT : PLAIN_PORT;
	if (broker->port[strspn(broker->port, "0123456789")] != '\0' ||
		strtol(broker->port, NULL, 10) < 1 ||
		strtol(broker->port, NULL, 10) > PG_UINT16_MAX)
		haul_argument_refuse("the option \"port\" must be between 1 and 65535");
}

static void
read_mapping_options(HaulBroker *broker, const List *options)
{
	const ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (haul_names_choose("option", option->defname, mapping_options) == 0)
			broker->user = defGetString(option);
		else
			broker->password = defGetString(option);
	}
	if ((broker->user == NULL) != (broker->password == NULL))
		haul_argument_refuse("the options \"user\" and \"password\" go together");
}

Datum
haul_amqp_validator(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	HaulBroker broker = {0};

	if (PG_GETARG_OID(1) == ForeignServerRelationId)
		read_server_options(&broker, options);
	else if (PG_GETARG_OID(1) == UserMappingRelationId)
		read_mapping_options(&broker, options);
	else if (options != NIL)
		haul_argument_refuse("only the servers and user mappings of " WRAPPER
							 " have options");
	PG_RETURN_VOID();
}

HaulBroker *
haul_broker_find(const char *name)
{
	const ForeignServer *server = GetForeignServerByName(name, false);
	AclResult result = haul_compat_check_server_usage(server->serverid, GetUserId());
	HaulBroker *broker = palloc0(sizeof(HaulBroker));

	if (strcmp(GetForeignDataWrapper(server->fdwid)->fdwname, WRAPPER) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a server of the wrapper " WRAPPER, name)));
	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_FOREIGN_SERVER, name);

	broker->name = server->servername;
	read_server_options(broker, server->options);
	read_mapping_options(broker,
						 GetUserMapping(GetUserId(), server->serverid)->options);
	return broker;
}
