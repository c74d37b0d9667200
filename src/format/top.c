/*
 * top.c
 *		Find what the options leave open, from the top of a delimited source.
 *
 * That is the delimiter, the header and the titles above it, and whether lines end in
 * spare delimiters.  How a value is read never depends on any other value.
 *
 * Invariants:
 * - The result depends only on the first HAUL_TOP_SIZE bytes, whoever reads them.
 * - Lines are passed over only above a header, and not if they look like records.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "format/line.h"

/* How far down a header is looked for, and how many records are compared. */
#define MAX_LINES 50

/* Above an empty row, this many lines are titles unless they are surely records. */
#define MAX_SET_OFF_LINES 3

/* Below this many lines that are surely records, a header would be a bad record. */
#define MAX_SURE_RECORDS 8

#define USUAL_DELIMITERS ",;\t|"

typedef struct Finder
{
	const HaulTopSearch *search;
	HaulLineReader reader;
	int ndelimiters;
	char delimiters[sizeof(USUAL_DELIMITERS)]; /* 0 stands for the stated one */
	int start;								   /* after any sep= line */
	HaulTop top;
} Finder;

/* The records that follow an offset, by one delimiter. */
typedef struct Sample
{
	char delimiter;
	int next_offset;
	int count;
	HaulLine lines[MAX_LINES];	/* but for blank ones */
	bool is_set_off[MAX_LINES]; /* is it below one of those? */
} Sample;

/* How well a delimiter suits them.  A member counts only if those above are equal. */
typedef struct Score
{
	int plausible; /* fitting, and with numbers and dates in their places */
	int fitting;
	int divided;
} Score;

typedef struct Candidate
{
	HaulLine line; /* its length is 0 if there is none */
	char delimiter;
	bool is_clear;
	bool is_late; /* below lines that look like records? */
} Candidate;

void
haul_top_configure(HaulTopSearch *search, const HaulOptions *options)
{
	*search = (HaulTopSearch){
		.is_needed = haul_format_is_delimited(options->format) &&
					 !haul_options_are_exact(options),
		.finds_delimiter = options->format == HAUL_FORMAT_CSV &&
						   !haul_options_given(options, "delimiter"),
		.finds_titles = !haul_options_given(options, "skip"),
		.finds_spacing = options->format == HAUL_FORMAT_CSV,
		.keeps_empty_rows = options->empty_rows == HAUL_EMPTY_ROWS_KEEP,
		.usual_delimiter =
			options->values.decimal != NULL && options->values.decimal[0] == ',' ? ';' :
																				   ',',
		.header = options->header,
		.is_listed = options->header == HAUL_HEADER_MATCH};
}

void
haul_top_archive(HaulArchive *archive, HaulTopSearch *search)
{
	haul_archive_array(archive, &search->kinds,
					   sizeof(HaulSpellingKind) * search->nfields);
	haul_archive_array(archive, &search->own_names, sizeof(char *) * search->nfields);
	for (int i = 0; i < search->nfields; i++)
		haul_archive_string(archive, &search->own_names[i]);
	haul_archive_array(archive, &search->names, sizeof(char *) * search->nnames);
	for (int i = 0; i < search->nnames; i++)
		haul_archive_string(archive, &search->names[i]);
}

/* The offset of the next line, whatever quotes there are. */
static int
after_line(const HaulText *text, int offset)
{
	while (offset < text->len && text->data[offset] != '\n' &&
		   text->data[offset] != '\r')
		offset++;
	if (offset + 1 < text->len && memcmp(text->data + offset, "\r\n", 2) == 0)
		offset++;
	return Min(offset + 1, text->len);
}

static int
count_lines(const HaulText *text, int from, int to)
{
	int count = 0;

	for (; from < to; count++)
		from = after_line(text, from);
	return count;
}

