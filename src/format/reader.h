/*
 * reader.h
 *		Read sources one after another, as spans of whole records.
 */
#ifndef HAUL_READER_H
#define HAUL_READER_H

#include "format/top.h"
#include "io/source.h"

/* Holds no pointers but those of its first two members. */
typedef struct HaulReaderConfig
{
	HaulDialect dialect;
	HaulTopSearch search;
	HaulCompression compression;
	int skip;			   /* lines at the top of each source */
	bool skip_blank_lines; /* and the blank ones that follow those? Not if delimited. */
	int chunk_size;
	int max_record_size;
} HaulReaderConfig;

typedef enum HaulSpanKind
{
	HAUL_SPAN_FIRST, /* a source's first record, alone; it may be a header */
	HAUL_SPAN_RECORDS,
	HAUL_SPAN_TOO_LONG /* no text: the next record is over the limit */
} HaulSpanKind;

/*
 * No longer than the chunk size, unless one of its records is.  A span does not
 * know its line: that is the sum of those before it, counted as they are parsed.
 */
typedef struct HaulSpan
{
	HaulSpanKind kind;
	HaulText text;
	int source;
	int64 lines_skipped; /* before a first record */
	HaulTop top;		 /* what was found there */
	int64 bytes_read;	 /* from all sources, up to here */

	/*
	 * Set in a first span that an earlier load has stored, with those up to that line.
	 */
	int64 goes_on_at_line;

	/* For a record that is too long, if a quote is still open at the limit. */
	int open_field; /* from 1, or 0 */
	int lines_to_quote;
} HaulSpan;

typedef struct HaulReader HaulReader;

extern void haul_reader_configure(HaulReaderConfig *config, const HaulOptions *options,
								  bool skip_blank_lines);
extern void haul_reader_archive_config(HaulArchive *archive, HaulReaderConfig *config);
extern HaulReader *haul_reader_create(const HaulReaderConfig *config,
									  const HaulSources *sources);

/* Returns false at the end.  The span's text lasts until the next call. */
extern bool haul_reader_next(HaulReader *reader, HaulSpan *span);

/* After a first span, it may be possible to go on from the end of any other. */
extern bool haul_reader_can_seek(const HaulReader *reader);
extern void haul_reader_seek(HaulReader *reader, int64 offset);

/* Closes the source that is being read. */
extern void haul_reader_close(HaulReader *reader);

#endif /* HAUL_READER_H */
