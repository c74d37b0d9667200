/*
 * position.h
 *		Where in the input the work is, for error messages and rejects.
 */
#ifndef HAUL_POSITION_H
#define HAUL_POSITION_H

#include "format/header.h"
#include "io/source.h"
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

static inline void
haul_position_enter_field(HaulPosition *position, const char *column, HaulField field)
{
	position->column = column;
	position->value = field;
	position->raw_field = field.data;
}

/*
 * Raises the error if the record at the position is malformed.  Returns false if it is
 * no row: a blank line, or one that fails the file's condition.
 */
extern bool haul_position_check_record(HaulPosition *position, const HaulRecord *record,
									   const HaulLayout *layout, TupleDesc desc);

extern void haul_position_report_too_long(HaulPosition *position, int source,
										  int64 line);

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
