/*
 * pipeline.c
 *		Deliver the input in order, read and parsed by helpers where that pays.
 *
 * Helpers run ahead of the caller, and so may use a plan that a later file's
 * header turns out to replace.  Each chunk therefore says which plan it was built
 * by, and the caller builds it again if that is not the current one.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/spin.h"
#include "utils/memutils.h"

#include "load/pipeline.h"
#include "load/portion.h"
#include "parallel/helpers.h"
#include "parallel/ring.h"
#include "value/codec.h"

/* What a byte of input stands for if it names LOB files, whose sizes are not known. */
#define LOB_INPUT_WEIGHT 4096

typedef struct Chunk
{
	HaulSpan span;		 /* its text.data means nothing here */
	bool is_piece;		 /* of a span that one chunk cannot hold? */
	bool continues;		 /* is there another piece? */
	uint32 plan_version; /* that made the batch; 0 if none has */
	char text[HAUL_MAX_CHUNK_SIZE + HAUL_TEXT_PADDING];
} Chunk;

/* The ring follows, and then any for LOB files. */
typedef struct Shared
{
	slock_t lock;
	uint32 plan_version;
	dsm_handle plan_segment;  /* holds the version again, and the archived plan */
	dsm_handle batch_segment; /* a batch for each slot; set before any plan */
	Size lob_ring_offset;
} Shared;

#define RING_OFFSET CACHELINEALIGN(sizeof(Shared))

/* What each process needs to do its part. */
typedef struct Worker
{
	Shared *shared;
	HaulRing *ring;
	dsm_segment *batch_segment; /* NULL in a helper that cannot build */

	HaulReader *reader;	  /* NULL unless this process reads */
	HaulPortion *portion; /* in its place, for a job that commits as it goes */
	HaulSpan unsent;	  /* what is left of the last span it read */

	HaulBuilder *builder;
	uint32 plan_version;
	HaulLobs *lobs; /* or NULL */
} Worker;

struct HaulPipeline
{
	HaulReaderConfig config;
	HaulSources *sources;
	MemoryContext memory;
	Worker self;
	HaulPlan *plan;

	int max_helpers;
	bool tried_helpers;
	HaulHelpers *helpers; /* NULL while the caller works alone */
	dsm_segment *plan_segment;

	int64 bytes_delivered;
	bool holds_chunk;
	StringInfoData joined; /* the pieces of a long span */
};

static bool
read_span(Worker *worker, HaulSpan *span)
{
	return worker->portion != NULL ? haul_portion_next(worker->portion, span) :
									 haul_reader_next(worker->reader, span);
}

/* Puts the next span, or a piece of it, in the ring; false if there is no room. */
static bool
read_chunk(Worker *worker)
{
	bool reads = worker->reader != NULL || worker->portion != NULL;
	Chunk *chunk = reads ? haul_ring_free_slot(worker->ring) : NULL;
	HaulText *text = &worker->unsent.text;

	if (chunk == NULL)
		return false;

	chunk->is_piece = text->len > 0;
	if (!chunk->is_piece && !read_span(worker, &worker->unsent))
	{
		haul_ring_end_input(worker->ring);
		return true;
	}

	chunk->span = worker->unsent;
	chunk->span.text.len = Min(text->len, HAUL_MAX_CHUNK_SIZE);
	memcpy(chunk->text, text->data, chunk->span.text.len);
	text->data += chunk->span.text.len;
	text->len -= chunk->span.text.len;

	chunk->continues = text->len > 0;
	chunk->is_piece |= chunk->continues;
	chunk->plan_version = 0;
	haul_ring_publish(worker->ring);
	return true;
}

static HaulBatch *
batch_of(const Worker *worker, const Chunk *chunk)
{
	return (HaulBatch *) dsm_segment_address(worker->batch_segment) +
		   haul_ring_slot_number(worker->ring, chunk);
}

