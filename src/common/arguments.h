/*
 * arguments.h
 *		Read and check the arguments of an SQL function.
 */
#ifndef HAUL_ARGUMENTS_H
#define HAUL_ARGUMENTS_H

#include "fmgr.h"
#include "nodes/pg_list.h"

/* Raises the error for a bad argument, or a bad option within one. */
extern void haul_argument_refuse(const char *message) __attribute__((noreturn));

extern Oid haul_argument_target(FunctionCallInfo fcinfo, int number);

/* NULL for a null. */
extern char *haul_argument_string(FunctionCallInfo fcinfo, int number);

/* The text of an argument that may be of any type, and is not null. */
extern char *haul_argument_any(FunctionCallInfo fcinfo, int number);

/* A list of C strings, with NULL for each null element. */
extern List *haul_argument_strings(FunctionCallInfo fcinfo, int number);
extern List *haul_argument_list_strings(Datum array);
extern Datum haul_argument_array_of_strings(List *strings);

/* Which of the choices, whose first is the default. */
extern int haul_argument_choice(FunctionCallInfo fcinfo, int number, const char *name,
								const char *const *choices);

extern int haul_argument_count(FunctionCallInfo fcinfo, int number, const char *name,
							   int usual, int max);

#define HAUL_MAX_WORKERS 32

extern int haul_argument_usual_workers(void);
extern int haul_argument_workers(FunctionCallInfo fcinfo, int number);

#endif /* HAUL_ARGUMENTS_H */
