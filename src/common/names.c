/*
 * names.c
 *		Look up a word that a user typed, and suggest one when it is unknown.
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/pg_collation.h"
#include "common/string.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/varlena.h"

#include "common/names.h"

const char *
haul_names_nearest(const char *word, const List *candidates)
{
	int word_len = (int) strnlen(word, NAMEDATALEN);
	int best_distance = word_len / 2 + 1; /* any further is another word */
	const char *best = NULL;
	const ListCell *cell;

	if (word_len == NAMEDATALEN)
		return NULL;

	foreach(cell, candidates)
	{
		const char *candidate = lfirst(cell);
		int distance = varstr_levenshtein(word, word_len, candidate,
										  (int) strlen(candidate), 1, 1, 1, true);

		if (distance < best_distance)
		{
			best_distance = distance;
			best = candidate;
		}
	}
	return best;
}

int
haul_names_choose(const char *name, const char *value, const char *const *choices)
{
	StringInfoData listed;

	for (int i = 0; choices[i] != NULL; i++)
	{
		if (pg_strcasecmp(value, choices[i]) == 0)
			return i;
	}

	initStringInfo(&listed);
	for (int i = 0; choices[i] != NULL; i++)
		appendStringInfo(&listed, "%s\"%s\"", i > 0 ? ", " : "", choices[i]);
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for \"%s\": \"%s\"", name, value),
					errhint("Valid values are %s.", listed.data)));
}

char *
haul_names_fold(const char *name)
{
	if (GetDatabaseEncoding() == PG_UTF8 && !pg_is_ascii(name))
		name = TextDatumGetCString(DirectFunctionCall2(unicode_normalize_func,
													   CStringGetTextDatum(name),
													   CStringGetTextDatum("NFKC")));
	return str_tolower(name, strlen(name), DEFAULT_COLLATION_OID);
}

char *
haul_names_loose_form(const char *name)
{
	char *form = haul_names_fold(name);
	char *out = form;

	for (const char *in = form; *in != '\0'; in++)
	{
		if (strchr(HAUL_NAME_GAPS, *in) == NULL)
			*out++ = *in;
	}
	*out = '\0';
	return form;
}

char *
haul_names_for_column(char *name)
{
	return SystemAttributeByName(name) != NULL ? psprintf("%s_", name) : name;
}

bool
haul_names_contain(const List *names, const char *name)
{
	ListCell *cell;

	foreach(cell, names)
	{
		if (lfirst(cell) != NULL && strcmp(lfirst(cell), name) == 0)
			return true;
	}
	return false;
}

bool
haul_names_is_among(const char *word, const char *const *words)
{
	while (*words != NULL && strcmp(word, *words) != 0)
		words++;
	return *words != NULL;
}

int
haul_names_compare(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}
