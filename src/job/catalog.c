/*
 * catalog.c
 *		What is stored of a job, and the lock on it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"

#include "common/arguments.h"
#include "common/catalog.h"
#include "job/catalog.h"

/* The advisory locks of SQL have 1 or 2 there. */
#define LOCK_SPACE 0x6a00

static const char *const state_names[] = {
	"done",			 "begun", "loaded", "to archive", "marker to archive",
	"part archived", NULL};

static const HaulOwnColumn job_definition_columns[] = {
	{INT8OID, offsetof(HaulJob, id)},
	{TEXTOID, offsetof(HaulJob, name)},
	{HAUL_OWNER_TYPE, offsetof(HaulJob, owner)},
	{JSONBOID, offsetof(HaulJob, definition)},
	{TEXTOID, offsetof(HaulJob, search_path)},
};
const HaulOwnTable haul_job_definitions = HAUL_OWN_TABLE(job_definition, HaulJob);

static const HaulOwnColumn job_progress_columns[] = {
	{INT8OID, offsetof(HaulJobProgress, job)},
	{INT8OID, offsetof(HaulJobProgress, task)},
	{INT8OID, offsetof(HaulJobProgress, file_key)},
	{TEXTOID, offsetof(HaulJobProgress, step)},
	{TEXTOID, offsetof(HaulJobProgress, partition)},
	{JSONOID, offsetof(HaulJobProgress, params)},
	{TEXTOID, offsetof(HaulJobProgress, state), state_names},
	{TEXTOID, offsetof(HaulJobProgress, file)},
	{INT8OID, offsetof(HaulJobProgress, device)},
	{INT8OID, offsetof(HaulJobProgress, inode)},
	{INT8OID, offsetof(HaulJobProgress, size)},
	{INT8OID, offsetof(HaulJobProgress, modified)},
	{INT8OID, offsetof(HaulJobProgress, place.offset)},
	{INT8OID, offsetof(HaulJobProgress, place.line)},
	{INT4OID, offsetof(HaulJobProgress, place.checksum)},
	{TEXTOID, offsetof(HaulJobProgress, archive_dir)},
};
const HaulOwnTable haul_job_progresses = HAUL_OWN_TABLE(job_progress, HaulJobProgress);

static const HaulOwnColumn job_message_columns[] = {
	{INT8OID, offsetof(HaulJobMessages, job)},
	{INT8OID, offsetof(HaulJobMessages, task)},
	{INT8OID, offsetof(HaulJobMessages, number)},
	{TEXTARRAYOID, offsetof(HaulJobMessages, ids)},
};
const HaulOwnTable haul_job_messages = HAUL_OWN_TABLE(job_message, HaulJobMessages);

HaulJob *
haul_job_find(const char *name, bool missing_ok)
{
	ListCell *cell;

	if (name == NULL)
		haul_argument_refuse("the name of a job cannot be null");

	foreach(cell, haul_own_list(&haul_job_definitions, HAUL_OWN_ALL))
	{
		HaulJob *job = lfirst(cell);

		if (strcmp(job->name, name) != 0)
			continue;
		haul_owner_require_own(&job->owner, "job", name);
		return job;
	}
	if (!missing_ok)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("job \"%s\" does not exist", name)));
	return NULL;
}

Oid
haul_job_owner(const HaulJob *job)
{
	return haul_owner_require_role(&job->owner, "job", job->name);
}

/* It is dumped, and so must be the same on any machine. */
static int64
key_of(const char *name)
{
	pg_crc32c checksum = 0;

	if (name != NULL)
		COMP_CRC32C(checksum, name, strlen(name));
	return checksum;
}

HaulJobProgress
haul_job_blank_progress(const HaulJob *job, const char *step, const char *partition)
{
	return (HaulJobProgress){.job = job->id,
							 .task = key_of(step) ^ (key_of(partition) << 31),
							 .step = pstrdup(step),
							 .partition =
								 partition != NULL ? pstrdup(partition) : NULL};
}

static bool
is_same(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

static List *
list_progress(const HaulJobProgress *blank, int nkeys)
{
	HaulOwnScan *scan = haul_own_begin_scan(&haul_job_progresses, nkeys);
	HaulJobProgress row;
	List *rows = NIL;

	haul_own_seek(scan, (int64[]){blank->job, blank->task, blank->file_key});
	while (haul_own_next(scan, &row, haul_job_progresses.ncolumns))
	{
		if (is_same(row.step, blank->step) && is_same(row.partition, blank->partition))
			rows = lappend(rows, memcpy(palloc(sizeof(row)), &row, sizeof(row)));
	}
	haul_own_end_scan(scan);
	return rows;
}

List *
haul_job_list_progress(const HaulJobProgress *blank)
{
	return list_progress(blank, 2);
}

/* Not by its address, which is good only for one transaction. */
void
haul_job_forget_place(HaulJobProgress *row)
{
	ListCell *cell;

	row->file_key = key_of(row->file);
	foreach(cell, list_progress(row, 3))
	{
		HaulJobProgress *stored = lfirst(cell);

		if (haul_job_holds_place(stored) && strcmp(stored->file, row->file) == 0)
			haul_own_delete(&haul_job_progresses, stored);
	}
}

void
haul_job_save_place(HaulJobProgress *row)
{
	haul_job_forget_place(row);
	haul_own_insert(&haul_job_progresses, row);
}

LOCKTAG
haul_job_lock_tag(const HaulJob *job)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId,
						 haul_catalog_find(haul_job_definitions.name), (uint32) job->id,
						 LOCK_SPACE);
	return tag;
}
