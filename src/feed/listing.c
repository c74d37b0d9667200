/*
 * listing.c
 *		The change files of a directory, in order, and which of them have been read.
 *
 * The feed's position alone would let a file pass unnoticed that arrives late with an
 * early name.  So the names that have been read are stored too, for as long as the
 * files exist.
 */
#include "postgres.h"

#ifdef __linux__
#include <sys/inotify.h>
#endif

#include "lib/qunique.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "feed/listing.h"
#include "feed/process.h"
#include "io/disk.h"
#include "io/paths.h"
#include "value/charset.h"

/* A change within so long of a listing may leave the directory's time as it was. */
#define COARSEST_TIME_SECONDS 2

#define DIGITS "0123456789"

static const char *const unfinished_suffixes[] = {".tmp", ".part", ".partial",
												  ".filepart", "~"};

typedef struct Known
{
	char name[NAME_MAX + 1];
	bool is_stored;
	bool is_present;
	bool was_spent; /* when last saved */
} Known;

struct HaulListing
{
	const HaulFeedSource *source;
	const char *path;
	const HaulRights *rights;
	MemoryContext memory; /* for the names */
	char **names;
	int count;
	time_t modified;
	bool is_stale;

	HTAB *known; /* the files that have been read */
	bool is_dirty;

	int watch;
	MemoryContextCallback closer;
};

/* Runs of digits compare as numbers. */
static int
compare_numbered(const char *a, const char *b)
{
	while (*a != '\0' && *b != '\0')
	{
		size_t len = 1;
		int result;

		if (isdigit((unsigned char) *a) && isdigit((unsigned char) *b))
		{
			a += strspn(a, "0");
			b += strspn(b, "0");
			len = strspn(a, DIGITS);
			if (len != strspn(b, DIGITS))
				return len < strspn(b, DIGITS) ? -1 : 1;
		}
		if ((result = memcmp(a, b, len)) != 0)
			return result;
		a += len;
		b += len;
	}
	return (unsigned char) *a - (unsigned char) *b;
}

static int
compare_names(const void *a, const void *b, void *by_number)
{
	const char *first = *(char *const *) a;
	const char *second = *(char *const *) b;
	int result = *(bool *) by_number ? compare_numbered(first, second) : 0;

	return result != 0 ? result : strcmp(first, second);
}

static int
compare(const HaulListing *listing, const char *a, const char *b)
{
	return compare_names(&a, &b, &listing->source->setup->options.orders_by_number);
}

static void
stop_watching(void *argument)
{
	close(((HaulListing *) argument)->watch);
	ReleaseExternalFD();
}

/* Where the system does not tell us, the directory is looked at each second. */
static void
start_watching(HaulListing *listing)
{
#ifdef __linux__
	listing->watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	inotify_add_watch(listing->watch, listing->path,
					  IN_CREATE | IN_MODIFY | IN_MOVED_TO);
#endif
	if (listing->watch < 0)
		return;
	ReserveExternalFD();
	listing->closer = (MemoryContextCallback){.func = stop_watching, .arg = listing};
	MemoryContextRegisterResetCallback(listing->source->memory, &listing->closer);
}

void
haul_listing_renew_rights(HaulListing *listing)
{
	const HaulRights *rights =
		haul_rights_of(listing->source->setup->owner, HAUL_READ, NULL);
	MemoryContext old_context;

	haul_rights_check(rights, listing->path);
	if (listing->rights != NULL)
		pfree(unconstify(HaulRights *, listing->rights));
	old_context = MemoryContextSwitchTo(listing->source->memory);
	listing->rights = haul_rights_copy(rights);
	MemoryContextSwitchTo(old_context);
}

const HaulRights *
haul_listing_rights(const HaulListing *listing)
{
	return listing->rights;
}

HaulListing *
haul_listing_create(const HaulFeedSource *source)
{
	MemoryContext old_context = MemoryContextSwitchTo(source->memory);
	HaulListing *listing = palloc(sizeof(HaulListing));
	HASHCTL control = {
		.keysize = NAME_MAX + 1, .entrysize = sizeof(Known), .hcxt = source->memory};
	ListCell *cell;

	*listing =
		(HaulListing){.source = source,
					  .path = source->setup->feed->directory,
					  .memory = AllocSetContextCreate(source->memory, "pg_haul listing",
													  ALLOCSET_DEFAULT_SIZES),
					  .is_stale = true,
					  .known = hash_create("pg_haul files", 64, &control,
										   HASH_ELEM | HASH_STRINGS | HASH_CONTEXT),
					  .watch = -1};
	MemoryContextSwitchTo(old_context);
	haul_listing_renew_rights(listing);
	start_watching(listing);

	foreach(cell, haul_own_list(&haul_feed_files, source->setup->feed->id))
		((Known *) hash_search(listing->known, ((HaulFeedFile *) lfirst(cell))->name,
							   HASH_ENTER, NULL))
			->is_stored = true;
	return listing;
}

