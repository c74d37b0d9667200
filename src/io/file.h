/*
 * file.h
 *		Read a whole file into memory.
 */
#ifndef HAUL_FILE_H
#define HAUL_FILE_H

#include "io/rights.h"

/* "what" is what messages call the file.  One longer than the limit is an error. */
extern bytea *haul_file_read(const HaulRights *rights, const char *path,
							 const char *what, int limit);

/* How the name of a LOB file that we wrote ends: with the CRC-32C of its contents. */
#define HAUL_LOB_SUFFIX_FORMAT ".crc-%08x.lob"
#define HAUL_LOB_SUFFIX_LEN 17

/* Returns false if the name does not end so. */
extern bool haul_file_lob_checksum(const char *name, uint32 *checksum);

/*
 * Reads a LOB file, whose name must not lead out of the directory, and whose contents
 * must fit any checksum in that name.
 */
extern bytea *haul_file_read_lob(const HaulRights *rights, const char *directory,
								 const char *name, int limit);

#endif /* HAUL_FILE_H */
