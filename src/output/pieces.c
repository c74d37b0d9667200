/*
 * pieces.c
 *		Gather records into pieces, which are ready to be written as they are.
 */
#include "postgres.h"

#include "common/settings.h"
#include "output/pieces.h"

#define NEXT_LINE "\xc2\x85"

int
haul_pieces_level(const HaulOptions *options)
{
	if (options->compression != HAUL_COMPRESSION_GZIP)
		return 0;
	return options->compression_level > 0 ? options->compression_level :
											HAUL_USUAL_GZIP_LEVEL;
}

HaulPieces *
haul_pieces_create(const HaulSpec *spec)
{
	HaulPieces *pieces = palloc0(sizeof(HaulPieces));

	pieces->formatter =
		haul_formatter_create(spec->values, spec->fields, spec->options);
	if (haul_pieces_level(spec->options) > 0)
		pieces->deflater = haul_deflater_create(haul_pieces_level(spec->options));
	pieces->slice = HAUL_NO_SLICE;
	initStringInfo(&pieces->records);
	initStringInfo(&pieces->compressed);
	pieces->row_memory = AllocSetContextCreate(CurrentMemoryContext, "pg_haul row",
											   ALLOCSET_DEFAULT_SIZES);
	return pieces;
}

static HaulField
recode(const HaulPieces *pieces, HaulField text)
{
	const HaulFormatter *formatter = pieces->formatter;

	if (formatter->recoder != NULL && formatter->dialect.file_encoding.is_ebcdic &&
		memmem(text.data, text.len, NEXT_LINE, strlen(NEXT_LINE)) != NULL)
		haul_formatter_refuse(ERRCODE_UNTRANSLATABLE_CHARACTER,
							  "character U+0085 would be read as a line end in EBCDIC",
							  "Replace it in the query.");
	return haul_transcode(formatter->recoder, text);
}

static HaulField
compress(HaulPieces *pieces, HaulField bytes)
{
	StringInfo out = &pieces->compressed;

	if (pieces->deflater == NULL)
		return bytes;
	bytes.len = haul_deflate_into(pieces->deflater, bytes.data, bytes.len, out);
	return (HaulField){out->data, bytes.len};
}

static HaulField
keep(HaulField bytes)
{
	return (HaulField){memcpy(palloc(bytes.len), bytes.data, bytes.len), bytes.len};
}

HaulField
haul_pieces_head(HaulPieces *pieces, const HaulSpec *spec)
{
	HaulFormatter *formatter = pieces->formatter;
	HaulField mark = haul_transcoder_mark(formatter->recoder);
	StringInfoData text;
	StringInfoData bytes;
	HaulField recoded;

	initStringInfo(&text);
	if (formatter->add_head != NULL)
		formatter->add_head(formatter, spec->values, &text);
	recoded = recode(pieces, (HaulField){text.data, text.len});

	initStringInfo(&bytes);
	appendBinaryStringInfo(&bytes, mark.data, mark.len);
	appendBinaryStringInfo(&bytes, recoded.data, recoded.len);

	/* Even an empty member, without which a file with no rows would not be gzip's. */
	return keep(compress(pieces, (HaulField){bytes.data, bytes.len}));
}

HaulField
haul_pieces_tail(HaulPieces *pieces)
{
	HaulField tail = pieces->formatter->tail;

	return tail.len > 0 ? keep(compress(pieces, tail)) : tail;
}

static void
set_bytes_before(HaulPieces *pieces, int64 bytes)
{
	const HaulPieceSizes *sizes = &pieces->sizes;

	pieces->bytes_before = bytes;
	pieces->limit =
		sizes->divisor > 0 ? (int) Min(bytes / sizes->divisor, sizes->max) : sizes->max;
}

void
haul_pieces_begin_slice(HaulPieces *pieces, int64 slice, int partition)
{
	pieces->slice = pieces->formatter->lobs.slice = slice;
	pieces->formatter->lobs.row = 0;
	pieces->partition = partition;
	set_bytes_before(pieces, slice * haul_chunk_size);
}

static void
pass(HaulPieces *pieces, int len, bool ends_slice)
{
	HaulField bytes = {pieces->records.data, len};

	if (len > 0)
		bytes = compress(pieces, recode(pieces, bytes));
	pieces->sink->take(pieces->sink,
					   &(HaulPiece){pieces->slice, pieces->partition, pieces->rows,
									ends_slice, bytes.len, bytes.data});

	set_bytes_before(pieces, pieces->bytes_before + len);
	pieces->rows = 0;
	pieces->records.len -= len;
	memmove(pieces->records.data, pieces->records.data + len, pieces->records.len);
}

void
haul_pieces_pass_earlier(HaulPieces *pieces, int offset)
{
	pass(pieces, offset, false);
}

void
haul_pieces_end_slice(HaulPieces *pieces)
{
	if (pieces->slice != HAUL_NO_SLICE || pieces->rows > 0)
		pass(pieces, pieces->records.len, pieces->slice != HAUL_NO_SLICE);
	pieces->slice = HAUL_NO_SLICE;
}
