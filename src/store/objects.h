/*
 * objects.h
 *		Remember which record each new large object is for, in case it is rejected.
 */
#ifndef HAUL_OBJECTS_H
#define HAUL_OBJECTS_H

typedef struct HaulObjects HaulObjects;

extern HaulObjects *haul_objects_create(void);

/* Records must come in the order of the input. */
extern void haul_objects_note(HaulObjects *objects, int source, int64 line, Oid object);

/* Removes those of the record's objects that no rollback has. */
extern void haul_objects_discard(HaulObjects *objects, int source, int64 line);

#endif /* HAUL_OBJECTS_H */
