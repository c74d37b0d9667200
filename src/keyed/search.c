/*
 * search.c
 *		Find the row of a table that has given values in some of its columns.
 *
 * Each leaf is searched by the B-tree that narrows it down most.  Where that leaves
 * several rows, one with the very same bytes comes before one that is only equal, since
 * 1.0 and 1.00 are different rows of a table with no key.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "keyed/keyed.h"
#include "keyed/row_hash.h"
#include "keyed/search.h"
#include "value/key_text.h"

/* So many scans cost about what a row hash does. */
#define SCANS_BEFORE_HASHING 4

typedef enum Method
{
	METHOD_INDEX,
	METHOD_HASH,
	METHOD_SCAN
} Method;

typedef struct LeafSearch
{
	HaulRowLeaf *leaf;
	int *columns; /* the leaf's own, for each of the search's */

	Relation index; /* or NULL */
	int nconditions;
	ScanKeyData *conditions;
	int *sources;	/* which of the search's columns each has */
	bool is_unique; /* does the index find one row at most, but for NULLs? */

	HaulRowHash *hash;
	int scans; /* since that was filled */
} LeafSearch;

struct HaulSearch
{
	HaulRowTable *table;
	bool is_single;
	bool routes;
	int ncolumns;
	int *columns;
	TypeCacheEntry **types;
	LeafSearch **leaves;

	/* What is being looked for. */
	Datum *values;
	bool *isnull;
	bool has_null;

	SnapshotData snapshot;
	IndexScanDesc index_scan; /* only the last, since each holds pins */
	TableScanDesc table_scan;
};

HaulSearch *
haul_search_create(HaulRowTable *table, const Bitmapset *columns, bool is_single)
{
	MemoryContext old_context = MemoryContextSwitchTo(table->memory);
	HaulSearch *search = palloc0(sizeof(HaulSearch));
	int count = bms_num_members(columns);

	search->table = table;
	search->is_single = is_single;
	search->routes = bms_is_subset(haul_router_columns(table->router), columns);
	search->columns = palloc(sizeof(int) * count);
	search->types = palloc(sizeof(TypeCacheEntry *) * count);
	search->values = palloc(sizeof(Datum) * count);
	search->isnull = palloc(sizeof(bool) * count);
	search->leaves = palloc0(sizeof(LeafSearch *) * table->router->nleaves);
	InitDirtySnapshot(search->snapshot);

	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
	{
		search->types[search->ncolumns] = lookup_type_cache(
			TupleDescAttr(table->desc, column)->atttypid, TYPECACHE_EQ_OPR_FINFO);
		search->columns[search->ncolumns++] = column;
	}
	MemoryContextSwitchTo(old_context);
	return search;
}

void
haul_search_end(HaulSearch *search)
{
	if (search->index_scan != NULL)
		index_endscan(search->index_scan);
	search->index_scan = NULL;
}

/* Which of the search's columns the index has at that place, or -1. */
static int
find_source(const HaulSearch *search, const LeafSearch *own, Relation index, int place)
{
	for (int i = 0; i < search->ncolumns; i++)
	{
		if (own->columns[i] + 1 == index->rd_index->indkey.values[place])
			return i;
	}
	return -1;
}

/* Would the index find just the values that are equal as the column has it? */
static bool
agrees_on_equality(const HaulSearch *search, int source, Relation index, int place)
{
	Oid own = TupleDescAttr(search->table->desc, search->columns[source])->attcollation;
	Oid other = index->rd_indcollation[place];
	Oid equality = search->types[source]->eq_opr;

	return (!OidIsValid(equality) ||
			op_in_opfamily(equality, index->rd_opfamily[place])) &&
		   (own == other ||
			(OidIsValid(own) && get_collation_isdeterministic(own) &&
			 OidIsValid(other) && get_collation_isdeterministic(other)));
}

/* One that was built since may lack the keys of versions that the snapshot has. */
static bool
is_too_new(Relation index)
{
	return IsolationUsesXactSnapshot() && index->rd_index->indcheckxmin &&
		   !TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
								  TransactionXmin);
}

