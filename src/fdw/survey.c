/*
 * survey.c
 *		Find the names and types of a delimited file's columns, from all its records.
 *
 * A type fits if its native parser takes every value.  Those know only spellings that
 * no setting can change, so nothing is guessed: 03/04/2026 stays text.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/heap.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fdw/survey.h"
#include "format/field.h"
#include "format/reader.h"
#include "store/position.h"

/* No value of these is longer. */
#define MAX_TYPED_LEN 64

/* The first that fits is chosen. */
static const Oid candidates[] = {BOOLOID,	INT4OID, INT8OID,	   NUMERICOID,
								 FLOAT8OID, DATEOID, TIMESTAMPOID, TIMESTAMPTZOID,
								 TIMEOID,	UUIDOID};

#define NCANDIDATES ((int) lengthof(candidates))
#define ALL_CANDIDATES ((1 << NCANDIDATES) - 1)

/* What the values of a column have in common. */
typedef struct Findings
{
	int fitting; /* a set of candidates */
	bool has_value;
} Findings;

typedef struct Survey
{
	const HaulOptions *options;
	HaulPosition position;
	HaulDecoder decoder;
	HaulCodec codecs[NCANDIDATES];
	HaulRecord record;

	HaulLayout layout;	/* only its number of fields means anything */
	char **names;		/* the first record's values, or empty strings */
	Findings *in_first; /* for each column, in the first record of each file */
	Findings *in_rest;
	const char *other_file; /* one whose first record is not the same, or NULL */
} Survey;

/* Codes such as 007 and +4930123 are text, and so is a column of y and n. */
static bool
would_change(Oid type, const HaulField *field)
{
	const int date_len = 10;
	const char *digits = field->data + (field->data[0] == '-');

	if (type == BOOLOID)
		return !strchr("tTfF", field->data[0]);
	if (type == TIMESTAMPOID)
		return field->len > date_len && strpbrk(field->data + date_len, "+-Zz") != NULL;
	if (type != INT4OID && type != INT8OID && type != NUMERICOID && type != FLOAT8OID)
		return false;
	return digits[0] == '+' || (digits[0] == '0' && isdigit((unsigned char) digits[1]));
}

/* Returns those of the candidates that the value fits. */
static int
narrow(const Survey *survey, int fitting, const HaulField *value)
{
	char text[MAX_TYPED_LEN + HAUL_TEXT_PADDING + 1] = {0};
	HaulField field = {text, value->len};

	if (value->len == 0 || value->len > MAX_TYPED_LEN)
		return 0;
	memcpy(text, value->data, value->len);

	for (int i = 0; i < NCANDIDATES; i++)
	{
		uint64 space[128];
		char *end = (char *) space;
		Datum datum;
		HaulCells cell = {.fields = &field, .values = &datum, .ends = &end};

		if ((fitting >> i & 1) &&
			(would_change(candidates[i], &field) ||
			 survey->codecs[i].parse(&survey->codecs[i], 1, &cell) != 0))
			fitting &= ~(1 << i);
	}
	return fitting;
}

static void
look_at_values(Survey *survey, Findings *findings)
{
	for (int i = 0; i < survey->layout.nfields; i++)
	{
		HaulField field = survey->record.fields[i];

		if (findings[i].fitting != 0 &&
			haul_field_decode(&survey->decoder, &field) == HAUL_FIELD_VALUE)
			findings[i] = (Findings){narrow(survey, findings[i].fitting, &field), true};
	}
}

static Oid
type_of(Findings findings)
{
	return findings.has_value && findings.fitting != 0 ?
			   candidates[pg_rightmost_one_pos32(findings.fitting)] :
			   TEXTOID;
}

/* A header has no typed value.  It is all words, or has a word over typed values. */
static bool
has_header(const Survey *survey)
{
	bool all_words = true;
	bool stands_out = false;

	if (survey->options->header != HAUL_HEADER_AUTO)
		return survey->options->header != HAUL_HEADER_FALSE;

	for (int i = 0; i < survey->layout.nfields; i++)
	{
		const char *name = survey->names[i];
		Oid type = type_of(survey->in_first[i]);
		bool is_word = name[0] != '\0' && !isdigit((unsigned char) name[0]);

		/* "t" and "f" are usual names. */
		if (type != TEXTOID && (type != BOOLOID || name[0] == '\0' || name[1] != '\0' ||
								type_of(survey->in_rest[i]) == BOOLOID))
			return false;
		all_words &= is_word;
		stands_out |= is_word && type_of(survey->in_rest[i]) != TEXTOID;
	}
	return all_words || stands_out;
}

static char *
read_name(Survey *survey, int number)
{
	HaulField field = survey->record.fields[number];

	return haul_field_decode(&survey->decoder, &field) == HAUL_FIELD_VALUE ?
			   pnstrdup(field.data, field.len) :
			   "";
}

static void
look_at_first_record(Survey *survey)
{
	const HaulPosition *position = &survey->position;

	look_at_values(survey, survey->in_first);
	for (int i = 0; i < survey->layout.nfields && survey->other_file == NULL; i++)
	{
		if (pg_strcasecmp(read_name(survey, i), survey->names[i]) != 0)
			survey->other_file = position->sources->items[position->source].label;
	}
}

