/*
 * survey.c
 *		Find the names and types of a delimited file's columns, from all its records.
 *
 * Which type fits the values of a column is for findings.c to say.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/names.h"
#include "fdw/findings.h"
#include "fdw/survey.h"
#include "format/field.h"
#include "format/reader.h"
#include "store/position.h"

typedef struct Column
{
	char *name; /* the first record's value, or an empty string */
	HaulFieldFormat format;
	HaulDecoder decoder;
	HaulTypeTest test;
	HaulFindings in_first; /* in the first record of each file */
	HaulFindings in_rest;
} Column;

typedef struct Survey
{
	const HaulOptions *options;
	HaulReaderConfig config; /* its dialect is that of the current file */
	HaulPosition position;
	HaulRecord record;
	MemoryContext file_memory;

	HaulTop top;
	bool awaits_first; /* record of the current file? */
	bool has_titles;

	HaulLayout layout; /* only its number of fields means anything */
	Column *columns;
	int ncolumns; /* without those that only a delimiter at each line's end makes */
	const char *other_file; /* one whose first record is not the same, or NULL */
} Survey;

static void
look_at_values(Survey *survey, bool is_first)
{
	for (int i = 0; i < survey->layout.nfields; i++)
	{
		Column *column = &survey->columns[i];
		HaulFindings *findings = is_first ? &column->in_first : &column->in_rest;
		HaulField field = survey->record.fields[i];

		if (findings->fitting != 0 &&
			haul_field_decode(&column->decoder, &field) == HAUL_FIELD_VALUE)
			haul_findings_add(findings, &column->test, field);
	}
}

/* A header has no typed value.  It is all words, or has a word over typed values. */
static bool
has_header(const Survey *survey)
{
	bool all_words = true;
	bool stands_out = false;

	if (survey->options->header != HAUL_HEADER_AUTO || survey->has_titles)
		return survey->options->header != HAUL_HEADER_FALSE;

	for (const Column *column = survey->columns;
		 column < survey->columns + survey->ncolumns; column++)
	{
		const char *name = column->name;
		Oid type = haul_findings_likely_type(column->in_first);
		Oid below = haul_findings_likely_type(column->in_rest);
		bool is_word = name[0] != '\0' && !isdigit((unsigned char) name[0]);

		/* "t" and "f" are usual names. */
		if (type != TEXTOID &&
			(type != BOOLOID || name[0] == '\0' || name[1] != '\0' || below == BOOLOID))
			return false;
		all_words &= is_word;
		stands_out |= is_word && below != TEXTOID;
	}
	return all_words || stands_out;
}

static char *
read_name(Survey *survey, int number)
{
	HaulField field = survey->record.fields[number];

	if (haul_field_decode(&survey->columns[number].decoder, &field) != HAUL_FIELD_VALUE)
		return "";
	haul_split_trim(&field, HAUL_TRIM_BOTH);
	return pnstrdup(field.data, field.len);
}

static char *
numbered_name(int number)
{
	return psprintf("column_%d", number + 1);
}

/* The column's options can be under either of the names that it may get. */
static HaulValueOptions
options_of(const Survey *survey, int number)
{
	char *name = haul_definition_plain_name(survey->columns[number].name, "");
	ListCell *cell;

	foreach(cell, haul_options_columns(survey->options))
	{
		if (strcmp(lfirst(cell), name) == 0)
			return haul_options_for_column(survey->options, name);
	}
	return haul_options_for_column(survey->options, numbered_name(number));
}

static void
prepare_column(Survey *survey, Column *column, const HaulValueOptions *options)
{
	const HaulDialect *dialect = &survey->config.dialect;

	column->format = (HaulFieldFormat){.scalar.encoding = dialect->encoding,
									   .null_marker = options->null_marker,
									   .empty = options->empty,
									   .force_null = options->force_null,
									   .force_not_null = options->force_not_null,
									   .trim = options->trim};
	haul_decoder_init(&column->decoder, dialect, &column->format);
}

/* How their fields are read depends on the file's delimiter and spacing. */
static void
prepare_columns(Survey *survey)
{
	MemoryContext old_context = MemoryContextSwitchTo(survey->file_memory);

	MemoryContextReset(survey->file_memory);
	for (int i = 0; i < survey->layout.nfields; i++)
	{
		Column *column = &survey->columns[i];
		HaulValueOptions options = options_of(survey, i);

		prepare_column(survey, column, &options);
		haul_findings_prepare(&column->test, &options, &survey->options->values,
							  column->decoder.spelling.doubts_point);
	}
	MemoryContextSwitchTo(old_context);
}

static void
begin_columns(Survey *survey)
{
	int count = survey->record.nfields;

	haul_field_report_fault(&survey->record);
	if (count > MaxHeapAttributeNumber)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_COLUMNS),
						errmsg("a table cannot have more than %d columns",
							   MaxHeapAttributeNumber)));

	survey->layout = (HaulLayout){count, palloc0(sizeof(AttrNumber) * count)};
	survey->columns = palloc0(sizeof(Column) * count);
	for (int i = 0; i < count; i++)
	{
		Column *column = &survey->columns[i];

		prepare_column(survey, column, &survey->options->values);
		column->name = read_name(survey, i);
		column->in_first = column->in_rest = haul_findings_of_nothing();
	}
}

