/*
 * formulas.c
 *		Turn a request's map, filter, op and key into its shaping.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "keyed/keyed.h"
#include "load/casts.h"
#include "load/formulas.h"
#include "load/identity.h"
#include "load/scope.h"

typedef enum Purpose
{
	PURPOSE_FILTER,
	PURPOSE_OP,
	PURPOSE_MAP
} Purpose;

typedef struct Formula
{
	Purpose purpose;
	const char *column_name; /* that it fills */
	const char *text;
	HaulFormula parsed;

	Form_pg_attribute column;
	bool reads_target;
} Formula;

typedef struct Compilation
{
	const HaulLoadRequest *request;
	Relation target;
	const HaulRowType *declared;
	const HaulOptions *options;
	List *formulas;
	HaulScope scope;
	int nplaces;
	HaulShaping *shaping;
} Compilation;

static List *
add_formula(List *formulas, Purpose purpose, const char *column, const char *text)
{
	Formula *formula;

	if (text == NULL)
		return formulas;
	formula = palloc(sizeof(Formula));
	*formula = (Formula){purpose, column, text, haul_formula_parse(text)};
	return lappend(formulas, formula);
}

/* JSON's numbers, booleans and null are spelled as SQL's. */
static char *
text_of_member(JsonbValue *value)
{
	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	if (value->type == jbvBinary)
		haul_argument_refuse(
			"each value in \"map\" must be an SQL expression, as a string");
	return JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, 0);
}

static List *
parse_formulas(const HaulLoadRequest *request)
{
	List *formulas = add_formula(NIL, PURPOSE_FILTER, NULL, request->filter);
	JsonbIterator *members;
	JsonbIteratorToken token;
	JsonbValue value;
	char *column = NULL;

	formulas = add_formula(formulas, PURPOSE_OP, NULL, request->op);
	if (request->map == NULL)
		return formulas;
	if (!JB_ROOT_IS_OBJECT(request->map))
		haul_argument_refuse(
			"\"map\" must be a JSON object, with an SQL expression for each column");

	members = JsonbIteratorInit(&request->map->root);
	while ((token = JsonbIteratorNext(&members, &value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			column = text_of_member(&value);
		else if (token == WJB_VALUE)
			formulas =
				add_formula(formulas, PURPOSE_MAP, column, text_of_member(&value));
	}
	return formulas;
}

List *
haul_formulas_list_fields(const HaulLoadRequest *request)
{
	List *names = NIL;
	ListCell *cell;
	ListCell *used;

	foreach(cell, parse_formulas(request))
	{
		foreach(used, ((Formula *) lfirst(cell))->parsed.references)
		{
			const HaulReference *reference = lfirst(used);

			if (!haul_scope_is_target(reference))
				names = lappend(names, pstrdup(reference->name));
		}
	}
	return names;
}

bool
haul_formulas_fill_column(const HaulLoadRequest *request, const char *name)
{
	return request->map != NULL && JB_ROOT_IS_OBJECT(request->map) &&
		   getKeyJsonValueFromContainer(&request->map->root, name, (int) strlen(name),
										NULL) != NULL;
}

static Form_pg_attribute
find_attribute(TupleDesc desc, const char *name)
{
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (!attribute->attisdropped && strcmp(NameStr(attribute->attname), name) == 0)
			return attribute;
	}
	return NULL;
}

static Form_pg_attribute
require_column(const Compilation *work, const char *name)
{
	return TupleDescAttr(work->scope.target,
						 haul_header_find_column(work->target, name) - 1);
}

static Form_pg_attribute
require_stored_column(const Compilation *work, const char *name, const char *argument)
{
	Form_pg_attribute column = require_column(work, name);

	if (column->attgenerated)
		ereport(ERROR, (errcode(ERRCODE_GENERATED_ALWAYS),
						errmsg("generated column \"%s\" cannot be in \"%s\"", name,
							   argument)));
	return column;
}

static List *
find_key(const Compilation *work)
{
	List *key = NIL;
	ListCell *cell;

	foreach(cell, work->request->key)
		key = list_append_unique_int(
			key, require_stored_column(work, lfirst(cell), "key")->attnum);
	if (key == NIL && (key = haul_keyed_declared_key(work->target)) == NIL)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("\"%s\" has no primary key", RelationGetRelationName(work->target)),
			 errhint("Name the columns that tell its rows apart in \"key\".")));
	return key;
}

