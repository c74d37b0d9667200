/*
 * outputs.c
 *		Write pieces to an extract's files, pipes, program or client.
 */
#include "postgres.h"

#include <fcntl.h>

#include "commands/progress.h"

#include "common/arguments.h"
#include "common/progress.h"
#include "common/run.h"
#include "common/settings.h"
#include "io/client.h"
#include "io/paths.h"
#include "io/rights.h"
#include "io/wait.h"
#include "output/file_set.h"
#include "output/outputs.h"
#include "value/charset.h"

#define READER_POLL_MILLISECONDS 10
#define PIPE_SIZE (1024 * 1024)

/* What Excel shows of a sheet, less the header. */
#define MAX_SHEET_ROWS 1048575

/* So that a capped file is nearly full, and lanes are about even. */
#define PIECES_PER_FILE 16

typedef struct Lane
{
	const char *tag;	/* or NULL */
	HaulFileSet *files; /* NULL unless it writes regular files */
	int nfiles;
	const char *temporary;	/* the name of the current one */
	HaulDescriptor *stream; /* of a pipe or a program */
	HaulWritten *current;
	List *written;
	int64 bytes;
} Lane;

struct HaulOutputs
{
	HaulPieceSink sink;
	const HaulDestination *destination;
	const HaulSpec *spec;
	MemoryContext memory;
	HaulField head;
	HaulField tail;
	HaulProgress progress;
	int64 nslices;

	int nlanes;
	Lane *lanes;

	HaulPublication *publication;
	List *file_sets;
	HaulLobFiles *lobs;

	/* There can be more files than descriptors, so only one is open. */
	HaulDescriptor *file;
	const char *open_name;
};

static bool
is_stream(const HaulRights *rights, const char *path)
{
	struct stat status;

	return haul_disk_stat(rights, path, &status) == 0 && !S_ISREG(status.st_mode) &&
		   !S_ISDIR(status.st_mode);
}

/* Rows must not pass for a manifest, which says what other files are to be read. */
static void
check_name(const char *path)
{
	if (haul_path_is_manifest(path) || *haul_path_name(path) == '\0')
		haul_argument_refuse(psprintf("\"%s\" is not a name for a file of rows", path));
}

void
haul_outputs_check(const HaulDestination *destination)
{
	const HaulRights *rights =
		haul_rights_of(GetUserId(), HAUL_WRITE, "Anyone can extract to stdout.");
	bool is_divided = destination->parts > 0 || destination->by_partition;
	bool are_files = destination->paths != NIL;
	ListCell *cell;

	if (destination->program != NULL)
		haul_rights_check_program(GetUserId());
	foreach(cell, destination->paths)
	{
		haul_rights_check(rights, lfirst(cell));
		check_name(lfirst(cell));
		are_files &= !is_stream(rights, lfirst(cell));
	}

	if (list_length(destination->paths) > HAUL_MAX_PARTS)
		haul_argument_refuse(
			"there can be at most " CppAsString2(HAUL_MAX_PARTS) " destinations");
	if (destination->parts > 0 && destination->by_partition)
		haul_argument_refuse("\"parts\" and \"by_partition\" cannot both be given");
	if ((is_divided || destination->max_file_size > 0) && !are_files)
		haul_argument_refuse(
			"\"parts\", \"by_partition\" and \"max_file_size\" are only for regular files; for several pipes, give an array of them");
	if (is_divided && list_length(destination->paths) > 1)
		haul_argument_refuse(
			"\"parts\" and \"by_partition\" take one destination, after which the files are named");
}

static void
report_progress(const HaulOutputs *outputs)
{
	const HaulProgress *progress = &outputs->progress;

	haul_progress_report(progress);
	haul_run_count(&(HaulRunCounts){progress->rows_loaded, progress->rows_loaded,
									.bytes = progress->bytes_read});
}

