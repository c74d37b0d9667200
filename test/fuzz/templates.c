/*
 * templates.c
 *		Check that a job's parameters stay values, whatever text they are put in.
 */
#include "postgres.h"

#include "common/keywords.h"
#include "mb/pg_wchar.h"
#include "parser/scanner.h"

#include "fuzz/harness.h"
#include "job/template.h"
#include "value/print.h"

typedef struct Filling
{
	const char *text;
	HaulTemplateKind kind;
	char *value;
	int tokens;
} Filling;

static int
count_tokens(const char *sql)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner;
	core_YYSTYPE token;
	YYLTYPE start;
	int count = 0;

	scanner = scanner_init(sql, &extra, &ScanKeywords, ScanKeywordTokens);
	while (core_yylex(&token, &start, scanner) != 0)
		count++;
	return count;
}

static void
fill(void *argument)
{
	Filling *filling = argument;
	HaulParam param = {"a", filling->value};
	const char *filled =
		haul_template_fill(filling->text, filling->kind, list_make1(&param));

	if (filling->kind == HAUL_TEMPLATE_SQL)
		filling->tokens = count_tokens(filled);
}

PG_FUNCTION_INFO_V1(fuzz_template);

/* The parameter is ${a}.  SQL must have as many tokens with any value as with "q". */
Datum
fuzz_template(PG_FUNCTION_ARGS)
{
	static char *const values[] = {"', 1, '", "\", 1, \"", "\\', 1 --", "*/ 1 /*",
								   "$$, $$",  "\n1",	   "12",		""};
	HaulField data = FUZZ_DATA();
	char *text = fuzz_fenced_copy(data.data, data.len, 1);
	Filling plain = {text, (FUZZ_KNOBS() + HAUL_TEMPLATE_SQL) % 4, "q"};
	Filling awkward = {text, plain.kind, values[FUZZ_KNOBS() / 4 % lengthof(values)]};

	text[data.len] = '\0';
	if (!pg_verifymbstr(data.data, data.len, true) || !fuzz_attempt(fill, &plain) ||
		!fuzz_attempt(fill, &awkward))
		PG_RETURN_BOOL(false);
	if (plain.tokens != awkward.tokens)
		elog(ERROR, "a value changes the statement: %s in %s", awkward.value, text);
	PG_RETURN_BOOL(true);
}
