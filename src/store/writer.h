/*
 * writer.h
 *		What puts rows into the target: the bulk writer or the SQL writer.
 */
#ifndef HAUL_WRITER_H
#define HAUL_WRITER_H

#include "format/header.h"
#include "store/builder.h"
#include "store/position.h"
#include "store/target.h"

typedef struct HaulWriter HaulWriter;

struct HaulWriter
{
	const char *name;
	int64 rows_loaded;
	int64 rows_filtered; /* dropped by a trigger or a rule */

	bool flush_due; /* does it hold so much that it should take no more first? */

	/* Says which columns the rows from now on have fields for. */
	void (*set_layout)(HaulWriter *writer, const HaulLayout *layout);

	/*
	 * These take the record or records at the position.  They change nothing
	 * that a rollback would undo, and so can run under a guard.  add_run takes
	 * finished rows; if it returns false, they must go through add_row.
	 */
	void (*add_row)(HaulWriter *writer, TupleTableSlot *row);
	bool (*add_run)(HaulWriter *writer, const HaulRun *run, char *rows);

	/*
	 * For a writer that can reject rows after taking them, and else NULL.  It takes
	 * over the error of the record at the position, to report it in its turn.
	 */
	void (*add_reject)(HaulWriter *writer, ErrorData *error);

	/* These write, and must not run under a guard.  They move the position. */
	void (*flush)(HaulWriter *writer, bool everything);
	void (*finish)(HaulWriter *writer);
};

extern HaulWriter *haul_bulk_writer_create(const HaulTarget *target, int batch_pages,
										   HaulPosition *position);
extern HaulWriter *haul_sql_writer_create(const HaulTarget *target, int batch_pages,
										  HaulPosition *position,
										  HaulRejectHandler *rejects);

#endif /* HAUL_WRITER_H */
