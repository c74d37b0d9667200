/*
 * document.h
 *		Take jsonb objects apart and put them together.
 *
 * An object that is passed may be NULL, which stands for an empty one.
 */
#ifndef HAUL_DOCUMENT_H
#define HAUL_DOCUMENT_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

extern Jsonb *haul_document_parse(const char *json);

/* The JSON for a string. */
extern char *haul_document_quote(const char *string);

/* These return NULL if there is no such member.  The second gives any scalar's text. */
extern Jsonb *haul_document_member(Jsonb *object, const char *key);
extern char *haul_document_string(Jsonb *object, const char *key);

/* C strings, and Jsonbs.  They are NIL for any other kind of value. */
extern List *haul_document_keys(Jsonb *object);
extern List *haul_document_elements(Jsonb *array);

/* Of C strings and Jsonbs, in two lists of one length. */
extern Jsonb *haul_document_object(List *keys, List *values);

/* These return a new object.  Members that are objects on both sides are merged too. */
extern Jsonb *haul_document_merge(Jsonb *object, Jsonb *overriding);
extern Jsonb *haul_document_with(Jsonb *object, const char *key, Jsonb *value);
extern Jsonb *haul_document_with_string(Jsonb *object, const char *key,
										const char *value);
extern Jsonb *haul_document_without(Jsonb *object, const char *key);

/* The argument "options", with its keys in lower case so that it can be merged. */
extern Jsonb *haul_document_options(Jsonb *options);

#endif /* HAUL_DOCUMENT_H */
