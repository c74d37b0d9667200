/*
 * intake.h
 *		Pass a load's input to its store, by the header of each source.
 */
#ifndef HAUL_INTAKE_H
#define HAUL_INTAKE_H

#include "common/progress.h"
#include "format/description.h"
#include "load/pipeline.h"
#include "load/rejects.h"
#include "store/store.h"

typedef struct HaulIntake
{
	HaulDescription *description;
	HaulPipeline *pipeline;
	HaulStore *store;
	HaulRejects *rejects;
	HaulPosition *position;
	HaulProgress *progress;
} HaulIntake;

extern void haul_intake_run(HaulIntake *intake);

#endif /* HAUL_INTAKE_H */
