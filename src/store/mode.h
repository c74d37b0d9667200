/*
 * mode.h
 *		What a load does with its records.
 */
#ifndef HAUL_LOAD_MODE_H
#define HAUL_LOAD_MODE_H

typedef enum HaulLoadMode
{
	HAUL_LOAD_APPEND,
	HAUL_LOAD_REPLACE,
	HAUL_LOAD_UPSERT,
	HAUL_LOAD_UPDATE,
	HAUL_LOAD_DELETE,
	HAUL_LOAD_CHANGES
} HaulLoadMode;

static inline bool
haul_mode_is_keyed(HaulLoadMode mode)
{
	return mode >= HAUL_LOAD_UPSERT;
}

/* These count records.  Any other that is loaded is an insert. */
typedef struct HaulChangeCounts
{
	int64 updated;
	int64 unchanged; /* among those */
	int64 deleted;
} HaulChangeCounts;

#endif /* HAUL_LOAD_MODE_H */
