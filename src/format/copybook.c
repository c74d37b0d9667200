/*
 * copybook.c
 *		Work out where a copybook's items lie in a record.
 *
 * Positions are those that they have when every table is full.  Each level 01 starts
 * the record anew.  An item in an OCCURS is an array with gaps between elements.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/hsearch.h"

#include "common/compat.h"
#include "common/names.h"
#include "common/settings.h"
#include "format/copybook.h"
#include "format/place.h"
#include "io/file.h"

#define MAX_COPYBOOK_SIZE (4 * 1024 * 1024)

typedef struct Work
{
	HaulCopybook *copybook;
	const HaulOptions *options;
	int line;
} Work;

static void
describe_place(void *work)
{
	const Work *own = work;

	errcontext("copybook \"%s\", line %d", own->copybook->path, own->line);
}

static void __attribute__((noreturn)) refuse(const char *message)
{
	ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR), errmsg_internal("%s", message)));
}

static void
refuse_excess(const char *message)
{
	ereport(ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg_internal("%s", message)));
}

static HaulItem *
build_tree(Work *work, List *entries)
{
	HaulItem *root = palloc0(sizeof(HaulItem));
	HaulItem *last = root;
	ListCell *cell;

	if (entries == NIL)
		refuse("the copybook has no item");

	root->entry = palloc0(sizeof(HaulCobolEntry));
	foreach(cell, entries)
	{
		HaulItem *item = palloc0(sizeof(HaulItem));
		HaulCobolEntry *entry = item->entry = lfirst(cell);
		const HaulCobolEntry *above;

		work->line = entry->line;
		for (item->parent = last; item->parent->entry->level >= entry->level;)
			item->parent = item->parent->parent;
		above = item->parent->entry;
		if (above->clauses.picture != NULL)
			refuse("the item is below one that has a PICTURE");

		if (!entry->has_usage)
			entry->clauses.usage = above->clauses.usage;
		if (!entry->has_sign &&
			(entry->clauses.picture == NULL || entry->clauses.picture[0] == 'S'))
		{
			entry->clauses.sign_leads = above->clauses.sign_leads;
			entry->clauses.sign_is_separate = above->clauses.sign_is_separate;
		}
		entry->is_synchronized |= above->is_synchronized;

		item->parent->children = lappend(item->parent->children, item);
		work->copybook->items = lappend(work->copybook->items, item);
		last = item;
	}
	return root;
}

static int
checked_size(int64 size)
{
	if (size > (int64) haul_max_record_size * 1024)
		refuse_excess("the record is longer than pg_haul.max_record_size");
	return (int) size;
}

/* Returns where the item that it redefines starts. */
static int
overlay(HaulItem *item)
{
	HaulItem *found = NULL;
	ListCell *cell;

	foreach(cell, item->parent->children)
	{
		HaulItem *sibling = lfirst(cell);

		if (sibling == item)
			break;
		if (sibling->entry->name != NULL &&
			strcmp(sibling->entry->name, item->entry->redefines) == 0)
			found = sibling;
	}
	if (found == NULL)
		refuse(psprintf("no earlier item at this level is named \"%s\"",
						item->entry->redefines));
	item->is_overlaid = found->is_overlaid = true;
	return found->start;
}

/* Sets the item's start and the size of one occurrence; returns where all end. */
static int
lay_out(Work *work, HaulItem *item, int start)
{
	HaulCobolEntry *entry = item->entry;
	HaulScalar *scalar = &item->place.scalar;
	int end;
	ListCell *cell;

	work->line = entry->line;
	item->alignment = 1;
	if (item->children == NIL)
	{
		*scalar = haul_picture_read(&entry->clauses, work->options->one_byte_binary);
		if (entry->is_synchronized &&
			(scalar->kind == HAUL_KIND_INTEGER || scalar->kind == HAUL_KIND_IEEE_FLOAT))
			item->alignment =
				scalar->kind == HAUL_KIND_INTEGER ? Min(scalar->size, 4) : scalar->size;
	}

	if (entry->level == 1)
	{
		item->start = 0;
		item->is_overlaid = true;
	}
	else if (entry->redefines != NULL)
		item->start = overlay(item);
	else
		item->start = (int) TYPEALIGN(item->alignment, start);

	end = item->start;
	foreach(cell, item->children)
	{
		HaulItem *child = lfirst(cell);
		int child_end = lay_out(work, child, end);

		end = Max(end, child_end);
		item->alignment = Max(item->alignment, child->alignment);
	}

	/* Slack before a group's first item is not part of the group. */
	if (item->children != NIL && entry->redefines == NULL)
		item->start = ((HaulItem *) linitial(item->children))->start;

	/* Slack at the end keeps each occurrence aligned as the first is. */
	if (item->children != NIL)
		*scalar = (HaulScalar){
			.kind = HAUL_KIND_CHARACTERS,
			.size = (int) TYPEALIGN(entry->max_occurs > 0 ? item->alignment : 1,
									end - item->start)};
	return checked_size(item->start + (int64) scalar->size * Max(entry->max_occurs, 1));
}

