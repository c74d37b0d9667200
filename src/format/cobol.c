/*
 * cobol.c
 *		Read the entries of a COBOL data description.
 *
 * Copybooks are passed around with their card columns in any state, so sequence
 * numbers, comments and the identification area are each recognised line by line.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/formatting.h"

#include "common/names.h"
#include "format/cobol.h"
#include "value/charset.h"

#define SEQUENCE_COLUMNS 6
#define CODE_COLUMNS 72
#define CARD_COLUMNS 80
#define MAX_ITEMS 10000
#define MAX_OCCURS (64 * 1024 * 1024)
#define MAX_LEVEL 49

#define ALPHANUMERICS "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define SPACES " \t\f\x1a"

typedef struct Word
{
	char *text; /* in upper case; "." ends an entry */
	int line;
} Word;

typedef struct Reader
{
	List *words;
	int next;
	int *line;
} Reader;

static const struct
{
	const char *word;
	HaulUsage usage;
} usages[] = {{"DISPLAY", HAUL_USAGE_DISPLAY},		 {"DISPLAY-1", HAUL_USAGE_DBCS},
			  {"BINARY", HAUL_USAGE_BINARY},		 {"COMP", HAUL_USAGE_BINARY},
			  {"COMP-0", HAUL_USAGE_BINARY},		 {"COMP-4", HAUL_USAGE_BINARY},
			  {"COMP-5", HAUL_USAGE_NATIVE},		 {"COMP-3", HAUL_USAGE_PACKED},
			  {"PACKED-DECIMAL", HAUL_USAGE_PACKED}, {"COMP-1", HAUL_USAGE_SHORT_FLOAT},
			  {"COMP-2", HAUL_USAGE_LONG_FLOAT},	 {"INDEX", HAUL_USAGE_POINTER},
			  {"POINTER", HAUL_USAGE_POINTER},		 {"NATIONAL", HAUL_USAGE_NATIONAL}};

/* Each begins a clause, as does a usage. */
static const char *const keywords[] = {
	"PIC",			"PICTURE",	 "USAGE",	  "SIGN",	"LEADING",	"TRAILING",
	"OCCURS",		"REDEFINES", "VALUE",	  "VALUES", "BLANK",	"SYNC",
	"SYNCHRONIZED", "JUST",		 "JUSTIFIED", "GLOBAL", "EXTERNAL", "ASCENDING",
	"DESCENDING",	"INDEXED",	 "DEPENDING", ".",		NULL};

static int
find_usage(const char *word)
{
	for (int i = 0; i < (int) lengthof(usages); i++)
	{
		if (strcmp(word, usages[i].word) == 0)
			return i;
	}
	return -1;
}

static bool
begins_clause(const char *word)
{
	return haul_names_is_among(word, keywords) || find_usage(word) >= 0;
}

static bool
starts_with_clause(const char *text)
{
	return begins_clause(asc_toupper(text, strcspn(text, SPACES)));
}

/* In doubt the text is kept: a stray word is refused, but a lost one moves fields. */
static bool
has_identification(const char *line, size_t length)
{
	const char *area;

	if (length <= CODE_COLUMNS || length > CARD_COLUMNS || line[length - 1] == '.' ||
		strchr(line, '\t') != NULL)
		return false;
	area = line + CODE_COLUMNS;
	return (area[-1] == ' ' || area[0] == ' ' ||
			(area[-1] == '.' && length == CARD_COLUMNS)) &&
		   !starts_with_clause(area + strspn(area, " "));
}

/* A number, or the mark of a change.  Anything shorter may be a level. */
static bool
has_sequence(const char *line)
{
	size_t mark = strspn(line, ALPHANUMERICS);

	return mark > 2 && mark <= SEQUENCE_COLUMNS &&
		   mark + strspn(line + mark, " ") >= SEQUENCE_COLUMNS &&
		   strchr(" \t*/-", line[SEQUENCE_COLUMNS]) != NULL &&
		   !starts_with_clause(line);
}

/* Blanks out what is not code, and returns where that starts. */
static char *
strip_line(char *line)
{
	size_t length = strlen(line);
	char *code;

	while (length > 0 && strchr(SPACES, line[length - 1]) != NULL)
		line[--length] = '\0';
	if (has_identification(line, length))
		line[CODE_COLUMNS] = '\0';

	code = line + (has_sequence(line) ? SEQUENCE_COLUMNS : 0);
	code += strspn(code, SPACES);
	if (*code == '*' || *code == '/')
		*code = '\0';

	/* A continued literal, of which only the quotes matter. */
	return code +
		   (*code == '-' && strspn(code + 1 + strspn(code + 1, SPACES), "'\"") > 0);
}

