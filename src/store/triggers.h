/*
 * triggers.h
 *		Tell whether a table's BEFORE ROW triggers look at nothing but their own row.
 *
 * A trigger that queries the table must see each earlier row, and so needs an INSERT
 * statement.  Any other can fire on rows that are then held and stored in bulk.
 */
#ifndef HAUL_TRIGGERS_H
#define HAUL_TRIGGERS_H

#include "catalog/pg_trigger.h"
#include "utils/rel.h"

#define HAUL_BEFORE_ROW_INSERT                                                         \
	(TRIGGER_TYPE_ROW | TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_INSERT)

/* The name of one that fires on INSERT and may use a table, or NULL. */
extern const char *haul_triggers_find_querying(Relation rel);

/*
 * Is it a BEFORE ROW trigger whose only effect is on the row, or an error?  Then
 * nothing can tell when it fires or how often, nor whether the old row is stored.
 */
extern bool haul_triggers_only_edits(Relation rel, const Trigger *trigger);

#endif /* HAUL_TRIGGERS_H */
