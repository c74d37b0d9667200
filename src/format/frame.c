/*
 * frame.c
 *		Split input that is not delimited into records and fields.
 *
 * No length that comes from the input is used before it has been checked against the
 * bytes at hand.  A record whose end cannot be told takes all of those, since nothing
 * after it can be found either.
 *
 * A scalar's field is its bytes without any length.  An array's is all of it.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "format/frame.h"
#include "format/number.h"
#include "format/place.h"

/* What a step returns in place of where it ends. */
#define PAST_END (-1)
#define IMPOSSIBLE (-2)
#define PREFIX_PAST_END (-3) /* the record's own length, or its count of fields */

static inline void
put_field(HaulRecord *record, int number, const char *data, int len, uint8 pending)
{
	if (number < record->max_fields)
		record->fields[number] = (HaulField){data, len, false, pending};
}

static inline int
step_over_scalar(const HaulScalar *scalar, const char *data, int at, int end)
{
	uint64 len = scalar->size;

	if (scalar->length_size > 0)
	{
		if (end - at < scalar->length_size)
			return PAST_END;
		len = haul_number_load(data + at, scalar->length_size, scalar->big_endian);
		if (len > (uint64) scalar->size ||
			len * scalar->length_unit > (uint64) scalar->size)
			return IMPOSSIBLE;
		len = len * scalar->length_unit + scalar->length_size;
	}
	return len > (uint64) (end - at) ? PAST_END : at + (int) len;
}

static pg_noinline int
step_over_array(const HaulFieldPlace *place, const char *data, int at, int end)
{
	const HaulRepetition *repetition = &place->repetition;
	int count = repetition->counts[0];

	if (repetition->has_count)
	{
		if (end - at < HAUL_COUNT_SIZE)
			return PAST_END;
		count = (int) haul_number_load(data + at, HAUL_COUNT_SIZE,
									   place->scalar.big_endian);
		if (count > repetition->counts[0])
			return IMPOSSIBLE;
		at += HAUL_COUNT_SIZE;
	}

	for (count = repetition->is_padded ? repetition->counts[0] : count;
		 count > 0 && at >= 0; count--)
		at = step_over_scalar(&place->scalar, data, at, end);
	return at;
}

static pg_attribute_always_inline int
step_over_field(const HaulFieldPlace *place, const char *data, int at, int end)
{
	return unlikely(place->repetition.ndims > 0) ?
			   step_over_array(place, data, at, end) :
			   step_over_scalar(&place->scalar, data, at, end);
}

static inline void
blame(HaulRecord *record, int number, int at)
{
	record->fault_field = number;
	record->fault_offset = at;
}

/* Returns where the field ends. */
static pg_attribute_always_inline int
take_field(const HaulFieldPlace *place, HaulRecord *record, int number, int at, int end)
{
	int start = at + (place->repetition.ndims > 0 ? 0 : place->scalar.length_size);
	int next = step_over_field(place, record->data, at, end);

	if (likely(next >= 0))
		put_field(record, number, record->data + start, next - start, 0);
	else
		blame(record, number, at);
	return next;
}

/* The frame_* functions return the record's length, or as a step does. */

static int
frame_sequence(const HaulDialect *dialect, HaulRecord *record, int available)
{
	int at = 0;

	for (int i = 0; i < dialect->nplaces && at >= 0; i++)
		at = take_field(&dialect->places[i], record, i, at, available);
	return at;
}

/* A length that leads the record, and must allow for a header of some size. */
static inline int
check_length(const HaulDialect *dialect, uint64 len, int own_size, int header_size,
			 int available)
{
	len += dialect->length_includes_itself ? 0 : own_size;
	if (len < (uint64) header_size || len > (uint64) dialect->max_record_length)
		return IMPOSSIBLE;
	return len > (uint64) available ? PAST_END : (int) len;
}

static inline uint64
offset_of(const HaulDialect *dialect, const HaulRecord *record, int number)
{
	return haul_number_load(record->data + (Size) HAUL_OFFSET_SIZE * (1 + number),
							HAUL_OFFSET_SIZE, dialect->big_endian);
}

/*
 * Takes the fields of a sound record, with no branch on which of them are NULL, as
 * that can be at random.  Returns false if it is not sound.
 */
