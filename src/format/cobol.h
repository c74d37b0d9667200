/*
 * cobol.h
 *		Read the entries of a COBOL data description.
 */
#ifndef HAUL_COBOL_H
#define HAUL_COBOL_H

#include "format/picture.h"

/* Names are in lower case, with underscores for hyphens. */
typedef struct HaulCobolEntry
{
	int line;
	int level;
	char *name; /* NULL for a FILLER */
	HaulClauses clauses;
	bool has_usage;
	bool has_sign;
	bool is_synchronized;
	char *redefines;
	int min_occurs;
	int max_occurs; /* 0 if it does not repeat */
	char *depends_on;
} HaulCobolEntry;

/* Leaves out levels 66 and 88, which take no room.  *line follows the reading. */
extern List *haul_cobol_read(const char *text, int *line);

extern char *haul_cobol_normal_name(const char *name);

#endif /* HAUL_COBOL_H */
