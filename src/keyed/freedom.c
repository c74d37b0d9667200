/*
 * freedom.c
 *		Work out how far a table's changes may be put off and reordered.
 *
 * Changes to different keys commute if one unique index is all that ties rows together.
 * A second could refuse a row that comes before the one that makes way for it, so then
 * only updates commute, and only those that leave its columns as they are.  Where no
 * other table is being changed, the same goes for the columns of a foreign key.  Where
 * rows may share the key, every unique index is such a second.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "partitioning/partdesc.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/typcache.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "index/btree.h"
#include "keyed/edits.h"
#include "keyed/sweep.h"
#include "store/portable.h"
#include "store/rules.h"
#include "store/triggers.h"

/* The table's columns that the index has, if they decide equality as they do alone. */
static Bitmapset *
plain_columns(const HaulRowTable *table, const HaulRowLeaf *leaf, Relation index,
			  const IndexInfo *info)
{
	Bitmapset *columns = NULL;

	if (!info->ii_Unique || !index->rd_index->indimmediate ||
		!index->rd_index->indisvalid || info->ii_Predicate != NIL ||
		info->ii_ExclusionOps != NULL)
		return NULL;

	for (int place = 0; place < info->ii_NumIndexKeyAttrs; place++)
	{
		int column = 0;
		Form_pg_attribute attribute;

		if (info->ii_IndexAttrNumbers[place] <= 0)
			return NULL;
		while (leaf->columns[column] + 1 != info->ii_IndexAttrNumbers[place])
			column++;

		attribute = TupleDescAttr(table->desc, column);
		if (attribute->attgenerated ||
			attribute->attcollation != index->rd_indcollation[place] ||
			lookup_type_cache(attribute->atttypid, TYPECACHE_BTREE_OPFAMILY)
					->btree_opf != index->rd_opfamily[place])
			return NULL;
		columns = bms_add_member(columns, column);
	}
	return columns;
}

/*
 * Adds those of the table that a further unique index reads.  False if it cannot tell.
 */
static bool
add_tied_columns(HaulKeyedTable *table, const HaulRowLeaf *leaf, Relation index,
				 const IndexInfo *info)
{
	Bitmapset *read = NULL;

	pull_varattnos((Node *) info->ii_Expressions, 1, &read);
	pull_varattnos((Node *) info->ii_Predicate, 1, &read);
	for (int place = 0; place < info->ii_NumIndexKeyAttrs; place++)
	{
		if (info->ii_IndexAttrNumbers[place] != InvalidAttrNumber)
			read = bms_add_member(read, info->ii_IndexAttrNumbers[place] -
											FirstLowInvalidHeapAttributeNumber);
	}

	for (int i = 0; i < table->ncolumns; i++)
	{
		int member = leaf->columns[i] + 1 - FirstLowInvalidHeapAttributeNumber;

		if (leaf->columns[i] < 0 || !bms_is_member(member, read) ||
			TupleDescAttr(RelationGetDescr(leaf->rel), leaf->columns[i])->attgenerated)
			continue;
		table->tied = bms_add_member(table->tied, i);
		read = bms_del_member(read, member);
	}
	return bms_is_empty(read) && table->tied != NULL && info->ii_ExclusionOps == NULL &&
		   index->rd_index->indimmediate && index->rd_index->indisvalid;
}

/* The client's key, the primary key, or else the only unique one. */
static Bitmapset *
find_key(HaulKeyedTable *table, const HaulRowLeaf *leaf)
{
	const ResultRelInfo *info = leaf->info;
	Bitmapset *columns =
		haul_keyed_is_shared(table) ? bms_copy(table->client->key) : NULL;
	int count = 0;

	for (int i = 0; i < info->ri_NumIndices; i++)
		count += haul_btree_enforces(info->ri_IndexRelationDescs[i]);

	for (int i = 0; i < info->ri_NumIndices; i++)
	{
		Relation index = info->ri_IndexRelationDescs[i];
		Bitmapset *own;

		if (!haul_btree_enforces(index))
			continue;
		own = plain_columns(table->rows, leaf, index, info->ri_IndexRelationInfo[i]);
		if (table->client != NULL ?
				columns == NULL && bms_equal(own, table->client->key) :
				count == 1 || index->rd_index->indisprimary)
			columns = own;
		else if (!add_tied_columns(table, leaf, index, info->ri_IndexRelationInfo[i]))
			return NULL;
	}
	return columns;
}