static pg_attribute_always_inline bool
take_by_offsets(const HaulDialect *dialect, const HaulRecord *record, uint64 len,
				bool big_endian)
{
	const char *data = record->data;
	const char *offsets = data + HAUL_OFFSET_SIZE;
	const HaulFieldPlace *place = dialect->places;
	HaulField *field = record->fields;
	const HaulField *last = field + dialect->nplaces;
	uint64 at = (uint64) HAUL_OFFSET_SIZE * (1 + dialect->nplaces);

	for (; field < last; field++, place++, offsets += HAUL_OFFSET_SIZE)
	{
		uint64 offset = haul_number_load(offsets, HAUL_OFFSET_SIZE, big_endian);
		uint64 if_present = 0 - (uint64) (offset != 0);
		uint64 size = (uint32) place->scalar.size & if_present;

		if (unlikely(offset != (at & if_present)))
			return false;
		if (place->scalar.length_size != 0)
		{
			uint64 most = size;

			if (unlikely(offset > len))
				return false;
			size = haul_number_load(data + offset, sizeof(uint16), big_endian) &
				   if_present;
			at += sizeof(uint16) & if_present;
			if (unlikely(size > most))
				return false;
		}
		*field =
			(HaulField){data + at, (int) size, false, HAUL_FIELD_ABSENT & ~if_present};
		at += size;
	}
	return at == len;
}

static int
frame_offsets(const HaulDialect *dialect, HaulRecord *record, int available)
{
	const char *data = record->data;
	int at = HAUL_OFFSET_SIZE * (1 + dialect->nplaces);
	int start = at;
	int len =
		available < HAUL_OFFSET_SIZE ?
			PREFIX_PAST_END :
			check_length(dialect,
						 haul_number_load(data, HAUL_OFFSET_SIZE, dialect->big_endian),
						 HAUL_OFFSET_SIZE, at, available);

	if (len < 0 || record->max_fields == 0)
		return len;
	if (likely(dialect->has_simple_places && record->max_fields >= dialect->nplaces) &&
		(dialect->big_endian ? take_by_offsets(dialect, record, len, true) :
							   take_by_offsets(dialect, record, len, false)))
		return len;

	for (int i = 0; i < dialect->nplaces; i++)
	{
		uint64 offset = offset_of(dialect, record, i);

		start = at;

		/* With no gap, or a field of the wrong type would be misread in silence. */
		if (offset == 0)
			put_field(record, i, data + at, 0, HAUL_FIELD_ABSENT);
		else if (offset != (uint64) at ||
				 (at = take_field(&dialect->places[i], record, i, at, len)) < 0)
		{
			blame(record, i, start);
			record->fault = HAUL_FAULT_BAD_OFFSET;
			return len;
		}
	}
	if (at != len)
	{
		blame(record, dialect->nplaces - 1, start);
		record->fault = HAUL_FAULT_BAD_OFFSET;
	}
	return len;
}

/*
 * Steps over a field of COPY's format, and returns where it ends.  A length below -1
 * makes that too far for any record.
 */
static inline int64
take_copy_field(const char *data, int64 at, HaulField *field)
{
	uint32 len = (uint32) haul_number_load(data + at, sizeof(int32), true);
	uint32 is_null = len == PG_UINT32_MAX;

	at += sizeof(int32);
	*field = (HaulField){data + at, (int) (len + is_null), false,
						 is_null * HAUL_FIELD_ABSENT};
	return at + (len + is_null);
}

static pg_noinline int
blame_copy_field(const HaulDialect *dialect, HaulRecord *record, int number, int at,
				 int available)
{
	int32 len = (int32) haul_number_load(record->data + at, sizeof(int32), true);

	blame(record, number, at);
	return available - at >= (int) sizeof(int32) &&
				   (len < -1 || len > dialect->max_record_length) ?
			   IMPOSSIBLE :
			   PAST_END;
}

/*
 * Each length has to be read before the next can be found.  Where it is the usual one,
 * the step is taken from the layout instead, and so the processor can run ahead.  That
 * ends at the first NULL, since the rest of them may come at random.
 */
