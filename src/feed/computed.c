/*
 * computed.c
 *		An expression of "map" or "filter", over the changes of one shape.
 *
 * A column of the source has the type that the source states, or else that of the
 * target's column with its name.  Failing both it goes by its JSON value, which can
 * differ from one change to the next, so the expression is compiled for each set of
 * types that comes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/guard.h"
#include "common/names.h"
#include "feed/computed.h"

/* All the ways for four NULLs to have the four types of JSON. */
#define MAX_GUESSES 256

typedef enum Fact
{
	FACT_KIND,
	FACT_NUMBER,
	FACT_SOURCE_TIME,
	FACT_APPLY_TIME,
	NO_FACT
} Fact;

/* They follow "change." in an expression. */
static const char *const fact_names[] = {"kind", "number", "source_time", "apply_time",
										 NULL};
static const Oid fact_types[] = {TEXTOID, INT8OID, TIMESTAMPTZOID, TIMESTAMPTZOID};

typedef struct Input
{
	Fact fact;
	int field; /* -1 if the shape lacks it */
	Oid type;  /* InvalidOid if it goes by the value */
	int32 typmod;
} Input;

typedef struct Variant
{
	Oid *types;
	HaulConverter **converters;
	HaulExpression *expression;
} Variant;

typedef struct Attempt
{
	const HaulComputed *computed;
	Oid *types;
	HaulExpression *expression;
} Attempt;

struct HaulComputed
{
	const HaulScope *scope;
	HaulFormula formula;
	Oid type;
	int32 typmod;
	const char *what;

	int ninputs;
	Input *inputs;
	Bitmapset *fields;
	bool lacks_field;
	bool has_fact;

	List *variants;
	Oid *types; /* of the last change */
};

static Fact
fact_of(const HaulReference *reference)
{
	if (reference->qualifier == NULL || strcmp(reference->qualifier, "source") == 0)
		return NO_FACT;
	if (strcmp(reference->qualifier, "change") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_TABLE),
				 errmsg("an expression cannot refer to \"%s\"", reference->qualifier),
				 errhint("Write source.%s.", quote_identifier(reference->name))));
	return haul_names_choose("change.", reference->name, fact_names);
}

void
haul_computed_check(const HaulFormula *formula)
{
	ListCell *cell;

	foreach(cell, formula->references)
		fact_of(lfirst(cell));
}

bool
haul_computed_refers_to(const HaulFormula *formula, const char *column)
{
	ListCell *cell;

	foreach(cell, formula->references)
	{
		const HaulReference *reference = lfirst(cell);

		if (fact_of(reference) == NO_FACT &&
			pg_strcasecmp(reference->name, column) == 0)
			return true;
	}
	return false;
}

int
haul_computed_find_field(const HaulShape *shape, const char *name)
{
	int found = haul_shape_find_column(shape, name);

	for (int i = 0;
		 found < 0 && !OidIsValid(shape->traits.source) && i < shape->ncolumns; i++)
	{
		if (pg_strcasecmp(shape->columns[i].name, name) == 0)
			found = i;
	}
	return found;
}

static void
find_type(const HaulScope *scope, const char *name, Input *input)
{
	const HaulShapeColumn *column =
		input->field >= 0 ? &scope->shape->columns[input->field] : NULL;
	AttrNumber namesake = get_attnum(RelationGetRelid(scope->target), name);

	input->typmod = -1;
	if (column != NULL)
		input->type = column->type;

	if (column != NULL && column->type_name != NULL)
	{
		TypeName *stated = haul_compat_parse_type_name(column->type_name);

		input->type = LookupTypeNameOid(NULL, stated, true);

		/* An input of type internal would let an expression call what SQL may not. */
		if (OidIsValid(input->type) && get_typtype(input->type) == TYPTYPE_PSEUDO)
			ereport(ERROR,
					(errcode(ERRCODE_DATATYPE_MISMATCH),
					 errmsg("column \"%s\" of the source cannot have pseudo-type %s",
							name, format_type_be(input->type))));
	}
	if (!OidIsValid(input->type) && namesake > 0)
	{
		Form_pg_attribute attribute =
			TupleDescAttr(RelationGetDescr(scope->target), namesake - 1);

		input->type = attribute->atttypid;

		/* It says how to read them, and must not cut other values short. */
		if (scope->shape->traits.spelling == HAUL_SPELLING_DEBEZIUM &&
			TypeCategory(input->type) != TYPCATEGORY_STRING)
			input->typmod = attribute->atttypmod;
	}

	/* The expression may be there to make a value fit the domain. */
	if (OidIsValid(input->type))
		input->type = getBaseType(input->type);
	else if (OidIsValid(scope->shape->traits.source))
		input->type = TEXTOID;
}

