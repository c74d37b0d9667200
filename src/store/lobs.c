/*
 * lobs.c
 *		Make the values of a load's LOB files, ahead of the caller if it has helpers.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "common/guard.h"
#include "format/input.h"
#include "store/lobs.h"
#include "store/packed.h"
#include "store/portable.h"
#include "store/toast.h"

#define MAX_SLOT_FILES 64
#define SLOT_CAPACITY (1024 * 1024)

/* What a slot's files should add up to, so that they fit even if their sizes vary. */
#define SLOT_TARGET (SLOT_CAPACITY / 4)

#define NO_VALUE (-1)

typedef struct LobFile
{
	int column;
	int offset; /* of the value in its slot, or NO_VALUE */
	int name_len;
	char name[MAXPGPATH];
} LobFile;

typedef struct Slot
{
	int nrows;
	int rows_after; /* in the batch */
	int nfiles;
	int used;
	int64 weight; /* the size of the values before compression */
	LobFile files[MAX_SLOT_FILES];
	union
	{
		double alignment;
		char values[SLOT_CAPACITY];
	};
} Slot;

typedef struct Column
{
	FormData_pg_attribute attribute;
	HaulFieldFormat format;
	bool compresses;
	HaulInput *input; /* each process makes its own, when it first needs it */
} Column;

struct HaulLobs
{
	int ncolumns;
	Column **columns; /* the target's; NULL for those that are not ours */
	int max_file_size;
	MemoryContext memory;
	MemoryContext scratch;

	/* The rest is the caller's. */
	HaulRing *ring;
	HaulRing *bell;
	HaulHelpers *helpers;

	const HaulPlan *plan;
	char *next_draft; /* the first whose names are not in the ring */
	int drafts_left;
	int rows_per_slot;
	int rows_awaited; /* in the batch, after those of the last slot that was taken */
	Slot *held;
};

/* What a guard needs to go on with a slot. */
typedef struct Filling
{
	HaulLobs *lobs;
	Slot *slot;
	int next_file;
} Filling;

static HaulLobs *
allocate(int ncolumns)
{
	HaulLobs *lobs = palloc(sizeof(HaulLobs));

	*lobs = (HaulLobs){.ncolumns = ncolumns,
					   .columns = palloc0(sizeof(Column *) * ncolumns),
					   .max_file_size = haul_max_record_size * 1024,
					   .memory = CurrentMemoryContext,
					   .scratch = AllocSetContextCreate(
						   CurrentMemoryContext, "pg_haul LOB", ALLOCSET_DEFAULT_SIZES),
					   .rows_per_slot = 1};
	return lobs;
}

static bool
is_seen_by_rules(TupleDesc desc, AttrNumber number)
{
	const TupleConstr *rules = desc->constr;
	Bitmapset *seen = NULL;

	for (int i = 0; rules != NULL && i < rules->num_check; i++)
		pull_varattnos(stringToNode(rules->check[i].ccbin), 1, &seen);
	for (int i = 0; rules != NULL && i < rules->num_defval; i++)
		pull_varattnos(stringToNode(rules->defval[i].adbin), 1, &seen);
	return bms_is_member(number - FirstLowInvalidHeapAttributeNumber, seen) ||
		   bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, seen);
}

/*
 * A trigger, check or generated column must get the value as an INSERT would give it.
 * And the writer trusts all of the column's values to have been tried, as a default
 * would not be.
 */
static bool
may_compress(const HaulTarget *target, Form_pg_attribute attribute)
{
	return target->sql_reason == NULL && !target->edits_rows &&
		   haul_target_has_usual_toast(target->rel) &&
		   haul_toast_comes_first(attribute) && !attribute->atthasdef &&
		   !is_seen_by_rules(RelationGetDescr(target->rel), attribute->attnum);
}

HaulLobs *
haul_lobs_create(const HaulTarget *target, const HaulFieldFormat *formats)
{
	TupleDesc desc = RelationGetDescr(target->rel);
	HaulLobs *lobs = NULL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);
		Column *column;

		if (attribute->attisdropped || formats[i].lob_dir == NULL ||
			attribute->attlen != -1 || !haul_portable_type(attribute->atttypid))
			continue;
		if (lobs == NULL)
			lobs = allocate(desc->natts);

		column = lobs->columns[i] = palloc0(sizeof(Column));
		memcpy(&column->attribute, attribute, ATTRIBUTE_FIXED_PART_SIZE);
		column->format = formats[i];
		column->compresses = may_compress(target, attribute);
	}
	return lobs;
}

