/*
 * rejects.c
 *		Set bad records aside: their bytes in a file, their reasons in the catalog.
 *
 * The file is written unbuffered, because it must outlive a load that fails.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"

#include "common/arguments.h"
#include "common/guard.h"
#include "common/run.h"
#include "format/frame.h"
#include "io/paths.h"
#include "io/rights.h"
#include "load/rejects.h"

static void
report_file_error(const HaulRejects *rejects, const char *action)
{
	ereport(ERROR, (haul_disk_errcode(), errmsg("could not %s reject file \"%s\": %m",
												action, rejects->current_path)));
}

/* Returns whether the file exists. */
static bool
check_old_file(const HaulRejects *rejects)
{
	struct stat status;

	if (haul_disk_stat(rejects->rights, rejects->current_path, &status) != 0)
		return false;

	/* A pipe would have to be waited for; a device such as /dev/null need not. */
	if (S_ISFIFO(status.st_mode))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("reject file \"%s\" is a named pipe", rejects->current_path)));

	for (int i = 0; i < rejects->sources->count; i++)
	{
		const HaulSource *source = &rejects->sources->items[i];

		if (source->kind == HAUL_SOURCE_FILE && source->device == status.st_dev &&
			source->inode == status.st_ino)
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("reject file \"%s\" is also a source of this load",
						rejects->current_path),
				 errhint("Writing it would destroy the input. Choose another path.")));
	}
	return true;
}

static void
open_next_file(HaulRejects *rejects)
{
	MemoryContext old_context = MemoryContextSwitchTo(GetMemoryChunkContext(rejects));
	bool exists;

	rejects->current_path =
		rejects->paths == NIL ?
			pstrdup(rejects->path) :
			psprintf("%s.%d", rejects->path, list_length(rejects->paths) + 1);
	rejects->paths = lappend(rejects->paths, rejects->current_path);
	exists = check_old_file(rejects);

	rejects->file = haul_descriptor_create();
	if (!haul_descriptor_open(rejects->file, rejects->rights, rejects->current_path,
							  O_WRONLY | O_CREAT | O_TRUNC, rejects->current_path))
		report_file_error(rejects, "create");
	if (!exists)
		(void) fchmod(rejects->file->number, HAUL_FILE_MODE);
	rejects->file_started = false;
	if (rejects->dialect->is_recoded)
		rejects->recoding = haul_iconv_open(&rejects->dialect->file_encoding, false);
	MemoryContextSwitchTo(old_context);
}

static void
close_file(HaulRejects *rejects)
{
	/* The rows are committed without these records, which must not get lost. */
	if (rejects->file_started && pg_fsync(rejects->file->number) != 0 &&
		errno != EINVAL)
		report_file_error(rejects, "sync");
	haul_descriptor_close(rejects->file);
}

static void
write_bytes(const HaulRejects *rejects, const char *bytes, int len)
{
	if (rejects->recoding != NULL)
	{
		StringInfoData recoded;
		bool invalid;

		initStringInfo(&recoded);
		haul_iconv_run(rejects->recoding, bytes, len, &recoded, &invalid);
		bytes = recoded.data;
		len = recoded.len;
	}

	while (len > 0)
	{
		ssize_t written = write(rejects->file->number, bytes, len);

		if (written < 0 && errno != EINTR)
			report_file_error(rejects, "write");
		bytes += Max(written, 0);
		len -= (int) Max(written, 0);
	}
}

static int
len_without_line_end(const StringInfoData *line)
{
	int len = line->len;

	while (len > 0 && (line->data[len - 1] == '\n' || line->data[len - 1] == '\r'))
		len--;
	return len;
}

static bool
same_header(const StringInfoData *a, const StringInfoData *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	return len_without_line_end(a) == len_without_line_end(b) &&
		   memcmp(a->data, b->data, len_without_line_end(a)) == 0;
}

char
haul_rejects_line_end(const HaulRejects *rejects)
{
	return rejects->dialect->encoding.is_ebcdic ? HAUL_EBCDIC_NEW_LINE : '\n';
}

StringInfoData
haul_rejects_top(const HaulRejects *rejects, int source)
{
	StringInfo header = rejects->origins[source].header;
	StringInfoData top;

	initStringInfo(&top);
	for (int i = 0; i < rejects->skip; i++)
		appendStringInfoChar(&top, haul_rejects_line_end(rejects));
	if (header != NULL)
		appendBinaryStringInfo(&top, header->data, header->len);
	return top;
}

static void
start_file(HaulRejects *rejects, int source)
{
	StringInfoData top = haul_rejects_top(rejects, source);

	write_bytes(rejects, top.data, top.len);
	rejects->file_header = rejects->origins[source].header;
	rejects->file_started = true;
}

static void
write_record(HaulRejects *rejects, const HaulPosition *position,
			 const HaulRecord *record)
{
	StringInfo header = rejects->origins[position->source].header;

	if (rejects->file_started && !same_header(header, rejects->file_header))
	{
		close_file(rejects);
		open_next_file(rejects);
		ereport(NOTICE,
				(errmsg("rejects go on in \"%s\", because this file has another header",
						rejects->current_path)));
	}
	if (!rejects->file_started)
		start_file(rejects, position->source);

	if (haul_position_seems_spare(position, record))
		write_bytes(rejects, "\n", 1);
	write_bytes(rejects, record->data, record->len);
	if (haul_dialect_has_lines(rejects->dialect) && record->len == record->text_len)
		write_bytes(rejects, &(char){haul_rejects_line_end(rejects)}, 1);

	/* The next record overwrites it, so the file is whole however the load ends. */
	if (rejects->dialect->framing == HAUL_FRAMING_COPY)
	{
		write_bytes(rejects, HAUL_COPY_TRAILER, HAUL_COPY_TRAILER_LEN);
		if (lseek(rejects->file->number, -HAUL_COPY_TRAILER_LEN, SEEK_CUR) < 0)
			report_file_error(rejects, "seek in");
	}
}

