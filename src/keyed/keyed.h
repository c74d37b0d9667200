/*
 * keyed.h
 *		Apply inserts, updates and deletes that name their rows by key.
 *
 * The result is that of applying them one by one.  But where nothing could tell, they
 * are held, sorted by key, and folded so that each row is written once.  An error then
 * comes late, and does not say which change it is for.
 */
#ifndef HAUL_KEYED_H
#define HAUL_KEYED_H

#include "common/statement.h"
#include "keyed/elements.h"
#include "keyed/search.h"

typedef enum HaulRowAction
{
	HAUL_ROW_INSERT,
	HAUL_ROW_UPDATE,
	HAUL_ROW_DELETE
} HaulRowAction;

typedef struct HaulKey
{
	Bitmapset *columns;
	bool is_single;
	bool folds; /* are they those of the key that changes are sorted by? */
	HaulSearch *search;
} HaulKey;

typedef struct HaulRowChange
{
	HaulRowAction action;
	bool merges;	 /* does an insert update the row it finds, and the reverse? */
	bool missing_ok; /* does nothing happen if there is no row? */
	bool is_partial; /* does it lack values that an insert would need? */

	HaulKey *key; /* NULL for an insert that does not merge */
	HaulRow old;  /* has that key; the same as "new" unless the key changes */
	HaulRow new;
	bool *given; /* the others stay as they are, or get their defaults */

	int nelements;
	HaulElementChange *elements;
	int64 origin; /* the caller's, to tell it by when an element is skipped */
	void *data;	  /* the caller's too; if its values point there, that is read ahead */
} HaulRowChange;

typedef struct HaulKeyed HaulKeyed;
typedef struct HaulKeyedTable HaulKeyedTable;

typedef enum HaulChangeOutcome
{
	HAUL_CHANGE_INSERTED,
	HAUL_CHANGE_UPDATED,
	HAUL_CHANGE_UNCHANGED,
	HAUL_CHANGE_DELETED,
	HAUL_CHANGE_DROPPED, /* by a trigger or a rule */

	/* From here on, the change is at fault. */
	HAUL_CHANGE_NO_ROW,
	HAUL_CHANGE_KEY_TAKEN,
	HAUL_CHANGE_REFUSED
} HaulChangeOutcome;

/*
 * One who changes a single table by a single key, and wants to know what came of each
 * change.  It has checked the current user's rights, and changes are made as that user.
 * An update that changes nothing is not written.
 */
typedef struct HaulKeyedClient
{
	const Bitmapset *key;
	bool
		shares_key; /* may rows do so?  A change then goes to each, and must be held. */
	const Bitmapset *updated;  /* the columns that its updates set */
	const Bitmapset *computed; /* those among them that depend on the row */
	bool deletes;
	bool edits_inserts; /* may a trigger drop a row whose key is taken, or give it
						   another? */
	int workers;		/* how many processes may add to the indexes */

	/* If not NULL, errors go here where they can be caught without a rollback. */
	MemoryContext error_memory;
	bool computes_purely; /* can "complete" run under haul_guard_run_pure()? */

	/* If not NULL, it is shown each row that is found or made, and may raise an error.
	 */
	void (*inspect)(struct HaulKeyedClient *client, HaulRow row);

	/* Finishes the change's values, and "given".  The row is NULL for an insert. */
	void (*complete)(struct HaulKeyedClient *client, HaulRowChange *change,
					 const HaulRow *row);

	/*
	 * The error goes with HAUL_CHANGE_REFUSED.  A later report replaces an earlier,
	 * unless the key is shared.  Then there is one for each row.
	 */
	void (*report)(struct HaulKeyedClient *client, const HaulRowChange *change,
				   HaulChangeOutcome outcome, ErrorData *error);

	/*
	 * On shards, a client that sets these has not checked for rights to all rows, or
	 * for triggers.  "admit" gets a row before anything is computed from it.  "review"
	 * gets each change that alters one, may edit the new version, and returns false to
	 * drop the change.  A version that is not there has no values.
	 */
	void (*admit)(struct HaulKeyedClient *client, HaulRow row, bool deletes);
	bool (*review)(struct HaulKeyedClient *client, HaulRowTable *table, HaulRow old,
				   HaulRow new);
} HaulKeyedClient;