static Input
resolve(HaulComputed *computed, const HaulReference *reference)
{
	const HaulShape *shape = computed->scope->shape;
	Input input = {fact_of(reference), -1};

	if (input.fact != NO_FACT)
	{
		computed->has_fact = true;
		input.type = fact_types[input.fact];
		return input;
	}

	input.field = haul_computed_find_field(shape, reference->name);
	if (input.field >= 0)
		computed->fields = bms_add_member(computed->fields, input.field);
	else if (shape->traits.is_complete)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("source %s has no column \"%s\" for %s", haul_shape_name(shape),
						reference->name, computed->what)));
	computed->lacks_field |= input.field < 0;
	find_type(computed->scope, reference->name, &input);
	return input;
}

HaulComputed *
haul_computed_create(const HaulScope *scope, HaulFormula formula, Oid type,
					 int32 typmod, const char *what)
{
	HaulComputed *computed = palloc(sizeof(HaulComputed));
	int count = list_length(formula.references);

	*computed = (HaulComputed){scope,
							   formula,
							   type,
							   typmod,
							   what,
							   count,
							   palloc(sizeof(Input) * count),
							   .types = palloc(sizeof(Oid) * count)};
	for (int i = 0; i < count; i++)
		computed->inputs[i] = resolve(computed, list_nth(formula.references, i));
	return computed;
}

const Bitmapset *
haul_computed_fields(const HaulComputed *computed)
{
	return computed->fields;
}

bool
haul_computed_lacks_field(const HaulComputed *computed)
{
	return computed->lacks_field;
}

static HaulCell
cell_of(const Input *input, const HaulChange *change, bool before)
{
	HaulCell cell = {HAUL_CELL_NULL};

	if (input->field >= 0)
		cell = before ? haul_change_before(change, input->field) :
						haul_change_after(change, input->field);
	return haul_cell_is_given(cell) ? cell : (HaulCell){HAUL_CELL_NULL};
}

static void
attempt_compile(void *argument)
{
	Attempt *attempt = argument;
	const HaulComputed *computed = attempt->computed;

	attempt->expression = haul_expression_compile(
		&computed->formula, attempt->types, computed->scope->author, computed->type,
		computed->typmod, computed->what);
}

/*
 * A NULL that has no type may leave an operator ambiguous, as in "a + b".  It then gets
 * whichever type of JSON makes sense there, as a value in its place would have had.
 */
static HaulExpression *
compile_expression(const HaulComputed *computed)
{
	static const Oid guesses[] = {NUMERICOID, TEXTOID, JSONBOID, BOOLOID};
	Attempt attempt = {computed, computed->types};
	ErrorData *error;
	int ways = 1;

	for (int i = 0; i < computed->ninputs; i++)
	{
		if (computed->types[i] == UNKNOWNOID && ways < MAX_GUESSES)
			ways *= lengthof(guesses);
	}
	if (ways == 1)
	{
		attempt_compile(&attempt);
		return attempt.expression;
	}

	error = haul_guard_run(attempt_compile, &attempt);
	attempt.types = palloc(sizeof(Oid) * computed->ninputs);
	for (int way = 0; attempt.expression == NULL && way < ways; way++)
	{
		int digits = way;

		for (int i = 0; i < computed->ninputs; i++)
		{
			attempt.types[i] = computed->types[i];
			if (attempt.types[i] != UNKNOWNOID)
				continue;
			attempt.types[i] = guesses[digits % lengthof(guesses)];
			digits /= lengthof(guesses);
		}
		haul_guard_run(attempt_compile, &attempt);
	}
	if (attempt.expression == NULL)
		ReThrowError(error);
	return attempt.expression;
}

