/*
 * exceptions.h
 *		Put what can be read of each reject in a table of the user's.
 */
#ifndef HAUL_EXCEPTIONS_H
#define HAUL_EXCEPTIONS_H

#include "load/reject_log.h"
#include "store/store.h"

typedef struct HaulExceptions HaulExceptions;

/*
 * Creates the table if it is missing.  Rows are held until the end, and so outlive any
 * subtransaction begun after this.
 */
extern HaulExceptions *haul_exceptions_begin(const char *name, Oid target,
											 const char *load_id);

/* It must be told whose records they are before any is added. */
extern void haul_exceptions_attach(HaulExceptions *exceptions, const HaulStore *store);

/* The record is the one at the store's position. */
extern void haul_exceptions_add(HaulExceptions *exceptions,
								const HaulRejectEntry *entry);
extern void haul_exceptions_end(HaulExceptions *exceptions);

#endif /* HAUL_EXCEPTIONS_H */
