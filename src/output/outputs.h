/*
 * outputs.h
 *		Write pieces to an extract's files, pipes, program or client.
 *
 * A "lane" is one of the outputs that take pieces side by side.  With a cap on the size
 * of files, each lane is a series of them.
 */
#ifndef HAUL_OUTPUTS_H
#define HAUL_OUTPUTS_H

#include "port/pg_crc32c.h"

#include "io/spool.h"
#include "output/pieces.h"

#define HAUL_MAX_PARTS 1000

/* Exactly one of the first four is set. */
typedef struct HaulDestination
{
	List *paths; /* of files and pipes */
	const char *program;
	bool is_client;
	HaulSpool *spool; /* each piece follows its length, an int */

	int parts; /* or 0 */
	bool by_partition;
	int64 max_file_size; /* or 0 */
	HaulIfExists if_exists;
	bool is_durable;
} HaulDestination;

typedef struct HaulWritten
{
	char *path;
	int64 rows;
	int64 bytes;
	pg_crc32c checksum;
} HaulWritten;

typedef struct HaulOutputs HaulOutputs;

/* Checks that the user may write there, and that the arguments go together. */
extern void haul_outputs_check(const HaulDestination *destination);

/*
 * Opens them, and becomes the sink of the pieces, whose sizes it sets.  A piece goes to
 * the lane that has had least; or for files by partition, whose names are then in
 * "partitions", to its own.  Files that are not finished by the time that the current
 * memory context goes are removed.
 */
extern HaulOutputs *haul_outputs_begin(const HaulDestination *destination,
									   const HaulSpec *spec, HaulPieces *pieces,
									   List *partitions, int64 nslices);

/* Returns a HaulWritten for each. */
extern List *haul_outputs_finish(HaulOutputs *outputs);

/* Has finished files removed too, when that context goes. */
extern void haul_outputs_withdraw(HaulOutputs *outputs);

#endif /* HAUL_OUTPUTS_H */
