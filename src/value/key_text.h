/*
 * key_text.h
 *		Spell a key for a message, as "(a, b)=(1, 2)".
 */
#ifndef HAUL_KEY_TEXT_H
#define HAUL_KEY_TEXT_H

/* It starts as zeros. */
typedef struct HaulKeyText
{
	bool is_whole; /* else a long value is clipped */
	char *names;
	char *values;
} HaulKeyText;

/* The name is shown as it is given.  */
extern void haul_key_text_add(HaulKeyText *key, const char *name, Oid type, Datum value,
							  bool isnull);

static inline char *
haul_key_text(const HaulKeyText *key)
{
	return psprintf("(%s)=(%s)", key->names, key->values);
}

#endif /* HAUL_KEY_TEXT_H */