/* Excel's line, such as sep=; and perhaps in quotes.  Returns the delimiter, or 0. */
static char
read_sep_line(const Finder *finder)
{
	const HaulDialect *dialect = &finder->reader.dialect;
	const HaulText *text = &finder->reader.text;
	bool quoted = text->data[0] == '"';
	const char *word = text->data + quoted;
	int len = after_line(text, 0);

	while (len > 0 && (text->data[len - 1] == '\n' || text->data[len - 1] == '\r'))
		len--;
	if (!dialect->csv || len != (int) strlen("sep=;") + 2 * quoted ||
		pg_strncasecmp(word, "sep=", 4) != 0 || (quoted && word[5] != '"') ||
		(word[4] != '\t' && (IS_HIGHBIT_SET(word[4]) || !ispunct((uint8) word[4]))) ||
		word[4] == dialect->quote)
		return '\0';

	/* There it is a good value. */
	if (finder->search->nfields == 1 && finder->search->header == HAUL_HEADER_FALSE)
		return '\0';
	return word[4];
}

static void
list_delimiters(Finder *finder)
{
	const HaulTopSearch *search = finder->search;
	char declared = read_sep_line(finder);

	finder->top.has_sep_line = declared != '\0';
	if (finder->top.has_sep_line)
		finder->start = after_line(&finder->reader.text, 0);

	finder->ndelimiters = 1;
	if (!search->finds_delimiter)
		return;
	finder->delimiters[0] =
		(char) (declared != '\0' ? declared : search->usual_delimiter);
	for (const char *other = USUAL_DELIMITERS; declared == '\0' && *other != '\0';
		 other++)
	{
		if (*other != search->usual_delimiter &&
			*other != finder->reader.dialect.quote &&
			memchr(finder->reader.text.data, *other, finder->reader.text.len) != NULL)
			finder->delimiters[finder->ndelimiters++] = *other;
	}
}

/* Without a header */

static Sample *
begin_sample(int offset, char delimiter)
{
	Sample *sample = palloc(sizeof(Sample));

	sample->delimiter = delimiter;
	sample->next_offset = offset;
	sample->count = 0;
	return sample;
}

/* Returns the line that it adds, or NULL if the sample is complete. */
static const HaulLine *
extend_sample(Finder *finder, Sample *sample)
{
	const HaulText *text = &finder->reader.text;

	for (bool follows_blank = false;
		 sample->count < MAX_LINES && sample->next_offset < text->len;
		 follows_blank = true)
	{
		HaulLine *line = &sample->lines[sample->count];

		*line = haul_line_read(&finder->reader, sample->next_offset, sample->delimiter);
		sample->next_offset =
			line->is_whole ? line->offset + line->len : after_line(text, line->offset);
		if (!line->is_empty || line->nfields > 1)
		{
			sample->is_set_off[sample->count++] = follows_blank;
			return line;
		}
	}
	return NULL;
}

static Sample *
take_sample(Finder *finder, int offset, char delimiter)
{
	Sample *sample = begin_sample(offset, delimiter);

	while (extend_sample(finder, sample) != NULL)
		continue;
	return sample;
}

static int
count_of_width(const Sample *sample, int nfields)
{
	int count = 0;

	for (int i = 0; i < sample->count; i++)
		count += sample->lines[i].is_whole && sample->lines[i].nfields == nfields;
	return count;
}

/* The number of fields that most lines have; in a tie, the greater. */
static int
usual_width(const Sample *sample)
{
	int best = 1;

	for (int i = 0; i < sample->count; i++)
	{
		int width = sample->lines[i].nfields;
		int gain = count_of_width(sample, width) - count_of_width(sample, best);

		if (gain > 0 || (gain == 0 && width > best))
			best = width;
	}
	return best;
}

