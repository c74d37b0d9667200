/*
 * edits.c
 *		Fire BEFORE ROW triggers on versions of a row that are only in memory.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "commands/trigger.h"

#include "common/compat.h"
#include "keyed/edits.h"
#include "store/rules.h"

static bool
has_after_row_trigger(const TriggerDesc *triggers)
{
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (TRIGGER_FOR_ROW(trigger->tgtype) && TRIGGER_FOR_AFTER(trigger->tgtype) &&
			haul_rules_trigger_fires(trigger))
			return true;
	}
	return false;
}

/* The executor asks these flags before it calls what haul_edits_fire() does. */
void
haul_edits_take_over(HaulRowLeaf *leaf)
{
	TriggerDesc *triggers = leaf->info->ri_TrigDesc;

	triggers->trig_insert_before_row = triggers->trig_update_before_row = false;
	leaf->has_before_triggers = false;
	leaf->has_triggers = has_after_row_trigger(triggers);
	if (!leaf->has_triggers)
		triggers->trig_insert_after_row = triggers->trig_update_after_row =
			triggers->trig_delete_after_row = false;
	triggers->trig_delete_before_row = false;
}

static bool
fire(HaulRowLeaf *leaf, HeapTuple old, bool has_new)
{
	/* A trigger keeps what it makes in the current context for later rows. */
	MemoryContext old_context = MemoryContextSwitchTo(leaf->estate->es_query_cxt);
	bool is_kept = old == NULL ?
					   ExecBRInsertTriggers(leaf->estate, leaf->info, leaf->row) :
					   haul_compat_fire_before_foreign_change(
						   leaf->estate, &leaf->recheck, leaf->info, old,
						   has_new ? leaf->row : NULL);

	MemoryContextSwitchTo(old_context);
	return is_kept;
}

/* The slot is needed for the next row, so the values are copied. */
static HaulEdit
take_edits(const HaulRowTable *table, const HaulRowLeaf *leaf, HaulRow new,
		   const Bitmapset *fixed)
{
	HaulRow own = haul_rows_null_row(RelationGetDescr(leaf->rel));
	HaulRow edited = haul_rows_null_row(table->desc);

	heap_deform_tuple(ExecCopySlotHeapTuple(leaf->row), RelationGetDescr(leaf->rel),
					  own.values, own.isnull);
	for (int i = 0; i < table->desc->natts; i++)
	{
		if (leaf->columns[i] < 0)
			continue;
		edited.values[i] = own.values[leaf->columns[i]];
		edited.isnull[i] = own.isnull[leaf->columns[i]];
		if (bms_is_member(i, fixed) && !haul_rows_is_same(table->desc, i, edited, new))
			return HAUL_EDIT_OVERSTEPS;
		new.values[i] = edited.values[i];
		new.isnull[i] = edited.isnull[i];
	}
	return HAUL_EDIT_KEPT;
}

HaulEdit
haul_edits_fire(const HaulRowTable *table, HaulRowLeaf *leaf, HeapTuple old,
				HaulRow new, const Bitmapset *fixed)
{
	HaulEdit edit = !fire(leaf, old, new.values != NULL) ? HAUL_EDIT_DROPPED :
					new.values != NULL ? take_edits(table, leaf, new, fixed) :
										 HAUL_EDIT_KEPT;

	ResetPerTupleExprContext(leaf->estate);
	return edit;
}