/* Is a field of its name stored in it as it comes? */
static bool
takes_field(const Compilation *work, Form_pg_attribute column)
{
	return !column->attisdropped && !column->attgenerated &&
		   !haul_formulas_fill_column(work->request, NameStr(column->attname)) &&
		   !(work->request->identity == HAUL_IDENTITY_GENERATE &&
			 OidIsValid(haul_identity_sequence(work->target, column->attnum)));
}

/*
 * In some formats a field's type says where the next one is, and so cannot be guessed.
 */
static void
take_declared_type(const Compilation *work, HaulSourceField *field,
				   Form_pg_attribute column)
{
	HaulFormat format = work->options->format;
	const char *named = haul_options_for_column(work->options, field->name).type;
	Form_pg_attribute declared = work->declared != NULL ?
									 find_attribute(work->declared->desc, field->name) :
									 NULL;
	bool is_typed = format == HAUL_FORMAT_BINARY || format == HAUL_FORMAT_HIRDB;

	if (declared == NULL && is_typed)
		declared = column;

	if (named != NULL &&
		(haul_format_is_delimited(format) || format == HAUL_FORMAT_BINARY))
		typenameTypeIdAndMod(NULL, haul_compat_parse_type_name(named), &field->type,
							 &field->typmod);
	else if (declared != NULL)
	{
		field->typmod = declared->atttypmod;
		field->type = getBaseTypeAndTypmod(declared->atttypid, &field->typmod);
	}
	else if (is_typed && named == NULL && work->declared == NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_INDETERMINATE_DATATYPE),
			 errmsg("the type of field \"%s\" must be stated in this format",
					field->name),
			 errhint(
				 "Give it the option \"type\" in \"column_options\", or use the argument \"layout\".")));
}

static void
add_field(Compilation *work, const char *name)
{
	Form_pg_attribute column = find_attribute(work->scope.target, name);
	HaulSourceField *field = palloc(sizeof(HaulSourceField));

	*field = (HaulSourceField){.name = name, .typmod = -1};
	if (strcmp(name, HAUL_RECORD_NAME) == 0)
	{
		field->type = BYTEAOID;
		field->place = work->shaping->record_column = (AttrNumber) ++work->nplaces;
	}
	else if (column != NULL && takes_field(work, column))
		*field = (HaulSourceField){name, column->attnum, column->attnum,
								   column->atttypid, column->atttypmod};
	else
	{
		field->place = (AttrNumber) ++work->nplaces;
		field->column = column != NULL ? column->attnum : InvalidAttrNumber;
		take_declared_type(work, field, column);
	}
	work->scope.fields = lappend(work->scope.fields, field);
}

static bool
may_read_target(const Compilation *work, const Formula *formula)
{
	return haul_mode_is_keyed(work->request->mode) && formula->column != NULL &&
		   !list_member_int(work->shaping->key, formula->column->attnum);
}

static void
resolve_reference(Compilation *work, Formula *formula, const HaulReference *reference)
{
	const char *name = reference->name;

	if (haul_scope_is_target(reference))
	{
		if (!may_read_target(work, formula))
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				 errmsg("cannot read target.%s here", name),
				 errdetail(
					 "Only in a keyed mode is there a row to read, and only for the map of a column outside the key.")));
		if (require_column(work, name)->attgenerated &&
			require_column(work, name)->attgenerated != ATTRIBUTE_GENERATED_STORED)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("cannot read virtual column target.%s", name),
							errhint("Write its expression instead.")));
		formula->reads_target = true;
		return;
	}

	if (reference->qualifier != NULL && strcmp(reference->qualifier, "source") != 0)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("there is no \"%s\" in a load's expressions",
							   reference->qualifier),
						errhint("Write source.%s or target.%s.", name, name)));
	if (reference->qualifier == NULL && may_read_target(work, formula) &&
		strcmp(name, formula->column_name) == 0)
		ereport(ERROR, (errcode(ERRCODE_AMBIGUOUS_COLUMN),
						errmsg("column reference \"%s\" is ambiguous", name),
						errhint("Write source.%s or target.%s.", name, name)));
	if (haul_scope_find_field(&work->scope, name) == NULL)
		add_field(work, name);
}

static void
resolve_references(Compilation *work, Formula *formula)
{
	ListCell *cell;

	if (formula->purpose == PURPOSE_MAP)
		formula->column = require_stored_column(work, formula->column_name, "map");
	foreach(cell, formula->parsed.references)
		resolve_reference(work, formula, lfirst(cell));
}

