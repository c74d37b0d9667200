/*
 * orphans.c
 *		Find the rows that a table's foreign keys to itself would refuse.
 *
 * The first pass finds the rows whose parent is neither in the input nor in the
 * table.  Only if there are any does a second list who refers to whom, so that their
 * descendants can go with them.  Rows that refer to each other in a circle stay.
 */
#include "postgres.h"

#include "access/genam.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/guard.h"
#include "index/keyset.h"
#include "store/foreign_key.h"
#include "store/orphans.h"
#include "store/unique.h"

/* A foreign key, and how to make keys of the unique index that it goes by. */
typedef struct Reference
{
	HaulForeignKey *key;
	HaulOrder *order;
	AttrNumber parent_columns[INDEX_MAX_KEYS];
	ExprState *child_values[INDEX_MAX_KEYS]; /* cast to the parent's types */
} Reference;

typedef struct Link
{
	int64 parent;
	int64 child;
	int reference;
} Link;

struct HaulOrphans
{
	MemoryContext memory;
	ExprContext *context;
	HaulForeignKeys foreign_keys;
	List *references;
	bool table_counts;

	HaulKeySet *parents; /* labelled with their rows' numbers */
	int64 nrows;
	int pass;
	int64 next_row;

	uint8 *faults; /* for each row, 1 + the reference that it fails, or 0 */
	bool any_fault;
	Link *links;
	Size nlinks;
};

static Expr *
cast_child_column(TupleDesc desc, AttrNumber child, AttrNumber parent)
{
	Form_pg_attribute from = TupleDescAttr(desc, child - 1);
	Var *value =
		makeVar(1, child, from->atttypid, from->atttypmod, from->attcollation, 0);

	/* Implicit casts lose nothing, and no other kind will do. */
	return (Expr *) coerce_to_target_type(
		NULL, (Node *) value, from->atttypid,
		getBaseType(TupleDescAttr(desc, parent - 1)->atttypid), -1, COERCION_IMPLICIT,
		COERCE_IMPLICIT_CAST, -1);
}

/* Returns NULL for one that has to be left to an INSERT. */
static Reference *
make_reference(const HaulTarget *target, HaulForeignKey *key)
{
	Relation index = index_open(key->form.conindid, AccessShareLock);
	Reference *reference = palloc0(sizeof(Reference));
	bool usable = haul_unique_suits(index);

	reference->key = key;
	if (usable)
		reference->order = haul_order_create(index);

	for (int i = 0; usable && i < key->ncolumns; i++)
	{
		AttrNumber indexed = index->rd_index->indkey.values[i];
		AttrNumber parent =
			get_attnum(RelationGetRelid(target->rel),
					   get_attname(key->form.confrelid, indexed, false));
		int pair = 0;

		while (key->parent_columns[pair] != indexed)
			pair++;
		reference->parent_columns[i] = parent;
		reference->child_values[i] =
			ExecInitExpr(cast_child_column(RelationGetDescr(target->rel),
										   key->columns[pair], parent),
						 NULL);
		usable = reference->child_values[i] != NULL;
	}
	index_close(index, NoLock);
	return usable ? reference : NULL;
}

static List *
find_references(const HaulTarget *target, HaulForeignKeys *keys)
{
	List *references = NIL;
	ListCell *cell;

	foreach(cell, haul_foreign_keys_to_itself(keys, target->rel))
	{
		Reference *reference = make_reference(target, lfirst(cell));

		if (reference != NULL && list_length(references) < PG_UINT8_MAX)
			references = lappend(references, reference);
	}
	return references;
}

int
haul_orphans_count_keys(const HaulTarget *target)
{
	return list_length(
		find_references(target, &(HaulForeignKeys){CurrentMemoryContext}));
}

HaulOrphans *
haul_orphans_create(const HaulTarget *target, bool emptied)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul orphans", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(memory);
	HaulOrphans *orphans = palloc0(sizeof(HaulOrphans));

	orphans->memory = orphans->foreign_keys.memory = memory;
	orphans->context = CreateStandaloneExprContext();
	orphans->parents = haul_keyset_create((Size) maintenance_work_mem * 1024 / 4);

	/* Emptying one partition leaves the others' rows. */
	orphans->table_counts = !emptied || target->rel->rd_rel->relispartition;

	orphans->references = find_references(target, &orphans->foreign_keys);
	MemoryContextSwitchTo(old_context);
	return orphans;
}

typedef struct Forming
{
	TupleDesc desc;
	Datum *values;
	bool *isnull;
	IndexTuple key;
} Forming;

static void
form_key(void *forming)
{
	Forming *own = forming;

	own->key = index_form_tuple(own->desc, own->values, own->isnull);
}

/* The key that the row has, or that it refers to.  Returns false if it is NULL or too
 * long.
 */
