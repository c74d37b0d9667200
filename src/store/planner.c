/*
 * planner.c
 *		Decide how much of the work on a row any process can do.
 *
 * Either all of the table's rules are portable and the plan finishes rows, or
 * it applies none of them.  That way no rule depends on another's being done.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "store/planner.h"
#include "store/portable.h"
#include "value/codec.h"

/* Would any process make the same of the field as of one of the column's own type? */
static bool
is_portable_format(const HaulFieldFormat *format, Oid type)
{
	Oid read_as = OidIsValid(format->file_type) ? format->file_type : type;

	if (format->lob_dir != NULL || format->makes_large_object)
		return false;

	/*
	 * Text within a sent value is in the client's encoding, which a helper does not
	 * have.
	 */
	if (format->scalar.kind == HAUL_KIND_SENT && get_typlen(read_as) < 0 &&
		read_as != NUMERICOID && pg_get_client_encoding() != GetDatabaseEncoding())
		return false;

	return !OidIsValid(format->file_type) ||
		   (format->scalar.kind != HAUL_KIND_DELIMITED && haul_portable_type(read_as) &&
			haul_portable_expression((Node *) haul_input_find_cast(read_as, type, -1),
									 NULL));
}

/* Returns false if the column has to be drafted as text. */
static bool
plan_field(HaulPlan *plan, int index, const HaulMappedColumn *mapped)
{
	HaulColumnPlan *column = &plan->columns[index];

	column->source = HAUL_COLUMN_FIELD;
	column->field = mapped->field;
	column->format = *mapped->decoder.format;
	column->typmod = mapped->attribute->atttypmod;
	column->type = getBaseTypeAndTypmod(mapped->attribute->atttypid, &column->typmod);

	column->is_raw = !is_portable_format(&column->format, column->type) ||
					 !(haul_portable_type(column->type) || type_is_enum(column->type));

	if (!column->is_raw && type_is_enum(column->type))
	{
		column->labels = haul_codec_enum_labels(column->type);
		column->type = ANYENUMOID;
	}
	else if (column->is_raw)
	{
		column->type = TEXTOID;
		column->typmod = -1;
		TupleDescInitEntry(plan->desc, (AttrNumber) (index + 1), NULL, TEXTOID, -1, 0);
	}
	return !column->is_raw;
}

static Node *
replace_domain_value(Node *node, void *column)
{
	if (node != NULL && IsA(node, CoerceToDomainValue))
		return (Node *) makeRelabelType(column, exprType(node), exprTypmod(node),
										exprCollation(node), COERCE_IMPLICIT_CAST);
	return expression_tree_mutator(node, replace_domain_value, column);
}

static void
add_domain_checks(HaulPlan *plan, HaulColumnPlan *column, Form_pg_attribute attribute)
{
	DomainConstraintRef *domain = palloc(sizeof(DomainConstraintRef));
	Var *value = makeVar(1, attribute->attnum, attribute->atttypid,
						 attribute->atttypmod, attribute->attcollation, 0);
	ListCell *cell;

	InitDomainConstraintRef(attribute->atttypid, domain, CurrentMemoryContext, false);
	foreach(cell, domain->constraints)
	{
		const DomainConstraintState *constraint = lfirst(cell);

		if (constraint->constrainttype == DOM_CONSTRAINT_NOTNULL)
			column->not_null = true;
		else
			plan->checks =
				lappend(plan->checks,
						replace_domain_value((Node *) constraint->check_expr, value));
	}
}

/* Adds a column's rules to the plan; returns false if they are not portable. */
static bool
add_column_rules(HaulPlan *plan, Relation rel, const HaulMappedColumn *mapped,
				 const Bitmapset *late)
{
	Form_pg_attribute attribute = mapped->attribute;
	HaulColumnPlan *column = &plan->columns[attribute->attnum - 1];
	int checks_before = list_length(plan->checks);

	column->not_null = attribute->attnotnull;

	if (mapped->shaped->value != NULL)
	{
		column->expression = mapped->shaped->value;
		column->source =
			IsA(column->expression, Const) ? HAUL_COLUMN_DEFAULT : HAUL_COLUMN_MAPPED;
	}

	if (mapped->field >= 0 || mapped->shaped->value != NULL)
	{
		if (mapped->is_domain)
			add_domain_checks(plan, column, attribute);
		return haul_portable_expression(
			(Node *) list_copy_tail(plan->checks, checks_before), late);
	}

	if (attribute->attgenerated == ATTRIBUTE_GENERATED_STORED)
	{
		column->source = HAUL_COLUMN_GENERATED;
		column->expression =
			expression_planner((Expr *) build_column_default(rel, attribute->attnum));
	}
	else if (attribute->attgenerated)
		return !attribute->attnotnull; /* virtual, and so stored as NULL */
	else if (mapped->sequence != NULL)
	{
		/* A run has room for one placeholder. */
		for (const HaulColumnPlan *other = plan->columns; other < column; other++)
		{
			if (other->source == HAUL_COLUMN_SEQUENCE)
				return false;
		}
		column->source = HAUL_COLUMN_SEQUENCE;
	}
	else if (mapped->default_value != NULL)
	{
		column->source = HAUL_COLUMN_DEFAULT;
		column->expression = mapped->default_value;
	}

	return column->expression == NULL || IsA(column->expression, Const) ||
		   haul_portable_expression((Node *) column->expression, late);
}

