/*
 * grants.h
 *		The directories that have been granted to roles.
 */
#ifndef HAUL_GRANTS_H
#define HAUL_GRANTS_H

#include "nodes/pg_list.h"

typedef enum HaulAccess
{
	HAUL_READ = 1,
	HAUL_WRITE = 2,
	HAUL_READ_OR_WRITE = HAUL_READ | HAUL_WRITE
} HaulAccess;

typedef struct HaulGrant
{
	Oid server;
	HaulAccess access;
	const char *path;	   /* as the superuser gave it */
	const char *real_path; /* where that led at the time */
} HaulGrant;

/* The role's own, and those of the roles whose privileges it has. */
extern List *haul_grants_held(Oid role, HaulAccess access);

#endif /* HAUL_GRANTS_H */