static void
choose_index(const HaulSearch *search, LeafSearch *own)
{
	const ResultRelInfo *info = own->leaf->info;

	for (int i = 0; i < info->ri_NumIndices && !own->is_unique; i++)
	{
		Relation index = info->ri_IndexRelationDescs[i];
		int width = IndexRelationGetNumberOfKeyAttributes(index);
		int usable = 0;
		int source;
		bool is_unique;

		if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
			info->ri_IndexRelationInfo[i]->ii_Predicate != NIL || is_too_new(index))
			continue;
		while (usable < width &&
			   (source = find_source(search, own, index, usable)) >= 0 &&
			   agrees_on_equality(search, source, index, usable))
			usable++;

		is_unique = usable == width && index->rd_index->indisunique &&
					index->rd_index->indimmediate;
		if (is_unique || usable > own->nconditions)
		{
			own->index = index;
			own->nconditions = usable;
			own->is_unique = is_unique;
		}
	}
}

static LeafSearch *
prepare_leaf(const HaulSearch *search, HaulRowLeaf *leaf)
{
	MemoryContext old_context = MemoryContextSwitchTo(search->table->memory);
	LeafSearch *own = palloc0(sizeof(LeafSearch));

	own->leaf = leaf;
	own->columns = palloc(sizeof(int) * search->ncolumns);
	for (int i = 0; i < search->ncolumns; i++)
		own->columns[i] = leaf->columns[search->columns[i]];

	choose_index(search, own);
	own->conditions = palloc(sizeof(ScanKeyData) * own->nconditions);
	own->sources = palloc(sizeof(int) * own->nconditions);
	for (int i = 0; i < own->nconditions; i++)
	{
		Relation index = own->index;
		Oid equality =
			get_opfamily_member(index->rd_opfamily[i], index->rd_opcintype[i],
								index->rd_opcintype[i], BTEqualStrategyNumber);

		own->sources[i] = find_source(search, own, index, i);
		ScanKeyEntryInitialize(
			&own->conditions[i], 0, (AttrNumber) (i + 1), BTEqualStrategyNumber,
			InvalidOid, index->rd_indcollation[i], get_opcode(equality), (Datum) 0);
	}
	MemoryContextSwitchTo(old_context);
	return own;
}

static void
begin_index_scan(HaulSearch *search, LeafSearch *own, Snapshot snapshot)
{
	/* A scan allocates as it goes. */
	MemoryContext old_context = MemoryContextSwitchTo(search->table->memory);

	if (search->index_scan == NULL || search->index_scan->indexRelation != own->index)
	{
		haul_search_end(search);
		search->index_scan = haul_compat_begin_index_scan(own->leaf->rel, own->index,
														  snapshot, own->nconditions);
	}

	for (int i = 0; i < own->nconditions; i++)
	{
		own->conditions[i].sk_argument = search->values[own->sources[i]];
		own->conditions[i].sk_flags =
			search->isnull[own->sources[i]] ? SK_ISNULL | SK_SEARCHNULL : 0;
	}
	index_rescan(search->index_scan, own->conditions, own->nconditions, NULL, 0);
	MemoryContextSwitchTo(old_context);
}

static bool
next_candidate(HaulSearch *search, LeafSearch *own, Method method)
{
	TupleTableSlot *slot = own->leaf->found;
	MemoryContext old_context;
	bool found;

	CHECK_FOR_INTERRUPTS();
	if (method == METHOD_HASH)
		return haul_row_hash_next(own->hash, &search->snapshot, slot);
	if (method == METHOD_SCAN)
		return table_scan_getnextslot(search->table_scan, ForwardScanDirection, slot);

	old_context = MemoryContextSwitchTo(search->table->memory);
	found = index_getnext_slot(search->index_scan, ForwardScanDirection, slot);
	MemoryContextSwitchTo(old_context);
	return found;
}