void
haul_lobs_archive(HaulArchive *archive, HaulLobs **lobs)
{
	bool reading = archive->cursor != NULL;
	int ncolumns = reading || *lobs == NULL ? 0 : (*lobs)->ncolumns;

	haul_archive_bytes(archive, &ncolumns, sizeof(ncolumns));
	if (reading)
		*lobs = ncolumns > 0 ? allocate(ncolumns) : NULL;
	if (*lobs == NULL)
		return;

	haul_archive_bytes(archive, &(*lobs)->max_file_size, sizeof(int));
	for (Column **column = (*lobs)->columns; column < (*lobs)->columns + ncolumns;
		 column++)
	{
		haul_archive_array(archive, column, sizeof(Column));
		if (*column == NULL)
			continue;
		haul_field_format_archive(archive, &(*column)->format);
		if (reading)
			(*column)->input = NULL;
	}
}

bool
haul_lobs_has_column(const HaulLobs *lobs, int index)
{
	return lobs != NULL && index < lobs->ncolumns && lobs->columns[index] != NULL;
}

Bitmapset *
haul_lobs_compressed_columns(const HaulLobs *lobs)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < lobs->ncolumns; i++)
	{
		if (lobs->columns[i] != NULL && lobs->columns[i]->compresses)
			columns = bms_add_member(columns, i);
	}
	return columns;
}

/* Sets *plain_size to the size before compression. */
static Datum
make_value(HaulLobs *lobs, int index, const HaulField *name, int max_file_size,
		   Size *plain_size)
{
	Column *column = lobs->columns[index];
	Datum value;

	if (column->input == NULL)
	{
		MemoryContext old_context = MemoryContextSwitchTo(lobs->memory);
		HaulInput *input = palloc(sizeof(HaulInput));

		haul_input_init(input, &column->format, column->attribute.atttypid,
						column->attribute.atttypmod);
		column->input = input;
		MemoryContextSwitchTo(old_context);
	}

	column->input->max_lob_size = Min(max_file_size, lobs->max_file_size);
	value = haul_input_call(column->input, name);
	*plain_size = VARSIZE_ANY(DatumGetPointer(value));

	/* The server would try one of this size whatever else the row holds. */
	return column->compresses && *plain_size > TOAST_TUPLE_TARGET ?
			   haul_toast_try_compression(&column->attribute, value) :
			   value;
}

Datum
haul_lobs_value(HaulLobs *lobs, int index, const HaulField *name)
{
	const Slot *slot = lobs->held;
	Size plain_size;

	for (int i = 0; slot != NULL && i < slot->nfiles; i++)
	{
		const LobFile *file = &slot->files[i];

		if (file->column == index && file->offset != NO_VALUE &&
			file->name_len == name->len &&
			memcmp(file->name, name->data, name->len) == 0)
			return PointerGetDatum(slot->values + file->offset);
	}
	return make_value(lobs, index, name, lobs->max_file_size, &plain_size);
}

/* Any process's side */

Size
haul_lobs_slot_size(void)
{
	return sizeof(Slot);
}

static void
fill_slot(void *arg)
{
	Filling *filling = arg;
	Slot *slot = filling->slot;

	MemoryContextSwitchTo(filling->lobs->scratch);
	while (filling->next_file < slot->nfiles)
	{
		LobFile *file = &slot->files[filling->next_file++];
		int room = SLOT_CAPACITY - slot->used;
		Size plain_size;
		const char *value;

		MemoryContextReset(filling->lobs->scratch);
		value = DatumGetPointer(make_value(filling->lobs, file->column,
										   &(HaulField){file->name, file->name_len},
										   room - VARHDRSZ, &plain_size));
		slot->weight += (int64) plain_size;
		if (VARSIZE_ANY(value) > (Size) room)
			continue;

		memcpy(slot->values + slot->used, value, VARSIZE_ANY(value));
		file->offset = slot->used;
		slot->used += (int) MAXALIGN(VARSIZE_ANY(value));
	}
}

