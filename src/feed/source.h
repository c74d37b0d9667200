/*
 * source.h
 *		Where a feed's changes come from: a publication, a directory or a queue.
 *
 * A source lives in its memory context, and is closed with it.  Its functions are
 * called in one that is soon reset, and outside any transaction but for "save".
 */
#ifndef HAUL_FEED_SOURCE_H
#define HAUL_FEED_SOURCE_H

#include "feed/backlog.h"
#include "feed/setup.h"

typedef struct HaulFeedSource HaulFeedSource;

struct HaulFeedSource
{
	/* Adds to the backlog, and returns true if it has more at hand. */
	bool (*read)(HaulFeedSource *source);

	/* Until there may be more, the latch is set, or a second has passed. */
	void (*wait)(HaulFeedSource *source);

	/*
	 * Notes how much has been sent by now, and sets is_before_mark until that is read.
	 */
	void (*set_mark)(HaulFeedSource *source);
	bool is_before_mark;

	/* If set, called in each transaction that stores the progress, and after it. */
	void (*save)(HaulFeedSource *source, const HaulFeedProgress *progress);
	void (*confirm)(HaulFeedSource *source);

	/* May it have changes from before it was opened that it has not given yet? */
	bool is_starting;

	/* Would it be better opened anew, once the backlog is applied? */
	bool wants_reopening;

	HaulSetup *setup;
	HaulFeedProgress *progress; /* as last committed */
	HaulBacklog *backlog;
	MemoryContext memory;
};

/* These take a source that has only its last four members. */
extern HaulFeedSource *haul_publication_open(const HaulFeedSource *base);
extern HaulFeedSource *haul_directory_open(const HaulFeedSource *base);
extern HaulFeedSource *haul_queue_open(const HaulFeedSource *base);

#endif /* HAUL_FEED_SOURCE_H */