static bool
matches(const HaulSearch *search, const LeafSearch *own, bool exactly)
{
	TupleTableSlot *slot = own->leaf->found;

	for (int i = 0; i < search->ncolumns; i++)
	{
		Form_pg_attribute column =
			TupleDescAttr(search->table->desc, search->columns[i]);
		FmgrInfo *equality = &search->types[i]->eq_opr_finfo;
		bool isnull;
		Datum value = slot_getattr(slot, own->columns[i] + 1, &isnull);

		if (isnull != search->isnull[i])
			return false;
		if (isnull)
			continue;
		if (exactly || !OidIsValid(equality->fn_oid) ?
				!datum_image_eq(value, search->values[i], column->attbyval,
								column->attlen) :
				!DatumGetBool(FunctionCall2Coll(equality, column->attcollation, value,
												search->values[i])))
			return false;
	}
	return true;
}

static bool
next_match(HaulSearch *search, LeafSearch *own, Method method, bool exactly)
{
	while (next_candidate(search, own, method))
	{
		if ((own->is_unique && own->nconditions == search->ncolumns) ||
			matches(search, own, exactly))
			return true;
	}
	return false;
}

static char *
describe(const HaulSearch *search)
{
	HaulKeyText key = {0};

	for (int i = 0; i < search->ncolumns; i++)
	{
		Form_pg_attribute column =
			TupleDescAttr(search->table->desc, search->columns[i]);

		haul_key_text_add(&key, quote_identifier(NameStr(column->attname)),
						  column->atttypid, search->values[i], search->isnull[i]);
	}
	return haul_key_text(&key);
}

static bool
is_same_row(TupleTableSlot *a, TupleTableSlot *b)
{
	slot_getallattrs(a);
	slot_getallattrs(b);
	for (int i = 0; i < a->tts_tupleDescriptor->natts; i++)
	{
		if (!haul_rows_is_same(a->tts_tupleDescriptor, i, haul_rows_of_slot(a),
							   haul_rows_of_slot(b)))
			return false;
	}
	return true;
}

static void
report_ambiguity(const HaulSearch *search, Relation rel)
{
	ereport(ERROR, (errcode(ERRCODE_CARDINALITY_VIOLATION),
					errmsg("more than one row of \"%s\" has the key %s",
						   RelationGetRelationName(rel), describe(search)),
					errhint("Name the columns that tell its rows apart in \"key\"."),
					errtable(rel)));
}

static void
require_single(HaulSearch *search, LeafSearch *own, Method method, bool exactly)
{
	HaulRowLeaf *leaf = own->leaf;

	ExecCopySlot(leaf->row, leaf->found);
	while (next_match(search, own, method, exactly))
	{
		if (!is_same_row(leaf->row, leaf->found))
			report_ambiguity(search, leaf->rel);
	}
}

static bool
look(HaulSearch *search, LeafSearch *own, Method method, bool exactly,
	 TransactionId *undecided)
{
	bool is_ambiguous = search->is_single && (!own->is_unique || search->has_null);
	ItemPointerData address;
	bool found;

	if (method == METHOD_INDEX)
		begin_index_scan(search, own, &search->snapshot);
	else if (method == METHOD_HASH)
		haul_row_hash_seek(own->hash, search->values, search->isnull);
	else
		search->table_scan =
			table_beginscan(own->leaf->rel, &search->snapshot, 0, NULL);

	found = next_match(search, own, method, exactly);
	*undecided = TransactionIdIsValid(search->snapshot.xmin) ? search->snapshot.xmin :
															   search->snapshot.xmax;
	address = own->leaf->found->tts_tid;
	if (found && !TransactionIdIsValid(*undecided) && is_ambiguous)
		require_single(search, own, method, exactly);
	if (method == METHOD_SCAN)
		table_endscan(search->table_scan);

	/* The slot has moved on, or points into the scan. */
	if (found && (is_ambiguous || method == METHOD_SCAN) &&
		!table_tuple_fetch_row_version(own->leaf->rel, &address, SnapshotAny,
									   own->leaf->found))
		elog(ERROR, "could not fetch a row that was just found");
	return found;
}

static void
fill_hash(const HaulSearch *search, LeafSearch *own)
{
	if (own->hash == NULL)
	{
		MemoryContext old_context = MemoryContextSwitchTo(search->table->memory);

		own->hash =
			haul_row_hash_create(own->leaf->rel, own->columns, search->ncolumns);
		own->leaf->hashes = lappend(own->leaf->hashes, own->hash);
		MemoryContextSwitchTo(old_context);
	}
	haul_row_hash_fill(own->hash, own->leaf->found);
	own->scans = 0;
}