/* An expression, a collation or an operator class may tell equal values apart. */
static bool
may_part_equals(Relation rel)
{
	PartitionKey key;
	PartitionDesc partitions;
	bool parts = false;

	if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		return false;
	check_stack_depth();

	key = RelationGetPartitionKey(rel);
	for (int i = 0; i < key->partnatts; i++)
	{
		const TypeCacheEntry *type = lookup_type_cache(
			key->parttypid[i], TYPECACHE_BTREE_OPFAMILY | TYPECACHE_HASH_OPFAMILY);

		if (key->partattrs[i] == 0 || key->partcollation[i] != key->parttypcoll[i] ||
			(key->partopfamily[i] != type->btree_opf &&
			 key->partopfamily[i] != type->hash_opf))
			return true;
	}

	partitions = RelationGetPartitionDesc(rel, true);
	for (int i = 0; i < partitions->nparts && !parts; i++)
	{
		Relation partition;

		if (partitions->is_leaf[i])
			continue;
		partition = table_open(partitions->oids[i], RowExclusiveLock);
		parts = may_part_equals(partition);
		table_close(partition, NoLock);
	}
	return parts;
}

static Oid
root_of(Oid relid)
{
	return get_rel_relispartition(relid) ? llast_oid(get_partition_ancestors(relid)) :
										   relid;
}

/*
 * Ties the columns of a foreign key's trigger.  False if it does more than check them.
 */
static bool
tie_foreign_key(HaulKeyedTable *table, Relation rel, const Trigger *trigger)
{
	int side = RI_FKey_trigger_type(trigger->tgfoid);
	Oid function = trigger->tgfoid;
	AttrNumber columns[2][INDEX_MAX_KEYS];
	Bitmapset *own = NULL;
	HeapTuple row;
	Oid relid;
	int count;

	if (table->client == NULL || side == RI_TRIGGER_NONE ||
		root_of(trigger->tgconstrrelid) == root_of(RelationGetRelid(rel)))
		return false;

	row = haul_catalog_lookup(CONSTROID, trigger->tgconstraint);
	DeconstructFkConstraintRow(row, &count, columns[0], columns[1], NULL, NULL, NULL,
							   NULL, NULL);
	relid = side == RI_TRIGGER_FK ? ((Form_pg_constraint) GETSTRUCT(row))->conrelid :
									((Form_pg_constraint) GETSTRUCT(row))->confrelid;
	ReleaseSysCache(row);

	for (int i = 0; i < count; i++)
	{
		AttrNumber number =
			get_attnum(RelationGetRelid(table->rows->rel),
					   get_attname(relid, columns[side != RI_TRIGGER_FK][i], false));

		if (TupleDescAttr(table->rows->desc, number - 1)->attgenerated)
			return false;
		own = bms_add_member(own, number - 1);
	}
	table->tied = bms_add_members(table->tied, own);

	if (side == RI_TRIGGER_FK || function == F_RI_FKEY_NOACTION_DEL ||
		function == F_RI_FKEY_NOACTION_UPD || function == F_RI_FKEY_RESTRICT_DEL ||
		function == F_RI_FKEY_RESTRICT_UPD)
		return true;

	/* An action on other rows is harmless only if no change can set it off. */
	return !table->client->deletes && (TRIGGER_FOR_DELETE(trigger->tgtype) ||
									   bms_is_subset(own, table->client->key));
}

/* If it then changes the key, the client must be able to try again without holding. */
static bool
can_fire_in_memory(const HaulKeyedTable *table, Relation rel, const Trigger *trigger)
{
	return table->client != NULL && table->keyed->config.holds &&
		   rel->rd_rel->relkind == RELKIND_RELATION && !rel->rd_rel->relispartition &&
		   !(table->client->deletes && TRIGGER_FOR_DELETE(trigger->tgtype)) &&
		   haul_triggers_only_edits(rel, trigger);
}

static bool
may_be_watched(HaulKeyedTable *table, Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if (TRIGGER_FOR_ROW(trigger->tgtype) && haul_rules_trigger_fires(trigger) &&
			!tie_foreign_key(table, rel, trigger) &&
			!can_fire_in_memory(table, rel, trigger))
			return true;
	}
	return haul_rules_checks_may_query(RelationGetDescr(rel));
}

static bool
has_pure_rules(TupleDesc desc)
{
	const TupleConstr *rules = desc->constr;
	List *expressions = NIL;

	for (int i = 0; rules != NULL && i < rules->num_check; i++)
		expressions = lappend(expressions, stringToNode(rules->check[i].ccbin));
	for (int i = 0; rules != NULL && i < rules->num_defval; i++)
	{
		if (TupleDescAttr(desc, rules->defval[i].adnum - 1)->attgenerated)
			expressions = lappend(expressions, stringToNode(rules->defval[i].adbin));
	}
	return haul_portable_expression((Node *) expressions, NULL);
}

static bool
takes_column(const char *expression, AttrNumber column)
{
	Bitmapset *taken = NULL;

	pull_varattnos(stringToNode(expression), 1, &taken);
	return bms_is_member(column - FirstLowInvalidHeapAttributeNumber, taken) ||
		   bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, taken);
}