static HaulDescriptor *
descriptor_of(HaulOutputs *outputs, const Lane *lane)
{
	if (lane->files == NULL)
		return lane->stream;

	if (outputs->open_name != lane->temporary)
	{
		haul_descriptor_close(outputs->file);
		if (!haul_descriptor_open(outputs->file, outputs->publication->rights,
								  lane->temporary, O_WRONLY | O_APPEND | O_NOFOLLOW,
								  lane->current->path))
			ereport(ERROR, (haul_disk_errcode(),
							errmsg("could not open file \"%s\": %m", lane->temporary)));
		outputs->open_name = lane->temporary;
	}
	return outputs->file;
}

static void
put(HaulOutputs *outputs, Lane *lane, HaulField bytes)
{
	if (bytes.len == 0)
		return;

	if (outputs->destination->is_client)
		haul_client_write(bytes.data, bytes.len);
	else if (outputs->destination->spool != NULL)
	{
		haul_spool_append(outputs->destination->spool, &bytes.len, sizeof(bytes.len));
		haul_spool_append(outputs->destination->spool, bytes.data, bytes.len);
	}
	else
		haul_descriptor_write(descriptor_of(outputs, lane), bytes.data, bytes.len);

	if (lane->files != NULL && outputs->spec->options->manifest)
		COMP_CRC32C(lane->current->checksum, bytes.data, bytes.len);
	lane->current->bytes += bytes.len;
	lane->bytes += bytes.len;
	outputs->progress.bytes_read += bytes.len;
}

static void
begin_output(HaulOutputs *outputs, Lane *lane, const char *path)
{
	lane->current = palloc0(sizeof(HaulWritten));
	lane->current->path = pstrdup(path);
	INIT_CRC32C(lane->current->checksum);
	lane->written = lappend(lane->written, lane->current);
}

static void
begin_file(HaulOutputs *outputs, Lane *lane)
{
	MemoryContext old_context = MemoryContextSwitchTo(outputs->memory);
	const char *tag = lane->tag;

	if (outputs->destination->max_file_size > 0)
		tag = psprintf("%s%s" HAUL_PART_FORMAT, tag != NULL ? tag : "",
					   tag != NULL ? "-" : "", ++lane->nfiles);
	begin_output(outputs, lane, haul_file_set_path(lane->files, tag));
	check_name(lane->current->path);
	lane->temporary = haul_publication_add(outputs->publication, lane->current->path);
	MemoryContextSwitchTo(old_context);
}

/* A pipe cannot be opened without waiting until it has a reader. */
static void
open_pipe(const HaulRights *rights, Lane *lane)
{
	const char *path = lane->current->path;

	while (!haul_descriptor_open(lane->stream, rights, path, O_WRONLY, path))
	{
		struct stat status;
		int error = errno;

		if (error != ENXIO || haul_disk_stat(rights, path, &status) != 0 ||
			!S_ISFIFO(status.st_mode))
		{
			errno = error;
			ereport(ERROR, (haul_disk_errcode(),
							errmsg("could not open \"%s\" for writing: %m", path)));
		}
		haul_wait_for_latch(READER_POLL_MILLISECONDS, WAIT_EVENT_COPY_FILE_WRITE);
	}
}

static void
add_lane(HaulOutputs *outputs, HaulFileSet *files, const char *tag, const char *name)
{
	Lane *lane = &outputs->lanes[outputs->nlanes++];

	*lane = (Lane){.tag = tag, .files = files};
	if (files != NULL)
		begin_file(outputs, lane);
	else
		begin_output(outputs, lane, name);
}

static void
add_lanes_for(HaulOutputs *outputs, const char *path, List *partitions)
{
	const HaulDestination *destination = outputs->destination;
	HaulFileSet *files;
	ListCell *cell;

	if (is_stream(outputs->publication->rights, path))
	{
		add_lane(outputs, NULL, NULL, path);
		return;
	}

	files = haul_file_set_begin(outputs->publication, path);
	haul_file_set_check_new(files, outputs->spec);
	outputs->file_sets = lappend(outputs->file_sets, files);
	foreach(cell, partitions)
		add_lane(outputs, files, lfirst(cell), NULL);
	for (int part = 1; part <= destination->parts; part++)
		add_lane(outputs, files, psprintf(HAUL_PART_FORMAT, part), NULL);
	if (partitions == NIL && destination->parts == 0)
		add_lane(outputs, files, NULL, NULL);
	haul_file_set_check_old(files);
}