bool
haul_lobs_work(HaulLobs *lobs, HaulRing *ring)
{
	Filling filling = {lobs, haul_ring_claim(ring)};
	ErrorData *error;

	if (filling.slot == NULL)
		return false;

	/* Even a file that cannot be read must not be reported before its turn. */
	while ((error = haul_guard_catch(fill_slot, &filling)) != NULL)
	{
		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
			ReThrowError(error);
		haul_guard_forget(error);

		/* It may have been too long for the room that was left. */
		filling.slot->weight += SLOT_TARGET;
	}
	haul_ring_complete(ring, filling.slot);
	return true;
}

/* The caller's side */

void
haul_lobs_set_ring(HaulLobs *lobs, HaulRing *ring, HaulRing *bell, HaulHelpers *helpers)
{
	lobs->ring = ring;
	lobs->bell = bell;
	lobs->helpers = helpers;
}

static void
release_slot(HaulLobs *lobs)
{
	if (lobs->held != NULL)
		haul_ring_release(lobs->ring);
	lobs->held = NULL;
}

void
haul_lobs_begin_batch(HaulLobs *lobs, const HaulPlan *plan, HaulBatch *batch)
{
	bool has_names = false;

	for (int i = 0; i < lobs->ncolumns; i++)
		has_names |=
			lobs->columns[i] != NULL && plan->columns[i].source == HAUL_COLUMN_FIELD;

	release_slot(lobs);
	lobs->plan = plan;
	lobs->next_draft = batch->rows;
	lobs->drafts_left = lobs->ring != NULL && has_names ? batch->nrows : 0;
	lobs->rows_awaited = lobs->drafts_left;
}

static void
add_next_draft(HaulLobs *lobs, Slot *slot)
{
	HaulPackedRow draft = haul_packed_next(&lobs->next_draft);
	HeapTuple tuple = haul_packed_to_tuple(&draft);

	for (int i = 0; i < lobs->ncolumns && slot->nfiles < MAX_SLOT_FILES; i++)
	{
		LobFile *file = &slot->files[slot->nfiles];
		const char *name;
		bool isnull;

		if (lobs->columns[i] == NULL)
			continue;
		name = DatumGetPointer(fastgetattr(tuple, i + 1, lobs->plan->desc, &isnull));
		if (isnull || VARSIZE_ANY_EXHDR(name) > sizeof(file->name))
			continue;

		file->column = i;
		file->offset = NO_VALUE;
		file->name_len = (int) VARSIZE_ANY_EXHDR(name);
		memcpy(file->name, VARDATA_ANY(name), file->name_len);
		slot->nfiles++;
	}
	pfree(tuple);
	slot->nrows++;
	slot->rows_after = --lobs->drafts_left;
}

static void
publish_names(HaulLobs *lobs)
{
	Slot *slot;

	while (lobs->drafts_left > 0 && (slot = haul_ring_free_slot(lobs->ring)) != NULL)
	{
		memset(slot, 0, offsetof(Slot, files));
		while (lobs->drafts_left > 0 && slot->nrows < lobs->rows_per_slot &&
			   slot->nfiles < MAX_SLOT_FILES)
			add_next_draft(lobs, slot);
		haul_ring_publish(lobs->ring);
		haul_ring_wake(lobs->bell);
	}
}

int
haul_lobs_await(HaulLobs *lobs, int rows_left)
{
	Slot *slot;

	if (lobs->held != NULL && rows_left > lobs->held->rows_after)
		return lobs->held->rows_after;

	release_slot(lobs);
	if (lobs->rows_awaited == 0)
		return -1;

	publish_names(lobs);
	while ((slot = haul_ring_oldest_if_done(lobs->ring)) == NULL)
	{
		CHECK_FOR_INTERRUPTS();
		haul_helpers_check(lobs->helpers);
		if (!haul_lobs_work(lobs, lobs->ring))
			haul_ring_wait(lobs->ring);
	}

	/* Sizes are known only once files are read, so those so far are the guide. */
	lobs->rows_per_slot = (int) Min(
		1 + (int64) slot->nrows * SLOT_TARGET / (slot->weight + 1), 2 * slot->nrows);
	lobs->held = slot;
	lobs->rows_awaited = slot->rows_after;
	return slot->rows_after;
}
