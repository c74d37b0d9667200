/*
 * key_text.c
 *		Spell a key for a message, as "(a, b)=(1, 2)".
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/lsyscache.h"

#include "value/charset.h"
#include "value/key_text.h"

static char *
add_item(const char *list, const char *item)
{
	return list != NULL ? psprintf("%s, %s", list, item) : pstrdup(item);
}

void
haul_key_text_add(HaulKeyText *key, const char *name, Oid type, Datum value,
				  bool isnull)
{
	const char *text = "null";
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	if (!isnull)
		text = OidOutputFunctionCall(output, value);
	if (!key->is_whole)
		text = haul_charset_printable(text, (int) strlen(text), NAMEDATALEN);
	key->names = add_item(key->names, name);
	key->values = add_item(key->values, text);
}
