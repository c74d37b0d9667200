/*
 * info.c
 *		Index information files: a load's sorted keys, kept for a later build.
 *
 * A file is a header, the extents that the load stored, a run of keys, and a trailer,
 * all in the server's byte order.  It is named DATABASE.XID.RANDOM, after the load's
 * database and transaction.  It is never synced: losing one costs only a scan.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xact.h"
#include "port/pg_crc32c.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "common/compat.h"
#include "common/names.h"
#include "index/info.h"

#define DIRECTORY "pg_haul"
#define MAGIC "HAULKEYS"
#define FORMAT_VERSION 1

typedef struct Header
{
	char magic[8];
	uint32 version;
	Oid index;
	Oid table_storage; /* which a rewrite of the table changes */
	TransactionId xid;
	CommandId command;
	uint32 extents_size;
} Header;

typedef struct Trailer
{
	pg_crc32c checksum; /* of all that comes before it */
} Trailer;

typedef struct ListedFile
{
	char *name;
	Oid database;
	TransactionId xid;
} ListedFile;

/* Paths to remove when the transaction ends, in TopTransactionContext. */
static List *doomed_by_commit = NIL;
static List *doomed_by_abort = NIL;

static void
at_transaction_end(XactEvent event, void *unused)
{
	ListCell *cell;

	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT &&
		event != XACT_EVENT_PREPARE)
		return;

	/* Whatever is missed here, the next load or build finds unused. */
	foreach(cell, event == XACT_EVENT_COMMIT ? doomed_by_commit :
				  event == XACT_EVENT_ABORT	 ? doomed_by_abort :
											   NIL)
		unlink(lfirst(cell));
	doomed_by_commit = doomed_by_abort = NIL;
}

static char *
path_of(const char *name)
{
	return psprintf(DIRECTORY "/%s", name);
}

static void
doom(List **list, const char *name)
{
	static bool registered = false;
	MemoryContext old_context = MemoryContextSwitchTo(TopTransactionContext);

	if (!registered)
		RegisterXactCallback(at_transaction_end, NULL);
	registered = true;
	*list = lappend(*list, path_of(name));
	MemoryContextSwitchTo(old_context);
}

char *
haul_info_choose_name(void)
{
	uint64 random;

	/* A crash can lose all trace of a transaction but its file, and reuse its ID. */
	if (!pg_strong_random(&random, sizeof(random)))
		elog(ERROR, "could not generate a random file name");
	return psprintf("%u.%u.%016llx", MyDatabaseId, GetCurrentTransactionId(),
					(unsigned long long) random);
}

static bool
parse_name(const char *name, Oid *database, TransactionId *xid)
{
	char *rest;

	*database = (Oid) strtoul(name, &rest, 10);
	*xid = *rest == '.' ? (TransactionId) strtoul(rest + 1, &rest, 10) : 0;
	return OidIsValid(*database) && *rest == '.' &&
		   strspn(rest + 1, "0123456789abcdef") == strlen(rest + 1);
}

static pg_crc32c
checksum_of(HaulSpoolRange range)
{
	HaulSpoolReader reader;
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	haul_spool_begin_read(&reader, range);
	for (int64 left = range.end - range.start; left > 0; left -= HAUL_SPOOL_READ_SIZE)
	{
		Size size = Min(left, HAUL_SPOOL_READ_SIZE);

		COMP_CRC32C(checksum, haul_spool_take(&reader, size), size);
	}
	haul_spool_end_read(&reader);
	FIN_CRC32C(checksum);
	return checksum;
}

void
haul_info_write(const char *name, const HaulBtree *btree, CommandId command,
				const StringInfoData *extents, HaulMerge *keys)
{
	Header header = {.version = FORMAT_VERSION,
					 .index = RelationGetRelid(btree->index),
					 .table_storage = btree->table->rd_rel->relfilenode,
					 .xid = GetCurrentTransactionId(),
					 .command = command,
					 .extents_size = extents->len};
	Trailer trailer;
	HaulSpool *spool;

	if (MakePGDirectory(DIRECTORY) != 0 && errno != EEXIST)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not create directory \"%s\": %m", DIRECTORY)));
	doom(&doomed_by_abort, name);
	spool = haul_spool_create_named(path_of(name));

	memcpy(header.magic, MAGIC, sizeof(header.magic));
	haul_spool_append(spool, &header, sizeof(header));
	haul_spool_append(spool, extents->data, extents->len);
	haul_merge_write(keys, spool);

	trailer.checksum = checksum_of(haul_spool_from(spool, 0));
	haul_spool_append(spool, &trailer, sizeof(trailer));
	haul_spool_flush(spool);
	haul_spool_close(spool);
}