/* Builds the rows of the first chunk that waits; false if none does. */
static bool
build_chunk(Worker *worker)
{
	Chunk *chunk = haul_ring_claim(worker->ring);

	if (chunk == NULL)
		return false;

	if (worker->builder != NULL && chunk->span.kind == HAUL_SPAN_RECORDS &&
		!chunk->is_piece)
	{
		HaulText text = chunk->span.text;

		text.data = chunk->text;
		haul_builder_run(worker->builder, &text, batch_of(worker, chunk));
		chunk->plan_version = worker->plan_version;
	}
	haul_ring_complete(worker->ring, chunk);
	return true;
}

static void
archive_arguments(HaulArchive *archive, HaulReaderConfig *config, HaulSources *sources,
				  HaulLobs **lobs)
{
	haul_reader_archive_config(archive, config);
	haul_sources_archive(archive, sources);
	haul_lobs_archive(archive, lobs);
}

static void *
lob_ring(Shared *shared)
{
	return (char *) shared + shared->lob_ring_offset;
}

/* A helper's side */

/* If a segment is gone, the caller is about to name another, or to close the ring. */
static void
fetch_plan_if_new(Worker *worker, MemoryContext plan_memory)
{
	Shared latest;
	dsm_segment *segment;
	HaulArchive archive;
	uint32 version = 0;

	SpinLockAcquire(&worker->shared->lock);
	latest.plan_version = worker->shared->plan_version;
	latest.plan_segment = worker->shared->plan_segment;
	latest.batch_segment = worker->shared->batch_segment;
	SpinLockRelease(&worker->shared->lock);

	if (latest.plan_version == worker->plan_version)
		return;
	if (worker->batch_segment == NULL)
		worker->batch_segment = dsm_attach(latest.batch_segment);
	if (worker->batch_segment == NULL ||
		(segment = dsm_attach(latest.plan_segment)) == NULL)
		return;

	haul_archive_begin_read(&archive, dsm_segment_address(segment));
	haul_archive_bytes(&archive, &version, sizeof(version));
	if (version == latest.plan_version)
	{
		MemoryContext old_context = MemoryContextSwitchTo(plan_memory);
		HaulPlan *plan;

		MemoryContextReset(plan_memory);
		plan = palloc(sizeof(HaulPlan));
		haul_plan_archive(&archive, plan);
		worker->builder = haul_builder_create(plan);
		worker->plan_version = version;
		MemoryContextSwitchTo(old_context);
	}
	dsm_detach(segment);
}

/* The last process to do so frees them, which the caller can do while helpers exit. */
static void
detach_batches(Worker *worker)
{
	if (worker->batch_segment != NULL)
		dsm_detach(worker->batch_segment);
	worker->batch_segment = NULL;
}

static bool
help(void *shared, HaulArchive *arguments, int number)
{
	Worker worker = {shared, (HaulRing *) ((char *) shared + RING_OFFSET)};
	MemoryContext plan_memory = AllocSetContextCreate(
		CurrentMemoryContext, "pg_haul plan", ALLOCSET_DEFAULT_SIZES);
	HaulReaderConfig config;
	HaulSources sources;

	archive_arguments(arguments, &config, &sources, &worker.lobs);
	if (number == 0 && sources.all_files)
		worker.reader = haul_reader_create(&config, &sources);

	while (!haul_ring_is_closed(worker.ring))
	{
		CHECK_FOR_INTERRUPTS();
		fetch_plan_if_new(&worker, plan_memory);
		if (read_chunk(&worker) || (worker.builder != NULL && build_chunk(&worker)) ||
			(worker.lobs != NULL && haul_lobs_work(worker.lobs, lob_ring(shared))))
			continue;
		if (haul_ring_is_all_claimed(worker.ring))
			detach_batches(&worker);
		haul_ring_wait(worker.ring);
	}
	detach_batches(&worker);
	haul_ring_wake(worker.ring);
	return haul_ring_is_drained(worker.ring);
}

extern PGDLLEXPORT void haul_load_helper_main(Datum argument);

void
haul_load_helper_main(Datum argument)
{
	haul_helper_main(argument, help);
}

/* The caller's side */

