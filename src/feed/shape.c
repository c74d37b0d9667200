/*
 * shape.c
 *		The table and the columns that a change has, described once for many changes.
 *
 * A description is a string of bytes, so that it can be hashed, and sent to helpers.
 * A queue stores descriptions, so their form cannot be changed.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "nodes/pg_list.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"

#include "feed/shape.h"
#include "feed/stored.h"

struct HaulShapes
{
	MemoryContext memory;
	HTAB *by_description;
	List *by_number;
};

typedef struct Entry
{
	const StringInfoData *description;
	HaulShape *shape;
} Entry;

static void
append_name(StringInfo description, const char *name)
{
	appendBinaryStringInfoNT(description, name, (int) strlen(name) + 1);
}

void
haul_shape_describe(StringInfo description, const char *schema, const char *table,
					HaulShapeTraits traits)
{
	resetStringInfo(description);
	append_name(description, schema);
	append_name(description, table);
	enlargeStringInfo(description, sizeof(uint32) + 4 * sizeof(uint8));
	pq_writeint32(description, traits.source);
	pq_writeint8(description, traits.spelling);
	pq_writeint8(description, traits.is_complete);
	pq_writeint8(description, traits.identity_is_row);
	pq_writeint8(description, traits.identity_is_padded);
}

void
haul_shape_describe_column(StringInfo description, HaulShapeColumn column)
{
	append_name(description, column.name);
	enlargeStringInfo(description, 2 * sizeof(uint8) + sizeof(uint32));
	pq_writeint8(description, column.is_identity);
	pq_writeint32(description, column.type);
	if (column.type_name != NULL)
		append_name(description, column.type_name);
	else
		pq_writeint8(description, '\0');
}

static HaulShape *
read_description(const StringInfoData *description)
{
	HaulShape *shape = palloc0(sizeof(HaulShape));
	StringInfo in = &shape->description;
	StringInfoData columns;

	*in = (StringInfoData){
		memcpy(palloc(description->len + 1), description->data, description->len),
		description->len};
	in->data[in->len] = '\0';
	shape->schema = haul_stored_string(in);
	shape->table = haul_stored_string(in);
	shape->traits.source = pq_getmsgint(in, sizeof(Oid));
	shape->traits.spelling = pq_getmsgbyte(in);
	shape->traits.is_complete = pq_getmsgbyte(in);
	shape->traits.identity_is_row = pq_getmsgbyte(in);
	shape->traits.identity_is_padded = pq_getmsgbyte(in);

	for (initStringInfo(&columns); in->cursor < in->len; shape->ncolumns++)
	{
		HaulShapeColumn column;

		column.name = haul_stored_string(in);
		column.is_identity = pq_getmsgbyte(in);
		column.type = pq_getmsgint(in, sizeof(Oid));
		column.type_name = haul_stored_string(in);
		if (column.type_name[0] == '\0')
			column.type_name = NULL;
		appendBinaryStringInfo(&columns, (char *) &column, sizeof(column));
	}
	shape->columns = (HaulShapeColumn *) columns.data;
	return shape;
}

char *
haul_shape_name(const HaulShape *shape)
{
	return quote_qualified_identifier(shape->schema, shape->table);
}

int
haul_shape_find_column(const HaulShape *shape, const char *name)
{
	for (int i = 0; i < shape->ncolumns; i++)
	{
		if (strcmp(shape->columns[i].name, name) == 0)
			return i;
	}
	return -1;
}

static uint32
hash_description(const void *key, Size size)
{
	const StringInfoData *description = ((const Entry *) key)->description;

	return hash_bytes((const unsigned char *) description->data, description->len);
}

static int
compare_descriptions(const void *a, const void *b, Size size)
{
	const StringInfoData *first = ((const Entry *) a)->description;
	const StringInfoData *second = ((const Entry *) b)->description;

	return first->len != second->len ||
		   memcmp(first->data, second->data, first->len) != 0;
}

HaulShapes *
haul_shapes_create(void)
{
	HaulShapes *shapes = palloc0(sizeof(HaulShapes));
	HASHCTL control = {.keysize = sizeof(StringInfo),
					   .entrysize = sizeof(Entry),
					   .hash = hash_description,
					   .match = compare_descriptions,
					   .hcxt = CurrentMemoryContext};

	shapes->memory = CurrentMemoryContext;
	shapes->by_description =
		hash_create("pg_haul shapes", 16, &control,
					HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	return shapes;
}

const HaulShape *
haul_shapes_add(HaulShapes *shapes, const StringInfoData *description)
{
	Entry *entry = hash_search(shapes->by_description, &description, HASH_FIND, NULL);

	if (unlikely(entry == NULL))
	{
		MemoryContext old_context = MemoryContextSwitchTo(shapes->memory);
		HaulShape *shape = read_description(description);

		shape->number = list_length(shapes->by_number);
		shapes->by_number = lappend(shapes->by_number, shape);
		description = &shape->description;
		entry = hash_search(shapes->by_description, &description, HASH_ENTER, NULL);
		entry->shape = shape;
		MemoryContextSwitchTo(old_context);
	}
	return entry->shape;
}

const HaulShape *
haul_shapes_get(const HaulShapes *shapes, int number)
{
	return list_nth(shapes->by_number, number);
}

int
haul_shapes_count(const HaulShapes *shapes)
{
	return list_length(shapes->by_number);
}