static Oid
result_type(const Formula *formula)
{
	return formula->purpose == PURPOSE_FILTER ? BOOLOID :
		   formula->purpose == PURPOSE_OP	  ? TEXTOID :
												formula->column->atttypid;
}

static void
infer_types(Compilation *work, Formula *formula)
{
	haul_scope_infer(&work->scope, formula->parsed.raw, result_type(formula));
}

static Node *
analyze_formula(const Compilation *work, const HaulScope *scope, const Formula *formula,
				Oid type, int32 typmod)
{
	Node *node = haul_scope_transform(scope, formula->parsed.raw);

	haul_scope_check_result(scope, node, type);
	node = haul_expression_coerce(node, type, typmod,
								  formula->purpose == PURPOSE_MAP ?
									  psprintf("column \"%s\"", formula->column_name) :
								  formula->purpose == PURPOSE_OP ? "\"op\"" :
																   "\"filter\"");
	return haul_casts_follow_options(node, scope, work->options, work->shaping);
}

/* Such as now() has one value for the whole load, and so any process can have it. */
static Expr *
plan_expression(Node *node)
{
	PlannerGlobal global = {.type = T_PlannerGlobal};
	PlannerInfo root = {.type = T_PlannerInfo, .glob = &global};

	return expression_planner((Expr *) estimate_expression_value(&root, node));
}

/* The reference to the column itself, if the expression adds to it or takes from it. */
static const Node *
find_counter(const Node *node, const char *column)
{
	const A_Expr *operation = (const A_Expr *) node;
	const Node *counter;
	const char *name;

	check_stack_depth();
	if (node != NULL && IsA(node, ColumnRef))
	{
		HaulReference reference = haul_formula_read_reference((const ColumnRef *) node);

		return haul_scope_is_target(&reference) && strcmp(reference.name, column) == 0 ?
				   node :
				   NULL;
	}
	if (node == NULL || !IsA(node, A_Expr) || operation->kind != AEXPR_OP)
		return NULL;

	name = strVal(llast(operation->name));
	if (strcmp(name, "+") != 0 && strcmp(name, "-") != 0 && strcmp(name, "||") != 0)
		return NULL;
	counter = find_counter(operation->lexpr, column);
	return counter != NULL ? counter : find_counter(operation->rexpr, column);
}

/* As for INSERT, a view's column that has none takes that of the column it shows. */
static Node *
find_default(Relation rel, AttrNumber column)
{
	Node *value;
	Query *query;
	const Var *shown;
	Relation source;

	check_stack_depth();
	if (TupleDescAttr(RelationGetDescr(rel), column - 1)->attgenerated)
		return NULL;
	value = build_column_default(rel, column);
	if (value != NULL || rel->rd_rel->relkind != RELKIND_VIEW)
		return value;

	query = get_view_query(rel);
	shown = (Var *) get_tle_by_resno(query->targetList, column)->expr;
	if (view_query_is_auto_updatable(query, false) != NULL || !IsA(shown, Var) ||
		shown->varattno <= 0)
		return NULL;
	source =
		relation_open(rt_fetch(shown->varno, query->rtable)->relid, AccessShareLock);
	value = find_default(source, shown->varattno);
	relation_close(source, NoLock);
	return value;
}

/* Its default, or else its type's nothing, or else NULL. */
static Node *
counter_start(Relation target, Form_pg_attribute column)
{
	Node *start = find_default(target, column->attnum);
	Oid type = getBaseType(column->atttypid);
	char category = TypeCategory(type);
	const char *nothing =
		category == TYPCATEGORY_NUMERIC || category == TYPCATEGORY_TIMESPAN ? "0" :
		category == TYPCATEGORY_STRING										? "" :
		type == JSONBOID													? "{}" :
																			  NULL;

	if (start != NULL && !contain_volatile_functions(start))
		return start;
	return haul_expression_coerce((Node *) makeConst(UNKNOWNOID, -1, InvalidOid, -2,
													 CStringGetDatum(nothing),
													 nothing == NULL, false),
								  type, -1, "it");
}