static void
open_stream(const HaulOutputs *outputs, Lane *lane)
{
	const HaulDestination *destination = outputs->destination;

	if (destination->is_client)
		haul_client_begin_output(
			!haul_format_is_delimited(outputs->spec->options->format),
			outputs->spec->values->natts);
	if (destination->program == NULL && destination->paths == NIL)
		return;

	lane->stream = haul_descriptor_create();
	if (destination->program != NULL)
		haul_descriptor_run(lane->stream, destination->program, true,
							lane->current->path);
	else
		open_pipe(outputs->publication->rights, lane);
#ifdef F_SETPIPE_SZ
	(void) fcntl(lane->stream->number, F_SETPIPE_SZ, PIPE_SIZE);
#endif
}

static HaulPieceSizes
choose_sizes(const HaulOutputs *outputs)
{
	int64 cap = outputs->destination->max_file_size;

	return (HaulPieceSizes){
		cap > 0 ? (int) Min(haul_chunk_size, cap / PIECES_PER_FILE) : haul_chunk_size,
		outputs->nlanes > 1 && !outputs->destination->by_partition ?
			outputs->nlanes * PIECES_PER_FILE :
			0};
}

static void write_piece(HaulPieceSink *sink, const HaulPiece *piece);

HaulOutputs *
haul_outputs_begin(const HaulDestination *destination, const HaulSpec *spec,
				   HaulPieces *pieces, List *partitions, int64 nslices)
{
	HaulOutputs *outputs = palloc(sizeof(HaulOutputs));
	const char *lob_dir = spec->options->lob_dir;
	const char *name = destination->program != NULL ? destination->program : "stdout";
	ListCell *cell;

	*outputs = (HaulOutputs){
		{write_piece},
		destination,
		spec,
		CurrentMemoryContext,
		haul_pieces_head(pieces, spec),
		haul_pieces_tail(pieces),
		.progress = {.is_outward = true,
					 .type = destination->program != NULL ? PROGRESS_COPY_TYPE_PROGRAM :
							 destination->is_client		  ? PROGRESS_COPY_TYPE_PIPE :
															PROGRESS_COPY_TYPE_FILE},
		.nslices = nslices,
		.lanes = palloc(sizeof(Lane) * (1 + list_length(destination->paths) +
										destination->parts + list_length(partitions))),
		.publication =
			haul_publication_begin(destination->if_exists, destination->is_durable),
		.file = haul_descriptor_create()};

	foreach(cell, destination->paths)
		add_lanes_for(outputs, lfirst(cell), partitions);
	if (destination->paths == NIL)
		add_lane(outputs, NULL, NULL,
				 haul_charset_printable(name, (int) strlen(name), MAXPGPATH));

	if (lob_dir != NULL)
	{
		haul_rights_check(outputs->publication->rights, lob_dir);
		outputs->lobs = haul_lob_files_begin(
			outputs->publication, lob_dir,
			destination->paths != NIL ? linitial(destination->paths) : "stream",
			&pieces->formatter->lobs);
	}

	/* Last, so that no reader starts on an extract that was never to be. */
	for (Lane *lane = outputs->lanes; lane < outputs->lanes + outputs->nlanes; lane++)
	{
		if (lane->files == NULL)
			open_stream(outputs, lane);
		put(outputs, lane, outputs->head);
	}

	pieces->sink = &outputs->sink;
	pieces->sizes = choose_sizes(outputs);
	haul_run_enter(HAUL_PHASE_WRITING);
	report_progress(outputs);
	return outputs;
}