typedef struct HaulKeyedConfig
{
	HaulKeyedClient *client; /* or NULL */
	bool holds; /* else each change is applied at once, and its row is locked first */

	/* Told of an element that does not exist.  If it is NULL, that is an error. */
	void (*skip_element)(void *argument, const HaulRowChange *change,
						 const char *message);
	void *argument;
} HaulKeyedConfig;

/* It lives in the current memory context, and has a snapshot pushed until it ends. */
extern HaulKeyed *haul_keyed_begin(const HaulKeyedConfig *config);
extern void haul_keyed_end(HaulKeyed *keyed);

/* The current user must have the rights of the table's owner. */
extern void haul_keyed_check_rights(Relation rel);
extern HaulKeyedTable *haul_keyed_open(HaulKeyed *keyed, Oid relid);
extern Relation haul_keyed_relation(const HaulKeyedTable *table);
extern HaulRowTable *haul_keyed_rows(const HaulKeyedTable *table);

/* Changes must be made and applied as the owner, whose functions they may call. */
extern HaulSavedRole haul_keyed_become_owner(const HaulKeyedTable *table);
extern HaulKey *haul_keyed_key(HaulKeyedTable *table, const Bitmapset *columns,
							   bool is_single);

/* A change's values must be here, or in this memory.  They last until it settles. */
typedef struct HaulRoom
{
	char *next;
	char *end;
	MemoryContext memory;
} HaulRoom;

extern HaulRoom *haul_keyed_room(HaulKeyed *keyed);
extern void haul_room_renew(HaulRoom *room, Size size);

/* Returns where so many bytes can go.  To keep them, advance room->next. */
static inline char *
haul_room_reserve(HaulRoom *room, Size size)
{
	if (unlikely((Size) (room->end - room->next) < size))
		haul_room_renew(room, size);
	return room->next;
}

/*
 * One whose row is for the caller to fill, and may have more columns than the table.
 * That of a delete may end with its key.
 */
extern HaulRowChange *haul_keyed_blank_change(HaulKeyedTable *table,
											  HaulRowAction action, int ncolumns,
											  bool *given);

/* One with no value given yet. */
extern HaulRowChange *haul_keyed_new_change(HaulKeyedTable *table,
											HaulRowAction action);
extern HaulRow haul_keyed_new_row(HaulKeyedTable *table);

extern void haul_keyed_apply(HaulKeyedTable *table, HaulRowChange *change);

/* To be called between changes.  It bounds the memory, and ends their lives. */
extern void haul_keyed_settle(HaulKeyed *keyed);

/* Stores all that is held, for a query to see. */
extern void haul_keyed_show(HaulKeyed *keyed);

extern void haul_keyed_report_missing_row(Relation rel, bool is_update,
										  const char *key);

/* May a trigger have fired? */
extern bool haul_keyed_has_fired(const HaulKeyed *keyed);

/*
 * Have rows been rewritten so often that the transaction had better end?  Until it
 * does, each search must step over all their old versions.
 */
extern bool haul_keyed_is_worn(const HaulKeyed *keyed);

/* The key by which changes may be applied in any order, or NULL if there is none. */
extern const Bitmapset *haul_keyed_free_key(HaulKeyedTable *table);

/* Has each leaf a unique index on some of these columns, which also choose the leaf? */
extern bool haul_keyed_is_unique(HaulKeyedTable *table, const Bitmapset *columns);

/* Would a BEFORE ROW trigger get a row only after the client has inspected it? */
extern bool haul_keyed_edits_late(HaulKeyedTable *table);

/* For a client that shares its key: can changes be held? */
extern bool haul_keyed_can_share(HaulKeyedTable *table);

/* And would statements not find the rows of so many changes sooner? */
extern bool haul_keyed_should_share(HaulKeyedTable *table, int nchanges);

/* Raises an error that only a client which can fall back on statements may get. */
extern void haul_keyed_give_up(void);

/*
 * The numbers of its primary key's columns, or else its replica identity's, in order.
 */
extern List *haul_keyed_declared_key(Relation rel);
extern Bitmapset *haul_keyed_columns(List *numbers);

/* The table's primary key or replica identity, or NULL. */
extern Bitmapset *haul_keyed_primary_key(Relation rel);

#endif /* HAUL_KEYED_H */
