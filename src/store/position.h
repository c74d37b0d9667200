/*
 * position.h
 *		Where in the input the work is, for error messages and rejects.
 */
#ifndef HAUL_POSITION_H
#define HAUL_POSITION_H

#include "format/header.h"
#include "format/reader.h"
#include "store/objects.h"

/* Where a row came from, once its text is gone. */
typedef struct HaulOrigin
{
	int source;
	int64 line;
} HaulOrigin;

typedef struct HaulPosition
{
	const HaulSources *sources;
	const HaulDialect *dialect;
	const char *activity; /* "load" or "scan" */
	HaulObjects *objects; /* NULL unless a load can reject records */

	/* For each source that has begun, if records can outlive theirs; or else NULL. */
	HaulLayout *layouts; /* without their columns */

	int64 empty_rows; /* how many have been skipped */
	HaulOrigin first_empty_row;

	int source;
	int64 line; /* where the record starts; 0 when not at any record */

	/*
	 * The record is the one that comes records_ahead after text.data[offset].  It
	 * is looked for only when needed.  Once it is gone, text.data is NULL.
	 */
	HaulText text;
	int offset;
	int records_ahead;

	bool may_be_title; /* is it a first record that was not taken for a header? */

	/* Set while a field is being converted. */
	const char *column;
	HaulField value;
	const char *raw_field; /* within the text, or NULL */
} HaulPosition;

/* Moves to a line whose text is no longer at hand. */
static inline void
haul_position_set_line(HaulPosition *position, int source, int64 line)
{
	position->source = source;
	position->line = line;
	position->text.data = NULL;
	position->column = NULL;
}

/* The bounds of the record, whose text must be at hand; no fields are kept. */
extern HaulRecord haul_position_record(HaulPosition *position);

/* The same, with the fields that the record has room for. */
extern void haul_position_split(HaulPosition *position, HaulRecord *record);

static inline void
haul_position_enter_field(HaulPosition *position, const char *column, HaulField field)
{
	position->column = column;
	position->value = field;
	position->raw_field = field.data;
}

/*
 * Raises the error if the record at the position is malformed.  Returns false if it is
 * no row: an empty one that is skipped, or one that fails the file's condition.  An
 * empty one that is kept gets the fields that it lacks.
 */
extern bool haul_position_check_record(HaulPosition *position, HaulRecord *record,
									   const HaulLayout *layout, TupleDesc desc);

/*
 * Has it too many fields, though in a file of such records its last delimiter would
 * pass for a spare one?  A blank line above it prevents that.
 */
extern bool haul_position_seems_spare(const HaulPosition *position,
									  const HaulRecord *record);

/* Gives the notice, if any have been skipped since the last. */
extern void haul_position_report_empty_rows(HaulPosition *position, bool knows_line);

/* The record starts on that line.  If a quote is open, the error names the quote's. */
extern void haul_position_report_too_long(HaulPosition *position, const HaulSpan *span,
										  int source, int64 line);

/* As an error's context says it. */
extern char *haul_position_text(HaulPosition *position);

/* An error context callback, whose argument is the position. */
extern void haul_position_describe(void *position);

/* Told of each record that cannot be loaded.  It raises the error, or forgets it. */
typedef struct HaulRejectHandler
{
	void (*reject)(struct HaulRejectHandler *handler, HaulPosition *position,
				   ErrorData *error);
	bool tolerant; /* does it ever return? */
} HaulRejectHandler;

#endif /* HAUL_POSITION_H */