static void
compile_reflexive(const Compilation *work, const Formula *formula,
				  HaulShapedColumn *shaped)
{
	Form_pg_attribute column = formula->column;
	HaulScope scope = work->scope;

	shaped->unplanned =
		analyze_formula(work, &scope, formula, column->atttypid, column->atttypmod);
	shaped->on_update = plan_expression(shaped->unplanned);
	if ((haul_mode_rights(work->request->mode) & ACL_INSERT) == 0)
		return;

	scope.has_no_row = true;
	if (IsA(formula->parsed.raw, A_Expr) &&
		(scope.counter = find_counter(formula->parsed.raw, formula->column_name)) !=
			NULL)
		scope.counter_start = counter_start(work->target, column);
	shaped->on_insert = plan_expression(
		analyze_formula(work, &scope, formula, column->atttypid, column->atttypmod));
}

static void
need_fields(const Compilation *work, const Formula *formula, HaulTurn turn)
{
	ListCell *cell;

	foreach(cell, formula->parsed.references)
	{
		const HaulReference *reference = lfirst(cell);
		HaulShapedColumn *shaped;
		AttrNumber place;

		if (haul_scope_is_target(reference))
			continue;
		place = haul_scope_find_field(&work->scope, reference->name)->place;
		shaped = &work->shaping->columns[place - 1];
		shaped->turn = Min(shaped->turn, turn);
		shaped->is_needed = place != work->shaping->record_column;
	}
}

static void
compile_formula(Compilation *work, Formula *formula)
{
	HaulShaping *shaping = work->shaping;
	HaulShapedColumn *shaped;
	int32 typmod;
	Oid type;

	if (formula->purpose != PURPOSE_MAP)
	{
		bool is_op = formula->purpose == PURPOSE_OP;

		*(is_op ? &shaping->op : &shaping->filter) = plan_expression(
			analyze_formula(work, &work->scope, formula, result_type(formula), -1));
		need_fields(work, formula, is_op ? HAUL_TURN_KEY : HAUL_TURN_FILTER);
		return;
	}

	shaped = &shaping->columns[formula->column->attnum - 1];
	shaped->is_needed = false;
	typmod = formula->column->atttypmod;
	type = getBaseTypeAndTypmod(formula->column->atttypid, &typmod);
	if (formula->reads_target)
		compile_reflexive(work, formula, shaped);
	else
		shaped->value =
			plan_expression(analyze_formula(work, &work->scope, formula, type, typmod));
	need_fields(work, formula, shaped->turn);
}

static void
for_each_formula(Compilation *work, void (*step)(Compilation *work, Formula *formula))
{
	ErrorContextCallback callback = {error_context_stack, haul_formula_describe};
	ListCell *cell;

	error_context_stack = &callback;
	foreach(cell, work->formulas)
	{
		callback.arg = unconstify(char *, ((Formula *) lfirst(cell))->text);
		step(work, lfirst(cell));
	}
	error_context_stack = callback.previous;
}

/* So many of the target's columns, with their flags, and room for any more. */
static TupleDesc
extend_columns(TupleDesc target, int natts)
{
	TupleDesc desc;

	if (natts > MaxHeapAttributeNumber)
		ereport(
			ERROR,
			(errcode(ERRCODE_TOO_MANY_COLUMNS),
			 errmsg(
				 "the target's columns and the other fields that expressions read cannot be more than %d",
				 MaxHeapAttributeNumber)));
	desc = CreateTemplateTupleDesc(natts);
	for (int i = 0; i < Min(target->natts, natts); i++)
	{
		memcpy(TupleDescAttr(desc, i), TupleDescAttr(target, i),
			   ATTRIBUTE_FIXED_PART_SIZE);
		TupleDescAttr(desc, i)->atthasmissing = false;
		haul_compat_attribute_changed(desc, i);
	}
	return desc;
}

static void
describe_work_row(Compilation *work)
{
	HaulShaping *shaping = work->shaping;
	int last_key = 0;
	ListCell *cell;

	if (work->request->op != NULL)
		shaping->op_column = (AttrNumber) ++work->nplaces;
	shaping->desc = extend_columns(work->scope.target, work->nplaces);
	shaping->columns = palloc(sizeof(HaulShapedColumn) * work->nplaces);
	for (int place = 1; place <= work->nplaces; place++)
	{
		bool is_key = list_member_int(shaping->key, place);

		shaping->columns[place - 1] = (HaulShapedColumn){
			is_key || place == shaping->op_column ? HAUL_TURN_KEY : HAUL_TURN_REST,
			is_key};
	}

	if (work->request->op != NULL)
		TupleDescInitEntry(shaping->desc, shaping->op_column, "op", CHAROID, -1, 0);
	foreach(cell, work->scope.fields)
	{
		const HaulSourceField *field = lfirst(cell);

		if (field->place > shaping->nstored)
			TupleDescInitEntry(shaping->desc, field->place, field->name, field->type,
							   field->typmod, 0);
	}

	foreach(cell, shaping->key)
		last_key = Max(last_key, lfirst_int(cell));
	shaping->key_desc = extend_columns(work->scope.target, last_key);
}