static bool
make_key(HaulOrphans *orphans, int number, TupleTableSlot *row, bool as_child,
		 HaulSetKey *key)
{
	const Reference *reference = list_nth(orphans->references, number);
	MemoryContext old_context;
	Datum values[INDEX_MAX_KEYS] = {0};
	bool isnull[INDEX_MAX_KEYS];
	Forming forming = {reference->order->desc, values, isnull};
	bool any_null = false;

	ResetExprContext(orphans->context);
	old_context = MemoryContextSwitchTo(orphans->context->ecxt_per_tuple_memory);
	orphans->context->ecxt_scantuple = row;
	memset(isnull, true, sizeof(isnull));

	for (int i = 0; i < reference->order->ncolumns; i++)
	{
		values[i] =
			as_child ?
				ExecEvalExpr(reference->child_values[i], orphans->context, &isnull[i]) :
				slot_getattr(row, reference->parent_columns[i], &isnull[i]);
		any_null |= isnull[i];
	}

	/* Only trying tells whether a long value can be compressed enough. */
	if (!any_null && heap_compute_data_size(forming.desc, values, isnull) > BLCKSZ / 2)
		haul_guard_run(form_key, &forming);
	else if (!any_null)
		form_key(&forming);

	if (forming.key != NULL)
		*key = haul_keyset_key(number, reference->order, forming.key);
	MemoryContextSwitchTo(old_context);
	return forming.key != NULL;
}

void
haul_orphans_add_row(HaulOrphans *orphans, TupleTableSlot *row)
{
	HaulSetKey key;

	for (int i = 0; i < list_length(orphans->references); i++)
	{
		if (make_key(orphans, i, row, false, &key))
			haul_keyset_add(orphans->parents, &key, orphans->nrows);
	}
	orphans->nrows++;
}

void
haul_orphans_visit_row(HaulOrphans *orphans, TupleTableSlot *row)
{
	int64 child = orphans->next_row++;

	for (int i = 0; i < list_length(orphans->references) && !orphans->faults[child];
		 i++)
	{
		const Reference *reference = list_nth(orphans->references, i);
		HaulSetKey key;
		bool refers = make_key(orphans, i, row, true, &key);
		int64 parent = refers ? haul_keyset_find(orphans->parents, &key) : -1;
		MemoryContext old_context =
			MemoryContextSwitchTo(orphans->context->ecxt_per_tuple_memory);

		if (orphans->pass == 2 && parent >= 0)
			orphans->links[orphans->nlinks++] = (Link){parent, child, i};
		else if (orphans->pass == 1 && parent < 0 &&
				 ((refers && !orphans->table_counts) ||
				  !haul_foreign_key_holds(reference->key, row)))
		{
			orphans->faults[child] = i + 1;
			orphans->any_fault = true;
		}
		MemoryContextSwitchTo(old_context);
	}
}

static int
compare_parents(const void *a, const void *b)
{
	int64 first = ((const Link *) a)->parent;
	int64 second = ((const Link *) b)->parent;

	CHECK_FOR_INTERRUPTS();
	return (first > second) - (first < second);
}

static const Link *
first_link_from(const HaulOrphans *orphans, int64 parent)
{
	Size low = 0;

	for (Size high = orphans->nlinks; low < high;)
	{
		Size middle = low + (high - low) / 2;

		if (orphans->links[middle].parent < parent)
			low = middle + 1;
		else
			high = middle;
	}
	return &orphans->links[low];
}

static void
blame_descendants(HaulOrphans *orphans)
{
	const Link *end = orphans->links + orphans->nlinks;
	int64 *waiting =
		MemoryContextAllocHuge(orphans->memory, sizeof(int64) * orphans->nrows);
	int64 count = 0;

	qsort(orphans->links, orphans->nlinks, sizeof(Link), compare_parents);
	for (int64 row = 0; row < orphans->nrows; row++)
	{
		if (orphans->faults[row])
			waiting[count++] = row;
	}

	while (count > 0)
	{
		int64 parent = waiting[--count];

		CHECK_FOR_INTERRUPTS();
		for (const Link *link = first_link_from(orphans, parent);
			 link < end && link->parent == parent; link++)
		{
			if (orphans->faults[link->child])
				continue;
			orphans->faults[link->child] = link->reference + 1;
			waiting[count++] = link->child;
		}
	}
}

bool
haul_orphans_begin_pass(HaulOrphans *orphans)
{
	orphans->next_row = 0;
	if (++orphans->pass == 1)
		orphans->faults = MemoryContextAllocExtended(orphans->memory, orphans->nrows,
													 MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	else if (!orphans->any_fault)
		return false;
	else if (orphans->pass == 2)
		orphans->links = MemoryContextAllocHuge(orphans->memory,
												sizeof(Link) * orphans->nrows *
													list_length(orphans->references));
	else
		blame_descendants(orphans);
	return orphans->pass <= 2;
}

bool
haul_orphans_include(const HaulOrphans *orphans, int64 number)
{
	return orphans->faults[number] != 0;
}

typedef struct Violation
{
	const HaulForeignKey *key;
	TupleTableSlot *row;
} Violation;

static void
raise_violation(void *violation)
{
	haul_foreign_key_raise(((Violation *) violation)->key,
						   ((Violation *) violation)->row);
}

ErrorData *
haul_orphans_make_error(HaulOrphans *orphans, int64 number, TupleTableSlot *row)
{
	const Reference *reference =
		list_nth(orphans->references, orphans->faults[number] - 1);
	MemoryContext old_context;
	ErrorData *error;

	ResetExprContext(orphans->context);
	old_context = MemoryContextSwitchTo(orphans->context->ecxt_per_tuple_memory);
	error = haul_guard_run(raise_violation, &(Violation){reference->key, row});
	MemoryContextSwitchTo(old_context);
	return error;
}

void
haul_orphans_release(HaulOrphans *orphans)
{
	haul_keyset_release(orphans->parents);
	MemoryContextDelete(orphans->memory);
}