static time_t
time_of_directory(const HaulListing *listing)
{
	struct stat status;

	if (haul_disk_stat(listing->rights, listing->path, &status) != 0)
		ereport(ERROR, (haul_disk_errcode(),
						errmsg("could not open directory \"%s\": %m", listing->path)));
	return status.st_mtime;
}

bool
haul_listing_is_stale(HaulListing *listing)
{
	return listing->is_stale || time_of_directory(listing) != listing->modified;
}

void
haul_listing_wait(HaulListing *listing)
{
	char events[4096];

	haul_process_sleep(listing->watch, PG_INT32_MAX);
	while (listing->watch >= 0 && read(listing->watch, events, sizeof(events)) > 0)
		;
}

static bool
has_suffix(const char *name, const char *suffix)
{
	Size len = strlen(name);

	return len >= strlen(suffix) &&
		   pg_strcasecmp(name + len - strlen(suffix), suffix) == 0;
}

/* The name that gzip or gunzip would give the file. */
static char *
other_name(const char *name)
{
	return has_suffix(name, HAUL_GZIP_SUFFIX) ?
			   pnstrdup(name, strlen(name) - strlen(HAUL_GZIP_SUFFIX)) :
			   psprintf("%s" HAUL_GZIP_SUFFIX, name);
}

/* Returns its path, or NULL if there is no such regular file. */
static char *
find_file(const HaulListing *listing, const char *name, struct stat *status)
{
	char *path = psprintf("%s/%s", listing->path, name);

	if (haul_disk_stat(listing->rights, path, status) == 0)
		return S_ISREG(status->st_mode) ? path : NULL;
	if (errno != ENOENT && errno != ENAMETOOLONG)
		ereport(ERROR,
				(haul_disk_errcode(), errmsg("could not stat file \"%s\": %m", path)));
	return NULL;
}

char *
haul_listing_locate(const HaulListing *listing, const char *name, struct stat *status)
{
	char *path = find_file(listing, name, status);

	if (path == NULL && (path = find_file(listing, other_name(name), status)) == NULL)
	{
		memset(status, 0, sizeof(*status));
		path = psprintf("%s/%s", listing->path, name);
	}
	return path;
}

bool
haul_listing_has_twin(const HaulListing *listing, const char *name)
{
	struct stat status;

	return find_file(listing, other_name(name), &status) != NULL &&
		   find_file(listing, name, &status) != NULL;
}

static bool
is_known(const HaulListing *listing, const char *name)
{
	return strlen(name) <= NAME_MAX &&
		   hash_search(listing->known, name, HASH_FIND, NULL) != NULL;
}

/*
 * NULL if it is no change file.  One that is compressed or expanded where it lies keeps
 * its first name, or it would be applied again.
 */
static char *
listed_name(const HaulListing *listing, const char *name)
{
	int len = (int) strlen(name);
	struct stat status;
	char *other;

	for (size_t i = 0; i < lengthof(unfinished_suffixes); i++)
	{
		if (has_suffix(name, unfinished_suffixes[i]))
			return NULL;
	}
	if (name[0] == '.' || name[0] == '_')
		return NULL;
	if (is_known(listing, name))
		return pstrdup(name);

	/* It would be stored as text. */
	if (!pg_verifymbstr(name, len, true))
		ereport(ERROR,
				(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				 errmsg("the name of file \"%s\" is not in the database's encoding",
						haul_charset_printable(name, len, NAME_MAX)),
				 errhint("Rename it.")));

	other = other_name(name);
	if (is_known(listing, other) || (has_suffix(name, HAUL_GZIP_SUFFIX) &&
									 find_file(listing, other, &status) != NULL))
		return other;
	return find_file(listing, name, &status) != NULL ||
				   find_file(listing, other, &status) != NULL ?
			   pstrdup(name) :
			   NULL;
}

static void
read_names(HaulListing *listing)
{
	MemoryContext old_context = MemoryContextSwitchTo(listing->memory);
	bool *by_number = &listing->source->setup->options.orders_by_number;
	StringInfoData names;
	ListCell *cell;

	MemoryContextReset(listing->memory);
	initStringInfo(&names);
	foreach(cell, haul_disk_names(listing->rights, listing->path))
	{
		char *name = listed_name(listing, lfirst(cell));

		CHECK_FOR_INTERRUPTS();
		if (name != NULL)
			appendBinaryStringInfo(&names, (char *) &name, sizeof(name));
	}
	MemoryContextSwitchTo(old_context);

	listing->names = (char **) names.data;
	listing->count = names.len / (int) sizeof(char *);
	qsort_arg(listing->names, listing->count, sizeof(char *), compare_names, by_number);
	listing->count = (int) qunique_arg(listing->names, listing->count, sizeof(char *),
									   compare_names, by_number);
}

