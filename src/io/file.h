/*
 * file.h
 *		Read a whole file into memory.
 */
#ifndef HAUL_FILE_H
#define HAUL_FILE_H

/* "what" is what messages call the file.  One longer than the limit is an error. */
extern bytea *haul_file_read(const char *path, const char *what, int limit);

/* The same for a LOB file, whose name must not lead out of the directory. */
extern bytea *haul_file_read_lob(const char *directory, const char *name, int limit);

#endif /* HAUL_FILE_H */
