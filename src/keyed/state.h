/*
 * state.h
 *		What the files that implement keyed.h share.
 */
#ifndef HAUL_KEYED_STATE_H
#define HAUL_KEYED_STATE_H

#include "keyed/keyed.h"
#include "keyed/versions.h"
#include "keyed/walk.h"
#include "store/writer.h"

/* A search steps over so many old versions in about the time that it takes anyway. */
#define HAUL_MAX_REWRITES 500

struct HaulKeyed
{
	HaulKeyedConfig config;
	MemoryContext memory;
	MemoryContext run_memory; /* reset after each row */
	HaulRoom room;
	List *tables;
	int64 nheld;
	int rewrites;
	bool has_fired;
};

/* How much of the order of a table's changes could be noticed. */
typedef enum HaulFreedom
{
	HAUL_FREEDOM_UNKNOWN, /* it has many partitions, and few changes so far */
	HAUL_FREEDOM_NONE,	  /* a trigger or a constraint may look at any table */
	HAUL_FREEDOM_INSERTS, /* inserts can wait, if they stay in order */
	HAUL_FREEDOM_BY_KEY
} HaulFreedom;

typedef struct HaulDefault
{
	bool is_known;
	ExprState *state; /* NULL for NULL */
	bool is_volatile;
	bool may_query;
} HaulDefault;

typedef struct HaulHeldChange
{
	int64 prefix; /* stands for as many of the key's first columns as fit */
	int64 number;
	HaulRowChange *change;
} HaulHeldChange;

/* Changes to one row, in their order. */
typedef struct HaulChangeRun
{
	const HaulHeldChange *changes;
	int count;
	bool is_located;   /* has the row been looked for? */
	HaulRowLeaf *leaf; /* that then has it in its slot "found", or NULL */
} HaulChangeRun;

struct HaulKeyedTable
{
	HaulKeyed *keyed;
	HaulKeyedClient *client; /* or NULL */
	HaulRowTable *rows;
	int ncolumns;
	HaulDefault *defaults;
	List *keys;
	int64 nchanges;

	HaulFreedom freedom;
	bool computes; /* does a CHECK constraint or a generated column take an array? */
	HaulKey *free_key;
	bool checks_purely; /* can haul_rows_check() run under haul_guard_run_pure()? */
	Bitmapset
		*tied; /* the columns of any further unique indexes, and of foreign keys */
	bool inserts_in_order; /* must they keep it, for the sake of a default? */
	bool edits;			   /* do BEFORE ROW triggers fire as changes are folded? */

	HaulHeldChange *held;
	int nheld;
	int held_capacity;
	int held_inserts;
	int held_merges;
	int held_deletes;

	/* The row as the changes so far have left it. */
	HaulRow version;
	HaulRow previous;	   /* to go back to, if a change is refused */
	HaulElements **edited; /* for each column; NULL unless it is ahead of the version */
	bool any_edited;
	TupleTableSlot *inserted;
};

static inline bool
haul_keyed_is_shared(const HaulKeyedTable *table)
{
	return table->client != NULL && table->client->shares_key;
}

static inline bool
haul_change_always_inserts(const HaulRowChange *change)
{
	return change->action == HAUL_ROW_INSERT && !change->merges;
}

/* freedom.c */
extern void haul_freedom_examine(HaulKeyedTable *table);

/* fold.c */
extern const HaulDefault *haul_fold_default(HaulKeyedTable *table, int column);
extern void haul_fold_fill_defaults(HaulKeyedTable *table, const HaulRowChange *change,
									HaulRow row);

/* For many runs.  Any may be NULL. */
typedef struct HaulBulkMeans
{
	HaulWalk *walk;
	HaulVersions *versions;
	HaulWriter *writer;
} HaulBulkMeans;

#define HAUL_PREFETCH_LINE 64
#define HAUL_PREFETCH_SIZE 256

/* Unless these are inlined first, GCC takes them to do nothing, and drops the calls. */
static pg_attribute_always_inline void
haul_fold_prefetch(const void *start)
{
	for (Size offset = 0; offset < HAUL_PREFETCH_SIZE; offset += HAUL_PREFETCH_LINE)
		__builtin_prefetch((const char *) start + offset);
}

static pg_attribute_always_inline void
haul_fold_prefetch_data(const HaulRowChange *change)
{
	if (change->data != NULL)
		haul_fold_prefetch(change->data);
}

extern void haul_fold_apply(HaulKeyedTable *table, const HaulChangeRun *run,
							const HaulBulkMeans *means);

/* The same, but only if they are updates that leave the tied columns as they are. */
extern bool haul_fold_apply_untied(HaulKeyedTable *table, const HaulChangeRun *run,
								   const HaulBulkMeans *means);

/*
 * Makes one change to table->version, and checks it.  Returns whether the row exists.
 */
extern bool haul_fold_change(HaulKeyedTable *table, HaulRowChange *change, bool exists);
extern void haul_fold_copy_row(const HaulKeyedTable *table, HaulRow to, HaulRow from);

/* distant.c */

extern void haul_distant_examine(HaulKeyedTable *table);

/* No index here says which key is unique, so the first that is used is taken to be. */
extern void haul_distant_adopt_key(HaulKeyedTable *table, HaulKey *key);
extern void haul_distant_apply(HaulKeyedTable *table, HaulRowChange *change);
extern void haul_distant_hold(HaulKeyedTable *table, HaulRowChange *change);

/* Says for each, and one more, whether it has the key of the one before. */
extern void haul_distant_apply_held(HaulKeyedTable *table, const bool *repeats_key);

/* flush.c */
extern void haul_flush_hold(HaulKeyedTable *table, HaulRowChange *change);
extern void haul_flush_table(HaulKeyedTable *table);

#endif /* HAUL_KEYED_STATE_H */