static List *
add_word(List *words, const char *text, size_t length, int line)
{
	Word *word = palloc(sizeof(Word));

	*word = (Word){asc_toupper(text, length), line};
	if (strncmp(word->text, "COMPUTATIONAL", strlen("COMPUTATIONAL")) == 0)
		word->text = psprintf("COMP%s", word->text + strlen("COMPUTATIONAL"));

	/* These only space the compiler's listing. */
	if (length == 0 || strcmp(word->text, "EJECT") == 0 ||
		(length == 5 && strncmp(word->text, "SKIP", 4) == 0 &&
		 strchr("123", word->text[4])))
		return words;
	return lappend(words, word);
}

static List *
split_line(List *words, const char *code, int line)
{
	while (*(code += strspn(code, SPACES)) != '\0' && strncmp(code, "*>", 2) != 0)
	{
		size_t length = 0;
		char quote = '\0';
		char last;

		for (; code[length] != '\0' && (quote != '\0' || !strchr(SPACES, code[length]));
			 length++)
		{
			if (code[length] == quote)
				quote = '\0';
			else if (quote == '\0' && strchr("'\"", code[length]) != NULL)
				quote = code[length];
		}

		last = (char) (quote == '\0' ? code[length - 1] : ' ');
		words = add_word(words, code, length - (strchr(".,;", last) != NULL), line);
		if (last == '.')
			words = add_word(words, ".", 1, line);
		code += length;
	}
	return words;
}

static const char *
peek(const Reader *reader)
{
	const Word *word;

	if (reader->next == list_length(reader->words))
		ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
						errmsg("the last entry has no period")));
	word = list_nth(reader->words, reader->next);
	*reader->line = word->line;
	return word->text;
}

static const char *
take(Reader *reader)
{
	const char *word = peek(reader);

	reader->next++;
	return word;
}

static bool
take_if(Reader *reader, const char *word)
{
	bool found = strcmp(peek(reader), word) == 0;

	reader->next += found;
	return found;
}

static void
report_unexpected(const char *word, const char *expected)
{
	ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("found \"%s\" in place of %s",
						   haul_charset_printable(word, (int) strlen(word),
												  HAUL_MAX_SHOWN_BYTES),
						   expected),
					strcmp(word, "COPY") == 0 ?
						errhint("Put the text of the other copybook here.") :
						0));
}

static bool
is_number(const char *word)
{
	return strspn(word, "0123456789") == strlen(word);
}

static int
take_number(Reader *reader, int max, const char *expected)
{
	const char *word = take(reader);
	long number = strtol(word, NULL, 10);

	if (!is_number(word) || number > max)
		report_unexpected(word, expected);
	return (int) number;
}

char *
haul_cobol_normal_name(const char *name)
{
	char *normal = asc_tolower(name, strlen(name));

	for (char *hyphen = normal; (hyphen = strchr(hyphen, '-')) != NULL;)
		*hyphen = '_';
	return normal;
}

static char *
take_name(Reader *reader)
{
	/* A literal could hold anything, and haul.describe() puts names in comments. */
	if (begins_clause(peek(reader)) || strpbrk(peek(reader), "'\"") != NULL)
		report_unexpected(peek(reader), "a name");
	if (strlen(peek(reader)) > HAUL_MAX_NAME_LEN)
		ereport(ERROR,
				(errcode(ERRCODE_NAME_TOO_LONG),
				 errmsg("a name cannot be longer than %d bytes", HAUL_MAX_NAME_LEN)));
	return haul_cobol_normal_name(take(reader));
}

/* "A OF B" becomes "b.a". */
static char *
take_qualified_name(Reader *reader)
{
	char *name = take_name(reader);

	for (int levels = 1; take_if(reader, "OF") || take_if(reader, "IN"); levels++)
	{
		if (levels == MAX_LEVEL)
			ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
							errmsg("an item cannot be within more than %d groups",
								   MAX_LEVEL - 1)));
		name = psprintf("%s.%s", take_name(reader), name);
	}
	return name;
}

/* A number among them would be the level of an entry whose period is missing. */
static void
skip_names(Reader *reader)
{
	while (!begins_clause(peek(reader)))
	{
		if (is_number(peek(reader)))
			report_unexpected(peek(reader), "a period");
		take(reader);
	}
}

static void
skip_value(Reader *reader)
{
	take_if(reader, "IS");
	take_if(reader, "ALL");
	if (!begins_clause(peek(reader)))
		take(reader);
	while (strpbrk(peek(reader), "'\"&") != NULL)
		take(reader);
}

