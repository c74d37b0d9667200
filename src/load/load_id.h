/*
 * load_id.h
 *		Keep a load from being committed twice.
 */
#ifndef HAUL_LOAD_ID_H
#define HAUL_LOAD_ID_H

/*
 * Raises the error if the table has had a load of that id.  It waits for one that has
 * not ended, and any other then waits for this transaction.
 */
extern void haul_load_id_check(Oid target, const char *id);

extern void haul_load_id_record(Oid target, const char *id, int64 run_id);

#endif /* HAUL_LOAD_ID_H */
