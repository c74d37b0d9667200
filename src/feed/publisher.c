/*
 * publisher.c
 *		Ask a feed's source about its publication, its tables and its slot.
 */
#include "postgres.h"

#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "common/compat.h"
#include "feed/process.h"
#include "feed/publisher.h"
#include "value/codec.h"

#define OLDEST_SOURCE 120000
#define CONNECT_SECONDS 10
#define SLOT_RELEASE_MILLISECONDS 10000
#define SLOT_POLL_MILLISECONDS 10

#define WAL_END                                                                        \
	"CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END"

/* In the order of the query for tables. */
typedef enum TableField
{
	TABLE_OID,
	TABLE_SCHEMA,
	TABLE_NAME,
	TABLE_IS_PARTITIONED,
	TABLE_IDENTITY_IS_ROW,
	TABLE_FILTER,
	COLUMN_NAME,
	COLUMN_TYPE,
	COLUMN_IS_IDENTITY,
	COLUMN_IS_GENERATED
} TableField;

HaulRemote *
haul_publisher_connect(const HaulFeed *feed, bool replicates, MemoryContext memory)
{
	return haul_remote_connect(
		&(HaulRemoteRequest){feed->server, haul_feed_owner(feed),
							 psprintf("pg_haul feed %s", feed->name), replicates,
							 CONNECT_SECONDS, haul_process_pulse},
		memory);
}

static bool
is_true(const PGresult *result, int row, int field)
{
	return PQgetvalue(result, row, field)[0] == 't';
}

static XLogRecPtr
lsn_of(const PGresult *result, int field)
{
	return PQgetisnull(result, 0, field) ?
			   InvalidXLogRecPtr :
			   DatumGetLSN(DirectFunctionCall1(
				   pg_lsn_in, CStringGetDatum(PQgetvalue(result, 0, field))));
}

void
haul_publisher_check(HaulRemote *remote, const HaulFeed *feed)
{
	const PGresult *result;

	if (haul_remote_version(remote) < OLDEST_SOURCE)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("server \"%s\" is older than PostgreSQL %d",
							   feed->server, OLDEST_SOURCE / 10000)));

	result = haul_remote_run(
		remote, psprintf("SELECT current_setting('wal_level') = 'logical', "
						 "EXISTS (SELECT FROM pg_publication WHERE pubname = %s)",
						 quote_literal_cstr(feed->publication)));
	if (!is_true(result, 0, 0))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("server \"%s\" cannot decode its changes", feed->server),
						errhint("Set its wal_level to \"logical\", and restart it.")));
	if (!is_true(result, 0, 1))
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_OBJECT),
			 errmsg("server \"%s\" has no publication \"%s\"", feed->server,
					feed->publication),
			 errhint(
				 "Run CREATE PUBLICATION there, in the database that the server's options name.")));
}

HaulSlot
haul_publisher_slot(HaulRemote *remote, const HaulFeed *feed)
{
	const PGresult *result = haul_remote_run(
		remote, psprintf("SELECT active, restart_lsn, confirmed_flush_lsn, " WAL_END
						 " FROM pg_replication_slots WHERE slot_name = %s",
						 quote_literal_cstr(feed->slot)));

	if (PQntuples(result) == 0)
		return (HaulSlot){0};
	return (HaulSlot){true, is_true(result, 0, 0), lsn_of(result, 1), lsn_of(result, 2),
					  lsn_of(result, 3)};
}

HaulSlot
haul_publisher_idle_slot(HaulRemote *remote, const HaulFeed *feed)
{
	TimestampTz start = GetCurrentTimestamp();
	HaulSlot slot;

	while ((slot = haul_publisher_slot(remote, feed)).is_active)
	{
		if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(),
									   SLOT_RELEASE_MILLISECONDS))
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_IN_USE),
				 errmsg("replication slot \"%s\" of server \"%s\" is in use",
						feed->slot, feed->server),
				 errhint("A copy of this database may have the same feed running.")));
		WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, SLOT_POLL_MILLISECONDS,
				  PG_WAIT_EXTENSION);
	}
	return slot;
}