static void
publish_plan(HaulPipeline *pipeline)
{
	Shared *shared = pipeline->self.shared;
	HaulArchive archive;
	dsm_segment *segment;

	haul_archive_begin_write(&archive);
	haul_archive_bytes(&archive, &pipeline->self.plan_version, sizeof(uint32));
	haul_plan_archive(&archive, pipeline->plan);
	segment = dsm_create(archive.written.len, 0);
	memcpy(dsm_segment_address(segment), archive.written.data, archive.written.len);
	pfree(archive.written.data);

	SpinLockAcquire(&shared->lock);
	shared->plan_version = pipeline->self.plan_version;
	shared->plan_segment = dsm_segment_handle(segment);
	SpinLockRelease(&shared->lock);
	haul_ring_wake(pipeline->self.ring);

	if (pipeline->plan_segment != NULL)
		dsm_detach(pipeline->plan_segment);
	pipeline->plan_segment = segment;
}

/* The size of a stream may be known only as it is read. */
static int64
expected_size(const HaulPipeline *pipeline)
{
	const HaulPortion *portion = pipeline->self.portion;

	if (pipeline->sources->all_files)
		return pipeline->sources->total_size;
	return Max(pipeline->bytes_delivered, portion != NULL ?
											  haul_portion_expected_size(portion) :
											  pipeline->sources->total_size);
}

static bool
helpers_would_pay(const HaulPipeline *pipeline)
{
	int weight = pipeline->self.lobs != NULL ? LOB_INPUT_WEIGHT : 1;

	return !pipeline->tried_helpers && pipeline->max_helpers > 0 &&
		   expected_size(pipeline) >= (int64) haul_min_parallel_input * 1024 / weight;
}

static void
start_helpers(HaulPipeline *pipeline)
{
	MemoryContext old_context = MemoryContextSwitchTo(pipeline->memory);
	int nslots = haul_ring_slots_for(pipeline->max_helpers + 1);
	Worker *self = &pipeline->self;
	int lob_slots = self->lobs != NULL ? nslots : 0;
	int text_slots = nslots - lob_slots / 2;
	Size lob_ring_offset = RING_OFFSET + haul_ring_size(text_slots, sizeof(Chunk));
	HaulArchive arguments;
	HaulHelpers *helpers;

	pipeline->tried_helpers = true;
	haul_archive_begin_write(&arguments);
	archive_arguments(&arguments, &pipeline->config, pipeline->sources, &self->lobs);
	helpers = haul_helpers_create(
		lob_ring_offset + haul_ring_size(lob_slots, haul_lobs_slot_size()), &arguments);

	if (helpers != NULL)
	{
		self->shared = helpers->shared;
		*self->shared = (Shared){.lob_ring_offset = lob_ring_offset};
		SpinLockInit(&self->shared->lock);
		self->ring = haul_ring_init((char *) helpers->shared + RING_OFFSET, text_slots,
									sizeof(Chunk));
		haul_ring_init(lob_ring(self->shared), lob_slots, haul_lobs_slot_size());
		haul_ring_close_on_detach(self->ring, helpers->segment);

		if (haul_helpers_launch(helpers, "haul_load_helper_main",
								pipeline->max_helpers) > 0)
			pipeline->helpers = helpers;
		else
			haul_helpers_finish(helpers);
	}

	/* Reserving this much takes as long as the helpers do to start. */
	if (pipeline->helpers != NULL)
	{
		self->batch_segment = dsm_create(text_slots * sizeof(HaulBatch), 0);
		self->shared->batch_segment = dsm_segment_handle(self->batch_segment);
	}
	if (pipeline->helpers != NULL && self->lobs != NULL)
		haul_lobs_set_ring(self->lobs, lob_ring(self->shared), self->ring, helpers);
	if (pipeline->helpers != NULL && pipeline->plan != NULL)
		publish_plan(pipeline);
	MemoryContextSwitchTo(old_context);
}