/* Levels 66, 78 and 88.  Without its period, one would swallow the next item. */
static void
skip_entry(Reader *reader)
{
	while (!take_if(reader, "."))
	{
		const char *word = take(reader);

		if (begins_clause(word) && strncmp(word, "VALUE", 5) != 0)
			report_unexpected(word, "a period");
	}
}

static void
read_occurs(Reader *reader, HaulCobolEntry *entry)
{
	entry->max_occurs = take_number(reader, MAX_OCCURS, "a count");
	if (take_if(reader, "TO"))
	{
		entry->min_occurs = entry->max_occurs;
		entry->max_occurs = take_number(reader, MAX_OCCURS, "a count");
	}
	if (entry->max_occurs < Max(entry->min_occurs, 1))
		report_unexpected(psprintf("%d", entry->max_occurs), "a larger count");
	take_if(reader, "TIMES");
}

static void
read_clause(Reader *reader, HaulCobolEntry *entry)
{
	const char *word = take(reader);

	if (find_usage(word) >= 0)
	{
		entry->clauses.usage = usages[find_usage(word)].usage;
		entry->has_usage = true;
	}
	else if (strncmp(word, "PIC", 3) == 0 && begins_clause(word))
	{
		take_if(reader, "IS");
		entry->clauses.picture = take(reader);
	}
	else if (strcmp(word, "USAGE") == 0 || strcmp(word, "SIGN") == 0)
		take_if(reader, "IS");
	else if (strcmp(word, "LEADING") == 0 || strcmp(word, "TRAILING") == 0)
	{
		entry->has_sign = true;
		entry->clauses.sign_leads = word[0] == 'L';
		entry->clauses.sign_is_separate = take_if(reader, "SEPARATE");
		take_if(reader, "CHARACTER");
	}
	else if (strcmp(word, "OCCURS") == 0)
		read_occurs(reader, entry);
	else if (strcmp(word, "DEPENDING") == 0)
	{
		take_if(reader, "ON");
		entry->depends_on = take_qualified_name(reader);
	}
	else if (strcmp(word, "REDEFINES") == 0)
		entry->redefines = take_name(reader);
	else if (begins_clause(word) && strncmp(word, "VALUE", 5) == 0)
		skip_value(reader);
	else if (strcmp(word, "BLANK") == 0)
	{
		entry->clauses.blank_when_zero = true;
		take_if(reader, "WHEN");
		if (strncmp(peek(reader), "ZERO", 4) == 0)
			take(reader);
	}
	else if (begins_clause(word) && (word[0] == 'S' || word[0] == 'J'))
	{
		/* SYNCHRONIZED or JUSTIFIED, in full or not. */
		entry->is_synchronized |= word[0] == 'S';
		if (!take_if(reader, "RIGHT"))
			take_if(reader, "LEFT");
	}
	else if (begins_clause(word))
		skip_names(reader);
	else
		report_unexpected(word,
						  is_number(word) ? "a period" : "a clause that pg_haul knows");
}

/* Returns NULL for one that takes no room. */
static HaulCobolEntry *
read_entry(Reader *reader)
{
	HaulCobolEntry *entry = palloc0(sizeof(HaulCobolEntry));

	entry->level = take_number(reader, 88, "a level number");
	entry->line = *reader->line;
	if (entry->level == 66 || entry->level == 78 || entry->level == 88)
	{
		skip_entry(reader);
		return NULL;
	}
	if (entry->level < 1 || entry->level > MAX_LEVEL)
		report_unexpected(psprintf("%d", entry->level), "a level from 1 to 49");

	if (!take_if(reader, "FILLER") && !begins_clause(peek(reader)))
		entry->name = take_name(reader);
	while (!take_if(reader, "."))
		read_clause(reader, entry);
	return entry;
}

List *
haul_cobol_read(const char *text, int *line)
{
	Reader reader = {.line = line};
	List *entries = NIL;

	for (*line = 1; *text != '\0'; ++*line)
	{
		size_t length = strcspn(text, "\r\n");

		CHECK_FOR_INTERRUPTS();
		reader.words =
			split_line(reader.words, strip_line(pnstrdup(text, length)), *line);
		text += length;
		text += strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0';
	}

	while (reader.next < list_length(reader.words))
	{
		HaulCobolEntry *entry = take_if(&reader, ".") ? NULL : read_entry(&reader);

		CHECK_FOR_INTERRUPTS();
		if (entry != NULL && list_length(entries) == MAX_ITEMS)
			ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
							errmsg("a copybook can have at most %d items", MAX_ITEMS)));
		if (entry != NULL)
			entries = lappend(entries, entry);
	}
	return entries;
}