static pg_attribute_always_inline int
frame_copy(const HaulDialect *dialect, HaulRecord *record, int available)
{
	const char *data = record->data;
	const HaulFieldPlace *place = dialect->places;
	HaulField *fields = record->fields;
	int max_fields = record->max_fields;
	int64 at = sizeof(int16);
	int nfields;
	int i = 0;

	if (available < at)
		return PREFIX_PAST_END;
	nfields = record->nfields =
		(int) haul_number_load_signed(data, sizeof(int16), true);
	if (nfields < 0)
		return IMPOSSIBLE;

	for (int nguessed = Min(nfields, dialect->nplaces); i < nguessed; i++, place++)
	{
		HaulField field = {data + at + sizeof(int32), place->size};
		int64 next = at + (int) sizeof(int32) + place->size;
		uint32 word;

		memcpy(&word, data + at, sizeof(word));
		if (word == PG_UINT32_MAX)
			break;
		if (word != place->usual_length_word)
			next = take_copy_field(data, at, &field);
		if (unlikely(next > available))
			break;
		if (i < max_fields)
			fields[i] = field;
		at = next;
	}

	for (; i < nfields; i++)
	{
		HaulField field;
		int64 next = take_copy_field(data, at, &field);

		if (unlikely(next > available))
			return blame_copy_field(dialect, record, i, (int) at, available);
		if (i < max_fields)
			fields[i] = field;
		at = next;
	}
	return (int) at;
}

static int
frame_rdw(const HaulDialect *dialect, const char *data, int available)
{
	if (available < HAUL_RDW_SIZE)
		return PREFIX_PAST_END;
	if (data[2] != 0 || data[3] != 0)
		return IMPOSSIBLE;
	return check_length(dialect, haul_number_load(data, sizeof(uint16), true),
						HAUL_RDW_SIZE, HAUL_RDW_SIZE, available);
}

static int
frame_line(const HaulDialect *dialect, HaulRecord *record, int available)
{
	const char *data = record->data;
	const char *end =
		dialect->file_encoding.is_ebcdic ? data : memchr(data, '\n', available);

	for (end = end != NULL ? end : data + available;
		 end < data + available && !haul_frame_ends_line(dialect, *end);)
		end++;
	record->text_len = (int) (end - data) - (end > data && end[-1] == '\r');
	return (int) Min(end - data + 1, available);
}

static pg_attribute_always_inline int
frame(const HaulDialect *dialect, HaulRecord *record, int available)
{
	switch (dialect->framing)
	{
		case HAUL_FRAMING_LINES:
			return frame_line(dialect, record, available);
		case HAUL_FRAMING_FIXED:
			return dialect->record_length <= available ? dialect->record_length :
														 PAST_END;
		case HAUL_FRAMING_RDW:
			return frame_rdw(dialect, record->data, available);
		case HAUL_FRAMING_SEQUENCE:
			return frame_sequence(dialect, record, available);
		case HAUL_FRAMING_OFFSETS:
			return frame_offsets(dialect, record, available);
		default:
			return frame_copy(dialect, record, available);
	}
}

/* It may be many records, all but the first of which would be ignored. */
static bool
is_all_one_line(const HaulDialect *dialect, const HaulText *text,
				const HaulRecord *record)
{
	return dialect->framing == HAUL_FRAMING_LINES && text->position == 1 &&
		   record->len == record->text_len &&
		   record->len / 2 >=
			   dialect->record_length *
				   (dialect->counts_characters ? MAX_MULTIBYTE_CHAR_LEN : 1);
}

/* A NULL is wholly there as soon as its offset is. */
static void
blame_cut_by_offsets(const HaulDialect *dialect, HaulRecord *record)
{
	for (int i = 0; i < dialect->nplaces; i++)
	{
		const HaulFieldPlace *place = &dialect->places[i];
		int at = HAUL_OFFSET_SIZE * (2 + i) > record->len ?
					 record->len :
					 (int) Min(offset_of(dialect, record, i), (uint64) record->len);

		if (place->has_column && at > 0 &&
			step_over_field(place, record->data, at, record->len) == PAST_END)
		{
			blame(record, i, at);
			return;
		}
	}
}

/* Where fields follow each other, all those after the cut one are missing too. */
static void
blame_next_column(const HaulDialect *dialect, HaulRecord *record)
{
	int number = record->fault_field;

	while (number < dialect->nplaces && !dialect->places[number].has_column)
		number++;
	if (number > record->fault_field && number < dialect->nplaces)
		blame(record, number, record->len);
}

static inline bool
has_places(const HaulDialect *dialect, const HaulRecord *record)
{
	return dialect->framing <= HAUL_FRAMING_RDW && record->max_fields > 0;
}

static inline void
place_fields(const HaulDialect *dialect, HaulRecord *record)
{
	haul_place_fields(dialect, record,
					  dialect->framing == HAUL_FRAMING_RDW ? HAUL_RDW_SIZE : 0);
}

