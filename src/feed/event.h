/*
 * event.h
 *		Changes in JSON: ours, wal2json's and Debezium's.
 */
#ifndef HAUL_EVENT_H
#define HAUL_EVENT_H

#include "feed/options.h"

typedef enum HaulEventKind
{
	HAUL_EVENT_NOTHING, /* such as a heartbeat */
	HAUL_EVENT_BEGIN,
	HAUL_EVENT_COMMIT,
	HAUL_EVENT_CHANGE
} HaulEventKind;

/* The names of HaulElementActions. */
extern const char *const haul_element_actions[];

typedef struct HaulEventField
{
	HaulShapeColumn column;
	HaulCell old;
	HaulCell new;
} HaulEventField;

/* One of these serves for any number of events, each of which leaves garbage. */
typedef struct HaulEvent
{
	HaulShapes *shapes;

	HaulEventKind kind;
	const char *transaction; /* what its events have in common, or NULL */
	bool may_start_over;	 /* is a transaction that was cut off sent again whole? */
	HaulEntry entry;
	StringInfoData body; /* with room after it, as a change's cells need */

	/* While it is being read. */
	const char *schema;
	const char *table;
	HaulShapeTraits traits;
	int nfields;
	int next_field;
	HaulEventField fields[HAUL_MAX_SOURCE_COLUMNS];
	StringInfoData description;
	struct HaulDebezium *debezium;

	/* wal2json's last timestamp, which all events of a transaction repeat. */
	StringInfoData time_text;
	TimestampTz time;
} HaulEvent;

/* Only lines need options.  With no shapes, an event's own is only described. */
extern HaulEvent *haul_event_create(const HaulFeedOptions *options, HaulShapes *shapes);

/* A line of a change file, in any of the three forms. */
extern void haul_event_read_line(HaulEvent *event, const char *text, int len);

/*
 * One in the form that haul.enqueue takes.  If it was written from a change, that one's
 * shape supplies what the form does not say.
 */
extern void haul_event_read_own(HaulEvent *event, const char *text,
								HaulSpelling spelling, const HaulShape *like);

/* The same, as haul.enqueue is given it. */
extern void haul_event_read_sent(HaulEvent *event, Jsonb *change);

/* Makes it a change that raises the error. */
extern void haul_event_fail(HaulEvent *event, const ErrorData *error, const char *text,
							int len);

/* Writes a change in that same form. */
extern char *haul_event_write(const HaulChange *change, bool with_types);

/* For the readers of each form.  They add the new row's fields, and find the others. */
extern HaulEventField *haul_event_add_field(HaulEvent *event, const char *name,
											int len);
extern HaulEventField *haul_event_field(HaulEvent *event, const char *name, int len);
extern void haul_event_set_kind(HaulEvent *event, const char *member,
								const char *letter, const char *letters,
								const char *kinds);

#endif /* HAUL_EVENT_H */
