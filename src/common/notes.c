/*
 * notes.c
 *		What a result says of how the work was done.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "common/notes.h"
#include "common/run.h"

void
haul_notes_add(List **notes, const char *note)
{
	if (note != NULL)
		*notes = lappend(*notes, pstrdup(note));
}

char *
haul_notes_join(List *notes)
{
	StringInfoData joined;
	ListCell *cell;

	initStringInfo(&joined);
	foreach(cell, notes)
		appendStringInfo(&joined, "%s%s", joined.len > 0 ? "; " : "",
						 (char *) lfirst(cell));
	return joined.data;
}

void
haul_notes_record(List *notes)
{
	ListCell *cell;

	foreach(cell, notes)
		haul_run_add_note(lfirst(cell));
}