static bool
has_name(const HaulItem *item, const char *name, size_t length)
{
	return item->entry->name != NULL && strlen(item->entry->name) == length &&
		   strncmp(item->entry->name, name, length) == 0;
}

/* Each part of the name must be that of a group above the next. */
static bool
answers_to(const HaulItem *item, const char *name)
{
	const char *end = name + strlen(name);

	for (bool own = true; item != NULL; item = item->parent, own = false)
	{
		const char *part = end;

		while (part > name && part[-1] != '.')
			part--;
		if (has_name(item, part, end - part) && part == name)
			return true;
		if (has_name(item, part, end - part))
			end = part - 1;
		else if (own)
			break;
	}
	return false;
}

/* The server would cut off the end of a longer name, and the suffix with it. */
static char *
column_name(const char *name, const char *suffix)
{
	int room = NAMEDATALEN - 1 - (int) strlen(suffix);

	return psprintf("%.*s%s", pg_mbcliplen(name, (int) strlen(name), room), name,
					suffix);
}

const HaulItem *
haul_copybook_find(const HaulCopybook *copybook, const char *name, bool missing_ok)
{
	char *normal = haul_cobol_normal_name(name);
	char *as_column = column_name(normal, "");
	List *matches = NIL;
	List *columns = NIL;
	const char *nearest;
	ListCell *cell;

	foreach(cell, copybook->items)
	{
		HaulItem *item = lfirst(cell);

		if (item->column != NULL && strcmp(item->column, as_column) == 0)
			return item;
		if (item->column != NULL)
			columns = lappend(columns, item->column);
		if (answers_to(item, normal))
			matches = lappend(matches, item);
	}
	nearest =
		matches == NIL && !missing_ok ? haul_names_nearest(normal, columns) : NULL;
	list_free(columns);

	if (list_length(matches) > 1)
		ereport(ERROR, (errcode(ERRCODE_AMBIGUOUS_COLUMN),
						errmsg("the copybook has several items named \"%s\"", name),
						errhint("Say which, as in \"%s\".",
								((HaulItem *) linitial(matches))->column)));
	if (matches == NIL && !missing_ok)
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_COLUMN),
			 errmsg("the copybook has no item named \"%s\"", name),
			 nearest != NULL ?
				 errhint(
					 "Perhaps you meant \"%s\". The option \"field\" gives a column an item of another name.",
					 nearest) :
				 errhint(
					 "The option \"field\" gives a column an item of another name.")));
	return matches != NIL ? linitial(matches) : NULL;
}

static int
compare_columns(const ListCell *a, const ListCell *b)
{
	const HaulItem *first = lfirst(a);
	const HaulItem *second = lfirst(b);
	int result = strcmp(first->column, second->column);

	return result != 0 ? result : first->entry->line - second->entry->line;
}

static const char *
group_name(const HaulItem *item, int levels_up)
{
	while (item != NULL && levels_up-- > 0)
		item = item->parent;
	return item != NULL ? item->entry->name : NULL;
}

