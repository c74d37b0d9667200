/*
 * channel.h
 *		A mapping at work, for one transaction: its target, its editor and its bindings.
 */
#ifndef HAUL_CHANNEL_H
#define HAUL_CHANNEL_H

#include "feed/binding.h"
#include "feed/event.h"

/* How its changes are shared out among a feed's workers. */
typedef enum HaulSplit
{
	HAUL_SPLIT_UNKNOWN,
	HAUL_SPLIT_NOT, /* they all go to the first */
	HAUL_SPLIT_BY_TABLE,
	HAUL_SPLIT_BY_KEY
} HaulSplit;

typedef struct HaulChannel
{
	const HaulSetup *setup;
	const HaulTableMap *mapping;
	HaulKeyed *keyed;
	HaulKeyedTable *table;
	MemoryContext memory;

	HTAB *bindings;
	HaulBinding *binding; /* the last that was used */
	Bitmapset *written; /* the columns that the source has had, if it may clear them */

	HaulExpression *editor;
	HaulEvent *edited_event;
	HaulChange *edited;

	HaulSplit split;
	uint32 table_hash;
} HaulChannel;

/* As the feed's owner.  All else is done as the table's. */
extern HaulChannel *haul_channel_open(const HaulSetup *setup,
									  const HaulTableMap *mapping, HaulKeyed *keyed);

extern HaulBinding *haul_channel_bind(HaulChannel *channel, const HaulShape *shape);

/* Returns the change as the row editor leaves it; NULL if it or the filter drops it. */
extern const HaulChange *haul_channel_admit(HaulChannel *channel,
											const HaulChange *change);

/* For one that has been admitted. */
extern HaulRowChange *haul_channel_translate(HaulChannel *channel,
											 const HaulChange *change);

/* The columns that "clear_columns" sets to NULL. */
extern Bitmapset *haul_channel_own_columns(const HaulChannel *channel);

/* An error context callback, whose argument points to a channel or to NULL. */
extern void haul_channel_describe(void *pointer);

#endif /* HAUL_CHANNEL_H */