/* The columns whose values a builder does not have. */
static Bitmapset *
late_columns(const HaulMapping *mapping)
{
	Bitmapset *late = bms_make_singleton(mapping->shaping->record_column);

	for (int i = 0; i < RelationGetNumberOfAttributes(mapping->rel); i++)
	{
		const HaulMappedColumn *column = &mapping->columns[i];
		char generated = column->attribute->attgenerated;

		if ((column->field < 0 && column->sequence != NULL) ||
			(generated && generated != ATTRIBUTE_GENERATED_STORED))
			late = bms_add_member(late, i + 1);
	}
	return late;
}

/* Adds all the table's rules to the plan, or returns the one that it cannot. */
static const char *
add_rules(HaulPlan *plan, const HaulTarget *target, const HaulMapping *mapping)
{
	const TupleConstr *constraints = RelationGetDescr(target->rel)->constr;
	Bitmapset *late = late_columns(mapping);

	if (target->edits_rows)
		return "a BEFORE ROW trigger";

	plan->filter = mapping->shaping->filter;
	if (!haul_portable_expression((Node *) plan->filter, late))
		return "the filter";

	for (int i = 0; i < plan->desc->natts; i++)
	{
		const HaulMappedColumn *column = &mapping->columns[i];
		Node *value = (Node *) column->shaped->value;
		const char *name = quote_identifier(NameStr(column->attribute->attname));

		if (column->drafted_as_text)
			return psprintf(column->decoder.format->lob_dir != NULL ?
								"the LOB file of column %s" :
								"the type of column %s",
							name);
		if (value != NULL && !IsA(value, Const) &&
			!haul_portable_expression(value, late))
			return psprintf("the map of column %s", name);
		if (!column->attribute->attisdropped &&
			!add_column_rules(plan, target->rel, column, late))
			return psprintf(
				column->field >= 0 || value != NULL ? "the domain of column %s" :
				column->attribute->attgenerated		? "generated column %s" :
													  "the default of column %s",
				name);
	}

	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
	{
		const ConstrCheck *constraint = &constraints->check[i];
		Expr *check;

		if (!haul_compat_check_is_enforced(constraint))
			continue;
		check = expression_planner(stringToNode(constraint->ccbin));
		if (!haul_portable_expression((Node *) check, late))
			return psprintf("constraint %s", quote_identifier(constraint->ccname));
		plan->checks = lappend(plan->checks, check);
	}

	if (!haul_router_is_portable(target->router, late))
		return "the partition key";
	if (target->router->nnodes > 0)
		plan->router = target->router;
	return NULL;
}

/* A placeholder can be filled in only where it starts a key. */
static bool
can_make_keys(const HaulPlan *plan, const HaulTarget *target)
{
	for (const HaulKeyShape *shape = target->shapes;
		 shape < target->shapes + target->nshapes; shape++)
	{
		for (int i = 1; i < shape->ncolumns; i++)
		{
			if (plan->columns[shape->columns[i].source].source == HAUL_COLUMN_SEQUENCE)
				return false;
		}
	}
	return true;
}

HaulPlan *
haul_planner_make_plan(const HaulTarget *target, HaulMapping *mapping,
					   const char **reason)
{
	HaulPlan *draft = palloc0(sizeof(HaulPlan));
	HaulPlan *finished = palloc(sizeof(HaulPlan));
	const HaulShaping *shaping = mapping->shaping;
	int natts = shaping->desc->natts;
	bool reads_ahead = false;
	const char *obstacle;

	draft->dialect = *mapping->position->dialect;
	draft->nfields = mapping->layout.nfields;
	draft->desc = CreateTupleDescCopy(shaping->desc);
	draft->nstored = natts;
	draft->columns = palloc0(sizeof(HaulColumnPlan) * natts);
	for (int i = 0; i < natts; i++)
	{
		HaulMappedColumn *mapped = &mapping->columns[i];

		if (mapped->field < 0)
			continue;
		mapped->drafted_as_text = !plan_field(draft, i, mapped);
		reads_ahead |= haul_lobs_has_column(mapping->lobs, i);
	}
	if (shaping->doubt_column != InvalidAttrNumber)
		draft->columns[shaping->doubt_column - 1] =
			(HaulColumnPlan){.source = HAUL_COLUMN_DEFAULT,
							 .expression = (Expr *) makeBoolConst(
								 haul_dialect_doubts_point(&draft->dialect), false)};

	/* Helpers that read LOB files do more than parse, so that needs no note. */
	*reason = NULL;
	if (target->sql_reason != NULL || haul_mode_is_keyed(shaping->mode) || reads_ahead)
		return draft;

	*finished = *draft;
	finished->columns = palloc(sizeof(HaulColumnPlan) * natts);
	memcpy(finished->columns, draft->columns, sizeof(HaulColumnPlan) * natts);
	obstacle = add_rules(finished, target, mapping);
	if (obstacle != NULL)
	{
		*reason =
			psprintf("%s needs the calling process, so helpers only parse", obstacle);
		return draft;
	}

	finished->finishes = true;
	finished->nstored = shaping->nstored;
	finished->compresses = haul_target_has_usual_toast(target->rel);
	if (can_make_keys(finished, target))
	{
		finished->nshapes = target->nshapes;
		finished->shapes = target->shapes;
	}
	return finished;
}