static Score
score_delimiter(Finder *finder, char delimiter)
{
	const Sample *sample = take_sample(finder, finder->start, delimiter);
	int nfields = finder->search->nfields > 0 ? finder->search->nfields :
												Max(usual_width(sample), 2);
	Score score = {0};
	int count = 0;

	for (const HaulLine *line = sample->lines; line < sample->lines + sample->count;
		 line++)
	{
		count += !line->is_empty;
		score.divided += line->nfields > 1;
		score.fitting += !line->is_empty && haul_line_fits(line, nfields);
		score.plausible +=
			!line->is_empty && haul_line_fits(line, nfields) && line->clashing == 0;
	}

	/* A few lines can fit by chance.  With no table to go by, they are all there is. */
	if (2 * score.fitting < count)
		return (Score){.divided = finder->search->nfields > 0 ? score.divided : 0};
	return score;
}

static int
compare_scores(Score a, Score b)
{
	return a.plausible != b.plausible ? a.plausible - b.plausible :
		   a.fitting != b.fitting	  ? a.fitting - b.fitting :
										a.divided - b.divided;
}

/* A few bad records are not enough to rule out the usual delimiter. */
static bool
is_rival(Score other, Score best, bool is_usual)
{
	if (other.fitting == 0)
		return false;
	return (other.plausible == best.plausible && other.fitting == best.fitting) ||
		   (is_usual && other.plausible > 0 &&
			4 * other.plausible >= 3 * best.plausible);
}

static void
choose_delimiter(Finder *finder)
{
	Score scores[lengthof(finder->delimiters)];
	int best = 0;

	/* Any delimiter that a line lacks would fit a single field. */
	int count = finder->search->nfields == 1 ? 1 : finder->ndelimiters;

	for (int i = 0; i < count && count > 1; i++)
	{
		scores[i] = score_delimiter(finder, finder->delimiters[i]);
		if (compare_scores(scores[i], scores[best]) > 0)
			best = i;
	}
	for (int i = 0; i < count && count > 1; i++)
	{
		if (i != best && is_rival(scores[i], scores[best], i == 0))
			finder->top.rival_delimiter = finder->delimiters[i];
	}
	finder->top.separation.delimiter = finder->delimiters[best];
}

/*
 * A value that holds the delimiter can make a record look as if it ended in a spare
 * one.  So one line that agrees with the header outweighs all others, and so does a
 * blank line above the record, which is what a reject file has there.
 */
static int
count_spare_fields(Finder *finder, int offset, int nfields, int in_header)
{
	Sample *sample = begin_sample(offset, finder->top.separation.delimiter);
	const HaulLine *line;

	if (in_header == 0 && (nfields == 1 || finder->search->keeps_empty_rows))
		return 0;
	while ((line = extend_sample(finder, sample)) != NULL)
	{
		if (line->is_whole && !line->is_empty && line->nfields == nfields + in_header)
			return in_header;
	}

	for (int i = 0; i < sample->count; i++)
	{
		if (!sample->lines[i].is_empty && haul_line_fits(&sample->lines[i], nfields))
			return sample->is_set_off[i] ? in_header :
										   sample->lines[i].nfields - nfields;
	}
	return in_header;
}

/*
 * A string may start with a space, but a number has no use for one.  So it takes a
 * number after a space, and no line that lacks one after any delimiter.
 */
static bool
are_records_spaced(Finder *finder)
{
	Sample *sample = begin_sample(finder->start, finder->top.separation.delimiter);
	const HaulLine *line;
	bool has_number = false;

	while ((line = extend_sample(finder, sample)) != NULL)
	{
		if (line->filled > 1 && !line->is_spaced)
			return false;
		has_number |= finder->search->nfields > 0 ?
						  line->agreeing > line->first_agrees :
						  line->filled - line->words > 1;
	}
	return has_number && finder->search->finds_spacing;
}

/* With a header */

static bool
names_columns(const HaulTopSearch *search, const HaulLine *line)
{
	if (2 * line->known > line->nfields)
		return true;
	if (line->known == 1)
		return search->nfields == 1 && line->filled == 1;
	return line->known > 1 && 2 * line->known > Min(line->filled, search->nfields);
}

