/*
 * intake.c
 *		Pass a load's input to its store, by the header of each source.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "common/run.h"
#include "load/intake.h"
#include "load/portion.h"

static void
set_layout(HaulIntake *intake, const HaulLayout *layout)
{
	if (haul_store_set_layout(intake->store, layout))
		haul_pipeline_set_plan(intake->pipeline, intake->store->plan,
							   intake->store->builder);
}

/*
 * The reject file starts with this.  Bad records may not show their delimiter, so
 * unless it is the usual one or a header shows it, a line says what it is.
 */
static void
note_top(HaulIntake *intake, const HaulSpan *span, bool has_header)
{
	char delimiter = span->top.separation.delimiter;
	StringInfoData top;

	initStringInfo(&top);
	if (delimiter != '\0' &&
		delimiter != intake->description->reading.search.usual_delimiter &&
		(!has_header || span->top.has_sep_line))
		appendStringInfo(&top, "sep=%c\n", delimiter);
	if (has_header)
		appendBinaryStringInfo(&top, span->text.data, span->text.len);
	if (top.len > 0)
		haul_rejects_note_header(intake->rejects, span->source,
								 &(HaulText){top.data, top.len});
}

/* Returns how many lines the source's header takes, or -1 if the span is none. */
static int
begin_source(HaulIntake *intake, const HaulSpan *span)
{
	HaulPosition *position = intake->position;
	HaulLayout layout;
	int lines = -1;

	haul_position_set_line(position, span->source, span->lines_skipped + 1);
	position->text = span->text;
	position->offset = position->records_ahead = 0;

	position->layouts[span->source].separation = span->top.separation;
	layout = haul_description_begin_source(intake->description, span);
	position->layouts[span->source].nfields = layout.nfields;
	if (layout.has_header)
		lines = haul_dialect_has_lines(position->dialect) ?
					1 + haul_position_record(position).inner_lines :
					0;
	note_top(intake, span, layout.has_header);

	position->line = 0;
	haul_top_report_titles(&span->top, position->sources->items[span->source].label,
						   span->lines_skipped + 1);
	position->may_be_title =
		!layout.has_header && haul_dialect_has_lines(position->dialect);
	set_layout(intake, &layout);
	return lines;
}

static void
report_progress(HaulIntake *intake, int64 bytes_read)
{
	const HaulStore *store = intake->store;

	intake->progress->bytes_read = bytes_read;
	intake->progress->rows_loaded = store->writer->rows_loaded;
	intake->progress->rows_excluded = intake->rejects->count + store->blank_lines +
									  store->filtered + store->writer->rows_filtered;
	haul_progress_report(intake->progress);
	haul_run_count(&(HaulRunCounts){
		store->records_read, store->writer->rows_loaded, intake->rejects->count,
		intake->progress->rows_excluded - intake->rejects->count, bytes_read});
}

static void
report_sources(const HaulSources *sources)
{
	for (int i = 0; i < sources->count; i++)
		haul_run_add_file(sources->items[i].label, sources->items[i].size);
}

void
haul_intake_run(HaulIntake *intake)
{
	MemoryContext span_memory = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul span", ALLOCSET_DEFAULT_SIZES);
	HaulPortion *portion = haul_portion_offered();
	MemoryContext old_context;
	HaulSpan span;
	HaulBatch *batch;
	int source = -1;
	int64 line = 0;

	intake->position->layouts =
		palloc0(sizeof(HaulLayout) * intake->position->sources->count);
	old_context = MemoryContextSwitchTo(span_memory);
	if (portion == NULL && haul_portion_offered_sources() == NULL)
		report_sources(intake->position->sources);
	haul_run_enter(HAUL_PHASE_READING);
	report_progress(intake, 0);
	while (haul_pipeline_next(intake->pipeline, &span, &batch))
	{
		int header_lines = -1;

		if (span.source != source)
			line = span.lines_skipped + 1;
		source = span.source;

		if (span.kind == HAUL_SPAN_TOO_LONG)
			haul_position_report_too_long(intake->position, &span, source, line);
		if (span.kind == HAUL_SPAN_FIRST)
			header_lines = begin_source(intake, &span);

		if (span.goes_on_at_line > 0)
			line = span.goes_on_at_line;
		else if (header_lines >= 0)
			line += header_lines;
		else
			line = haul_store_text(intake->store, source, line, span.text, batch);

		if (portion != NULL)
			portion->place.line = line;
		intake->position->may_be_title = false;
		report_progress(intake, span.bytes_read);
		MemoryContextReset(span_memory);
	}

	haul_position_report_empty_rows(intake->position, true);

	/* Input with no record at all is still a statement on the table. */
	if (intake->store->mapping == NULL)
		set_layout(intake, &intake->description->stated);
	haul_run_enter(HAUL_PHASE_STORING);
	MemoryContextSwitchTo(old_context);
}
