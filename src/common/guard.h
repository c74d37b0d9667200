/*
 * guard.h
 *		Run code whose errors may be the fault of the input.
 */
#ifndef HAUL_GUARD_H
#define HAUL_GUARD_H

/*
 * Runs work(arg) in a subtransaction.  Returns NULL if it succeeds, else its
 * error, in a memory context of its own, below the current one.  An error that no
 * record can be blamed for, such as a cancel or a full disk, is raised instead.
 */
extern ErrorData *haul_guard_run(void (*work)(void *arg), void *arg);

/* The same, but it returns any error. */
extern ErrorData *haul_guard_catch(void (*work)(void *arg), void *arg);

extern void haul_guard_forget(ErrorData *error);

/* Runs work(arg) in a subtransaction, and rolls that back.  Any error is raised. */
extern void haul_guard_undo(void (*work)(void *arg), void *arg);

/* Is this how a constraint, policy, trigger or expression refuses a row? */
extern bool haul_guard_is_refusal(const ErrorData *error);

/*
 * As haul_guard_run, but with no subtransaction, for work that only computes and leaves
 * nothing to undo.  The error is in the current context, and is not to be forgotten.
 */
extern ErrorData *haul_guard_run_pure(void (*work)(void *arg), void *arg);

/* The same, but the error is in a context of its own, below the given one. */
extern ErrorData *haul_guard_run_pure_in(MemoryContext parent, void (*work)(void *arg),
										 void *arg);

#endif /* HAUL_GUARD_H */
