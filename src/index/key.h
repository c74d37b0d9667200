/*
 * key.h
 *		Make a row's B-tree keys, in any process.
 *
 * A "key" is an index tuple as the server makes it, included columns and all.  It
 * gets its row's address when the row is stored.
 */
#ifndef HAUL_KEY_H
#define HAUL_KEY_H

#include "access/itup.h"
#include "utils/relcache.h"

/* The most that haul_key_form() makes, and the most that it writes. */
#define HAUL_MAX_QUICK_KEY 256
#define HAUL_QUICK_KEY_ROOM (2 * HAUL_MAX_QUICK_KEY)

typedef struct HaulKeyColumn
{
	int16 source; /* counts the table's columns from 0 */
	int16 length;
	uint8 alignment;
	bool by_value;
} HaulKeyColumn;

/* What it takes to make the keys of an index on plain columns.  Holds no pointers. */
typedef struct HaulKeyShape
{
	int ncolumns;
	HaulKeyColumn columns[INDEX_MAX_KEYS];
} HaulKeyShape;

/* Returns false if the index has no shape: it is partial, say, or computes. */
extern bool haul_key_shape(Relation table, Relation index, HaulKeyShape *shape);
extern bool haul_key_shape_of_columns(TupleDesc table, const AttrNumber *columns,
									  int ncolumns, HaulKeyShape *shape);

/*
 * Writes what index_form_tuple() would make of a deformed row, and returns its
 * size.  It declines long values, and returns 0.
 */
extern int haul_key_form(const HaulKeyShape *shape, const Datum *values,
						 const bool *isnull, char *out);

/* Keys are short, and their sizes are multiples of the alignment. */
static inline void
haul_key_copy(void *to, const void *from, Size size)
{
	if (likely(size >= 16 && size <= 32))
	{
		memcpy(to, from, 16);
		memcpy((char *) to + size - 16, (const char *) from + size - 16, 16);
	}
	else
		memcpy(to, from, size);
}

static inline IndexTuple
haul_key_after(IndexTuple key)
{
	return (IndexTuple) ((char *) key + IndexTupleSize(key));
}

#endif /* HAUL_KEY_H */
