/*
 * line.c
 *		Size up one line at the top of a source, as split by one delimiter.
 *
 * This runs in whichever process reads, and so knows the table only by a HaulTopSearch.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "common/guard.h"
#include "common/names.h"
#include "format/line.h"

/* A shorter word is near to too many others. */
#define MIN_MISSPELT_LEN 3

typedef struct Naming
{
	HaulDecoder *decoder;
	HaulField field;
	char *form;
} Naming;

void
haul_line_begin(HaulLineReader *reader, const HaulTopSearch *search,
				const HaulDialect *dialect, const HaulText *text)
{
	*reader = (HaulLineReader){
		.search = search,
		.text = {text->data, Min(text->len, HAUL_TOP_SIZE), .cr_ends_line = true},
		.is_all = text->len < HAUL_TOP_SIZE,
		.dialect = *dialect,
		.format.scalar.encoding = dialect->encoding,
		.record = {.fields = palloc(sizeof(HaulField) * MaxTupleAttributeNumber),
				   .max_fields = MaxTupleAttributeNumber}};

	/* Whether spaces are padding is not known yet. */
	haul_dialect_separate(&reader->dialect, (HaulSeparation){.is_spaced = true});
	haul_decoder_init(&reader->decoder, &reader->dialect, &reader->format);
}

static bool
starts_as_number(const HaulField *field)
{
	int at = 0;

	while (at < field->len - 1 && strchr("+-.($", field->data[at]) != NULL)
		at++;
	return haul_is_digit(field->data[at]);
}

/* Neither a number nor a date holds these, unless it is split in the wrong place. */
static bool
could_be(const HaulField *field, HaulSpellingKind kind)
{
	bool is_number = haul_spelling_is_number(kind);
	bool has_digit = false;

	for (int i = 0; i < field->len; i++)
	{
		if (field->data[i] == ';' || field->data[i] == '|' || field->data[i] == '\t')
			return false;
		if (is_number && i > 0 && field->data[i - 1] == ',' &&
			!haul_is_digit(field->data[i]))
			return false;
		has_digit |= haul_is_digit(field->data[i]);
	}
	return is_number ? starts_as_number(field) : has_digit;
}

HaulLine
haul_line_read(HaulLineReader *reader, int offset, char delimiter)
{
	const HaulTopSearch *search = reader->search;
	HaulRecord *record = &reader->record;
	HaulLine line;
	bool lacks_space = false;

	if (delimiter != '\0' && delimiter != reader->dialect.separation.delimiter)
		haul_dialect_separate(&reader->dialect,
							  (HaulSeparation){delimiter, .is_spaced = true});
	haul_split_record(&reader->dialect, &reader->text, offset, record);
	line = (HaulLine){
		.offset = offset,
		.len = record->len,
		.is_whole = record->fault == HAUL_FAULT_NONE &&
					record->nfields <= record->max_fields &&
					(reader->is_all || haul_split_is_complete(&reader->text, record)),
		.is_empty = haul_split_is_empty(&reader->dialect, record),
		.nfields = record->nfields};

	for (int i = 0; i < Min(record->nfields, record->max_fields); i++)
	{
		HaulField field = record->fields[i];
		bool follows_space = i > 0 && field.data[field.quoted ? -2 : 0] == ' ';

		haul_split_trim(&field, HAUL_TRIM_BOTH);
		if (field.len == 0)
			continue;

		line.is_spaced |= follows_space;
		lacks_space |= i > 0 && !follows_space && !field.quoted;
		line.last_filled = i + 1;
		line.filled++;
		line.words += !starts_as_number(&field);
		if (i >= search->nfields || search->kinds[i] == HAUL_SPELLS_NOTHING)
			continue;
		if (could_be(&field, search->kinds[i]))
			line.agreeing++;
		else
			line.clashing++;
		line.first_agrees |= i == 0 && line.agreeing > 0;
	}
	line.is_spaced &= line.filled > 1 && !lacks_space;
	return line;
}

static void
read_name(void *argument)
{
	Naming *naming = argument;

	haul_field_decode(naming->decoder, &naming->field);
	naming->form =
		haul_names_loose_form(pnstrdup(naming->field.data, naming->field.len));
}

/* A short string, such as "b" in a column b, is too likely to be a value. */
static bool
is_own_name(const HaulTopSearch *search, int field, const char *form)
{
	return field < search->nfields && strcmp(form, search->own_names[field]) == 0 &&
		   (strlen(form) >= MIN_MISSPELT_LEN ||
			search->kinds[field] != HAUL_SPELLS_NOTHING);
}

void
haul_line_count_names(HaulLineReader *reader, HaulLine *line, int least)
{
	const HaulTopSearch *search = reader->search;
	List *names = NIL;
	List *unknown = NIL;
	ListCell *cell;

	for (int i = 0; i < line->last_filled; i++)
	{
		Naming naming = {&reader->decoder, reader->record.fields[i]};

		if (line->known + line->last_filled - i < least)
			return;

		/* With its escape undone, a NULL would name a column n. */
		if (!reader->dialect.csv && haul_field_is_marker(&naming.field, "\\N"))
			continue;
		if (naming.field.len > HAUL_MAX_NAME_LEN ||
			haul_guard_run_pure(read_name, &naming) != NULL || naming.form[0] == '\0')
			continue;
		line->has_own_name |= is_own_name(search, i, naming.form);
		if (bsearch(&naming.form, search->names, search->nnames, sizeof(char *),
					pg_qsort_strcmp) != NULL)
			line->known++;
		else if (strlen(naming.form) >= MIN_MISSPELT_LEN &&
				 !haul_is_digit(naming.form[0]))
			unknown = lappend(unknown, naming.form);
	}

	/* Only a line that could be a header is worth the search. */
	if (line->known == 0 || 2 * line->known > line->filled || line->agreeing > 0)
		return;
	for (int i = 0; i < search->nnames; i++)
		names = lappend(names, search->names[i]);
	foreach(cell, unknown)
		line->near += haul_names_nearest(lfirst(cell), names) != NULL;
}
