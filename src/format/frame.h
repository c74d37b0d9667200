/*
 * frame.h
 *		Split input that is not delimited into records and fields.
 *
 * These are haul_split_record() and haul_split_cut() for the other framings.
 */
#ifndef HAUL_FRAME_H
#define HAUL_FRAME_H

#include "format/split.h"

/* COPY's binary format starts with this, flags, and the length of an extension. */
#define HAUL_COPY_SIGNATURE "PGCOPY\n\377\r\n"
#define HAUL_COPY_HEADER_LEN ((int) (sizeof(HAUL_COPY_SIGNATURE) + 2 * sizeof(uint32)))
#define HAUL_COPY_TRAILER "\xff\xff"
#define HAUL_COPY_TRAILER_LEN 2

#define HAUL_RDW_SIZE 4

/* Of a record's length, and of each field's offset, in format hirdb. */
#define HAUL_OFFSET_SIZE 4

static inline bool
haul_frame_ends_line(const HaulDialect *dialect, char byte)
{
	return dialect->encoding.is_ebcdic ?
			   byte == HAUL_EBCDIC_NEW_LINE || byte == HAUL_EBCDIC_LINE_FEED :
			   byte == '\n';
}

extern void haul_frame_record(const HaulDialect *dialect, const HaulText *text,
							  int offset, HaulRecord *record);
extern int haul_frame_cut(const HaulDialect *dialect, const HaulText *text);

/* Raises the error for a record that could not be framed. */
extern void haul_frame_report_fault(const HaulRecord *record);

#endif /* HAUL_FRAME_H */