/* A header may end in a delimiter where the records do not, or the other way round. */
static void
set_width(HaulRecord *record, int width)
{
	for (int i = record->nfields; i < Min(width, record->max_fields); i++)
		record->fields[i] = (HaulField){record->data, .pending = HAUL_FIELD_ABSENT};
	record->nfields = width;
}

static void
look_at_first_record(Survey *survey)
{
	HaulPosition *position = &survey->position;

	if (survey->top.width > 0)
		set_width(&survey->record, survey->top.width);
	if (survey->columns == NULL)
		begin_columns(survey);
	haul_position_check_record(position, &survey->record, &survey->layout, NULL);

	survey->awaits_first = false;
	prepare_columns(survey);
	look_at_values(survey, true);
	for (int i = 0; i < survey->layout.nfields && survey->other_file == NULL; i++)
	{
		if (strcmp(haul_names_loose_form(read_name(survey, i)),
				   haul_names_loose_form(survey->columns[i].name)) != 0)
			survey->other_file = position->sources->items[position->source].label;
	}
}

static void
begin_file(Survey *survey, const HaulSpan *span)
{
	HaulPosition *position = &survey->position;

	survey->top = span->top;
	survey->awaits_first = true;
	survey->has_titles |= span->top.has_header;
	haul_dialect_separate(&survey->config.dialect, span->top.separation);
	haul_position_set_line(position, span->source, 0);
	haul_top_report_titles(&span->top, position->sources->items[span->source].label,
						   span->lines_skipped + 1);
	position->line = span->lines_skipped + 1;
	haul_top_check(&span->top, position->line);
}

static void
look_at_span(Survey *survey, const HaulSpan *span)
{
	HaulPosition *position = &survey->position;
	HaulRecord *record = &survey->record;

	if (span->kind == HAUL_SPAN_FIRST || position->source != span->source ||
		position->line == 0)
		begin_file(survey, span);
	if (span->kind == HAUL_SPAN_TOO_LONG)
		haul_position_report_too_long(position, span, span->source, position->line);

	position->text = span->text;
	for (position->offset = 0; position->offset < span->text.len;
		 position->offset += record->len)
	{
		CHECK_FOR_INTERRUPTS();
		haul_split_record(position->dialect, &span->text, position->offset, record);
		if (!survey->awaits_first)
		{
			if (haul_position_check_record(position, record, &survey->layout, NULL))
				look_at_values(survey, false);
		}
		else if (!haul_split_is_empty(position->dialect, record))
			look_at_first_record(survey);
		position->line += 1 + record->inner_lines;
	}
	position->text.data = NULL;
}

/* A load passes over these, unless there is no header and just one other column. */
static void
drop_spare_columns(Survey *survey)
{
	const Column *columns = survey->columns;
	int count = survey->layout.nfields;

	while (survey->options->empty_rows != HAUL_EMPTY_ROWS_KEEP && count > 1 &&
		   columns[count - 1].name[0] == '\0' &&
		   !columns[count - 1].in_first.has_value &&
		   !columns[count - 1].in_rest.has_value)
		count--;
	survey->ncolumns = count;
	if (count == 1 && !has_header(survey))
		survey->ncolumns = survey->layout.nfields;
}

static HaulDefinedColumn *
conclude(const Survey *survey, int number, bool is_named, List *earlier)
{
	HaulDefinedColumn *column = palloc(sizeof(HaulDefinedColumn));
	char *numbered = numbered_name(number);
	const Column *seen = &survey->columns[number];
	char *name = is_named ? haul_definition_plain_name(seen->name, numbered) : numbered;
	HaulFindings findings =
		is_named ? seen->in_rest : haul_findings_join(seen->in_first, seen->in_rest);

	name = haul_names_for_column(name);
	for (int attempt = 2; haul_definition_is_taken(name, earlier); attempt++)
		name = attempt == 2 ? numbered : psprintf("%s_%d", numbered, attempt);

	*column = (HaulDefinedColumn){name, haul_findings_type(findings), -1,
								  haul_findings_note(findings)};
	return column;
}

List *
haul_survey_delimited(const HaulSources *sources, const HaulOptions *options)
{
	Survey survey = {options, .position = {.sources = sources, .activity = "survey"}};
	ErrorContextCallback callback = {error_context_stack, haul_position_describe,
									 &survey.position};
	HaulReader *reader;
	HaulSpan span;
	List *columns = NIL;
	bool is_named;

	haul_reader_configure(&survey.config, options, true);
	survey.position.dialect = &survey.config.dialect;
	survey.record.max_fields = MaxHeapAttributeNumber;
	survey.record.fields = palloc(sizeof(HaulField) * MaxHeapAttributeNumber);
	survey.file_memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul survey",
											   ALLOCSET_DEFAULT_SIZES);

	reader = haul_reader_create(&survey.config, sources);
	while (haul_reader_next(reader, &span))
	{
		error_context_stack = &callback;
		look_at_span(&survey, &span);
		error_context_stack = callback.previous;
	}

	if (survey.columns == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_NO_DATA_FOUND), errmsg("the input has no record")));
	haul_position_report_empty_rows(&survey.position, true);
	drop_spare_columns(&survey);
	is_named = has_header(&survey);
	if (is_named && survey.other_file != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("the header of \"%s\" is not that of the first file",
					survey.other_file),
			 errhint(
				 "Describe one file, or if they have no header, set the option \"header\" to false.")));

	for (int i = 0; i < survey.ncolumns; i++)
		columns = lappend(columns, conclude(&survey, i, is_named, columns));
	return columns;
}
