/*
 * reject_run.c
 *		Remember how a load was run, so that its rejects can be loaded the same way.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/own_table.h"
#include "format/frame.h"
#include "io/disk.h"
#include "load/reject_run.h"
#include "load/request.h"

#define MEMBER(name) offsetof(HaulRejectRun, name)

static const HaulOwnColumn columns[] = {
	{INT8OID, MEMBER(run_id)},
	{HAUL_OWNER_TYPE, MEMBER(owner)},
	{INT8OID, MEMBER(reloaded_by)},
	{TEXTOID, MEMBER(search_path)},
	{REGCLASSOID, MEMBER(request.target)},
	{REGCLASSOID, MEMBER(request.layout)},
	{JSONBOID, MEMBER(request.options)},
	{TEXTOID, MEMBER(request.mode), haul_request_modes},
	{INT8OID, MEMBER(request.max_rejects)},
	{TEXTOID, MEMBER(request.reject_file)},
	{TEXTOID, MEMBER(request.exception_table)},
	{JSONBOID, MEMBER(request.map)},
	{TEXTOID, MEMBER(request.filter)},
	{TEXTOID, MEMBER(request.op)},
	{TEXTARRAYOID, MEMBER(request.key)},
	{TEXTOID, MEMBER(request.identity), haul_request_identities},
	{TEXTARRAYOID, MEMBER(columns)},
	{TEXTARRAYOID, MEMBER(field_names)},
	{TEXTARRAYOID, MEMBER(field_types)},
	{TEXTARRAYOID, MEMBER(files)},
	{TEXTARRAYOID, MEMBER(tops)},
	{TEXTOID, MEMBER(line_end)},
	{TEXTOID, MEMBER(trailer)},
	{BOOLOID, MEMBER(has_no_header)},
	{BOOLOID, MEMBER(is_recoded)},
	{TEXTARRAYOID, MEMBER(written)},
	{TEXTOID, MEMBER(written_stamp)}};

static const HaulOwnTable reject_runs = {"reject_run", sizeof(HaulRejectRun),
										 lengthof(columns), columns};

static char *
in_hex(const char *bytes, int len)
{
	char *digits = palloc0(2 * (Size) len + 1);

	hex_encode(bytes, len, digits);
	return digits;
}

/* Empty unless the first of them is a file that has anything in it. */
static char *
stamp_of(List *paths)
{
	const HaulRights *rights = haul_rights_of(GetUserId(), HAUL_READ_OR_WRITE, NULL);
	StringInfoData stamp;
	struct stat status;
	ListCell *cell;

	initStringInfo(&stamp);
	foreach(cell, paths)
	{
		if (!haul_rights_cover(rights, lfirst(cell)) ||
			haul_disk_stat(rights, lfirst(cell), &status) != 0 ||
			!S_ISREG(status.st_mode) || status.st_size == 0)
			break;
		appendStringInfo(&stamp, "%lld %lld.%09ld;", (long long) status.st_size,
						 (long long) status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
	}
	return stamp.data;
}

static void
note_fields(HaulRejectRun *run, TupleDesc fields)
{
	for (int i = 0; i < fields->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(fields, i);

		run->field_names = lappend(run->field_names, NameStr(field->attname));
		run->field_types = lappend(
			run->field_types, format_type_extended(field->atttypid, field->atttypmod,
												   FORMAT_TYPE_TYPEMOD_GIVEN |
													   FORMAT_TYPE_FORCE_QUALIFY));
	}
}

static const HaulRowType *
recall_fields(const HaulRejectRun *run)
{
	HaulRowType *fields = palloc(sizeof(HaulRowType));

	*fields = (HaulRowType){linitial(run->files),
							CreateTemplateTupleDesc(list_length(run->field_names))};
	for (int i = 0; i < fields->desc->natts; i++)
	{
		Oid type;
		int32 typmod;

		typenameTypeIdAndMod(NULL,
							 haul_compat_parse_type_name(list_nth(run->field_types, i)),
							 &type, &typmod);
		TupleDescInitEntry(fields->desc, (AttrNumber) (i + 1),
						   list_nth(run->field_names, i), type, typmod, 0);
	}
	return fields;
}

static void
note_files(HaulRejectRun *run, const HaulRejects *rejects)
{
	const HaulDialect *dialect = rejects->dialect;

	run->has_no_header = dialect->framing == HAUL_FRAMING_DELIMITED;
	for (int source = 0; source < rejects->sources->count; source++)
	{
		StringInfoData top;

		if (!rejects->origins[source].has_rejects)
			continue;
		top = haul_rejects_top(rejects, source);
		if (rejects->origins[source].seems_spare)
			appendStringInfoChar(&top, '\n');
		run->files = lappend(run->files, haul_rejects_file(rejects, source));
		run->tops = lappend(run->tops, in_hex(top.data, top.len));
		run->has_no_header &= !rejects->store->layouts[source]->has_header;
	}
	run->line_end = in_hex(&(char){haul_rejects_line_end(rejects)},
						   haul_dialect_has_lines(dialect));
	run->trailer =
		in_hex(HAUL_COPY_TRAILER,
			   dialect->framing == HAUL_FRAMING_COPY ? HAUL_COPY_TRAILER_LEN : 0);
	run->is_recoded = dialect->is_recoded;
	run->written = rejects->paths;
	run->written_stamp = stamp_of(rejects->paths);
}

/*
 * Whether a file for a delete has whole rows or only keys is told from its first
 * record, which among rejects may be a broken one.  So the reload gets the answer.
 */
static List *
columns_of_delete(const HaulRejects *rejects)
{
	const HaulShaping *shaping = rejects->store->shaping;
	const HaulLayout *first = NULL;
	List *names = NIL;
	ListCell *cell;
	bool has_only_keys;

	for (int source = 0; source < rejects->sources->count; source++)
	{
		const HaulLayout *layout = rejects->store->layouts[source];

		if (!rejects->origins[source].has_rejects)
			continue;
		if (first != NULL && layout->has_only_keys != first->has_only_keys)
			return NIL;
		first = layout;
	}
	has_only_keys = first != NULL && first->has_only_keys;

	foreach(cell, has_only_keys ? shaping->key : NIL)
		names = lappend(
			names,
			NameStr(TupleDescAttr(shaping->input.desc, lfirst_int(cell) - 1)->attname));
	for (int i = 0; !has_only_keys && i < shaping->nstored; i++)
	{
		Form_pg_attribute column = TupleDescAttr(shaping->input.desc, i);

		if (!column->attisdropped && !column->attgenerated)
			names = lappend(names, NameStr(column->attname));
	}
	return names;
}

void
haul_reject_run_record(const HaulLoadRequest *request, const HaulRejects *rejects)
{
	HaulRejectRun run = {.run_id = rejects->run_id,
						 .owner = haul_owner_current(),
						 .search_path = namespace_search_path,
						 .request = *request};
	HaulRejectRun *earlier = haul_own_find(&reject_runs, run.run_id);
	ListCell *cell;

	foreach(cell, request->columns)
		run.columns = lappend(run.columns, lfirst(cell) != NULL ? lfirst(cell) : "");
	if (request->fields != NULL)
		note_fields(&run, request->fields->desc);
	note_files(&run, rejects);
	if (request->mode == HAUL_LOAD_DELETE && run.has_no_header &&
		!rejects->store->shaping->names_fields &&
		!rejects->store->shaping->reads_only_record)
		run.columns = columns_of_delete(rejects);

	/* One run may be several loads that differ only in their files. */
	if (earlier != NULL)
	{
		haul_own_delete(&reject_runs, earlier);
		if (earlier->reloaded_by == 0)
		{
			/* Or in which part of one they take. */
			if (run.files != NIL &&
				strcmp(llast(earlier->files), linitial(run.files)) == 0)
			{
				run.files = list_delete_first(run.files);
				run.tops = list_delete_first(run.tops);
			}
			run.files = list_concat(earlier->files, run.files);
			run.tops = list_concat(earlier->tops, run.tops);
			run.has_no_header &= earlier->has_no_header;
		}
	}
	haul_own_insert(&reject_runs, &run);
}

HaulRejectRun *
haul_reject_run_claim(int64 run_id)
{
	HaulRejectRun *run;
	ListCell *cell;

	haul_catalog_lock_name(reject_runs.name, psprintf(INT64_FORMAT, run_id));
	if ((run = haul_own_find(&reject_runs, run_id)) == NULL)
		return NULL;

	foreach(cell, run->columns)
		run->request.columns = lappend(
			run->request.columns, *(char *) lfirst(cell) != '\0' ? lfirst(cell) : NULL);
	if (run->field_names != NIL)
		run->request.fields = recall_fields(run);
	return run;
}

void
haul_reject_run_close(HaulRejectRun *run, int64 reloaded_by)
{
	run->reloaded_by = reloaded_by;
	haul_own_replace(&reject_runs, run);
}

bool
haul_reject_run_file_changed(const HaulRejectRun *run)
{
	const char *stamp = stamp_of(run->written);

	return *stamp != '\0' && strcmp(stamp, run->written_stamp) != 0;
}
