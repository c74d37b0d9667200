/*
 * settings.c
 *		The pg_haul.* configuration parameters.
 */
#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"

#include "common/settings.h"

#define DEFAULT_MAX_RECORD_KB (256 * 1024)
#define DEFAULT_MIN_PARALLEL_KB (4 * 1024)
#define DEFAULT_RETENTION_MINUTES (90 * 24 * 60)

int haul_chunk_size = HAUL_MAX_CHUNK_SIZE;
int haul_max_record_size = DEFAULT_MAX_RECORD_KB;
int haul_min_parallel_input = DEFAULT_MIN_PARALLEL_KB;
int haul_run_retention = DEFAULT_RETENTION_MINUTES;
bool haul_enable_avx2 = true;

void
haul_settings_define(void)
{
	DefineCustomIntVariable("pg_haul.max_record_size",
							"Sets the size of the longest record that can be read.",
							NULL, &haul_max_record_size, DEFAULT_MAX_RECORD_KB,
							HAUL_MAX_CHUNK_SIZE / 1024, HAUL_LARGEST_RECORD_KB,
							PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"pg_haul.min_parallel_input",
		"Sets the amount of input below which no helper is started.", NULL,
		&haul_min_parallel_input, DEFAULT_MIN_PARALLEL_KB, 0, INT_MAX, PGC_USERSET,
		GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"pg_haul.run_retention",
		"Sets how long a run stays in haul.runs after it has ended.",
		"-1 keeps runs for ever.", &haul_run_retention, DEFAULT_RETENTION_MINUTES, -1,
		INT_MAX, PGC_SUSET, GUC_UNIT_MIN, NULL, NULL, NULL);
	DefineCustomIntVariable("pg_haul.chunk_size",
							"Sets how much input is read and parsed at a time.",
							"Small values are for testing.", &haul_chunk_size,
							HAUL_MAX_CHUNK_SIZE, 1, HAUL_MAX_CHUNK_SIZE, PGC_USERSET,
							GUC_UNIT_BYTE | GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	DefineCustomBoolVariable("pg_haul.enable_avx2",
							 "Enables AVX2 instructions where the processor has them.",
							 "Turning it off is for testing.", &haul_enable_avx2, true,
							 PGC_USERSET, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	MarkGUCPrefixReserved("pg_haul");
}

void
haul_settings_set(const char *name, const char *value, GucAction action)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, action, true, 0, false);
}

void
haul_settings_allow_largest_records(GucAction action)
{
	haul_settings_set("pg_haul.max_record_size", psprintf("%d", HAUL_LARGEST_RECORD_KB),
					  action);
}