char *
haul_rejects_file(const HaulRejects *rejects, int source)
{
	return rejects->provenance != NULL ? rejects->provenance[source].file :
										 rejects->sources->items[source].label;
}

/* A correction may have made several records of one, which all have its line. */
static int64
first_line_of(const HaulRejects *rejects, const HaulPosition *position)
{
	const StringInfoData *all;
	const HaulCopiedRecord *records;
	int count;

	if (rejects->provenance == NULL)
		return position->line;

	all = &rejects->provenance[position->source].records;
	records = (const HaulCopiedRecord *) all->data;
	for (count = all->len / (int) sizeof(HaulCopiedRecord); count > 1;
		 count -= count / 2)
	{
		if (records[count / 2].line <= position->line)
			records += count / 2;
	}
	return count > 0 ? records->first_line : position->line;
}

static void
reject(HaulRejectHandler *handler, HaulPosition *position, ErrorData *error)
{
	HaulRejects *rejects = (HaulRejects *) handler;
	HaulRecord record = haul_position_record(position);
	MemoryContext old_context = MemoryContextSwitchTo(GetMemoryChunkContext(error));
	HaulRejectEntry entry;

	/* A stray quote or a bad length may have swallowed any number of good records. */
	if (record.fault_spans_lines)
		ReThrowError(error);

	if (rejects->path != NULL)
		write_record(rejects, position, &record);

	if (rejects->limit == 0)
		ReThrowError(error);
	if (rejects->earlier + rejects->count == rejects->limit)
	{
		error->message = psprintf("more records are bad than max_rejects (" INT64_FORMAT
								  ") allows: %s",
								  rejects->limit, error->message);
		ReThrowError(error);
	}

	haul_objects_discard(position->objects, position->source, position->line);
	rejects->origins[position->source].has_rejects = true;
	rejects->origins[position->source].seems_spare |=
		haul_position_seems_spare(position, &record);
	entry = (HaulRejectEntry){.run_id = rejects->run_id,
							  .number = rejects->earlier + ++rejects->count,
							  .target = rejects->store->target->name,
							  .file = haul_rejects_file(rejects, position->source),
							  .line = first_line_of(rejects, position),
							  .column = position->column != NULL ? position->column :
																   error->column_name,
							  .error = error,
							  .record = record.data,
							  .record_len = record.len};
	haul_reject_log_add(rejects->log, &entry);
	if (rejects->exceptions != NULL)
		haul_exceptions_add(rejects->exceptions, &entry);

	MemoryContextSwitchTo(old_context);
	haul_guard_forget(error);
}

HaulRejects *
haul_rejects_begin(const HaulLoadRequest *request, int64 run_id)
{
	HaulRejects *rejects = palloc(sizeof(HaulRejects));
	int64 limit = request->dry_run ? -1 : request->max_rejects;

	*rejects = (HaulRejects){
		.handler = {reject, limit != 0},
		.run_id = run_id,
		.limit = limit,
		.sources = request->sources,
		.provenance = request->provenance,
		.earlier = haul_run_totals().rows_rejected,
		.origins = palloc0(sizeof(HaulRejectOrigin) * request->sources->count),
		.path = haul_path_for_run(request->reject_file, run_id)};
	if (limit != 0)
		rejects->log = haul_reject_log_begin();
	if (request->exception_table != NULL)
		rejects->exceptions = haul_exceptions_begin(request->exception_table,
													request->target, request->load_id);
	return rejects;
}

void
haul_rejects_open(HaulRejects *rejects, const HaulReaderConfig *reading)
{
	rejects->dialect = &reading->dialect;
	rejects->skip = reading->skip;
	if (rejects->path != NULL)
	{
		rejects->rights = haul_rights_of(
			GetUserId(), HAUL_WRITE, "Anyone can read the rejects in haul.rejects.");
		haul_rights_check(rejects->rights, rejects->path);

		/* Records must not pass for a manifest, which says what else is to be read. */
		if (haul_path_is_manifest(rejects->path))
			haul_argument_refuse("\"reject_file\" cannot have the name of a manifest");
		open_next_file(rejects);
	}
}

void
haul_rejects_attach(HaulRejects *rejects, const HaulStore *store)
{
	rejects->store = store;
	if (rejects->exceptions != NULL)
		haul_exceptions_attach(rejects->exceptions, store);
}

void
haul_rejects_note_header(HaulRejects *rejects, int source, const HaulText *header)
{
	MemoryContext old_context = MemoryContextSwitchTo(GetMemoryChunkContext(rejects));

	rejects->origins[source].header = makeStringInfo();
	appendBinaryStringInfo(rejects->origins[source].header, header->data, header->len);
	MemoryContextSwitchTo(old_context);
}

void
haul_rejects_close(HaulRejects *rejects)
{
	if (rejects->path == NULL)
		return;

	/* An empty file would not be valid in this format. */
	if (rejects->dialect->framing == HAUL_FRAMING_COPY && !rejects->file_started &&
		rejects->origins[0].header != NULL)
	{
		start_file(rejects, 0);
		write_bytes(rejects, HAUL_COPY_TRAILER, HAUL_COPY_TRAILER_LEN);
	}
	close_file(rejects);
}

void
haul_rejects_end(HaulRejects *rejects)
{
	if (rejects->log != NULL)
		haul_reject_log_end(rejects->log);
	if (rejects->exceptions != NULL)
		haul_exceptions_end(rejects->exceptions);
}
