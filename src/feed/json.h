/*
 * json.h
 *		Read JSON into a tree that keeps each value's own text.
 *
 * jsonb would not do: it respells numbers, and takes several times as long.
 */
#ifndef HAUL_JSON_H
#define HAUL_JSON_H

#include "utils/jsonb.h"

#include "feed/change.h"

typedef enum HaulJsonType
{
	HAUL_JSON_NULL,
	HAUL_JSON_BOOLEAN,
	HAUL_JSON_NUMBER,
	HAUL_JSON_STRING,
	HAUL_JSON_ARRAY,
	HAUL_JSON_OBJECT
} HaulJsonType;

typedef struct HaulJson
{
	HaulJsonType type;
	int len;
	const char *text; /* of a string, what it stands for */
	const char *name; /* as a member of an object */
	int name_len;
	struct HaulJson *first;
	struct HaulJson *next;
} HaulJson;

extern HaulJson *haul_json_parse(const char *text, int len);

/*
 * As if it were written out and parsed, but objects have no text on so many of the
 * first levels.  The tree points into the value.
 */
extern HaulJson *haul_json_of_jsonb(JsonbContainer *container, int bare_levels);

/* NULL if it is missing or null, or if that is no object. */
extern const HaulJson *haul_json_member(const HaulJson *object, const char *name);

/* The same, but it is an error for the member to be of another type. */
extern const HaulJson *haul_json_typed_member(const HaulJson *object, const char *name,
											  HaulJsonType type);
extern char *haul_json_string_member(const HaulJson *object, const char *name);

extern bool haul_json_is(const HaulJson *value, const char *string);
extern int64 haul_json_integer(const HaulJson *number);

static inline HaulCell
haul_json_cell(const HaulJson *value)
{
	if (value == NULL || value->type == HAUL_JSON_NULL)
		return (HaulCell){HAUL_CELL_NULL};
	return (HaulCell){value->type == HAUL_JSON_STRING ? HAUL_CELL_STRING :
														HAUL_CELL_JSON,
					  value->len, value->text};
}

/* Names are short, and most differ at once.  */
static inline bool
haul_json_is_named(const HaulJson *member, const char *name)
{
	int i = 0;

	while (name[i] != '\0' && i < member->name_len && member->name[i] == name[i])
		i++;
	return i == member->name_len && name[i] == '\0';
}

static inline char *
haul_json_name(const HaulJson *member)
{
	return pnstrdup(member->name, member->name_len);
}

extern void haul_json_append_cell(StringInfo out, HaulCell cell);

#endif /* HAUL_JSON_H */
