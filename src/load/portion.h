/*
 * portion.h
 *		Let a job give each of a series of loads the next records of one source.
 *
 * The job calls haul.load() as anyone does, and offers the portion beside that call.
 * The portion has the reader, so the source is read once however many loads it takes.
 */
#ifndef HAUL_PORTION_H
#define HAUL_PORTION_H

#include "format/reader.h"

/* All zeros at the top of a source. */
typedef struct HaulPlace
{
	int64 offset; /* after decompressing and recoding */
	int64 line;
	uint32 checksum; /* of the records before it */
} HaulPlace;

/* What is known of a source's end. */
typedef enum HaulEnding
{
	HAUL_END_GROWING,
	HAUL_END_QUIET, /* it has not changed for a while, but a line may yet go on */
	HAUL_END_FINAL
} HaulEnding;

typedef struct HaulPortion
{
	/* As the last load has left them. */
	HaulPlace place;
	int64 records; /* of that load; a line break within a field counts as one too */
	bool is_at_end;
	bool must_wait; /* for more of it, or for its end to be better known? */
} HaulPortion;

/*
 * What comes before the place is read again, and must have its checksum.  Unless the
 * end is final, it stops before a line that may be cut short.
 */
extern HaulPortion *haul_portion_create(HaulPlace place, HaulEnding ending);
extern void haul_portion_destroy(HaulPortion *portion);

/*
 * To the load that is part of the current run: so many records, or else those sources.
 */
extern void haul_portion_offer(HaulPortion *portion, int64 records);
extern void haul_portion_offer_sources(HaulSources *sources);
extern void haul_portion_withdraw(void);

/* The rest is for that load.  These two return NULL if there is no such offer. */
extern HaulPortion *haul_portion_offered(void);
extern HaulSources *haul_portion_offered_sources(void);

extern void haul_portion_begin(HaulPortion *portion, HaulReaderConfig *config,
							   HaulSources *sources);

/* Of that load's input, going by its records so far; 0 if there is no telling. */
extern int64 haul_portion_expected_size(const HaulPortion *portion);

/* As haul_reader_next().  The first span comes again for each load, for its header. */
extern bool haul_portion_next(HaulPortion *portion, HaulSpan *span);

#endif /* HAUL_PORTION_H */
