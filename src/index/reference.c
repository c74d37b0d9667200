/*
 * reference.c
 *		The SQL type haul.index_reference, by which a pending index is remembered.
 *
 * pg_dump leaves out an index that is not valid, so its definition has to travel
 * as data.  A reference holds the index's OID, and its text form is a JSON object
 * that describes the index as it is at that moment, whatever has been renamed since.
 * One that is read from text has only the description and the table's OID.  That is how
 * an index that a restore left out is told from one that the user has dropped.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "commands/comment.h"
#include "funcapi.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/settings.h"
#include "index/reference.h"

/* This is a stored format. */
typedef struct Reference
{
	int32 varlena_header;
	Oid index;
	uint64 system; /* pg_upgrade keeps the bytes, but not the index */
	Oid table;
	char description[FLEXIBLE_ARRAY_MEMBER];
} Reference;

static const char *const fixed_settings[][2] = {
	{"search_path", "pg_catalog, pg_temp"}, {"DateStyle", "ISO"},
	{"IntervalStyle", "postgres"},			{"extra_float_digits", "3"},
	{"standard_conforming_strings", "on"},	{"default_tablespace", ""}};

int
haul_reference_fix_settings(void)
{
	int nesting = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		haul_settings_set(fixed_settings[i][0], fixed_settings[i][1], GUC_ACTION_SAVE);
	return nesting;
}

static void
append_member(StringInfo json, const char *name, const char *value)
{
	appendStringInfo(json, "%s\"%s\": ", json->len == 0 ? "{" : ", ", name);
	escape_json(json, value);
}

/* Only a quoted name can have a space or a capital. */
static const char *
skip_names(const char *statement)
{
	for (bool quoted = false;
		 *statement != '\0' &&
		 (quoted || strncmp(statement, "USING ", strlen("USING ")) != 0);
		 statement++)
		quoted ^= *statement == '"';
	return statement;
}

/* Nothing in these names the index or its table, which may yet be renamed. */
static void
append_definition(StringInfo json, Oid index, Oid table)
{
	int nesting = haul_reference_fix_settings();
	char *definition = pg_get_indexdef_string(index);
	char *comment = GetComment(index, RelationRelationId, 0);
	char *alterations = "";

	AtEOXact_GUC(false, nesting);
	append_member(json, "definition", skip_names(definition));

	for (int column = 1; column <= INDEX_MAX_KEYS; column++)
	{
		int target = haul_compat_statistics_target(index, (AttrNumber) column);

		if (target >= 0)
			alterations =
				psprintf("%s, ALTER %d SET STATISTICS %d", alterations, column, target);
	}
	if (alterations[0] != '\0')
		append_member(json, "alterations", alterations + strlen(", "));
	if (comment != NULL)
		append_member(json, "comment", comment);
	if (get_index_isclustered(index))
		append_member(json, "clustered", "true");
}

static void
append_table(StringInfo json, Oid table)
{
	append_member(json, "schema", get_namespace_name(get_rel_namespace(table)));
	append_member(json, "table", get_rel_name(table));
}

/* Returns NULL if the index is gone. */
static char *
describe(Oid index)
{
	Oid table = IndexGetRelation(index, true);
	Relation rel = OidIsValid(table) ? try_table_open(table, AccessShareLock) : NULL;
	StringInfoData json;

	if (rel == NULL)
		return NULL;

	initStringInfo(&json);
	if (get_rel_name(index) != NULL)
	{
		append_table(&json, table);
		append_member(&json, "index", get_rel_name(index));
		append_definition(&json, index, table);
		if (get_rel_relispartition(index))
		{
			Oid parent = get_partition_parent(index, true);

			append_member(&json, "parent_schema",
						  get_namespace_name(get_rel_namespace(parent)));
			append_member(&json, "parent", get_rel_name(parent));
		}
		appendStringInfoChar(&json, '}');
	}
	table_close(rel, AccessShareLock);
	return json.len > 0 ? json.data : NULL;
}

static Datum
make_reference(Oid index, Oid table, const char *description)
{
	Size size = offsetof(Reference, description) + strlen(description) + 1;
	Reference *reference = palloc(size);

	SET_VARSIZE(reference, size);
	reference->index = index;
	reference->table = table;
	reference->system = GetSystemIdentifier();
	memcpy(reference->description, description, strlen(description) + 1);
	return PointerGetDatum(reference);
}

Datum
haul_reference_create(Oid index)
{
	return make_reference(index, InvalidOid, describe(index));
}

static bool
is_from_here(const Reference *reference, Oid object)
{
	return OidIsValid(object) && reference->system == GetSystemIdentifier();
}

static Jsonb *
parse(const char *description)
{
	Jsonb *json =
		DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(description)));

	if (!JB_ROOT_IS_OBJECT(json))
		ereport(ERROR, (errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
						errmsg("an index reference must be a JSON object")));
	return json;
}

/* Returns "" if there is none. */
static char *
member(Jsonb *json, const char *name)
{
	JsonbValue *value =
		getKeyJsonValueFromContainer(&json->root, name, (int) strlen(name), NULL);

	return value != NULL && value->type == jbvString ?
			   pnstrdup(value->val.string.val, value->val.string.len) :
			   "";
}

/* A temporary one of that name would be another, since no restore brings those back. */
static Oid
find_relation(Jsonb *json, const char *schema, const char *name)
{
	Oid namespace = get_namespace_oid(member(json, schema), true);

	return isAnyTempNamespace(namespace) ?
			   InvalidOid :
			   get_relname_relid(member(json, name), namespace);
}