/* Taking such a line for a header leads to an error that names the wrong word. */
static bool
misnames_columns(const HaulTopSearch *search, const HaulLine *line)
{
	bool is_full = line->filled == search->nfields;
	bool seems_names = line->has_own_name && line->words == line->filled;

	return !search->is_listed && line->known > 0 && line->filled > 1 &&
		   line->agreeing == 0 && line->is_whole &&
		   (2 * (line->known + line->near) > line->last_filled ||
			(line->clashing > 0 ? is_full || seems_names : is_full && seems_names));
}

static bool
looks_like_record(const HaulLine *line, int nfields)
{
	return haul_line_fits(line, nfields) && line->agreeing >= line->clashing &&
		   (2 * line->filled > nfields || line->first_agrees);
}

/* A title that fills the line, such as "Printed,2027-01-04", starts with a word. */
static bool
is_surely_record(const HaulLine *line, int nfields)
{
	return haul_line_fits(line, nfields) && line->first_agrees && line->clashing == 0 &&
		   2 * line->filled > nfields;
}

static void
consider(Finder *finder, Candidate *best, Candidate next)
{
	const HaulTopSearch *search = finder->search;

	next.is_clear = names_columns(search, &next.line);
	if (next.is_late ? !next.is_clear || next.line.known < Min(search->nfields, 2) :
					   !next.is_clear && !misnames_columns(search, &next.line))
		return;
	if (next.is_clear != best->is_clear ? next.is_clear :
										  next.line.known > best->line.known)
		*best = next;
}

/* A title can be a column's name, so the search goes on until the records begin. */
static Candidate
find_header(Finder *finder)
{
	const HaulTopSearch *search = finder->search;
	const HaulText *text = &finder->reader.text;
	Candidate best = {0};
	int records = 0;
	int sure_records = 0;
	int offset = finder->start;

	for (int number = 0;
		 number < MAX_LINES && sure_records < MAX_SURE_RECORDS && offset < text->len;
		 number++)
	{
		int next = after_line(text, offset);
		bool is_empty = false;
		bool is_record = false;
		bool is_sure = false;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < finder->ndelimiters; i++)
		{
			HaulLine line =
				haul_line_read(&finder->reader, offset, finder->delimiters[i]);

			if (i > 0 && line.nfields == 1)
				continue;
			haul_line_count_names(
				&finder->reader, &line,
				records > 0 ? Min(line.filled, search->nfields) / 2 + 1 : 1);
			consider(finder, &best,
					 (Candidate){line, finder->delimiters[i], .is_late = records > 0});

			is_empty |= line.is_empty;
			is_sure |= is_surely_record(&line, search->nfields);
			is_record |= looks_like_record(&line, search->nfields) ||
						 (best.line.len > 0 && best.line.offset < offset &&
						  looks_like_record(&line, best.line.last_filled));

			/* What lies within a record's quotes is no line of its own. */
			if (line.is_whole)
				next = Max(next, offset + line.len);
		}

		if (best.line.len > 0 &&
			(best.line.offset < offset ? is_record && best.line.known > 1 :
										 best.line.known >= search->nfields))
			break;
		if (!is_empty && !search->finds_titles)
			break;
		sure_records += is_sure && (best.line.len == 0 || best.line.offset < offset);
		if (is_empty && sure_records == 0 &&
			records <= Min(search->nfields, MAX_SET_OFF_LINES))
			records = 0;
		records += is_record && (best.line.len == 0 || best.line.offset < offset);
		offset = next;
	}
	return best;
}

