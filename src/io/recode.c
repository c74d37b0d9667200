/*
 * recode.c
 *		Turn a stream of lines in an encoding that the server lacks into UTF-8.
 */
#include "postgres.h"

#include "io/recode.h"

#define INPUT_SIZE (32 * 1024)

struct HaulRecoder
{
	HaulStream *stream;
	const HaulEncoding *encoding;
	const char *label;
	HaulIconv *conversion;
	int64 converted; /* bytes of the input */

	StringInfoData output; /* its cursor is at what has not been read */
	int input_len;
	char input[INPUT_SIZE];
};

HaulRecoder *
haul_recoder_create(HaulStream *stream, const HaulEncoding *encoding, const char *label)
{
	HaulRecoder *recoder = palloc0(sizeof(HaulRecoder));

	recoder->stream = stream;
	recoder->encoding = encoding;
	recoder->label = label;
	recoder->conversion = haul_iconv_open(encoding, true);
	initStringInfo(&recoder->output);
	return recoder;
}

/* EBCDIC ends a line with what Unicode calls "next line". */
static void
replace_next_lines(StringInfo text)
{
	int kept = 0;

	for (int i = 0; i < text->len; i++)
	{
		bool is_next_line = text->data[i] == '\xc2' && text->data[i + 1] == '\x85';

		text->data[kept++] = (char) (is_next_line ? '\n' : text->data[i]);
		i += is_next_line;
	}
	text->len = kept;
}

/* Returns false at the end. */
static bool
convert_more(HaulRecoder *recoder)
{
	int added = haul_stream_read(recoder->stream, recoder->input + recoder->input_len,
								 INPUT_SIZE - recoder->input_len);
	bool invalid;
	int used;

	resetStringInfo(&recoder->output);
	recoder->input_len += added;
	used = haul_iconv_run(recoder->conversion, recoder->input, recoder->input_len,
						  &recoder->output, &invalid);
	recoder->converted += used;
	recoder->input_len -= used;

	if (invalid || (added == 0 && recoder->input_len > 0))
		ereport(
			ERROR,
			(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			 errmsg(
				 "\"%s\" is not valid in encoding \"%s\" at byte offset " INT64_FORMAT,
				 recoder->label, recoder->encoding->name, recoder->converted),
			 errhint("Check that the file is complete, and the option \"encoding\".")));

	if (added == 0)
		haul_iconv_finish(recoder->conversion, &recoder->output);
	memmove(recoder->input, recoder->input + used, recoder->input_len);
	if (recoder->encoding->is_ebcdic)
		replace_next_lines(&recoder->output);
	return added > 0 || recoder->output.len > 0;
}

int
haul_recoder_read(HaulRecoder *recoder, char *buffer, int size)
{
	StringInfo output = &recoder->output;
	int done = 0;

	while (done < size && (output->cursor < output->len || convert_more(recoder)))
	{
		int count = Min(size - done, output->len - output->cursor);

		memcpy(buffer + done, output->data + output->cursor, count);
		output->cursor += count;
		done += count;
	}
	return done;
}
