/*
 * harness.c
 *		Run libFuzzer inside a single-user server.
 *
 * An input's first byte picks a variant of the target, and its second holds knobs such
 * as the chunk size.  The variant's check gets the rest, in a transaction that is
 * rolled back.  It returns whether the data was accepted, and any error of its own is a
 * finding.
 *
 * All limits are on CPU time, so that a loaded or suspended machine changes nothing.
 */
#include "postgres.h"

#include <signal.h>
#include <sys/time.h>
#include <time.h>

#include "access/xact.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "format/reader.h"
#include "fuzz/harness.h"
#include "value/print.h"

#define HANG_SECONDS 20
#define XIDS_BETWEEN_TIDYING 400
#define MAX_RUN_FILES 16

/* Findings of one variant whose messages begin alike are taken to be the same. */
#define TELLING_BYTES 16

typedef struct Variant
{
	char *name;
	FmgrInfo check;
	Datum setting;
} Variant;

static Variant *variants;
static int nvariants;
static const char *results;
static double budget;
static int64 cases;
static int64 accepted;
static List *findings;
static List *fenced_blocks;
static MemoryContext lasting_memory;
static MemoryContext case_memory;
static char padding_byte;

extern int LLVMFuzzerRunDriver(int *argc, char ***argv,
							   int (*run)(const uint8 *, size_t));

extern size_t LLVMFuzzerMutate(uint8 *bytes, size_t size, size_t room);
extern size_t LLVMFuzzerCustomMutator(uint8 *bytes, size_t size, size_t room,
									  unsigned seed);

extern bool real_reader_next(HaulReader *reader,
							 HaulSpan *span) __asm__("__real_haul_reader_next");
extern bool fenced_reader_next(HaulReader *reader, HaulSpan *span)
	FUZZ_IN_PLACE_OF(haul_reader_next);

char *
fuzz_fenced(Size size)
{
	MemoryContext old_context = MemoryContextSwitchTo(TopMemoryContext);
	char *block = malloc(size);

	fenced_blocks = lappend(fenced_blocks, block);
	MemoryContextSwitchTo(old_context);
	return block;
}

char *
fuzz_fenced_copy(const char *bytes, int len, int padding)
{
	char *copy = fuzz_fenced(len + padding);

	memcpy(copy, bytes, len);
	memset(copy + len, padding_byte, padding);
	return copy;
}

/* Otherwise a read past a span would stay within the reader's buffer. */
bool
fenced_reader_next(HaulReader *reader, HaulSpan *span)
{
	if (!real_reader_next(reader, span))
		return false;
	span->text.data =
		fuzz_fenced_copy(span->text.data, span->text.len, HAUL_TEXT_PADDING);
	return true;
}

bool
fuzz_attempt(void (*function)(void *), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	volatile bool succeeded = true;

	PG_TRY();
	{
		function(argument);
	}
	PG_CATCH();
	{
		const ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();

		/* The server's readers of pgoutput's messages give no SQLSTATE. */
		if (error->sqlerrcode == ERRCODE_INTERNAL_ERROR &&
			strcmp(error->filename, "proto.c") != 0)
			PG_RE_THROW();
		FlushErrorState();
		succeeded = false;
	}
	PG_END_TRY();
	return succeeded;
}

void
fuzz_save(const char *path, const char *mode, HaulField contents)
{
	FILE *file = fopen(path, mode);

	if (file == NULL ||
		fwrite(contents.data, 1, contents.len, file) != (size_t) contents.len ||
		fclose(file) != 0)
		elog(FATAL, "could not write \"%s\": %m", path);
}

static void
note_finding(const Variant *variant, HaulField input)
{
	const ErrorData *error = CopyErrorData();
	int id = (int) hash_combine(string_hash(variant->name, NAMEDATALEN),
								string_hash(error->message, TELLING_BYTES));
	const char *name = psprintf("%s-%08x", variant->name, id);

	FlushErrorState();
	if (list_member_int(findings, id))
		return;
	fprintf(stderr, "finding: %s: %s\n%s\n%s\n", name, error->message,
			error->detail ? error->detail : "", error->context ? error->context : "");
	fuzz_save(psprintf("%s/findings/%s", results, name), "w", input);

	MemoryContextSwitchTo(lasting_memory);
	findings = lappend_int(findings, id);
}

static void
run_check(Variant *variant, HaulField input)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	MemoryContextSwitchTo(case_memory);
	accepted += DatumGetBool(FunctionCall3(
		&variant->check, variant->setting, Int32GetDatum((uint8) input.data[1]),
		PointerGetDatum(cstring_to_text_with_len(input.data + 2, input.len - 2))));
	PopActiveSnapshot();
}

/* The subtransaction is for the sake of a check that fails with SPI connected. */
static void
run_case(Variant *variant, HaulField input)
{
	static const char padding_bytes[] = "\0\"9\n\xff, \\";
	ListCell *cell;

	padding_byte = padding_bytes[hash_bytes((const uint8 *) input.data, input.len) % 8];
	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		run_check(variant, input);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(case_memory);
		note_finding(variant, input);
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	SPI_rollback();

	foreach(cell, fenced_blocks)
		free(lfirst(cell));
	list_free(fenced_blocks);
	fenced_blocks = NIL;
	MemoryContextReset(case_memory);
}

static void
execute(const char *statement)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_execute(statement, false, 0);
	PopActiveSnapshot();
}