/* For a record whose end is unknown.  "outcome" is what frame() returned. */
static pg_noinline void
note_fault(const HaulDialect *dialect, HaulRecord *record, int outcome)
{
	record->fault_spans_lines = true;
	if (outcome != PAST_END)
	{
		record->fault = outcome == IMPOSSIBLE ? HAUL_FAULT_BAD_LENGTH :
						dialect->framing == HAUL_FRAMING_COPY ?
												HAUL_FAULT_TRUNCATED_COUNT :
												HAUL_FAULT_TRUNCATED_LENGTH;
		return;
	}

	record->fault = HAUL_FAULT_TRUNCATED;
	if (has_places(dialect, record))
		place_fields(dialect, record);
	else if (dialect->framing == HAUL_FRAMING_OFFSETS)
		blame_cut_by_offsets(dialect, record);
	else if (record->fault_field >= 0)
		blame_next_column(dialect, record);
}

void
haul_frame_record(const HaulDialect *dialect, const HaulText *text, int offset,
				  HaulRecord *record)
{
	int available = text->len - offset;
	int len;

	*record = (HaulRecord){.data = text->data + offset,
						   .fields = record->fields,
						   .max_fields = record->max_fields,
						   .nfields = dialect->nplaces,
						   .fault_field = -1};
	len = frame(dialect, record, available);

	record->len = len < 0 ? available : len;
	if (dialect->framing != HAUL_FRAMING_LINES)
		record->text_len = record->len;

	if (unlikely(len < 0))
		note_fault(dialect, record, len);
	else if (unlikely(offset == 0 && is_all_one_line(dialect, text, record)))
		record->fault = HAUL_FAULT_NO_LINE_END;
	else if (has_places(dialect, record))
		place_fields(dialect, record);
}

int
haul_frame_cut(const HaulDialect *dialect, const HaulText *text)
{
	int cut = 0;
	int len;

	if (dialect->framing == HAUL_FRAMING_FIXED)
		return text->len - text->len % dialect->record_length;
	if (dialect->framing == HAUL_FRAMING_LINES)
	{
		for (cut = text->len;
			 cut > 0 && !haul_frame_ends_line(dialect, text->data[cut - 1]);)
			cut--;
		return cut;
	}

	for (;; cut += len)
	{
		/* Made anew, so that the compiler sees that no field is wanted. */
		HaulRecord record = {.data = text->data + cut};

		len = frame(dialect, &record, text->len - cut);
		if (len < 0)
			break;
	}

	/* COPY's trailer looks impossible too, and is for the reader to judge. */
	if (len == IMPOSSIBLE && cut == 0 &&
		!(dialect->framing == HAUL_FRAMING_COPY && text->len == HAUL_COPY_TRAILER_LEN))
		return text->len;
	return cut;
}

static int
truncation_message(const HaulRecord *record)
{
	if (record->fault == HAUL_FAULT_TRUNCATED_LENGTH)
		return errmsg("the input ends in the middle of the record's length prefix");
	if (record->fault == HAUL_FAULT_TRUNCATED_COUNT)
		return errmsg("the input ends in the middle of the record's count of fields");
	if (record->fault_field < 0)
		return errmsg("the input ends in a part of the record that holds no column");
	if (record->fault_offset < record->text_len)
		return errmsg("the input ends in the middle of field %d",
					  record->fault_field + 1);
	return errmsg("the input ends before field %d", record->fault_field + 1);
}

void
haul_frame_report_fault(const HaulRecord *record)
{
	const char *part = record->fault_field < 0 ?
						   "the record" :
						   psprintf("field %d", record->fault_field + 1);

	if (record->fault == HAUL_FAULT_TRUNCATED ||
		record->fault == HAUL_FAULT_TRUNCATED_LENGTH ||
		record->fault == HAUL_FAULT_TRUNCATED_COUNT)
		ereport(
			ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT), truncation_message(record),
			 errhint("Check that the file is complete, and that the layout fits it.")));
	if (record->fault == HAUL_FAULT_NO_LINE_END)
		ereport(
			ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg(
				 "the input has no line end, but is long enough for several records"),
			 errhint(
				 "If its records simply follow each other, give the option \"record_length\".")));
	if (record->fault == HAUL_FAULT_SHORT_LINE)
		ereport(
			ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("the line is too short for %s", part),
			 errhint(
				 "If lines lack their trailing blanks, set the option \"pad_lines\" to true.")));

	ereport(
		ERROR,
		(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
		 record->fault == HAUL_FAULT_BAD_LENGTH ?
			 errmsg("%s has an impossible length", part) :
			 errmsg("%s does not lie where the record's offsets and length say", part),
		 errhint(
			 "Check the columns' types, and such options as \"framing\", \"byte_order\" and \"length_includes_itself\".")));
}
