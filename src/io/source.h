/*
 * source.h
 *		Turn what the user named into a list of inputs, if they have the right.
 */
#ifndef HAUL_SOURCE_H
#define HAUL_SOURCE_H

#include <sys/types.h>

#include "common/archive.h"
#include "io/rights.h"
#include "nodes/pg_list.h"

typedef enum HaulSourceKind
{
	HAUL_SOURCE_FILE, /* regular, so any process can open it */
	HAUL_SOURCE_PIPE,
	HAUL_SOURCE_STDIN,
	HAUL_SOURCE_PROGRAM,
	HAUL_SOURCE_SUPPLIED /* rows of a query, from a function in this process */
} HaulSourceKind;

/* Reads at most size bytes; returns 0 only at the end. */
typedef int (*HaulReadFunction)(void *arg, char *buffer, int size);

/* The checksum of a file's first bytes. */
typedef struct HaulTally
{
	int64 len;
	uint32 checksum; /* unfinished, and inverted so that it starts as 0 */
} HaulTally;

typedef struct HaulSource
{
	HaulSourceKind kind;
	char *name;				  /* path or command */
	char *label;			  /* the name as messages may show it */
	const HaulRights *rights; /* that a file or a pipe is opened with */
	dev_t device;
	ino_t inode;
	int64 size; /* of a file */
	bool offers_stdin;
	bool is_match; /* of a glob? */

	/* Of a file that a manifest lists. */
	bool has_checksum;
	uint32 checksum;
	HaulTally *tally; /* set if its streams each read only a part */

	HaulReadFunction supply;
	void *supplier;
	const int64 *record_end; /* if set, the offset of the last one that was supplied */
} HaulSource;

typedef struct HaulSources
{
	int count;
	HaulSource *items;
	bool all_files;
	bool offers_stdin; /* could the user have named it instead? */
	int64 total_size;  /* of those whose size is known */
	char *manifest;	   /* the path of the one that describes them, or NULL */
} HaulSources;

/* Each name (a C string) is a path, a glob or "stdin". */
extern HaulSources *haul_sources_from_names(List *names);
extern HaulSources *haul_sources_from_program(const char *command, Oid role);
extern HaulSources *haul_sources_from_function(HaulReadFunction supply, void *supplier,
											   const char *label);

/* A path or a glob.  With missing_ok, there may be no source. */
extern HaulSources *haul_sources_from_path(const HaulRights *rights, const char *path,
										   bool missing_ok);

/* The result is good until the next is added. */
extern HaulSource *haul_sources_add(HaulSources *sources, const HaulSource *source);
extern HaulSource *haul_sources_add_file(HaulSources *sources, const HaulRights *rights,
										 const char *path);

/* Were all its bytes written by a server, so that none is a mark for other programs? */
static inline bool
haul_source_is_exact(const HaulSource *source)
{
	return source->kind == HAUL_SOURCE_SUPPLIED || source->has_checksum;
}

extern void haul_sources_archive(HaulArchive *archive, HaulSources *sources);

/* For processes that each open a file, and must all have the same one. */
extern void haul_source_check_not_replaced(const HaulSource *source);

extern void haul_source_report_replaced(const char *label) __attribute__((noreturn));

/* For a file that is not as its manifest says. */
extern void haul_source_report_damage(const HaulSource *source, const char *detail);

/* Raises the error that errno calls for. */
extern void haul_source_report_open_failure(const char *label, bool offers_stdin);

#endif /* HAUL_SOURCE_H */
