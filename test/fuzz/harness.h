/*
 * harness.h
 *		What the checks that are written in C share with the harness.
 */
#ifndef HAUL_FUZZ_HARNESS_H
#define HAUL_FUZZ_HARNESS_H

#include "fmgr.h"

#include "value/codec.h"

/* Each check has the arguments (setting jsonb, knobs integer, data bytea). */
#define FUZZ_SETTING() PG_GETARG_JSONB_P(0)
#define FUZZ_KNOBS() PG_GETARG_INT32(1)
#define FUZZ_DATA() haul_print_contents(PG_GETARG_DATUM(2))

/* For each that test/fuzz/run lists, the linker sends the extension's calls here. */
#define FUZZ_IN_PLACE_OF(function) __asm__("__wrap_" #function)

/* Memory with a red zone on each side, which lasts until the case ends. */
extern char *fuzz_fenced(Size size);

/* A copy there, followed by "padding" bytes that should make no difference. */
extern char *fuzz_fenced_copy(const char *bytes, int len, int padding);

/* The mode is fopen's. */
extern void fuzz_save(const char *path, const char *mode, HaulField contents);

/*
 * Returns false if the function refuses its input.  An internal error is passed on.
 * It must hold nothing that only a rollback would release, unless the case then ends.
 */
extern bool fuzz_attempt(void (*function)(void *), void *argument);

#endif /* HAUL_FUZZ_HARNESS_H */
