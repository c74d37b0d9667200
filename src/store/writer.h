/*
 * writer.h
 *		What puts rows into the target: the bulk writer or the SQL writer.
 */
#ifndef HAUL_WRITER_H
#define HAUL_WRITER_H

#include "format/header.h"
#include "store/mode.h"
#include "store/packed.h"
#include "store/position.h"
#include "store/target.h"

typedef struct HaulWriter HaulWriter;

struct HaulWriter
{
	const char *name;
	int64 rows_loaded;
	int64 rows_filtered; /* dropped by a trigger or a rule */
	HaulChangeCounts changes;

	const char *note; /* why it was not as fast as it might be, or NULL */
	bool flush_due;	  /* does it hold so much that it should take no more first? */

	/* Says which columns the rows from now on have values for. */
	void (*set_layout)(HaulWriter *writer, const HaulLayout *layout);

	/* If not NULL, told that a user's function may query the table between rows. */
	void (*expect_queries)(HaulWriter *writer);

	/*
	 * These take the record or records at the position.  They change nothing
	 * that a rollback would undo, and so can run under a guard.  add_rows, if there
	 * is one, takes finished rows.  If it returns false, they must come one by one, and
	 * a single one through add_row.
	 */
	void (*add_row)(HaulWriter *writer, TupleTableSlot *row);
	bool (*add_rows)(HaulWriter *writer, HaulRows *rows);

	/*
	 * For a writer that can reject rows after taking them, and else NULL.  It takes
	 * over the error of the record at the position, to report it in its turn.
	 */
	void (*add_reject)(HaulWriter *writer, ErrorData *error);

	/* These write, and must not run under a guard.  They move the position. */
	void (*flush)(HaulWriter *writer, bool everything);
	void (*finish)(HaulWriter *writer);
};

#define HAUL_DEFAULT_BATCH_PAGES 64

typedef struct HaulWriterConfig
{
	const HaulTarget *target;
	HaulPosition *position;
	HaulRejectHandler *rejects;
	int64 run_id;
	int batch_pages;
	int workers;
	bool in_order;	  /* must rows be stored just as they come? */
	bool never_locks; /* must others have the table throughout, even if it is empty? */
	bool is_part;	  /* of a statement whose rights and triggers another sees to? */
	bool is_dry;	  /* will no row be stored that can be checked without that? */
	bool screened;	  /* have their keys been checked already? */

	/*
	 * The target's columns, from 0, whose long values come compressed if they can be.
	 */
	const Bitmapset *compressed;
} HaulWriterConfig;

extern HaulWriter *haul_bulk_writer_create(const HaulWriterConfig *config);
extern HaulWriter *haul_sql_writer_create(const HaulWriterConfig *config);

static inline HaulWriter *
haul_writer_create(const HaulWriterConfig *config)
{
	return config->target->sql_reason == NULL ? haul_bulk_writer_create(config) :
												haul_sql_writer_create(config);
}

#endif /* HAUL_WRITER_H */