/* Even the number of a line can be shared, or be part of another item's own name. */
static void
number_the_rest(const HaulCopybook *copybook)
{
	HASHCTL control = {
		.keysize = NAMEDATALEN, .entrysize = NAMEDATALEN, .hcxt = CurrentMemoryContext};
	HTAB *taken = hash_create("pg_haul items", list_length(copybook->items), &control,
							  HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	int number = 1;
	ListCell *cell;

	foreach(cell, copybook->items)
	{
		HaulItem *item = lfirst(cell);
		const char *stem = item->column;

		if (stem == NULL)
			continue;
		while (hash_search(taken, item->column, HASH_FIND, NULL) != NULL)
			item->column = column_name(stem, psprintf("_%d", ++number));
		hash_search(taken, item->column, HASH_ENTER, NULL);
	}
	hash_destroy(taken);
}

/* Items of one name get that of a group in front, and failing that a number behind. */
static void
name_columns(HaulCopybook *copybook)
{
	const int max_levels_up = 4;
	List *named = NIL;
	ListCell *cell;

	foreach(cell, copybook->items)
	{
		HaulItem *item = lfirst(cell);

		if (item->entry->name == NULL)
			continue;
		item->column = column_name(haul_names_for_column(item->entry->name), "");
		named = lappend(named, item);
	}

	for (int up = 1; up <= max_levels_up + 1; up++)
	{
		const char *previous = "";

		list_sort(named, compare_columns);
		foreach(cell, named)
		{
			HaulItem *item = lfirst(cell);
			const ListCell *next = lnext(named, cell);
			bool shared =
				strcmp(item->column, previous) == 0 ||
				(next != NULL &&
				 strcmp(item->column, ((HaulItem *) lfirst(next))->column) == 0);

			previous = item->column;
			if (shared && up > max_levels_up)
				item->column =
					column_name(item->entry->name, psprintf("_%d", item->entry->line));
			else if (shared && group_name(item, up) != NULL)
				item->column = column_name(
					psprintf("%s_%s", group_name(item, up), item->entry->name), "");
		}
	}
	number_the_rest(copybook);
}

static void
add_table(Work *work, HaulItem *item)
{
	HaulCopybook *copybook = work->copybook;
	const HaulItem *counter =
		haul_copybook_find(copybook, item->entry->depends_on, false);
	const HaulScalar *number = &counter->place.scalar;

	if (item->place.repetition.ndims != 1 || item->entry->max_occurs == 0)
		refuse("DEPENDING ON must be on an OCCURS that is within no other");
	if (counter->place.size == 0 || counter->place.repetition.ndims > 0 ||
		counter == item || number->kind < HAUL_KIND_INTEGER ||
		number->kind > HAUL_KIND_ZONED || number->scale != 0)
		refuse("DEPENDING ON must name an earlier item that is a single whole number");
	if (copybook->ntables == HAUL_MAX_TABLES)
		refuse_excess(psprintf("a copybook can have DEPENDING ON at most %d times",
							   HAUL_MAX_TABLES));

	/* Items that share storage keep their size, whatever the count. */
	for (HaulItem *group = item;
		 work->options->odo_slide && !group->is_overlaid && group->parent != NULL;
		 group = group->parent)
	{
		group->parent->place.shortened_by |= UINT64CONST(1) << copybook->ntables;
		group->parent->place.is_plain = false;
	}

	item->place.table = copybook->ntables;
	copybook->counters = lappend(copybook->counters, unconstify(HaulItem *, counter));
	copybook->tables[copybook->ntables++] =
		(HaulTable){.min = item->entry->min_occurs,
					.max = item->entry->max_occurs,
					.stride = item->place.scalar.size};
}

/* The item's parent has been placed. */
static void
place_item(Work *work, HaulItem *item)
{
	const HaulFieldPlace *above = &item->parent->place;
	HaulFieldPlace *place = &item->place;
	HaulRepetition *repetition = &place->repetition;

	work->line = item->entry->line;
	*repetition = above->repetition;
	repetition->keeps_null_elements = true;
	if (item->entry->max_occurs > 0)
	{
		if (repetition->ndims == MAXDIM)
			refuse_excess(psprintf("OCCURS can be nested at most %d deep", MAXDIM));
		repetition->counts[repetition->ndims] = item->entry->max_occurs;
		repetition->strides[repetition->ndims++] = place->scalar.size;
	}

	place->offset = item->start;
	place->size = place->scalar.size;
	for (int i = 0; i < repetition->ndims; i++)
		place->size += (repetition->counts[i] - 1) * repetition->strides[i];

	place->table = above->repetition.ndims > 0 ? above->table : -1;

	/* So far, the parent is shortened by just the tables that come before the item. */
	place->moved_by = above->moved_by | above->shortened_by;
	if (item->entry->depends_on != NULL)
		add_table(work, item);
	place->is_plain = place->table < 0 && place->moved_by == 0;
}

/* Names are ASCII in practice, and comments may be in any encoding. */
static char *
read_text(const HaulRights *rights, const char *path)
{
	bytea *contents = haul_file_read(rights, path, "copybook", MAX_COPYBOOK_SIZE);
	char *text = VARDATA(contents);
	int length = (int) (VARSIZE(contents) - VARHDRSZ);

	if (strncmp(text, HAUL_UTF8_BOM, HAUL_UTF8_BOM_LEN) == 0)
	{
		text += HAUL_UTF8_BOM_LEN;
		length -= HAUL_UTF8_BOM_LEN;
	}
	for (int done = 0;
		 (done += pg_encoding_verifymbstr(GetDatabaseEncoding(), text + done,
										  length - done)) < length;)
		text[done++] = '?';
	return text;
}

HaulCopybook *
haul_copybook_read(const HaulRights *rights, const char *path,
				   const HaulOptions *options)
{
	HaulCopybook *copybook = palloc0(sizeof(HaulCopybook));
	Work work = {copybook, options};
	ErrorContextCallback callback = {error_context_stack, describe_place, &work};
	char *text = read_text(rights, path);
	ListCell *cell;

	copybook->path = path;
	copybook->tables = palloc(sizeof(HaulTable) * HAUL_MAX_TABLES);
	error_context_stack = &callback;

	copybook->record_length =
		lay_out(&work, build_tree(&work, haul_cobol_read(text, &work.line)), 0);
	name_columns(copybook);
	foreach(cell, copybook->items)
		place_item(&work, lfirst(cell));

	error_context_stack = callback.previous;
	return copybook;
}