/* Not through the cache: a dump must go by its own snapshot. */
static bool
find_if_pending(Oid index, Snapshot snapshot, HaulReferent *referent)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_index_indexrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(index));
	scan = systable_beginscan(catalog, IndexRelidIndexId, true, snapshot, 1, &key);
	row = systable_getnext(scan);

	*referent = (HaulReferent){.index = index};
	if (HeapTupleIsValid(row))
	{
		Form_pg_index form = (Form_pg_index) GETSTRUCT(row);

		if (form->indislive && !form->indisready && !form->indisvalid &&
			!form->indisunique)
			referent->table = form->indrelid;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	/* The cache can lag behind the snapshot, or be ahead of it. */
	referent->name = get_rel_name(index);
	if (referent->name == NULL)
		referent->name = psprintf("%u", index);
	return OidIsValid(referent->table);
}

static char *
make_script(Jsonb *json, Oid table)
{
	char *name = member(json, "index");
	char *table_name = haul_catalog_relation_name(table);
	char *full_name =
		quote_qualified_identifier(get_namespace_name(get_rel_namespace(table)), name);
	char *script = psprintf("CREATE INDEX %s ON %s %s", quote_identifier(name),
							table_name, member(json, "definition"));

	if (member(json, "alterations")[0] != '\0')
		script = psprintf("%s; ALTER INDEX %s %s", script, full_name,
						  member(json, "alterations"));
	if (member(json, "comment")[0] != '\0')
		script = psprintf("%s; COMMENT ON INDEX %s IS %s", script, full_name,
						  quote_literal_cstr(member(json, "comment")));
	if (member(json, "clustered")[0] != '\0')
		script = psprintf("%s; ALTER TABLE %s CLUSTER ON %s", script, table_name,
						  quote_identifier(name));
	return script;
}

bool
haul_reference_resolve(Datum datum, Snapshot snapshot, HaulReferent *referent)
{
	const Reference *reference = (Reference *) PG_DETOAST_DATUM(datum);
	Jsonb *json;
	Oid table;
	Oid namesake;

	if (is_from_here(reference, reference->index))
		return find_if_pending(reference->index, snapshot, referent);

	json = parse(reference->description);
	table = is_from_here(reference, reference->table) ?
				reference->table :
				find_relation(json, "schema", "table");
	*referent = (HaulReferent){0};
	if (get_rel_relkind(table) != RELKIND_RELATION)
		return false;

	namesake = get_relname_relid(member(json, "index"), get_rel_namespace(table));
	if (OidIsValid(namesake) && IndexGetRelation(namesake, true) == table)
		return find_if_pending(namesake, snapshot, referent);

	*referent =
		(HaulReferent){.table = table,
					   .name = member(json, "index"),
					   .script = make_script(json, table),
					   .parent = find_relation(json, "parent_schema", "parent")};
	if (!get_rel_relispartition(table))
		referent->parent = InvalidOid;
	else
		referent->awaits_parent =
			!OidIsValid(referent->parent) && member(json, "parent")[0] != '\0';
	return !referent->awaits_parent;
}

static Datum
from_text(const char *description)
{
	return make_reference(
		InvalidOid, find_relation(parse(description), "schema", "table"), description);
}

static char *
with_table_renamed(const Reference *reference)
{
	StringInfoData names;

	initStringInfo(&names);
	append_table(&names, reference->table);
	appendStringInfoChar(&names, '}');
	return DatumGetCString(DirectFunctionCall1(
		jsonb_out,
		DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(parse(reference->description)),
							JsonbPGetDatum(parse(names.data)))));
}

static char *
to_text(Datum datum)
{
	const Reference *reference = (Reference *) PG_DETOAST_DATUM(datum);
	char *current = NULL;

	/* A dump has no reason to wait for the lock of a temporary table. */
	if (is_from_here(reference, reference->index) &&
		!isAnyTempNamespace(get_rel_namespace(reference->index)))
		current = describe(reference->index);
	if (is_from_here(reference, reference->table) &&
		get_rel_name(reference->table) != NULL)
		current = with_table_renamed(reference);
	return current != NULL ? current : pstrdup(reference->description);
}

PG_FUNCTION_INFO_V1(haul_reference_in);
PG_FUNCTION_INFO_V1(haul_reference_out);
PG_FUNCTION_INFO_V1(haul_reference_recv);
PG_FUNCTION_INFO_V1(haul_reference_send);
PG_FUNCTION_INFO_V1(haul_find_pending);

Datum
haul_reference_in(PG_FUNCTION_ARGS)
{
	return from_text(PG_GETARG_CSTRING(0));
}

Datum
haul_reference_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(to_text(PG_GETARG_DATUM(0)));
}

Datum
haul_reference_recv(PG_FUNCTION_ARGS)
{
	return from_text(TextDatumGetCString(textrecv(fcinfo)));
}

Datum
haul_reference_send(PG_FUNCTION_ARGS)
{
	return DirectFunctionCall1(textsend,
							   CStringGetTextDatum(to_text(PG_GETARG_DATUM(0))));
}

Datum
haul_find_pending(PG_FUNCTION_ARGS)
{
	HaulReferent referent;
	TupleDesc desc;
	Datum values[2];
	bool isnull[2] = {false, false};

	if (!haul_reference_resolve(PG_GETARG_DATUM(0), GetActiveSnapshot(), &referent))
		PG_RETURN_NULL();

	get_call_result_type(fcinfo, NULL, &desc);
	values[0] = ObjectIdGetDatum(referent.table);
	values[1] = DirectFunctionCall1(namein, CStringGetDatum(referent.name));
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, isnull));
}