/* Words that fill the records' width, below nothing that does. */
static Candidate
find_likely_header(Finder *finder, char delimiter)
{
	const Sample *sample = take_sample(finder, finder->start, delimiter);
	int width = usual_width(sample);
	int used = 0;
	int records = 0;

	for (int i = 0; i < sample->count; i++)
	{
		if (sample->lines[i].nfields == width)
			used = Max(used, sample->lines[i].last_filled);
	}

	for (int i = 0; i < sample->count && records <= MAX_SET_OFF_LINES; i++)
	{
		const HaulLine *line = &sample->lines[i];
		bool is_full = line->is_whole && line->last_filled <= width &&
					   line->nfields >= used && 2 * line->filled > used;

		if (is_full && records == 0 && 2 * line->words > line->filled &&
			(i == 0 || (line->filled >= used && i + 1 < sample->count)))
			return (Candidate){*line, delimiter};
		if (!line->is_empty && !finder->search->finds_titles)
			break;
		if (line->is_empty)
			records = 0;
		else
			records += is_full || (line->nfields == width && line->words == 0);
		if (is_full && line->filled >= used)
			break;
	}
	return (Candidate){0};
}

static bool
has_header_without(Finder *finder, char delimiter, char other)
{
	HaulLine line = find_likely_header(finder, delimiter).line;

	return line.nfields > 1 &&
		   memchr(finder->reader.text.data + line.offset, other, line.len) == NULL;
}

/* Decimal commas can make records fit two delimiters, but they leave a header alone. */
static void
choose_delimiter_with_header(Finder *finder)
{
	HaulTop *top = &finder->top;
	char rival;
	bool suits_rival;

	choose_delimiter(finder);
	rival = top->rival_delimiter;
	if (rival == '\0')
		return;

	suits_rival = has_header_without(finder, rival, top->separation.delimiter);
	if (suits_rival == has_header_without(finder, top->separation.delimiter, rival))
		return;
	if (suits_rival)
		top->separation.delimiter = rival;
	top->rival_delimiter = '\0';
}

/* Its delimiter is the one that gives the most names, or else that fits the records. */
static Candidate
take_stated_header(Finder *finder)
{
	Candidate best = {0};
	int offset = finder->start;

	while (finder->search->nfields != 1 && offset < finder->reader.text.len &&
		   strchr("\r\n", finder->reader.text.data[offset]) != NULL)
		offset++;

	for (int i = 0; i < finder->ndelimiters && finder->search->nnames > 0; i++)
	{
		HaulLine line = haul_line_read(&finder->reader, offset, finder->delimiters[i]);

		haul_line_count_names(&finder->reader, &line, 1);
		if (line.known > best.line.known)
			best = (Candidate){line, finder->delimiters[i]};
	}
	if (best.line.known > 0)
		return best;

	choose_delimiter_with_header(finder);
	best.delimiter = finder->top.separation.delimiter;
	best.line = haul_line_read(&finder->reader, offset, best.delimiter);
	return best;
}

static void
pass_to(Finder *finder, int offset)
{
	const HaulText *text = &finder->reader.text;
	HaulTop *top = &finder->top;
	int title = finder->start;

	while (title < offset &&
		   haul_line_read(&finder->reader, title, top->separation.delimiter).is_empty)
		title = after_line(text, title);

	top->size = offset;
	top->lines = count_lines(text, 0, offset);
	top->title_lines = count_lines(text, title, offset);
}

static void
accept_header(Finder *finder, const Candidate *header)
{
	const HaulTopSearch *search = finder->search;
	const HaulLine *line = &header->line;
	int nfields = search->is_listed ? search->nfields : Max(line->last_filled, 1);

	finder->top.has_header = true;
	finder->top.separation.delimiter = header->delimiter;
	finder->top.separation.is_spaced = search->finds_spacing && line->is_spaced;
	pass_to(finder, line->offset);

	if (line->is_whole)
		finder->top.separation.spare_fields = count_spare_fields(
			finder, line->offset + line->len, nfields,
			haul_line_fits(line, nfields) ? line->nfields - nfields : 0);
}

/* With no table */