/*
 * A file that arrives during a listing can be missed while a later one is seen.  But
 * then it is in a second listing, which is sound as far as the first one's last name.
 */
static void
read_names_soundly(HaulListing *listing)
{
	char *last;

	read_names(listing);
	if (listing->count == 0 || is_known(listing, listing->names[listing->count - 1]))
		return;

	last = pstrdup(listing->names[listing->count - 1]);
	read_names(listing);
	while (listing->count > 0 &&
		   compare(listing, listing->names[listing->count - 1], last) > 0)
	{
		listing->count--;
		listing->is_stale = true;
	}
}

static void
check_order(const HaulListing *listing, const char *earlier, const char *later)
{
	if (strlen(earlier) != strlen(later) && compare_numbered(earlier, later) > 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("file \"%s\" comes before \"%s\" by name, but after it by number",
					earlier, later),
			 errhint(
				 "Pad the numbers with zeros, or set the feed's option \"order\" to \"number\".")));
}

static void
check_names(HaulListing *listing, const char *current)
{
	for (int i = 0; i < listing->count; i++)
	{
		const char *name = listing->names[i];
		Known *known = hash_search(listing->known, name, HASH_FIND, NULL);

		if (known != NULL)
			known->is_present = true;
		if (i > 0 && (known == NULL || !is_known(listing, listing->names[i - 1])))
			check_order(listing, listing->names[i - 1], name);
		if (known == NULL && current != NULL && compare(listing, name, current) < 0)
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("file \"%s\" has arrived after \"%s\", but comes before it",
						name, current),
				 errhint(
					 "To have it applied now, give it a later name.  Otherwise remove it.")));
	}
}

void
haul_listing_refresh(HaulListing *listing, const char *current)
{
	HASH_SEQ_STATUS scan;
	Known *known;
	char *lost = NULL;

	listing->modified = time_of_directory(listing);
	listing->is_stale = time(NULL) <= listing->modified + COARSEST_TIME_SECONDS;

	read_names_soundly(listing);

	for (hash_seq_init(&scan, listing->known);
		 (known = hash_seq_search(&scan)) != NULL;)
		known->is_present = false;
	check_names(listing, current);

	for (hash_seq_init(&scan, listing->known);
		 (known = hash_seq_search(&scan)) != NULL;)
	{
		listing->is_dirty |= !known->is_present;
		if (!known->is_present &&
			(current == NULL || compare(listing, known->name, current) > 0))
			lost = known->name;
	}
	if (lost != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_FILE),
			 errmsg("file \"%s\" was removed before all of it was applied", lost),
			 errhint(
				 "Put it back.  To go on without it, put an empty file in its place.")));
}

const char *
haul_listing_next(const HaulListing *listing, const char *name)
{
	int low = 0;
	int high = name != NULL ? listing->count : 0;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (compare(listing, listing->names[middle], name) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < listing->count ? listing->names[low] : NULL;
}

void
haul_listing_note_read(HaulListing *listing, const char *name)
{
	bool found;
	Known *known = hash_search(listing->known, name, HASH_ENTER, &found);

	known->is_present = true;
	if (!found)
	{
		known->is_stored = false;
		listing->is_dirty = true;
	}
}

/* One that is gone matters as long as the feed may have to read it again. */
static bool
is_spent(const HaulListing *listing, const Known *known)
{
	const char *applied = listing->source->progress->file;

	return !known->is_present && applied != NULL &&
		   compare(listing, known->name, applied) < 0;
}

void
haul_listing_save(HaulListing *listing)
{
	HaulFeedFile row = {.feed = listing->source->setup->feed->id};
	HASH_SEQ_STATUS scan;
	Known *known;
	bool any_spent = false;
	ListCell *cell;

	if (!listing->is_dirty)
		return;

	for (hash_seq_init(&scan, listing->known);
		 (known = hash_seq_search(&scan)) != NULL;)
	{
		row.name = known->name;
		if (!known->is_stored)
			haul_own_insert(&haul_feed_files, &row);
		known->was_spent = is_spent(listing, known);
		any_spent |= known->was_spent;
	}

	foreach(cell, any_spent ? haul_own_list(&haul_feed_files, row.feed) : NIL)
	{
		known = hash_search(listing->known, ((HaulFeedFile *) lfirst(cell))->name,
							HASH_FIND, NULL);
		if (known == NULL || known->was_spent)
			haul_own_delete(&haul_feed_files, lfirst(cell));
	}
}

void
haul_listing_confirm(HaulListing *listing)
{
	HASH_SEQ_STATUS scan;
	Known *known;

	if (!listing->is_dirty)
		return;
	for (hash_seq_init(&scan, listing->known);
		 (known = hash_seq_search(&scan)) != NULL;)
	{
		known->is_stored = true;
		if (known->was_spent)
			hash_search(listing->known, known->name, HASH_REMOVE, NULL);
	}
	listing->is_dirty = false;
}
