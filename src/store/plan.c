/*
 * plan.c
 *		Send a plan to another process.
 */
#include "postgres.h"

#include "common/compat.h"
#include "store/plan.h"

void
haul_plan_archive(HaulArchive *archive, HaulPlan *plan)
{
	bool reading = archive->cursor != NULL;
	int natts = reading ? 0 : plan->desc->natts;

	haul_archive_bytes(archive, plan, sizeof(HaulPlan));
	haul_dialect_archive(archive, &plan->dialect);
	haul_archive_bytes(archive, &natts, sizeof(natts));
	if (reading)
		plan->desc = CreateTemplateTupleDesc(natts);

	haul_archive_array(archive, &plan->columns, sizeof(HaulColumnPlan) * natts);
	for (int i = 0; i < natts; i++)
	{
		HaulColumnPlan *column = &plan->columns[i];

		haul_archive_bytes(archive, TupleDescAttr(plan->desc, i),
						   ATTRIBUTE_FIXED_PART_SIZE);
		haul_compat_attribute_changed(plan->desc, i);
		haul_archive_node(archive, &column->expression);
		haul_field_format_archive(archive, &column->format);
		haul_archive_node(archive, &column->labels);
	}

	haul_archive_node(archive, &plan->filter);
	haul_archive_node(archive, &plan->checks);
	haul_archive_array(archive, &plan->shapes, sizeof(HaulKeyShape) * plan->nshapes);
	haul_archive_array(archive, &plan->router, sizeof(HaulRouter));
	if (plan->router != NULL)
		haul_router_archive(archive, plan->router);
}
