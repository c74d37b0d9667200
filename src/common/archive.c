/*
 * archive.c
 *		Move a structure to another process as a flat string of bytes.
 */
#include "postgres.h"

#include "nodes/nodes.h"
#include "utils/datum.h"

#include "common/archive.h"

void
haul_archive_begin_write(HaulArchive *archive)
{
	initStringInfo(&archive->written);
	archive->cursor = NULL;
}

void
haul_archive_begin_read(HaulArchive *archive, char *bytes)
{
	archive->cursor = bytes;
}

void
haul_archive_bytes(HaulArchive *archive, void *bytes, Size size)
{
	if (archive->cursor == NULL)
		appendBinaryStringInfo(&archive->written, bytes, (int) size);
	else
	{
		memcpy(bytes, archive->cursor, size);
		archive->cursor += size;
	}
}

void
haul_archive_array(HaulArchive *archive, void *array_pointer, Size size)
{
	void **array = array_pointer;
	bool present = *array != NULL;

	haul_archive_bytes(archive, &present, sizeof(present));
	if (archive->cursor != NULL)
		*array = present ? palloc(size) : NULL;
	if (present)
		haul_archive_bytes(archive, *array, size);
}

void
haul_archive_string(HaulArchive *archive, char **string)
{
	Size size = archive->cursor == NULL && *string != NULL ? strlen(*string) + 1 : 0;

	haul_archive_bytes(archive, &size, sizeof(size));
	haul_archive_array(archive, string, size);
}

void
haul_archive_node(HaulArchive *archive, void *node_pointer)
{
	void **node = node_pointer;
	char *text = archive->cursor == NULL ? nodeToString(*node) : NULL;

	haul_archive_string(archive, &text);
	if (archive->cursor != NULL)
		*node = stringToNode(text);
	pfree(text);
}

void
haul_archive_datum(HaulArchive *archive, Datum *value, bool by_value, int length)
{
	bool isnull = false;

	if (archive->cursor == NULL)
	{
		int size = (int) datumEstimateSpace(*value, isnull, by_value, length);
		char *end;

		enlargeStringInfo(&archive->written, size);
		end = archive->written.data + archive->written.len;
		datumSerialize(*value, isnull, by_value, length, &end);
		archive->written.len += size;
	}
	else
		*value = datumRestore(&archive->cursor, &isnull);
}