static void
check_size(const HaulOutputs *outputs, const Lane *lane, int len)
{
	int64 size = lane->current->bytes + len + outputs->tail.len;
	int64 cap = outputs->destination->max_file_size;

	if (cap > 0 && size > cap)
		ereport(
			ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("a file would need " INT64_FORMAT
					" bytes, which is more than \"max_file_size\"",
					size),
			 errdetail(
				 "A record is never divided between files, and each file has any header.")));
}

static void
make_room(HaulOutputs *outputs, Lane *lane, const HaulPiece *piece)
{
	int64 cap = outputs->destination->max_file_size;
	bool is_full_sheet = outputs->spec->options->spreadsheet &&
						 lane->current->rows + piece->rows > MAX_SHEET_ROWS;

	if (cap == 0 && is_full_sheet)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("\"%s\" would have more rows than a spreadsheet can open",
						lane->current->path),
				 errhint("Divide them with \"parts\" or \"max_file_size\".")));
	if (cap > 0 && lane->current->rows > 0 &&
		(is_full_sheet || lane->current->bytes + piece->len + outputs->tail.len > cap))
	{
		put(outputs, lane, outputs->tail);
		begin_file(outputs, lane);
		put(outputs, lane, outputs->head);
	}
	check_size(outputs, lane, piece->len);
}

static Lane *
least_used_lane(const HaulOutputs *outputs)
{
	Lane *least = outputs->lanes;

	for (Lane *lane = least + 1; lane < outputs->lanes + outputs->nlanes; lane++)
		least = lane->bytes < least->bytes ? lane : least;
	return least;
}

static void
write_piece(HaulPieceSink *sink, const HaulPiece *piece)
{
	HaulOutputs *outputs = (HaulOutputs *) sink;
	Lane *lane;

	if (piece->ends_slice && outputs->nslices > 1)
		haul_run_measure(piece->slice + 1, outputs->nslices);
	if (piece->rows == 0)
		return;

	lane = outputs->destination->by_partition ? &outputs->lanes[piece->partition] :
												least_used_lane(outputs);
	make_room(outputs, lane, piece);
	put(outputs, lane, (HaulField){piece->data, piece->len});
	lane->current->rows += piece->rows;
	outputs->progress.rows_loaded += piece->rows;
	report_progress(outputs);
}

static void
publish(HaulOutputs *outputs)
{
	const char *old_lobs =
		outputs->lobs != NULL ? haul_lob_files_place(outputs->lobs) : NULL;
	ListCell *cell;

	foreach(cell, outputs->file_sets)
		haul_file_set_finish(lfirst(cell), outputs->spec, old_lobs);
	haul_publication_commit(outputs->publication);
	if (outputs->lobs != NULL)
		haul_lob_files_finish(outputs->lobs);
}

List *
haul_outputs_finish(HaulOutputs *outputs)
{
	List *all = NIL;
	ListCell *cell;

	for (Lane *lane = outputs->lanes; lane < outputs->lanes + outputs->nlanes; lane++)
	{
		check_size(outputs, lane, 0);
		put(outputs, lane, outputs->tail);
		if (lane->stream != NULL)
			haul_descriptor_close(lane->stream);

		foreach(cell, lane->files != NULL ? lane->written : NIL)
		{
			HaulWritten *file = lfirst(cell);

			FIN_CRC32C(file->checksum);
			haul_file_set_list(
				lane->files,
				&(HaulManifestFile){unconstify(char *, haul_path_name(file->path)),
									file->rows, file->bytes, file->checksum});
		}
		all = list_concat(all, lane->written);
	}

	haul_descriptor_close(outputs->file);
	report_progress(outputs);
	publish(outputs);
	if (outputs->destination->is_client)
		haul_client_end_output(outputs->progress.rows_loaded);
	haul_progress_end();
	return all;
}

void
haul_outputs_withdraw(HaulOutputs *outputs)
{
	haul_publication_withdraw(outputs->publication);
}
