/*
 * debezium.h
 *		Read Debezium's change events, with or without their schema.
 */
#ifndef HAUL_DEBEZIUM_H
#define HAUL_DEBEZIUM_H

#include "feed/event.h"

typedef struct HaulDebezium HaulDebezium;

extern HaulDebezium *haul_debezium_create(const HaulFeedOptions *options);

/* Parses any line.  Of one that has a schema, it keeps that and returns the payload. */
extern const HaulJson *haul_debezium_parse(HaulDebezium *debezium, const char *text,
										   int len);

/* Returns false if that is nothing that Debezium writes. */
extern bool haul_debezium_read(HaulDebezium *debezium, HaulEvent *event,
							   const HaulJson *payload);

/*
 * A value that came with no schema, as text for a column of that type.  NULL if it
 * needs no translation.
 */
extern char *haul_debezium_spell(const HaulFeedOptions *options, const HaulJson *value,
								 Oid type, int32 typmod);

#endif /* HAUL_DEBEZIUM_H */