/* libFuzzer ends the process in good order on SIGUSR2, but only between cases. */
static void
heed_budget(void)
{
	static double reported = 0;
	double used = (double) clock() / CLOCKS_PER_SEC;

	if (used < Min(reported + 5, budget))
		return;
	reported = used;
	fprintf(stderr, "progress: %.0f s of CPU, %lld cases, %lld accepted, %d findings\n",
			used, (long long) cases, (long long) accepted, list_length(findings));
	if (used >= budget)
		raise(SIGUSR2);
}

static int
take_input(const uint8 *bytes, size_t size)
{
	struct itimerval limit = {.it_value.tv_sec = HANG_SECONDS};
	static TransactionId tidied_at = InvalidTransactionId;

	if (size < 2)
		return 0;
	setitimer(ITIMER_PROF, &limit, NULL);
	run_case(&variants[bytes[0] % nvariants],
			 (HaulField){(const char *) bytes, (int) size});

	/* Each load that is rolled back leaves a file, which later ones would all read. */
	if (cases % MAX_RUN_FILES == 0)
		rmtree("pg_haul_runs", false);
	if (ReadNextTransactionId() - tidied_at > XIDS_BETWEEN_TIDYING)
	{
		execute("SELECT tidy()");
		SPI_freetuptable(SPI_tuptable);
		SPI_commit();
		tidied_at = ReadNextTransactionId();
	}
	cases++;
	heed_budget();
	return 0;
}

/*
 * Data keeps its variant, and half the time its length, since little of a binary file
 * survives a change to that.  Files are also often cut short.
 */
size_t
LLVMFuzzerCustomMutator(uint8 *bytes, size_t size, size_t room, unsigned seed)
{
	uint32 dice = murmurhash32(seed);
	size_t len = size - 2;

	if (size <= 2 || dice % 64 == 0)
		return LLVMFuzzerMutate(bytes, size, room);
	if (dice >> 6 & 1)
		bytes[1] = dice >> 24;
	if (dice % 64 < 4)
		return size - 1 - (dice >> 8) % Min(len, dice >> 7 & 1 ? 16 : len);
	if (dice % 2 == 0)
		return 2 + LLVMFuzzerMutate(bytes + 2, len, Max(room, size) - 2);
	LLVMFuzzerMutate(bytes + 2, len, len);
	return size;
}

static void
report_hang(int signal_number)
{
	static const char message[] = "finding: a case hangs\n";

	(void) write(STDERR_FILENO, message, sizeof(message) - 1);
	abort();
}

static void
read_variants(const char *target)
{
	MemoryContext old_context;

	execute(psprintf("SELECT name, checker::oid, setting || '{}' FROM variants"
					 " WHERE target = %s ORDER BY number",
					 quote_literal_cstr(target)));
	old_context = MemoryContextSwitchTo(lasting_memory);
	nvariants = (int) SPI_processed;
	variants = palloc(nvariants * sizeof(Variant));
	for (int i = 0; i < nvariants; i++)
	{
		Datum values[3];
		bool nulls[3];

		heap_deform_tuple(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, values, nulls);
		variants[i].name = TextDatumGetCString(values[0]);
		fmgr_info(DatumGetObjectId(values[1]), &variants[i].check);
		variants[i].setting = datumCopy(values[2], false, -1);
	}
	MemoryContextSwitchTo(old_context);
}

PG_FUNCTION_INFO_V1(fuzz_run);

/* (target text, seconds integer, seed integer, results text, inputs text) */
Datum
fuzz_run(PG_FUNCTION_ARGS)
{
	char *target = text_to_cstring(PG_GETARG_TEXT_PP(0));
	char *directory = text_to_cstring(PG_GETARG_TEXT_PP(3));

	/* Steering by near misses in comparisons finds boundaries, but takes many cases. */
	bool is_quick = strcmp(target, "values") == 0 || strcmp(target, "changes") == 0;
	char *flags[] = {"fuzz",
					 psprintf("-seed=%d", PG_GETARG_INT32(2)),
					 psprintf("-dict=%s/dictionary", directory),
					 psprintf("-artifact_prefix=%s/findings/", directory),
					 "-max_len=4096",
					 "-len_control=100",
					 "-mutate_depth=3",
					 psprintf("-use_value_profile=%d", is_quick),
					 "-timeout=0",
					 "-report_slow_units=1000000",
					 "-rss_limit_mb=0",
					 "-reload=0",
					 "-print_funcs=0",
					 text_to_cstring(PG_GETARG_TEXT_PP(4))};
	char **argv = flags;
	int argc = lengthof(flags);

	results = directory;
	budget = PG_GETARG_INT32(1);
	lasting_memory = CurrentMemoryContext;
	case_memory = AllocSetContextCreate(lasting_memory, "case", ALLOCSET_DEFAULT_SIZES);

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	read_variants(target);
	SPI_commit();

	signal(SIGPROF, report_hang);
	signal(SIGUSR2, SIG_DFL);
	_exit(LLVMFuzzerRunDriver(&argc, &argv, take_input));
}

PG_FUNCTION_INFO_V1(fuzz_write_file);

/* (path text, contents bytea) */
Datum
fuzz_write_file(PG_FUNCTION_ARGS)
{
	fuzz_save(text_to_cstring(PG_GETARG_TEXT_PP(0)), "w",
			  haul_print_contents(PG_GETARG_DATUM(1)));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(fuzz_crc32c);

/* (data bytea) */
Datum
fuzz_crc32c(PG_FUNCTION_ARGS)
{
	HaulField data = haul_print_contents(PG_GETARG_DATUM(0));
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, data.data, data.len);
	FIN_CRC32C(checksum);
	PG_RETURN_INT64(checksum);
}
