/*
 * told_input.c
 *		Complete a request whose input says what it holds.
 */
#include "postgres.h"

#include "access/relation.h"

#include "common/document.h"
#include "common/names.h"
#include "load/formulas.h"
#include "load/told_input.h"

void
haul_told_input_fit(const HaulLoadRequest *request, HaulTold *told)
{
	Relation target = relation_open(request->target, NoLock);
	HaulFitting fitting = {.columns = request->columns,
						   .read = haul_formulas_list_fields(request)};

	fitting.row = haul_header_row_type(target);
	for (int i = 0; i < fitting.row->desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(fitting.row->desc, i)->attname);

		if (haul_formulas_fill_column(request, name) &&
			!haul_names_contain(fitting.read, name))
			fitting.computed = bms_add_member(fitting.computed, i);
	}
	haul_told_fit(told, &fitting);
	relation_close(target, NoLock);
}

void
haul_told_input_apply(HaulLoadRequest *request, HaulTold *told)
{
	request->fields = &told->fields;
	request->columns = told->chosen;
	request->options =
		haul_document_merge(told->options, haul_document_options(request->options));
}

void
haul_told_input_use_manifest(HaulLoadRequest *request)
{
	HaulTold *told = haul_manifest_is_wanted(request->options) ?
						 haul_told_by_sources(request->sources) :
						 NULL;

	/* A layout says it all, though the files are still checked. */
	if (told == NULL || OidIsValid(request->layout))
		return;
	haul_load_claim_target(request);
	haul_told_input_fit(request, told);
	haul_told_input_apply(request, told);
}
