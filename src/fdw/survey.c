/*
 * survey.c
 *		Find the names and types of a delimited file's columns, from all its records.
 *
 * A type fits if its native parser takes every value.  Those know only spellings that
 * no setting can change, so nothing is guessed: 03/04/2026 stays text.
 */
#include "postgres.h"

#include "access/htup_details.h"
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

typedef struct Survey
{
	const HaulOptions *options;
	HaulPosition position;
	HaulDecoder decoder;
	HaulCodec codecs[NCANDIDATES];
	HaulRecord record;

	HaulLayout layout; /* only its number of fields means anything */
	char **names;	   /* NULL if there is no header */
	int *fitting;	   /* for each column, a set of candidates */
	bool *has_value;
} Survey;

/* Codes such as 007 are text, and so are numbers in a column of y and n. */
static bool
would_change(Oid type, const HaulField *field)
{
	const char *digits = field->data + (field->data[0] == '-');

	if (type == BOOLOID)
		return !strchr("tTfF", field->data[0]);
	if (type == TIMESTAMPOID)
		return field->len > 19 &&
			   strcspn(field->data + 19, "+-Z") < (size_t) field->len - 19;
	return (type == INT4OID || type == INT8OID || type == NUMERICOID ||
			type == FLOAT8OID) &&
		   digits[0] == '0' && isdigit((unsigned char) digits[1]);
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
look_at_values(Survey *survey)
{
	for (int i = 0; i < survey->layout.nfields; i++)
	{
		HaulField field = survey->record.fields[i];

		if (survey->fitting[i] == 0 ||
			haul_field_decode(&survey->decoder, &field) != HAUL_FIELD_VALUE)
			continue;
		survey->fitting[i] = narrow(survey, survey->fitting[i], &field);
		survey->has_value[i] = true;
	}
}

/* Unless the options say, a record is a header if it is all words. */
static char **
read_names(Survey *survey)
{
	const HaulRecord *record = &survey->record;
	bool must_guess = survey->options->header == HAUL_HEADER_AUTO;
	char **names = palloc(sizeof(char *) * record->nfields);

	for (int i = 0; i < record->nfields; i++)
	{
		HaulField field = record->fields[i];
		bool is_value = haul_field_decode(&survey->decoder, &field) == HAUL_FIELD_VALUE;

		if (must_guess && (!is_value || narrow(survey, ALL_CANDIDATES, &field) != 0 ||
						   isdigit((unsigned char) field.data[0])))
			return NULL;
		names[i] = pnstrdup(field.data, is_value ? field.len : 0);
	}
	return names;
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
	survey->has_value = palloc0(sizeof(bool) * count);
	survey->fitting = palloc(sizeof(int) * count);
	for (int i = 0; i < count; i++)
		survey->fitting[i] = ALL_CANDIDATES;
	if (survey->options->header != HAUL_HEADER_FALSE)
		survey->names = read_names(survey);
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
		if (survey->fitting == NULL)
			begin_columns(survey);

		if (haul_position_check_record(position, record, &survey->layout, NULL) &&
			(span->kind != HAUL_SPAN_FIRST || survey->names == NULL))
			look_at_values(survey);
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

static HaulSurveyedColumn *
conclude(const Survey *survey, int number, List *earlier)
{
	HaulSurveyedColumn *column = palloc(sizeof(HaulSurveyedColumn));
	char *numbered = psprintf("column_%d", number + 1);
	ListCell *cell;

	*column = (HaulSurveyedColumn){
		survey->names != NULL ?
			haul_survey_plain_name(survey->names[number], numbered) :
			numbered,
		survey->has_value[number] && survey->fitting[number] != 0 ?
			candidates[pg_rightmost_one_pos32(survey->fitting[number])] :
			TEXTOID,
		-1};

	foreach(cell, earlier)
	{
		if (strcmp(((HaulSurveyedColumn *) lfirst(cell))->name, column->name) == 0)
			column->name = numbered;
	}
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
							  .force_null = options->values.force_null};
	HaulReaderConfig config;
	HaulReader *reader;
	HaulSpan span;
	List *columns = NIL;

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

	if (survey.fitting == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_NO_DATA_FOUND), errmsg("the input has no record")));
	for (int i = 0; i < survey.layout.nfields; i++)
		columns = lappend(columns, conclude(&survey, i, columns));
	return columns;
}