static void
begin_columns(Survey *survey)
{
	const HaulRecord *record = &survey->record;
	const HaulDialect *dialect = survey->position.dialect;
	int count = record->nfields;

	haul_field_report_fault(record);
	if (count > MaxHeapAttributeNumber)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_COLUMNS),
						errmsg("a table cannot have more than %d columns",
							   MaxHeapAttributeNumber)));
	if (count == 1 && !haul_options_given(survey->options, "delimiter") &&
		strcspn(pnstrdup(record->data, record->text_len), ";\t|,") <
			(size_t) record->text_len)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("the first record has one field, but seems to have several"),
				 haul_header_delimiter_hint(dialect, record)));

	survey->layout = (HaulLayout){count, palloc0(sizeof(AttrNumber) * count)};
	survey->names = palloc(sizeof(char *) * count);
	survey->in_first = palloc(sizeof(Findings) * count);
	survey->in_rest = palloc(sizeof(Findings) * count);
	for (int i = 0; i < count; i++)
	{
		survey->names[i] = read_name(survey, i);
		survey->in_first[i] = survey->in_rest[i] = (Findings){ALL_CANDIDATES};
	}
}

static void
look_at_span(Survey *survey, const HaulSpan *span)
{
	HaulPosition *position = &survey->position;
	HaulRecord *record = &survey->record;

	if (span->kind == HAUL_SPAN_FIRST || position->source != span->source ||
		position->line == 0)
		position->line = span->lines_skipped + 1;
	if (span->kind == HAUL_SPAN_TOO_LONG)
		haul_position_report_too_long(position, span->source, position->line);

	position->source = span->source;
	position->text = span->text;
	for (position->offset = 0; position->offset < span->text.len;
		 position->offset += record->len)
	{
		CHECK_FOR_INTERRUPTS();
		haul_split_record(position->dialect, &span->text, position->offset, record);
		if (survey->names == NULL)
			begin_columns(survey);

		if (haul_position_check_record(position, record, &survey->layout, NULL))
		{
			if (span->kind == HAUL_SPAN_FIRST)
				look_at_first_record(survey);
			else
				look_at_values(survey, survey->in_rest);
		}
		position->line += 1 + record->inner_lines;
	}
	position->text.data = NULL;
}

char *
haul_survey_plain_name(const char *name, const char *if_empty)
{
	char *plain = str_tolower(name, strlen(name), DEFAULT_COLLATION_OID);
	int length = 0;

	for (const char *in = plain; *in != '\0'; in++)
	{
		bool is_gap = strchr(" \t\r\n_-", *in) != NULL;

		if (!is_gap || (length > 0 && plain[length - 1] != '_'))
			plain[length++] = (char) (is_gap ? '_' : *in);
	}
	length -= length > 0 && plain[length - 1] == '_';
	return length > 0 ? pnstrdup(plain, pg_mbcliplen(plain, length, NAMEDATALEN - 1)) :
						pstrdup(if_empty);
}

static bool
is_taken(const char *name, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		if (strcmp(((HaulSurveyedColumn *) lfirst(cell))->name, name) == 0)
			return true;
	}
	return false;
}

static HaulSurveyedColumn *
conclude(const Survey *survey, int number, bool is_named, List *earlier)
{
	HaulSurveyedColumn *column = palloc(sizeof(HaulSurveyedColumn));
	char *numbered = psprintf("column_%d", number + 1);
	char *name =
		is_named ? haul_survey_plain_name(survey->names[number], numbered) : numbered;
	Findings findings = survey->in_rest[number];

	if (!is_named)
	{
		findings.fitting &= survey->in_first[number].fitting;
		findings.has_value |= survey->in_first[number].has_value;
	}

	/* With an underscore, xmin is no system column, and still matches the header. */
	if (SystemAttributeByName(name) != NULL)
		name = psprintf("%s_", name);
	for (int attempt = 2; is_taken(name, earlier); attempt++)
		name = attempt == 2 ? numbered : psprintf("%s_%d", numbered, attempt);

	*column = (HaulSurveyedColumn){name, type_of(findings), -1};
	return column;
}

List *
haul_survey_delimited(const HaulSources *sources, const HaulOptions *options)
{
	Survey survey = {options, {.sources = sources, .activity = "survey"}};
	ErrorContextCallback callback = {error_context_stack, haul_position_describe,
									 &survey.position};
	HaulFieldFormat format = {.null_marker = options->values.null_marker,
							  .empty = options->values.empty,
							  .force_null = options->values.force_null,
							  .force_not_null = options->values.force_not_null};
	HaulReaderConfig config;
	HaulReader *reader;
	HaulSpan span;
	List *columns = NIL;
	bool is_named;

	haul_reader_configure(&config, options, true);
	survey.position.dialect = &config.dialect;
	format.scalar.encoding = config.dialect.encoding;
	haul_decoder_init(&survey.decoder, &config.dialect, &format);
	survey.record.max_fields = MaxHeapAttributeNumber;
	survey.record.fields = palloc(sizeof(HaulField) * MaxHeapAttributeNumber);

	for (int i = 0; i < NCANDIDATES; i++)
	{
		FormData_pg_attribute shape = {.attstorage = TYPSTORAGE_PLAIN};

		get_typlenbyvalalign(candidates[i], &shape.attlen, &shape.attbyval,
							 &shape.attalign);
		haul_codec_init(&survey.codecs[i], &shape, candidates[i], -1, NIL);
	}

	reader = haul_reader_create(&config, sources);
	while (haul_reader_next(reader, &span))
	{
		error_context_stack = &callback;
		look_at_span(&survey, &span);
		error_context_stack = callback.previous;
	}

	if (survey.names == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_NO_DATA_FOUND), errmsg("the input has no record")));
	is_named = has_header(&survey);
	if (is_named && survey.other_file != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("the header of \"%s\" is not that of the first file",
					survey.other_file),
			 errhint(
				 "Describe one file, or if they have no header, set the option \"header\" to false.")));

	for (int i = 0; i < survey.layout.nfields; i++)
		columns = lappend(columns, conclude(&survey, i, is_named, columns));
	return columns;
}
