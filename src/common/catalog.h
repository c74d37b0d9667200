/*
 * catalog.h
 *		Write the extension's own tables, which users cannot, and read the server's.
 */
#ifndef HAUL_CATALOG_H
#define HAUL_CATALOG_H

#include "access/htup.h"
#include "nodes/pg_list.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"
#include "utils/syscache.h"

/* A row that must exist, from one of the server's caches; release it afterwards. */
extern HeapTuple haul_catalog_lookup(int cache, Oid object);

/* The same, as a copy that can be changed. */
extern HeapTuple haul_catalog_lookup_copy(int cache, Oid object);

/* Qualified and quoted. */
extern char *haul_catalog_relation_name(Oid relid);

extern Oid haul_catalog_relation_owner(Oid relid);

extern void haul_catalog_require_relation(Oid relid);
extern void haul_catalog_require_owner(Oid relid);

/* A regclass can be given as a number, which takes no right to the schema. */
extern void haul_catalog_require_reachable(Oid relid);

/* The ordinary tables that hold a relation's rows; not children by inheritance. */
extern List *haul_catalog_leaves(Oid relid, LOCKMODE lock);

/* For an object of the extension that is not as the library expects. */
extern void haul_catalog_report_altered(const char *name);

/* These are for the objects in schema haul. */
extern Oid haul_catalog_type(const char *name);
extern Oid haul_catalog_find(const char *name);
extern Relation haul_catalog_open(const char *name, const Oid *types, int ncolumns,
								  LOCKMODE lock);

/*
 * The row is hidden from logical decoding.  A publication FOR ALL TABLES would
 * send it otherwise, and stop any subscriber that does not have pg_haul.
 */
extern void haul_catalog_insert(Relation rel, Datum *values, bool *isnull);

/* Returns false if another transaction has deleted the row, or is doing so. */
extern bool haul_catalog_delete(const char *name, ItemPointer address, bool waits);

/* All sessions see a frozen row at once, and no rollback takes it away. */
extern ItemPointerData haul_catalog_insert_as(Relation rel, Datum *values, bool *isnull,
											  bool is_frozen);

extern int64 haul_catalog_next_run_id(void);

/* A text value, or 0 for NULL. */
extern Datum haul_catalog_text(const char *string);

/* Locks a name, among those for one of our tables, until the transaction ends. */
extern void haul_catalog_lock_name(const char *table, const char *name);

#endif /* HAUL_CATALOG_H */
