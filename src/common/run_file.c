/*
 * run_file.c
 *		Keep a run's record in a file, until it is in the table.
 *
 * The process at work holds a lock on the file, so the system tells us if it has died.
 * Readers take no lock, and read again if a checksum shows that they have met a write.
 * The files are not synced: only the record of a failure can go with the machine.
 */
#include "postgres.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/stringinfo.h"
#include "port/pg_crc32c.h"
#include "storage/procarray.h"

#include "common/compat.h"
#include "common/run_record.h"

#define DIRECTORY "pg_haul_runs"
#define NAME_FORMAT "%u_%u_" INT64_FORMAT

/* To be raised whenever HaulRunRecord changes. */
#define FORMAT_VERSION 2

#define MAX_READS 100

/* A file that still holds no record after so long never will. */
#define DAMAGED_AFTER_SECONDS 3600

/* The strings follow, after their own size and checksum. */
typedef struct Numbers
{
	int version;
	HaulRunRecord record;
} Numbers;

typedef struct Seal
{
	uint32 size;
	pg_crc32c checksum;
} Seal;

#define STRINGS_OFFSET (sizeof(Seal) + sizeof(Numbers))

static const size_t string_members[] = {
	offsetof(HaulRunRecord, job),	 offsetof(HaulRunRecord, step),
	offsetof(HaulRunRecord, params), offsetof(HaulRunRecord, target),
	offsetof(HaulRunRecord, note),	 offsetof(HaulRunRecord, sqlstate),
	offsetof(HaulRunRecord, error)};

/* The directory serves all databases. */
typedef struct Entry
{
	char *path;
	Oid database;
	HaulRunFile file;
} Entry;

static void
name_file(HaulRunFile file, char *path)
{
	snprintf(path, MAXPGPATH, DIRECTORY "/" NAME_FORMAT, MyDatabaseId, file.log,
			 file.id);
}

static int
open_file(HaulRunFile file, int flags)
{
	char path[MAXPGPATH];

	name_file(file, path);
	return BasicOpenFile(path, flags | O_CLOEXEC);
}

bool
haul_run_file_create(HaulRunFile file, int *descriptor)
{
	const int flags = O_WRONLY | O_CREAT | O_EXCL;

	*descriptor = open_file(file, flags);
	if (*descriptor < 0 && errno == ENOENT &&
		(MakePGDirectory(DIRECTORY) == 0 || errno == EEXIST))
		*descriptor = open_file(file, flags);
	if (*descriptor < 0 && errno == EEXIST)
		return false;
	if (*descriptor < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not create a file in directory \"%s\": %m", DIRECTORY)));

	ReserveExternalFD();
	while (flock(*descriptor, LOCK_EX) != 0 && errno == EINTR)
		;
	return true;
}

void
haul_run_file_close(int descriptor)
{
	close(descriptor);
	ReleaseExternalFD();
}

void
haul_run_file_remove(HaulRunFile file)
{
	char path[MAXPGPATH];

	name_file(file, path);
	unlink(path);
}

/* Each is a byte that says if it is there, and a C string.  The files come last. */
static void
write_strings(StringInfo out, const HaulRunRecord *record)
{
	ListCell *cell;

	for (size_t i = 0; i < lengthof(string_members); i++)
	{
		const char *string =
			*(char *const *) ((const char *) record + string_members[i]);

		appendStringInfo(out, "%d%s%c", string != NULL, string != NULL ? string : "",
						 '\0');
	}
	foreach(cell, record->files)
		appendStringInfo(out, "1%s%c", (const char *) lfirst(cell), '\0');
}

static bool
read_strings(char *at, const char *end, HaulRunRecord *record)
{
	size_t count = 0;

	record->files = NIL;
	for (; at < end && *at != '\0' && end[-1] == '\0'; at += strlen(at) + 1, count++)
	{
		if (count < lengthof(string_members))
			*(char **) ((char *) record + string_members[count]) =
				*at == '1' ? at + 1 : NULL;
		else
			record->files = lappend(record->files, at + 1);
	}
	return count >= lengthof(string_members);
}

/* These index arrays. */
static bool
has_known_choices(const HaulRunRecord *record)
{
	return (unsigned) record->kind <= HAUL_RUN_JOB &&
		   (unsigned) record->status <= HAUL_RUN_INTERRUPTED &&
		   (unsigned) record->phase < HAUL_NUMBER_OF_PHASES;
}

static pg_crc32c
checksum_of(const void *bytes, Size size)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, bytes, size);
	return checksum;
}

static void
write_sealed(int descriptor, off_t offset, const void *bytes, Size size)
{
	Seal seal = {size, checksum_of(bytes, size)};
	char *sealed = palloc(sizeof(Seal) + size);

	memcpy(sealed, &seal, sizeof(Seal));
	memcpy(sealed + sizeof(Seal), bytes, size);
	errno = ENOSPC;
	if (pwrite(descriptor, sealed, sizeof(Seal) + size, offset) !=
		(ssize_t) (sizeof(Seal) + size))
		ereport(LOG,
				(errcode_for_file_access(),
				 errmsg("could not write a file in directory \"%s\": %m", DIRECTORY)));
	pfree(sealed);
}