static bool
look_every_way(HaulSearch *search, LeafSearch *own, TransactionId *undecided)
{
	if (own->is_unique && !search->has_null)
		return look(search, own, METHOD_INDEX, false, undecided);
	if (own->index != NULL)
		return look(search, own, METHOD_INDEX, true, undecided) ||
			   look(search, own, METHOD_INDEX, false, undecided);

	if (own->scans >= SCANS_BEFORE_HASHING)
		fill_hash(search, own);
	if (own->hash != NULL && look(search, own, METHOD_HASH, true, undecided))
		return true;
	if (!look(search, own, METHOD_SCAN, true, undecided))
		return look(search, own, METHOD_SCAN, false, undecided);
	own->scans++;
	return true;
}

/* A transaction that has one snapshot must not go by what has happened since. */
static void
report_conflict(const HaulSearch *search)
{
	/* There is none with a row that is hidden. */
	if (search->table->hides_rows)
		haul_keyed_give_up();
	ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to concurrent update"),
					errdetail("The key is %s.", describe(search)),
					errtable(search->table->rel)));
}

static bool
is_found_visible(const HaulRowLeaf *leaf)
{
	Buffer buffer = TTS_IS_BUFFERTUPLE(leaf->found) ?
						((BufferHeapTupleTableSlot *) leaf->found)->buffer :
						InvalidBuffer;
	bool visible = false;

	if (BufferIsValid(buffer))
	{
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		visible =
			table_tuple_satisfies_snapshot(leaf->rel, leaf->found, GetActiveSnapshot());
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	}
	return visible;
}

/* A row cannot be locked or written by the command that made it. */
static void
make_visible(const HaulSearch *search, const HaulRowLeaf *leaf)
{
	if (is_found_visible(leaf))
		return;
	haul_rows_advance();
	if (IsolationUsesXactSnapshot() && !is_found_visible(leaf))
		report_conflict(search);
}

/* The server notes only what a serializable transaction reads with its snapshot. */
static void
note_reading(const HaulSearch *search, const HaulRowLeaf *leaf)
{
	ItemPointerData address = leaf->found->tts_tid;

	if (IsolationIsSerializable() &&
		!table_tuple_fetch_row_version(leaf->rel, &address, GetActiveSnapshot(),
									   leaf->found))
		report_conflict(search);
}

/* Returns false if the row has changed meanwhile. */
static bool
lock_found(const HaulRowLeaf *leaf)
{
	ItemPointerData address = leaf->found->tts_tid;
	TM_FailureData failure;
	TM_Result result =
		table_tuple_lock(leaf->rel, &address, GetActiveSnapshot(), leaf->found,
						 GetCurrentCommandId(false), LockTupleNoKeyExclusive,
						 LockWaitBlock, 0, &failure);

	if (result != TM_Ok && result != TM_Updated && result != TM_Deleted)
		elog(ERROR, "could not lock a row: result %d", result);
	return result == TM_Ok;
}

static LeafSearch *
leaf_search(HaulSearch *search, HaulRowLeaf *leaf)
{
	if (search->leaves[leaf->number] == NULL)
		search->leaves[leaf->number] = prepare_leaf(search, leaf);
	return search->leaves[leaf->number];
}

static bool
find_in_leaf(HaulSearch *search, HaulRowLeaf *leaf, bool locks)
{
	LeafSearch *own = leaf_search(search, leaf);
	TransactionId undecided;

	while (look_every_way(search, own, &undecided))
	{
		if (TransactionIdIsValid(undecided))
		{
			XactLockTableWait(undecided, leaf->rel, &leaf->found->tts_tid, XLTW_Lock);
			continue;
		}

		/* BEFORE triggers could not cope with a row that changes under them. */
		make_visible(search, leaf);
		note_reading(search, leaf);
		if (!(locks || leaf->has_before_triggers) || lock_found(leaf))
			return true;
	}
	ExecClearTuple(leaf->found);
	return false;
}