static const char *
read_info(const HaulBtree *btree, HaulInfo *info)
{
	const HaulSpool *spool = info->spool;
	int64 end = haul_spool_size(spool) - (int64) sizeof(Trailer);
	Header header;
	Trailer trailer;

	if (end < (int64) sizeof(Header))
		return "is damaged";
	haul_spool_read(spool, 0, &header, sizeof(header));
	haul_spool_read(spool, end, &trailer, sizeof(trailer));

	if (memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0 ||
		!EQ_CRC32C(trailer.checksum, checksum_of((HaulSpoolRange){spool, 0, end})) ||
		header.extents_size > end - sizeof(Header))
		return "is damaged";
	if (header.version != FORMAT_VERSION)
		return "is from a later version of pg_haul";
	if (header.index != RelationGetRelid(btree->index) ||
		header.table_storage != btree->table->rd_rel->relfilenode)
		return "is out of date";

	info->xid = header.xid;
	info->command = header.command;
	info->extents = (HaulSpoolRange){spool, sizeof(Header),
									 (int64) (sizeof(Header) + header.extents_size)};
	info->keys = (HaulSpoolRange){spool, info->extents.end, end};
	return NULL;
}

const char *
haul_info_open(const char *name, const HaulBtree *btree, HaulInfo *info)
{
	const char *problem;
	TransactionId xid;
	Oid database;

	/* A database that was copied from a template has the entries, but no files. */
	if (!parse_name(name, &database, &xid) || database != MyDatabaseId ||
		(info->spool = haul_spool_open_named(path_of(name))) == NULL)
		return "is missing";

	problem = read_info(btree, info);
	if (problem != NULL)
		haul_spool_close(info->spool);
	return problem;
}

/* This transaction's own entries are in sight, though it has not committed. */
static bool
is_finished_with(TransactionId xid)
{
	return TransactionIdIsCurrentTransactionId(xid) ||
		   !TransactionIdPrecedes(xid, ReadNextTransactionId()) ||
		   !TransactionIdIsInProgress(xid);
}

/* Those of all databases. */
static List *
list_files(void)
{
	DIR *directory = AllocateDir(DIRECTORY);
	const struct dirent *entry;
	List *files = NIL;

	if (directory == NULL && errno == ENOENT)
		return NIL;

	while ((entry = ReadDir(directory, DIRECTORY)) != NULL)
	{
		ListedFile *file = palloc(sizeof(ListedFile));

		file->name = pstrdup(entry->d_name);
		if (parse_name(file->name, &file->database, &file->xid))
			files = lappend(files, file);
	}
	FreeDir(directory);
	return files;
}

List *
haul_info_list_finished(void)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, list_files())
	{
		const ListedFile *file = lfirst(cell);

		if (file->database == MyDatabaseId ?
				is_finished_with(file->xid) :
				!SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(file->database)))
			names = lappend(names, file->name);
	}
	return names;
}

void
haul_info_remove_all(Oid database)
{
	ListCell *cell;

	foreach(cell, list_files())
	{
		const ListedFile *file = lfirst(cell);

		if (file->database == database)
			doom(&doomed_by_commit, file->name);
	}
}

void
haul_info_remove_unless(List *files, List *in_use)
{
	ListCell *cell;
	int next = 0;

	list_sort(files, haul_names_compare);
	list_sort(in_use, haul_names_compare);
	foreach(cell, files)
	{
		while (next < list_length(in_use) &&
			   haul_names_compare(list_nth_cell(in_use, next), cell) < 0)
			next++;
		if (next == list_length(in_use) ||
			haul_names_compare(list_nth_cell(in_use, next), cell) != 0)
			doom(&doomed_by_commit, lfirst(cell));
	}
}