/* That of the records, if only blank fields make it differ from the header's. */
static int
width_below(Finder *finder, const HaulLine *header)
{
	const Sample *sample = take_sample(finder, header->offset + header->len,
									   finder->top.separation.delimiter);
	int width = usual_width(sample);

	for (int i = 0; i < sample->count; i++)
	{
		if (sample->lines[i].last_filled > header->nfields)
			return 0;
	}
	return sample->count > 0 && width >= header->last_filled ? width : 0;
}

/* Whether a first line is a header is left to those who have seen all the values. */
static void
examine_without_table(Finder *finder)
{
	HaulTop *top = &finder->top;
	Candidate first = {0};

	if (finder->search->header == HAUL_HEADER_FALSE)
		choose_delimiter(finder);
	else if (finder->search->header != HAUL_HEADER_AUTO)
		first = take_stated_header(finder);
	else
	{
		choose_delimiter_with_header(finder);
		first = find_likely_header(finder, top->separation.delimiter);
	}

	top->separation.is_spaced =
		(finder->search->finds_spacing && first.line.is_spaced &&
		 first.line.words == first.line.filled) ||
		are_records_spaced(finder);
	pass_to(finder, first.line.len > 0 ? first.line.offset : finder->start);
	top->has_header = top->title_lines > 0;

	if (first.line.len > 0)
		top->width = width_below(finder, &first.line);
}

static void
examine_for_table(Finder *finder)
{
	const HaulTopSearch *search = finder->search;
	Candidate header = {0};

	if (search->header == HAUL_HEADER_AUTO)
		header = find_header(finder);
	else if (search->header != HAUL_HEADER_FALSE)
		header = take_stated_header(finder);

	if (header.line.len > 0 && !header.is_late)
	{
		accept_header(finder, &header);
		return;
	}

	choose_delimiter(finder);
	pass_to(finder, finder->start);
	finder->top.separation.is_spaced = are_records_spaced(finder);
	finder->top.separation.spare_fields =
		count_spare_fields(finder, finder->start, search->nfields, 0);
	if (header.is_late)
		finder->top.lines_to_late_header =
			count_lines(&finder->reader.text, finder->start, header.line.offset);
}

HaulTop
haul_top_examine(const HaulTopSearch *search, const HaulDialect *dialect,
				 const HaulText *text)
{
	Finder finder = {search};
	MemoryContext scratch;
	MemoryContext old_context;

	if (text->len == 0)
		return finder.top;

	scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_haul top",
									ALLOCSET_DEFAULT_SIZES);
	old_context = MemoryContextSwitchTo(scratch);
	haul_line_begin(&finder.reader, search, dialect, text);
	list_delimiters(&finder);
	if (search->nfields > 0)
		examine_for_table(&finder);
	else
		examine_without_table(&finder);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(scratch);
	return finder.top;
}

static const char *
shown(char delimiter)
{
	return delimiter == '\t' ? "\\t" : psprintf("%c", delimiter);
}

void
haul_top_check(const HaulTop *top, int64 line)
{
	int64 header_line = line + top->lines_to_late_header;

	if (top->lines_to_late_header > 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("cannot tell whether line %lld is a header",
					(long long) header_line),
			 errdetail(
				 "It names the columns, but a line above it looks like a record."),
			 errhint(
				 "To pass over the lines above it, set the option \"skip\" to %lld. If it is a record too, set the option \"header\" to false.",
				 (long long) header_line - 1)));

	if (top->rival_delimiter != '\0')
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("cannot tell whether the delimiter is \"%s\" or \"%s\"",
						shown(top->separation.delimiter), shown(top->rival_delimiter)),
				 errdetail("The first records fit either."),
				 errhint("Say which with the option \"delimiter\".")));
}

void
haul_top_report_titles(const HaulTop *top, const char *label, int64 line)
{
	if (top->title_lines > 0)
		ereport(NOTICE, (errmsg_plural("skipped %d line above the header of \"%s\"",
									   "skipped %d lines above the header of \"%s\"",
									   top->title_lines, top->title_lines, label),
						 errdetail("The header is line %lld.", (long long) line)));
}
