/*
 * mapping.h
 *		Fill a row of the target from a record or a draft, in the caller.
 *
 * This is the way that every type and default can go, and the one that raises
 * the errors.  The builder is the quick way to the same rows.
 */
#ifndef HAUL_MAPPING_H
#define HAUL_MAPPING_H

#include "format/input.h"
#include "store/lobs.h"
#include "store/packed.h"
#include "store/position.h"
#include "store/sequence.h"
#include "store/shaping.h"
#include "store/target.h"

typedef struct HaulMappedColumn
{
	Form_pg_attribute attribute;
	const HaulShapedColumn *shaped;
	ExprState *value; /* by the map, or NULL */
	int field;		  /* -1 if it has none */
	HaulDecoder decoder;
	HaulInput input;
	bool is_domain;
	void *domain_cache;
	bool drafted_as_text;

	Expr *default_value; /* planned; NULL if there is none, or it is never used */
	ExprState *default_state;
	HaulSequence *sequence; /* if the default is one */
} HaulMappedColumn;

typedef struct HaulMapping
{
	Relation rel;
	const HaulShaping *shaping;
	HaulLayout layout;
	HaulMappedColumn *columns; /* of the work row */
	ExprState *filter;
	ExprState *op;
	bool has_fields; /* that are read at all? */
	bool filter_has_fields;
	List *mapped;	/* the HaulMappedColumns that have a "value" */
	HaulLobs *lobs; /* or NULL */

	/* A default that can read or write tables must see each earlier row stored. */
	bool row_at_a_time;
	bool may_query; /* is there such a function in any default or constraint? */

	HaulPosition *position;
	HaulRecord record;
	ExprContext *context; /* results go in its per-tuple memory */
	TupleTableSlot *work;
	TupleTableSlot *row;   /* for the writer: the same values, or the first of them */
	const char *computing; /* the column whose map is being evaluated, or NULL */
} HaulMapping;

typedef enum HaulRecordFate
{
	HAUL_RECORD_IS_ROW,
	HAUL_RECORD_IS_BLANK,
	HAUL_RECORD_IS_FILTERED
} HaulRecordFate;

extern HaulMapping *haul_mapping_create(const HaulTarget *target,
										const HaulShaping *shaping,
										const HaulLayout *layout,
										const HaulFieldFormat *formats, HaulLobs *lobs,
										HaulPosition *position);

/* These fill mapping->row.  The first reads the record at the position. */
extern HaulRecordFate haul_mapping_from_record(HaulMapping *mapping);
extern HaulRecordFate haul_mapping_from_draft(HaulMapping *mapping,
											  TupleDesc draft_desc,
											  const HaulPackedRow *draft);
extern void haul_mapping_from_finished(HaulMapping *mapping, const HaulPackedRow *row);

#endif /* HAUL_MAPPING_H */