HaulPipeline *
haul_pipeline_create(const HaulReaderConfig *config, HaulSources *sources,
					 HaulLobs *lobs, int max_helpers)
{
	HaulPipeline *pipeline = palloc0(sizeof(HaulPipeline));

	pipeline->config = *config;
	pipeline->sources = sources;
	pipeline->memory = CurrentMemoryContext;
	pipeline->self.lobs = lobs;
	pipeline->max_helpers = max_helpers;
	initStringInfo(&pipeline->joined);

	/* The caller reads a portion as it does a pipe. */
	if ((pipeline->self.portion = haul_portion_offered()) != NULL)
	{
		haul_portion_begin(pipeline->self.portion, &pipeline->config, sources);
		sources->all_files = false;
		return pipeline;
	}

	if (helpers_would_pay(pipeline))
		start_helpers(pipeline);
	if (pipeline->helpers == NULL || !sources->all_files)
		pipeline->self.reader = haul_reader_create(config, sources);
	return pipeline;
}

void
haul_pipeline_set_plan(HaulPipeline *pipeline, HaulPlan *plan, HaulBuilder *builder)
{
	pipeline->plan = plan;
	pipeline->self.builder = builder;
	pipeline->self.plan_version++;
	if (pipeline->helpers != NULL)
		publish_plan(pipeline);
}

/* Gives back the last chunk, and returns the next or NULL. */
static Chunk *
next_chunk(HaulPipeline *pipeline)
{
	Worker *self = &pipeline->self;

	if (pipeline->holds_chunk)
		haul_ring_release(self->ring);

	for (;;)
	{
		Chunk *chunk;

		CHECK_FOR_INTERRUPTS();
		haul_helpers_check(pipeline->helpers);

		/* One in for each one out, or the helpers would run dry. */
		read_chunk(self);
		chunk = haul_ring_oldest_if_done(self->ring);
		pipeline->holds_chunk = chunk != NULL;
		if (chunk != NULL || haul_ring_is_drained(self->ring))
			return chunk;

		if (!read_chunk(self) && !build_chunk(self))
			haul_ring_wait(self->ring);
	}
}

static void
join_pieces(HaulPipeline *pipeline, Chunk *chunk, HaulText *text)
{
	StringInfo joined = &pipeline->joined;

	for (resetStringInfo(joined);; chunk = next_chunk(pipeline))
	{
		enlargeStringInfo(joined, chunk->span.text.len + HAUL_TEXT_PADDING);
		appendBinaryStringInfo(joined, chunk->text, chunk->span.text.len);
		if (!chunk->continues)
			break;
	}
	text->data = joined->data;
	text->len = joined->len;
}

bool
haul_pipeline_next(HaulPipeline *pipeline, HaulSpan *span, HaulBatch **batch)
{
	Chunk *chunk;

	*batch = NULL;
	if (pipeline->helpers == NULL)
	{
		bool found = read_span(&pipeline->self, span);

		/* At once, since this span may name all the LOB files that there are. */
		pipeline->bytes_delivered += span->text.len;
		if (found && helpers_would_pay(pipeline))
			start_helpers(pipeline);
		return found;
	}

	chunk = next_chunk(pipeline);
	if (chunk == NULL)
		return false;

	*span = chunk->span;
	span->text.data = chunk->text;
	if (chunk->is_piece)
		join_pieces(pipeline, chunk, &span->text);
	else if (chunk->plan_version != 0 &&
			 chunk->plan_version == pipeline->self.plan_version)
		*batch = batch_of(&pipeline->self, chunk);
	return true;
}

int
haul_pipeline_finish(HaulPipeline *pipeline, int *missing)
{
	int count = pipeline->helpers != NULL ? list_length(pipeline->helpers->handles) : 0;

	*missing = pipeline->tried_helpers ? pipeline->max_helpers - count : 0;
	if (pipeline->plan_segment != NULL)
		dsm_detach(pipeline->plan_segment);
	if (pipeline->helpers != NULL)
	{
		haul_ring_close(pipeline->self.ring);
		detach_batches(&pipeline->self);
		haul_helpers_finish(pipeline->helpers);
	}
	return count;
}
