/*
 * file.c
 *		Read a whole file into memory.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "port/pg_crc32c.h"

#include "common/compat.h"
#include "io/disk.h"
#include "io/file.h"

/*
 * A record that names no fit file is at fault, and can be rejected.  So for a LOB file
 * the SQLSTATE is that of bad data.
 */
static void
report_unopened(const char *path, const char *what, bool named_by_record)
{
	bool absent =
		errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG || errno == ELOOP;

	ereport(ERROR, (named_by_record && absent ? errcode(ERRCODE_DATA_EXCEPTION) :
												haul_disk_errcode(),
					errmsg("could not open %s \"%s\": %m", what, path)));
}

/* It must not wait if the file turns out to be a pipe. */
static int
open_file(const HaulRights *rights, const char *path, int flags)
{
	return haul_disk_open(rights, path, O_RDONLY | O_NONBLOCK | flags);
}

static bytea *
read_whole(int descriptor, const char *path, const char *what, int limit, bool is_lob)
{
	struct stat status;
	bytea *contents;

	if (fstat(descriptor, &status) != 0)
		report_unopened(path, what, is_lob);

	if (!S_ISREG(status.st_mode))
		ereport(ERROR,
				(errcode(is_lob ? ERRCODE_DATA_EXCEPTION : ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("%s \"%s\" is not a regular file", what, path)));
	if (status.st_size > limit)
		ereport(
			ERROR,
			(errcode(is_lob ? ERRCODE_DATA_EXCEPTION : ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("%s \"%s\" is longer than %d kB", what, path, limit / 1024),
			 is_lob ? errhint("Raise pg_haul.max_record_size.") : 0));

	contents = palloc(VARHDRSZ + status.st_size + 1);
	SET_VARSIZE(contents, VARHDRSZ + status.st_size);
	for (off_t done = 0; done < status.st_size;)
	{
		ssize_t count;

		CHECK_FOR_INTERRUPTS();
		errno = EIO; /* for a file that has shrunk */
		count = read(descriptor, VARDATA(contents) + done, status.st_size - done);
		if (count <= 0 && errno != EINTR)
			ereport(ERROR, (haul_disk_errcode(),
							errmsg("could not read %s \"%s\": %m", what, path)));
		done += Max(count, 0);
	}
	VARDATA(contents)[status.st_size] = '\0';
	return contents;
}

/* A scan that skips the row may have no subtransaction to close it after an error. */
static bytea *
read_and_close(int descriptor, const char *path, const char *what, int limit,
			   bool is_lob)
{
	bytea *volatile contents = NULL;

	if (descriptor < 0)
		report_unopened(path, what, is_lob);

	PG_TRY();
	{
		contents = read_whole(descriptor, path, what, limit, is_lob);
	}
	PG_FINALLY();
	{
		close(descriptor);
	}
	PG_END_TRY();
	return contents;
}

bytea *
haul_file_read(const HaulRights *rights, const char *path, const char *what, int limit)
{
	return read_and_close(open_file(rights, path, 0), path, what, limit, false);
}

static void
refuse_name(const char *directory, const char *name)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		 errmsg("LOB file name \"%s\" leads outside \"%s\"", name, directory),
		 errhint(
			 "Names are relative to the option \"lob_dir\", and links must stay within it.")));
}

/* Follows any links, and opens the file if it is still within the directory. */
static int
open_within(const HaulRights *rights, const char *directory, const char *name,
			const char *path)
{
	char real_directory[PATH_MAX];
	char real_path[PATH_MAX];
	char *tidy_name = pstrdup(name);

	/* By its spelling first, so that no error tells what exists elsewhere. */
	canonicalize_path(tidy_name);
	if (!path_is_relative_and_below_cwd(tidy_name))
		refuse_name(directory, name);

	haul_rights_check(rights, directory);
	if (!haul_disk_realpath(rights, directory, real_directory))
		report_unopened(directory, "LOB directory", false);
	if (!haul_disk_realpath(rights, path, real_path))
	{
		if (errno == HAUL_EOUTSIDE)
			refuse_name(directory, name);
		return -1;
	}
	if (strcmp(real_directory, "/") != 0 &&
		!path_is_prefix_of_path(real_directory, real_path))
		refuse_name(directory, name);
	return open_file(rights, real_path, O_NOFOLLOW);
}

bool
haul_file_lob_checksum(const char *name, uint32 *checksum)
{
	Size len = strlen(name);
	char suffix[HAUL_LOB_SUFFIX_LEN + 1];

	if (len < HAUL_LOB_SUFFIX_LEN)
		return false;
	name += len - HAUL_LOB_SUFFIX_LEN;
	*checksum = (uint32) strtoul(name + strcspn(HAUL_LOB_SUFFIX_FORMAT, "%"), NULL, 16);
	snprintf(suffix, sizeof(suffix), HAUL_LOB_SUFFIX_FORMAT, *checksum);
	return strcmp(name, suffix) == 0;
}

static bytea *
check_lob(const char *path, bytea *contents)
{
	uint32 expected;
	pg_crc32c checksum;

	if (!haul_file_lob_checksum(path, &expected))
		return contents;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, VARDATA(contents), VARSIZE(contents) - VARHDRSZ);
	FIN_CRC32C(checksum);
	if (checksum != expected)
		ereport(
			ERROR,
			(errcode(ERRCODE_DATA_EXCEPTION),
			 errmsg("LOB file \"%s\" has changed since it was written", path),
			 errdetail("Its contents do not have the checksum that is in its name."),
			 errhint("Restore it, or extract it again.")));
	return contents;
}

bytea *
haul_file_read_lob(const HaulRights *rights, const char *directory, const char *name,
				   int limit)
{
	const char *slash = strrchr(directory, '/');
	char *path = psprintf("%s%s%s", directory,
						  slash != NULL && slash[1] == '\0' ? "" : "/", name);
	int descriptor = -1;

	/* A plain name that is not a link cannot lead anywhere else. */
	if (directory[0] != '\0' && name[0] != '.' && strchr(name, '/') == NULL)
		descriptor = open_file(rights, path, O_NOFOLLOW);
	if (descriptor < 0)
		descriptor = open_within(rights, directory, name, path);
	return check_lob(path, read_and_close(descriptor, path, "LOB file", limit, true));
}
