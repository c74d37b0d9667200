/*
 * notes.h
 *		What a result says of how the work was done: a list of C strings.
 */
#ifndef HAUL_NOTES_H
#define HAUL_NOTES_H

#include "nodes/pg_list.h"

/* Adds a copy, unless the note is NULL. */
extern void haul_notes_add(List **notes, const char *note);

/* For the column "note" of a result. */
extern char *haul_notes_join(List *notes);

/* Puts them in the record of the run that is under way. */
extern void haul_notes_record(List *notes);

#endif /* HAUL_NOTES_H */