static void
add_doubt_column(HaulShaping *shaping)
{
	AttrNumber place = shaping->doubt_column;

	shaping->desc = extend_columns(shaping->desc, place);
	TupleDescInitEntry(shaping->desc, place, "doubt", BOOLOID, -1, 0);
	shaping->columns = repalloc(shaping->columns, sizeof(HaulShapedColumn) * place);
	shaping->columns[place - 1] = (HaulShapedColumn){HAUL_TURN_FILTER};
}

/* A field is passed over if its column seems generated, and not even expected. */
static void
place_column(const Compilation *work, Form_pg_attribute column)
{
	HaulShaping *shaping = work->shaping;
	int index = column->attnum - 1;

	if (takes_field(work, column) &&
		(shaping->mode != HAUL_LOAD_DELETE || shaping->columns[index].is_needed))
		shaping->places[index] = column->attnum;
	else if (!haul_shaping_is_mapped(shaping, index) &&
			 list_member_int(shaping->key, column->attnum))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("column \"%s\" cannot be both generated and part of the key",
						NameStr(column->attname)),
				 errhint("Name other columns in \"key\".")));

	/* A copybook's items go by name, so one that is not read need not be there. */
	else if (haul_shaping_is_mapped(shaping, index) || work->options->copybook != NULL)
	{
		column->attgenerated = ATTRIBUTE_GENERATED_STORED;
		haul_compat_attribute_changed(shaping->input.desc, index);
	}
}

static void
describe_input(const Compilation *work)
{
	HaulShaping *shaping = work->shaping;
	int natts = shaping->nstored;
	ListCell *cell;

	foreach(cell, work->scope.fields)
	{
		const HaulSourceField *field = lfirst(cell);

		natts += field->column == InvalidAttrNumber &&
				 field->place != shaping->record_column;
	}

	shaping->input = *haul_header_row_type(work->target);
	shaping->input.desc = extend_columns(work->scope.target, natts);
	shaping->places = palloc0(sizeof(AttrNumber) * natts);
	for (natts = 0; natts < shaping->nstored; natts++)
		place_column(work, TupleDescAttr(shaping->input.desc, natts));

	foreach(cell, work->scope.fields)
	{
		const HaulSourceField *field = lfirst(cell);
		AttrNumber number = field->column;

		if (field->place == field->column || field->place == shaping->record_column)
			continue;
		if (number == InvalidAttrNumber)
			number = (AttrNumber) ++natts;
		TupleDescInitEntry(shaping->input.desc, number, field->name, field->type,
						   field->typmod, 0);
		if (field->column != InvalidAttrNumber)
			TupleDescAttr(shaping->input.desc, number - 1)->attnotnull =
				TupleDescAttr(work->scope.target, number - 1)->attnotnull;
		shaping->places[number - 1] = field->place;
	}

	shaping->reads_only_record = shaping->record_column != InvalidAttrNumber &&
								 work->declared == NULL &&
								 work->request->columns == NIL;
	for (int i = 0; i < natts; i++)
		shaping->reads_only_record &= shaping->places[i] == InvalidAttrNumber;
}

HaulShaping *
haul_formulas_compile(const HaulLoadRequest *request, Relation target,
					  const HaulRowType *declared, const HaulOptions *options)
{
	HaulShaping *shaping = palloc(sizeof(HaulShaping));
	Compilation work = {request,
						target,
						declared,
						options,
						parse_formulas(request),
						{RelationGetDescr(target)},
						RelationGetNumberOfAttributes(target),
						shaping};

	*shaping =
		(HaulShaping){.mode = request->mode,
					  .nstored = work.nplaces,
					  .key = haul_mode_is_keyed(request->mode) ? find_key(&work) : NIL,
					  .names_fields = declared != NULL || request->columns != NIL ||
									  options->copybook != NULL};

	for_each_formula(&work, resolve_references);
	for_each_formula(&work, infer_types);
	haul_scope_settle(&work.scope);
	describe_work_row(&work);
	for_each_formula(&work, compile_formula);
	if (shaping->doubt_column != InvalidAttrNumber)
		add_doubt_column(shaping);
	describe_input(&work);
	return shaping;
}
