/*
 * applier.h
 *		What makes the changes of a keyed load: direct.c, or else statements.c.
 */
#ifndef HAUL_APPLIER_H
#define HAUL_APPLIER_H

#include "access/htup_details.h"

#include "keyed/keyed.h"
#include "store/shaping.h"
#include "store/writer.h"

/* In place of an op: an insert, or an update if the key is there. */
#define HAUL_OP_UPSERT 'M'

/* The work row follows as a tuple, and then any text. */
typedef struct HaulKeyedRecord
{
	int64 line;
	ErrorData *error; /* if it is refused */
	const char *column;
	int source;
	int layout;
	int tuple_len; /* 0 if it could not be read */
	int text_len;  /* 0 unless it can be rejected */
	bool cr_ends_line;
	char op;
	uint8 outcome; /* a HaulChangeOutcome */
} HaulKeyedRecord;

static inline char *
haul_record_tuple(const HaulKeyedRecord *record)
{
	return (char *) record + MAXALIGN(sizeof(HaulKeyedRecord));
}

/* The columns that a record with this op keeps.  Any others read as NULL. */
static inline TupleDesc
haul_record_desc(const HaulShaping *shaping, char op)
{
	return op == HAUL_OP_DELETE ? shaping->key_desc : shaping->desc;
}

static inline void
haul_record_deform(const HaulKeyedRecord *record, TupleDesc desc, HaulRow row)
{
	HeapTupleData tuple = {.t_len = record->tuple_len,
						   .t_data = (HeapTupleHeader) haul_record_tuple(record)};

	heap_deform_tuple(&tuple, desc, row.values, row.isnull);
}

static inline void
haul_record_visit(const HaulKeyedRecord *record, HaulPosition *position)
{
	haul_position_set_line(position, record->source, record->line);
	if (record->text_len > 0)
		position->text = (HaulText){haul_record_tuple(record) + record->tuple_len,
									record->text_len, record->cr_ends_line};
	position->offset = position->records_ahead = 0;
}

/* Records that are applied under one guard. */
typedef struct HaulAttempt
{
	HaulKeyedRecord **records;
	int count;
	bool holds;	 /* may they be reordered and folded? */
	int reached; /* if not, the one that is to blame for an error */

	/* The target's columns, from 0, that inserts and updates set. */
	const Bitmapset *inserted;
	const Bitmapset *updated;

	MemoryContext error_memory; /* for refusals; NULL if they are to be raised */
} HaulAttempt;

typedef struct HaulApplier
{
	const char *name;
	const char *note; /* why it has not been as fast as it might be, or NULL */
	bool can_hold;
	const char *constraint; /* that keeps the key unique, if it is known */

	/* Sets the outcome of each record that could be read. */
	void (*apply)(struct HaulApplier *applier, HaulAttempt *attempt);

	/* If not NULL, it fires the triggers before or after the load's statement. */
	void (*fire)(struct HaulApplier *applier, const Bitmapset *updated, bool before);

	/* If not NULL, it is called once all records are applied. */
	void (*end)(struct HaulApplier *applier);
} HaulApplier;

/* Returns NULL, and sets *reason, if only statements would be right. */
extern HaulApplier *haul_direct_create(const HaulWriterConfig *config,
									   const HaulShaping *shaping, const char **reason);
extern HaulApplier *haul_statements_create(const HaulWriterConfig *config,
										   const HaulShaping *shaping);

#endif /* HAUL_APPLIER_H */
