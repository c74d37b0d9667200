/*
 * statement.h
 *		Run statements, and act as another role.
 */
#ifndef HAUL_STATEMENT_H
#define HAUL_STATEMENT_H

extern void haul_statement_run(const char *statement);

/* For a query of one bigint.  Returns false for no row, or a NULL. */
extern bool haul_statement_number(const char *query, int64 *number);

typedef struct HaulSavedRole
{
	Oid user;
	int security;
	int settings;
} HaulSavedRole;

/* Restricted, and with any change of a setting undone on reverting. */
extern HaulSavedRole haul_statement_become(Oid role);

/*
 * For our own queries, as for the server's checks of foreign keys: row security hides
 * nothing from a table's owner even if it is forced.
 */
extern HaulSavedRole haul_statement_become_unforced(Oid owner);

/* As the first, but it does nothing if that is the current user. */
extern HaulSavedRole haul_statement_become_if_other(Oid role);
extern void haul_statement_revert(HaulSavedRole saved);

#endif /* HAUL_STATEMENT_H */