void
haul_run_file_write(int descriptor, HaulRunRecord *record, bool with_strings)
{
	Numbers numbers = {FORMAT_VERSION, *record};

	if (with_strings)
	{
		StringInfoData strings;

		initStringInfo(&strings);
		write_strings(&strings, record);
		write_sealed(descriptor, STRINGS_OFFSET, strings.data, strings.len);
		pfree(strings.data);
	}
	write_sealed(descriptor, 0, &numbers, sizeof(numbers));
}

/* NULL unless the bytes are whole. */
static char *
read_sealed(int descriptor, off_t offset, uint32 *size)
{
	for (int reads = 0; reads < MAX_READS; reads++)
	{
		Seal seal;
		char *bytes;

		if (pread(descriptor, &seal, sizeof(Seal), offset) != sizeof(Seal) ||
			seal.size == 0 || seal.size > lseek(descriptor, 0, SEEK_END))
			break;
		*size = seal.size;
		bytes = palloc(seal.size);
		if (pread(descriptor, bytes, seal.size, offset + sizeof(Seal)) == seal.size &&
			checksum_of(bytes, seal.size) == seal.checksum)
			return bytes;
		pfree(bytes);
		pg_usleep(100);
	}
	return NULL;
}

static HaulRunRecord *
read_record(int descriptor)
{
	uint32 size;
	Numbers *numbers = (Numbers *) read_sealed(descriptor, 0, &size);
	char *strings;

	if (numbers == NULL || size != sizeof(Numbers) ||
		numbers->version != FORMAT_VERSION || !has_known_choices(&numbers->record) ||
		(strings = read_sealed(descriptor, STRINGS_OFFSET, &size)) == NULL ||
		!read_strings(strings, strings + size, &numbers->record))
		return NULL;

	NameStr(numbers->record.owner.name)[NAMEDATALEN - 1] = '\0';
	numbers->record.phases = NULL;
	return &numbers->record;
}

/* The lock is taken before the first write, and released after the last. */
HaulRunRecord *
haul_run_file_read(HaulRunFile file, bool *is_in_use)
{
	int descriptor = open_file(file, O_RDONLY);
	HaulRunRecord *record;

	if (descriptor < 0)
		return NULL;
	record = read_record(descriptor);
	*is_in_use = record != NULL && flock(descriptor, LOCK_SH | LOCK_NB) != 0;
	if (record != NULL && !*is_in_use)
		record = read_record(descriptor);
	close(descriptor);
	return record;
}

void
haul_run_file_amend(HaulRunFile file, void (*amend)(HaulRunRecord *record))
{
	int descriptor = open_file(file, O_RDWR);
	HaulRunRecord *record;

	if (descriptor < 0)
		return;
	if ((record = read_record(descriptor)) != NULL)
	{
		amend(record);
		haul_run_file_write(descriptor, record, true);
	}
	close(descriptor);
}

bool
haul_run_file_cancel(HaulRunFile file)
{
	bool is_in_use = false;
	const HaulRunRecord *record = haul_run_file_read(file, &is_in_use);

	/* The whole process group, so that a program that it reads from ends too. */
	return record != NULL && is_in_use && BackendPidGetProc(record->pid) != NULL &&
		   kill(-record->pid, SIGINT) == 0;
}

/* Trouble is reported at that level. */
static List *
list_entries(int level)
{
	DIR *directory = AllocateDir(DIRECTORY);
	const struct dirent *found;
	List *entries = NIL;

	if (directory == NULL && errno == ENOENT)
		return NIL;
	while ((found = ReadDirExtended(directory, DIRECTORY, level)) != NULL)
	{
		Entry *entry = palloc(sizeof(Entry));

		entry->path = psprintf(DIRECTORY "/%s", found->d_name);
		if (sscanf(found->d_name, NAME_FORMAT, &entry->database, &entry->file.log,
				   &entry->file.id) == 3)
			entries = lappend(entries, entry);
	}
	FreeDir(directory);
	return entries;
}

void
haul_run_file_abandon(Oid database, Oid surviving_log)
{
	ListCell *cell;

	foreach(cell, list_entries(LOG))
	{
		const Entry *entry = lfirst(cell);

		if (entry->database != database || entry->file.log == surviving_log)
			continue;
		if (database == MyDatabaseId)
			haul_run_file_cancel(entry->file);
		unlink(entry->path);
	}
}

static bool
is_useless(const Entry *entry, Oid log)
{
	struct stat status;
	bool is_in_use;

	if (entry->database != MyDatabaseId)
		return !SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(entry->database));
	if (stat(entry->path, &status) != 0 ||
		time(NULL) < status.st_mtime + DAMAGED_AFTER_SECONDS)
		return false;
	return entry->file.log != log ||
		   haul_run_file_read(entry->file, &is_in_use) == NULL;
}

List *
haul_run_file_list(Oid log, bool tidies)
{
	List *files = NIL;
	ListCell *cell;

	foreach(cell, list_entries(ERROR))
	{
		Entry *entry = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (tidies && is_useless(entry, log))
			unlink(entry->path);
		else if (entry->database == MyDatabaseId && entry->file.log == log)
			files = lappend(files, &entry->file);
	}
	return files;
}