static Variant *
compile(HaulComputed *computed)
{
	const HaulScope *scope = computed->scope;
	MemoryContext old_context = MemoryContextSwitchTo(scope->memory);
	Variant *variant = palloc(sizeof(Variant));
	Size size = sizeof(Oid) * computed->ninputs;

	variant->types = memcpy(palloc(size), computed->types, size);
	variant->converters = palloc0(sizeof(HaulConverter *) * computed->ninputs);
	for (int i = 0; i < computed->ninputs; i++)
	{
		if (computed->inputs[i].field >= 0 && variant->types[i] != UNKNOWNOID)
			variant->converters[i] =
				haul_converter_create(scope->options, scope->shape->traits.spelling,
									  variant->types[i], computed->inputs[i].typmod);
	}
	variant->expression = compile_expression(computed);

	computed->variants = lcons(variant, computed->variants);
	MemoryContextSwitchTo(old_context);
	return variant;
}

static Variant *
find_variant(HaulComputed *computed, const HaulChange *change, bool before)
{
	ListCell *cell;

	/* A NULL is best taken for what the column was last. */
	for (int i = 0; i < computed->ninputs; i++)
	{
		const Input *input = &computed->inputs[i];
		Oid type = OidIsValid(input->type) ?
					   input->type :
					   haul_convert_guess_type(cell_of(input, change, before));

		if (type != UNKNOWNOID || computed->variants == NIL)
			computed->types[i] = type;
	}

	foreach(cell, computed->variants)
	{
		Variant *variant = lfirst(cell);

		if (memcmp(variant->types, computed->types, sizeof(Oid) * computed->ninputs) ==
			0)
			return variant;
	}
	return compile(computed);
}

bool
haul_computed_is_repeatable(HaulComputed *computed, const HaulChange *change)
{
	return !computed->has_fact &&
		   find_variant(computed, change, true)->expression->is_immutable;
}

static Datum
value_of_fact(Fact fact, const HaulEntry *entry, bool *isnull)
{
	*isnull = fact == FACT_SOURCE_TIME && entry->time == 0;
	switch (fact)
	{
		case FACT_KIND:
			return CStringGetTextDatum(entry->kind == HAUL_ENTRY_UPDATE	  ? "upd" :
									   entry->kind == HAUL_ENTRY_DELETE	  ? "del" :
									   entry->kind == HAUL_ENTRY_TRUNCATE ? "purge" :
																			"ins");
		case FACT_NUMBER:
			return Int64GetDatum(entry->number);
		case FACT_SOURCE_TIME:
			return TimestampTzGetDatum(entry->time);
		default:
			return TimestampTzGetDatum(GetCurrentTimestamp());
	}
}

Datum
haul_computed_evaluate(HaulComputed *computed, const HaulChange *change, bool before,
					   bool *isnull)
{
	const Variant *variant = find_variant(computed, change, before);
	HaulKeyed *keyed = computed->scope->keyed;

	for (int i = 0; i < computed->ninputs; i++)
	{
		const Input *input = &computed->inputs[i];
		ParamExternData *value = &variant->expression->inputs->params[i];

		if (input->fact != NO_FACT)
			value->value = value_of_fact(input->fact, &change->entry, &value->isnull);
		else if (variant->converters[i] != NULL)
			value->value =
				haul_convert(variant->converters[i], cell_of(input, change, before),
							 haul_keyed_room(keyed), &value->isnull);
	}

	if (variant->expression->may_query)
		haul_keyed_show(keyed);
	return haul_expression_evaluate(variant->expression, isnull);
}
