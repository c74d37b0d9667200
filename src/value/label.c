/*
 * label.c
 *		Native parsers for the types with a fixed set of words: boolean and enums.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/syscache.h"

#include "value/parsers.h"

typedef struct Label
{
	const char *text; /* NULL in a free bucket */
	int len;
	Oid oid;
} Label;

typedef struct LabelTable
{
	uint32 mask;
	Label buckets[FLEXIBLE_ARRAY_MEMBER];
} LabelTable;

HAUL_PARSER(haul_parse_bool)
{
	bool truth = text[0] == 't';

	/* Given nothing, or just "o", the server's function would read on past len. */
	if (!((len == 1) & (truth | (text[0] == 'f'))) &&
		(len == 0 || (len == 1 && pg_ascii_tolower(text[0]) == 'o') ||
		 !parse_bool_with_len(text, len, &truth)))
		return NULL;

	*out = (char) truth;
	*value = BoolGetDatum(truth);
	return out + 1;
}

/* The result holds an OID list and a list of the matching String nodes. */
List *
haul_codec_enum_labels(Oid type)
{
	CatCList *rows = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	List *oids = NIL;
	List *names = NIL;

	for (int i = 0; i < rows->n_members; i++)
	{
		Form_pg_enum row = (Form_pg_enum) GETSTRUCT(&rows->members[i]->tuple);

		/* The input function has an error for a label that is too new to use. */
		if (EnumUncommitted(row->oid))
			continue;
		oids = lappend_oid(oids, row->oid);
		names = lappend(names, makeString(pstrdup(NameStr(row->enumlabel))));
	}
	ReleaseSysCacheList(rows);
	return list_make2(oids, names);
}

/* The label's bucket, or the free one where it would go. */
static inline Label *
find_bucket(LabelTable *table, const char *text, int len)
{
	for (uint32 i = hash_bytes((const unsigned char *) text, len);; i++)
	{
		Label *bucket = &table->buckets[i & table->mask];

		if (bucket->text == NULL ||
			(bucket->len == len && memcmp(bucket->text, text, len) == 0))
			return bucket;
	}
}

void *
haul_enum_prepare(List *labels)
{
	List *oids = linitial(labels);
	uint32 size = pg_nextpower2_32(4 * list_length(oids) + 1);
	LabelTable *table = palloc0(offsetof(LabelTable, buckets) + size * sizeof(Label));
	ListCell *oid;
	ListCell *name;

	table->mask = size - 1;
	forboth(oid, oids, name, (List *) lsecond(labels))
	{
		const char *text = strVal(lfirst(name));
		int len = (int) strlen(text);

		*find_bucket(table, text, len) = (Label){text, len, lfirst_oid(oid)};
	}
	return table;
}

HAUL_PARSER(haul_parse_enum)
{
	const Label *label = find_bucket(codec->state, text, len);

	if (label->text == NULL)
		return NULL;

	out = haul_put_int32(out, (int32) label->oid, value);
	*value = ObjectIdGetDatum(label->oid);
	return out;
}