static void
take_key(HaulSearch *search, HaulRow key)
{
	search->has_null = false;
	for (int i = 0; i < search->ncolumns; i++)
	{
		search->values[i] = key.values[search->columns[i]];
		search->has_null |= search->isnull[i] = key.isnull[search->columns[i]];
	}
}

HaulRowLeaf *
haul_search_find(HaulSearch *search, HaulRow key, bool locks)
{
	HaulRowTable *table = search->table;
	HaulRowLeaf *found = NULL;
	HaulRowLeaf *leaf;

	take_key(search, key);
	if (search->routes)
	{
		leaf = haul_rows_route(table, key);
		return leaf != NULL && find_in_leaf(search, leaf, locks) ? leaf : NULL;
	}

	/* No index keeps a key unique across partitions, whose rows always differ. */
	for (int i = 0; i < table->router->nleaves && (found == NULL || search->is_single);
		 i++)
	{
		leaf = haul_rows_leaf(table, i);
		if (!find_in_leaf(search, leaf, locks))
			continue;
		if (found != NULL)
			report_ambiguity(search, table->rel);
		found = leaf;
	}
	return found;
}

static bool
visit_leaf(HaulSearch *search, HaulRowLeaf *leaf, Snapshot snapshot,
		   void (*visit)(void *argument, HaulRowLeaf *leaf), void *argument)
{
	LeafSearch *own = leaf_search(search, leaf);
	Method method = own->index != NULL ? METHOD_INDEX : METHOD_SCAN;
	bool found = false;

	if (method == METHOD_INDEX)
		begin_index_scan(search, own, snapshot);
	else
		search->table_scan = table_beginscan(leaf->rel, snapshot, 0, NULL);

	while ((!found || visit != NULL) && next_match(search, own, method, false))
	{
		found = true;
		if (visit != NULL)
			visit(argument, leaf);
	}

	if (method == METHOD_SCAN)
		table_endscan(search->table_scan);
	ExecClearTuple(leaf->found);
	return found;
}

bool
haul_search_visit(HaulSearch *search, HaulRow key, Snapshot snapshot,
				  void (*visit)(void *argument, HaulRowLeaf *leaf), void *argument)
{
	HaulRowTable *table = search->table;
	bool found = false;

	take_key(search, key);
	if (search->routes)
	{
		HaulRowLeaf *leaf = haul_rows_route(table, key);

		return leaf != NULL && visit_leaf(search, leaf, snapshot, visit, argument);
	}

	for (int i = 0; i < table->router->nleaves && (!found || visit != NULL); i++)
		found |=
			visit_leaf(search, haul_rows_leaf(table, i), snapshot, visit, argument);
	return found;
}

bool
haul_search_is_visible(HaulSearch *search, HaulRow key)
{
	Snapshot snapshot;
	bool found;

	/* Else it would have the rows that this command has deleted. */
	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetTransactionSnapshot());

	/* A scan keeps the snapshot that it began with. */
	haul_search_end(search);
	found = haul_search_visit(search, key, snapshot, NULL, NULL);
	haul_search_end(search);
	UnregisterSnapshot(snapshot);
	if (found && IsolationUsesXactSnapshot())
		report_conflict(search);
	return found;
}

int
haul_search_count_leaves(const HaulSearch *search)
{
	return search->routes ? 1 : search->table->router->nleaves;
}

bool
haul_search_has_btrees(HaulSearch *search)
{
	for (int i = 0; i < search->table->router->nleaves; i++)
	{
		if (leaf_search(search, haul_rows_leaf(search->table, i))->index == NULL)
			return false;
	}
	return true;
}

bool
haul_search_has_any_index(HaulSearch *search)
{
	for (int number = 0; number < search->table->router->nleaves; number++)
	{
		const LeafSearch *own =
			leaf_search(search, haul_rows_leaf(search->table, number));
		const ResultRelInfo *info = own->leaf->info;

		for (int i = 0; i < info->ri_NumIndices; i++)
		{
			if (find_source(search, own, info->ri_IndexRelationDescs[i], 0) >= 0)
				return true;
		}
	}
	return false;
}

char *
haul_search_describe(HaulSearch *search, HaulRow key)
{
	take_key(search, key);
	return describe(search);
}