void
haul_publisher_drop_slot(HaulRemote *remote, const HaulFeed *feed)
{
	if (haul_publisher_idle_slot(remote, feed).exists)
		haul_remote_run(remote, psprintf("SELECT pg_drop_replication_slot(%s)",
										 quote_literal_cstr(feed->slot)));
}

static char *
name_temporary_slot(HaulRemote *remote)
{
	return psprintf("pg_haul_temp_%s",
					haul_remote_value(remote, "SELECT pg_backend_pid()"));
}

XLogRecPtr
haul_publisher_create_slot(HaulRemote *remote, const HaulFeed *feed, bool for_copy,
						   bool is_temporary)
{
	char *name = is_temporary ? name_temporary_slot(remote) : feed->slot;

	if (for_copy)
		haul_remote_run(remote, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ");
	return lsn_of(
		haul_remote_run(
			remote, psprintf("CREATE_REPLICATION_SLOT %s %s LOGICAL pgoutput %s",
							 quote_identifier(name), is_temporary ? "TEMPORARY" : "",
							 for_copy ? "USE_SNAPSHOT" : "NOEXPORT_SNAPSHOT")),
		1);
}

void
haul_publisher_keep_slot(HaulRemote *remote, const HaulFeed *feed)
{
	haul_remote_run(
		remote, psprintf("SELECT pg_copy_logical_replication_slot('%s', %s, false)",
						 name_temporary_slot(remote), quote_literal_cstr(feed->slot)));
}

/* What is not flushed may be a commit.  Committing an ID of our own gets it flushed. */
XLogRecPtr
haul_publisher_mark(HaulRemote *remote)
{
	return lsn_of(
		haul_remote_run(
			remote,
			"SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
			"WHEN pg_current_wal_insert_lsn() <= pg_current_wal_flush_lsn() THEN pg_current_wal_flush_lsn() "
			"WHEN txid_current() > 0 THEN pg_current_wal_insert_lsn() END"),
		0);
}

/* Each ID is given the epoch that brings it nearest to the source's next. */
Bitmapset *
haul_publisher_rolled_back(HaulRemote *remote, const List *xids)
{
	Bitmapset *places = NULL;
	const PGresult *result;
	StringInfoData query;
	ListCell *cell;

	initStringInfo(&query);
	appendStringInfoString(&query, "SELECT place - 1 FROM unnest('{");
	foreach(cell, xids)
		appendStringInfo(&query, "%s%u", cell != list_head(xids) ? "," : "",
						 lfirst_oid(cell));
	appendStringInfoString(
		&query,
		"}'::bigint[]) WITH ORDINALITY AS x (id, place), txid_snapshot_xmax(txid_current_snapshot()) AS latest "
		"WHERE txid_status(id + ((latest - id + 2147483648) >> 32 << 32)) = 'aborted'");

	result = haul_remote_run(remote, query.data);
	for (int row = 0; row < PQntuples(result); row++)
		places = bms_add_member(places, pg_strtoint32(PQgetvalue(result, row, 0)));
	return places;
}

static char *
query_for_tables(const HaulRemote *remote, const HaulFeed *feed)
{
	int version = haul_remote_version(remote);

	return psprintf(
		"SELECT c.oid, p.schemaname, p.tablename, c.relkind = 'p', c.relreplident = 'f', %s, a.attname, a.atttypid, "
		"c.relreplident = 'f' OR EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND a.attnum = ANY (i.indkey[:i.indnkeyatts - 1]) "
		"AND CASE c.relreplident WHEN 'd' THEN i.indisprimary ELSE i.indisreplident END), a.attgenerated <> '' "
		"FROM pg_publication_tables p JOIN pg_namespace n ON n.nspname = p.schemaname "
		"JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = p.tablename "
		"JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped %s %s "
		"WHERE p.pubname = %s ORDER BY c.oid, a.attnum",
		version >= 150000 ? "p.rowfilter" : "NULL",
		version >= 150000 ? "AND a.attname = ANY (p.attnames)" : "",
		version < 180000 ? "AND a.attgenerated = ''" : "",
		quote_literal_cstr(feed->publication));
}

static HaulPublished *
read_table(const PGresult *result, int first, int count, HaulShapes *shapes)
{
	HaulPublished *table = palloc(sizeof(HaulPublished));
	bool has_filter = !PQgetisnull(result, first, TABLE_FILTER);
	bool is_partitioned = is_true(result, first, TABLE_IS_PARTITIONED);
	StringInfoData description;

	table->is_whole = !has_filter && !is_partitioned;
	initStringInfo(&description);
	haul_shape_describe(
		&description, PQgetvalue(result, first, TABLE_SCHEMA),
		PQgetvalue(result, first, TABLE_NAME),
		(HaulShapeTraits){.source = atooid(PQgetvalue(result, first, TABLE_OID)),
						  .is_complete = true,
						  .identity_is_row =
							  is_true(result, first, TABLE_IDENTITY_IS_ROW)});

	for (int row = first; row < first + Min(count, HAUL_MAX_SOURCE_COLUMNS); row++)
	{
		haul_shape_describe_column(
			&description, (HaulShapeColumn){PQgetvalue(result, row, COLUMN_NAME),
											is_true(result, row, COLUMN_IS_IDENTITY),
											haul_shape_portable_type(atooid(PQgetvalue(
												result, row, COLUMN_TYPE)))});
		table->is_whole &= !is_true(result, row, COLUMN_IS_GENERATED);
	}

	table->shape = haul_shapes_add(shapes, &description);
	table->rows = psprintf("%s%s%s%s", is_partitioned ? "" : "ONLY ",
						   haul_shape_name(table->shape), has_filter ? " WHERE " : "",
						   PQgetvalue(result, first, TABLE_FILTER));
	return table;
}

List *
haul_publisher_tables(HaulRemote *remote, const HaulFeed *feed, HaulShapes *shapes)
{
	const PGresult *result = haul_remote_run(remote, query_for_tables(remote, feed));
	List *tables = NIL;
	int count;

	for (int first = 0; first < PQntuples(result); first += count)
	{
		for (count = 1; first + count < PQntuples(result) &&
						strcmp(PQgetvalue(result, first, TABLE_OID),
							   PQgetvalue(result, first + count, TABLE_OID)) == 0;)
			count++;
		tables = lappend(tables, read_table(result, first, count, shapes));
	}
	return tables;
}

/* Not with LOCK, for which rights on some columns are not enough. */
void
haul_publisher_lock(HaulRemote *remote, const HaulPublished *table)
{
	haul_remote_run(remote, psprintf("SELECT FROM %s LIMIT 0", table->rows));
}

void
haul_publisher_begin_rows(HaulRemote *remote, const HaulPublished *table)
{
	StringInfoData query;

	initStringInfo(&query);
	for (int i = 0; i < table->shape->ncolumns; i++)
		appendStringInfo(&query, "%s %s", i == 0 ? "SELECT" : ",",
						 quote_identifier(table->shape->columns[i].name));
	appendStringInfo(&query, " FROM %s", table->rows);
	haul_remote_begin_rows(remote, query.data);
}

bool
haul_publisher_next_row(HaulRemote *remote, const HaulPublished *table,
						HaulEntry *entry, StringInfo body)
{
	const PGresult *row = haul_remote_next_row(remote);

	if (row == NULL)
		return false;

	resetStringInfo(body);
	haul_body_add_tuple(body, HAUL_TAG_NEW, PQnfields(row));
	for (int i = 0; i < PQnfields(row); i++)
		haul_body_add_cell(
			body, (HaulCell){PQgetisnull(row, 0, i) ? HAUL_CELL_NULL : HAUL_CELL_STRING,
							 PQgetlength(row, 0, i), PQgetvalue(row, 0, i)});
	enlargeStringInfo(body, HAUL_TEXT_PADDING);
	*entry = (HaulEntry){.body_len = body->len,
						 .kind = HAUL_ENTRY_INSERT,
						 .shape = table->shape->number};
	return true;
}
