/*
 * change.h
 *		The one form that every source's changes take.
 *
 * An entry is a header and a body.  The body of an insert, update or delete is as in
 * pgoutput's messages, which are therefore only copied: a tag and a tuple for the old
 * row, and the same for the new.  We add two kinds of value, and a tag for an element.
 * A queue stores bodies, so their form can be added to but not changed.
 */
#ifndef HAUL_CHANGE_H
#define HAUL_CHANGE_H

#include "access/htup_details.h"
#include "datatype/timestamp.h"

#include "feed/shape.h"
#include "keyed/elements.h"

#define HAUL_MAX_SOURCE_COLUMNS MaxTupleAttributeNumber

typedef enum HaulEntryKind
{
	HAUL_ENTRY_INSERT = 'c',
	HAUL_ENTRY_SNAPSHOT = 'r', /* an insert of a row that may be there already */
	HAUL_ENTRY_UPDATE = 'u',
	HAUL_ENTRY_DELETE = 'd',
	HAUL_ENTRY_TRUNCATE = 't',
	HAUL_ENTRY_UNREADABLE = '!', /* counts as a change, which always fails */
	HAUL_ENTRY_COMMIT = 'C'
} HaulEntryKind;

/* Those that a user can send. */
#define HAUL_CHANGE_KINDS "crudt"

typedef struct HaulEntry
{
	uint32 body_len;
	char kind;
	bool restarts_identity;
	bool is_early; /* was it spooled before its place and time were known? */
	int32 shape;
	int32 file; /* 1 + its place in the backlog's list, or 0 */

	/*
	 * A line, an LSN, or for a queued change its sender.  For a commit this is where
	 * the feed goes on, and "number" is how many changes have come before.
	 */
	int64 place;
	int64 number;
	TimestampTz time; /* 0 if the source does not say */
} HaulEntry;

static inline Size
haul_entry_size(const HaulEntry *entry)
{
	return sizeof(HaulEntry) + MAXALIGN(entry->body_len);
}

#define HAUL_TAG_KEY 'K'
#define HAUL_TAG_OLD 'O'
#define HAUL_TAG_NEW 'N'
#define HAUL_TAG_ELEMENT 'E'

typedef enum HaulCellKind
{
	HAUL_CELL_ABSENT = 0,
	HAUL_CELL_UNCHANGED = 'u', /* and too long for the source to have logged */
	HAUL_CELL_NULL = 'n',
	HAUL_CELL_STRING = 't',
	HAUL_CELL_JSON = 'j' /* the text of a number, a boolean, an array or an object */
} HaulCellKind;

typedef struct HaulCell
{
	HaulCellKind kind;
	int len;
	const char *data;
} HaulCell;

static inline bool
haul_cell_is_given(HaulCell cell)
{
	return cell.kind != HAUL_CELL_ABSENT && cell.kind != HAUL_CELL_UNCHANGED;
}

static inline HaulCell
haul_cell_of_string(const char *string)
{
	return (HaulCell){HAUL_CELL_STRING, (int) strlen(string), string};
}

typedef struct HaulElementCell
{
	int column;
	HaulElementAction action;
	int index;
	HaulCell value;
} HaulElementCell;

/* An entry taken apart.  Its cells point into that, and read as a file's fields do. */
typedef struct HaulChange
{
	HaulEntry entry;
	const HaulShape *shape;
	bool has_old;
	HaulCell old[HAUL_MAX_SOURCE_COLUMNS]; /* only those of the identity */
	HaulCell new[HAUL_MAX_SOURCE_COLUMNS];
	StringInfoData elements; /* HaulElementCells */
} HaulChange;

extern HaulChange *haul_change_create(void);

/* For an entry that is unreadable, this raises its error. */
extern void haul_change_read(HaulChange *change, const HaulEntry *entry,
							 const char *body, const HaulShapes *shapes);

static inline int
haul_change_count_elements(const HaulChange *change)
{
	return change->elements.len / (int) sizeof(HaulElementCell);
}

/* The best that is known of a column before the change, and after it. */
static inline HaulCell
haul_change_before(const HaulChange *change, int column)
{
	return haul_cell_is_given(change->old[column]) ? change->old[column] :
													 change->new[column];
}

static inline HaulCell
haul_change_after(const HaulChange *change, int column)
{
	return haul_cell_is_given(change->new[column]) ||
				   !haul_cell_is_given(change->old[column]) ?
			   change->new[column] :
			   change->old[column];
}

/* These make a body.  A tuple's tag is followed by a cell for each column. */
extern void haul_body_add_tuple(StringInfo body, char tag, int ncolumns);
extern void haul_body_add_cell(StringInfo body, HaulCell cell);
extern void haul_body_add_element(StringInfo body, const HaulElementCell *element);
extern void haul_body_add_error(StringInfo body, const ErrorData *error,
								const char *text);

/* What could not be read, from the body of such an entry. */
extern const char *haul_body_unreadable_text(const HaulEntry *entry, const char *body);

#endif /* HAUL_CHANGE_H */