/* Only then must an array be put together after each change to its elements. */
static bool
computes_from_array(TupleDesc desc)
{
	const TupleConstr *constraints = desc->constr;
	bool found = false;

	if (constraints == NULL ||
		(constraints->num_check == 0 && !constraints->has_generated_stored))
		return false;

	for (AttrNumber column = 1; column <= desc->natts && !found; column++)
	{
		if (!OidIsValid(
				get_base_element_type(TupleDescAttr(desc, column - 1)->atttypid)))
			continue;
		for (int i = 0; i < constraints->num_check; i++)
			found |= takes_column(constraints->check[i].ccbin, column);
		for (int i = 0; i < constraints->num_defval; i++)
			found |= takes_column(constraints->defval[i].adbin, column);
	}
	return found;
}

void
haul_freedom_examine(HaulKeyedTable *table)
{
	HaulRowTable *rows = table->rows;
	MemoryContext old_context = MemoryContextSwitchTo(rows->memory);
	bool is_watched = may_be_watched(table, rows->rel);
	bool is_pure = table->client != NULL && haul_router_is_portable(rows->router, NULL);
	const Bitmapset *routed = haul_router_columns(rows->router);
	Bitmapset *key = NULL;
	ListCell *cell;

	for (int i = 0; i < rows->router->nleaves; i++)
	{
		HaulRowLeaf *leaf = haul_rows_leaf(rows, i);
		Bitmapset *own = find_key(table, leaf);

		is_watched =
			is_watched || (leaf->rel != rows->rel && may_be_watched(table, leaf->rel));
		if (leaf->has_before_triggers && !is_watched)
		{
			haul_edits_take_over(leaf);
			table->edits = true;
		}
		is_pure = is_pure && !leaf->has_before_triggers &&
				  has_pure_rules(RelationGetDescr(leaf->rel));
		table->computes |= computes_from_array(RelationGetDescr(leaf->rel));
		key = i == 0 || bms_equal(own, key) ? own : NULL;
	}

	/* Else a row could move to another partition, and meet its key there. */
	if (haul_keyed_is_shared(table) && !bms_is_subset(routed, key))
		table->tied = bms_add_members(table->tied, routed);
	else if (!bms_is_subset(routed, key) || may_part_equals(rows->rel))
		key = NULL;

	table->checks_purely = is_pure;
	table->freedom = is_watched	 ? HAUL_FREEDOM_NONE :
					 key == NULL ? HAUL_FREEDOM_INSERTS :
								   HAUL_FREEDOM_BY_KEY;
	if (table->freedom == HAUL_FREEDOM_BY_KEY)
	{
		table->free_key = haul_keyed_key(table, key, true);
		foreach(cell, table->keys)
			((HaulKey *) lfirst(cell))->folds =
				bms_equal(((HaulKey *) lfirst(cell))->columns, key);
	}
	MemoryContextSwitchTo(old_context);
}

bool
haul_keyed_edits_late(HaulKeyedTable *table)
{
	if (!haul_rules_any_trigger_fires(table->rows->rel,
									  TRIGGER_TYPE_ROW | TRIGGER_TYPE_BEFORE))
		return false;
	if (table->freedom == HAUL_FREEDOM_UNKNOWN)
		haul_freedom_examine(table);
	return !table->edits;
}

bool
haul_keyed_can_share(HaulKeyedTable *table)
{
	if (!haul_sweep_is_possible(table->rows, table->client->key))
		return false;
	if (table->freedom == HAUL_FREEDOM_UNKNOWN)
		haul_freedom_examine(table);
	return table->freedom == HAUL_FREEDOM_BY_KEY;
}

bool
haul_keyed_should_share(HaulKeyedTable *table, int nchanges)
{
	return haul_keyed_can_share(table) &&
		   (haul_sweep_is_worth_it(table, nchanges) ||
			haul_search_has_btrees(table->free_key->search));
}

bool
haul_keyed_is_unique(HaulKeyedTable *table, const Bitmapset *columns)
{
	HaulRowTable *rows = table->rows;
	bool is_unique = bms_is_subset(haul_router_columns(rows->router), columns) &&
					 !may_part_equals(rows->rel);

	for (int number = 0; is_unique && number < rows->router->nleaves; number++)
	{
		const HaulRowLeaf *leaf = haul_rows_leaf(rows, number);

		is_unique = false;
		for (int i = 0; !is_unique && i < leaf->info->ri_NumIndices; i++)
		{
			Bitmapset *own =
				plain_columns(rows, leaf, leaf->info->ri_IndexRelationDescs[i],
							  leaf->info->ri_IndexRelationInfo[i]);

			is_unique = own != NULL && bms_is_subset(own, columns);
		}
	}
	return is_unique;
}
