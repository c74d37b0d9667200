/*
 * owner.h
 *		Whose a run, a reject, a load id, a job or a feed is.
 */
#ifndef HAUL_OWNER_H
#define HAUL_OWNER_H

/* A value of the type haul.owner.  This is a stored format. */
typedef struct HaulOwner
{
	Oid role;	   /* it may have been dropped, or be InvalidOid */
	NameData name; /* that it had then, which is only to be shown once it is gone */
} HaulOwner;

/* Stands for that type, whose OID differs between databases, among a table's types. */
#define HAUL_OWNER_TYPE InvalidOid

extern HaulOwner haul_owner_current(void);

/* Raises the error unless the current user may give things to that role. */
extern HaulOwner haul_owner_choose(const char *name);

/* Has the current user its privileges?  Only superusers have a dropped role's. */
extern bool haul_owner_is_own(const HaulOwner *owner);

/* These raise the errors for an object of a kind, such as "job". */
extern void haul_owner_require_own(const HaulOwner *owner, const char *kind,
								   const char *name);
extern Oid haul_owner_require_role(const HaulOwner *owner, const char *kind,
								   const char *name);

#endif /* HAUL_OWNER_H */
