/*
 * skips.c
 *		The changes that a feed is not to apply: those that a user has skipped, and
 *		those that helpers had applied when their worker failed.
 */
#include "postgres.h"

#include "common/bits.h"
#include "common/compat.h"
#include "feed/skips.h"
#include "feed/status.h"

struct HaulSkips
{
	const HaulFeed *feed;
	const HaulBacklog *backlog;
	List *requests; /* HaulUnimported */
	List *shares;
};

HaulSkips *
haul_skips_load(const HaulFeed *feed, const HaulBacklog *backlog)
{
	HaulSkips *skips = palloc(sizeof(HaulSkips));

	*skips = (HaulSkips){feed, backlog,
						 haul_status_list_unimported(feed->id, HAUL_UNIMPORTED_TO_SKIP),
						 haul_own_list(&haul_feed_shares, feed->id)};
	return skips;
}

bool
haul_skips_any(const HaulSkips *skips)
{
	return skips->requests != NIL || skips->shares != NIL;
}

static int64
count_bits(const HaulFeedShare *share)
{
	return (int64) VARSIZE_ANY_EXHDR(share->applied) * BITS_PER_BYTE;
}

static bool
has_bit(const HaulFeedShare *share, int64 bit)
{
	return bit >= 0 && bit < count_bits(share) &&
		   haul_bit_is_set(VARDATA_ANY(share->applied), bit);
}

bool
haul_skips_was_applied(const HaulSkips *skips, const HaulEntry *entry)
{
	ListCell *cell;

	foreach(cell, skips->shares)
	{
		const HaulFeedShare *share = lfirst(cell);

		if (has_bit(share, entry->number - share->first_number))
			return true;
	}
	return false;
}

/* Not by its number alone, since files may have been mended or added. */
static bool
is_for(const HaulSkips *skips, const HaulUnimported *request, const HaulEntry *entry)
{
	return request->number == entry->number && request->place == entry->place &&
		   (request->file == NULL ||
			strcmp(request->file, haul_backlog_file(skips->backlog, entry)) == 0);
}

bool
haul_skips_take(HaulSkips *skips, const HaulEntry *entry, bool *whole_transaction)
{
	ListCell *cell;

	foreach(cell, skips->requests)
	{
		HaulUnimported *row = lfirst(cell);

		if (!is_for(skips, row, entry))
			continue;

		*whole_transaction = row->whole_transaction;
		row = haul_status_find_unimported(skips->feed->id, row->id);
		row->status = HAUL_UNIMPORTED_SKIPPED;
		haul_own_replace(&haul_feed_unimported, row);
		return true;
	}
	return false;
}

/* A queue's changes are not applied in the order of their numbers. */
static int64
count_passed(const HaulFeed *feed, const HaulFeedProgress *progress)
{
	HaulQueuedChanges first;
	HaulOwnScan *scan;
	bool found;

	if (!haul_feed_is_queue(feed))
		return progress->changes_read;

	scan = haul_own_begin_scan(&haul_feed_queue, 1);
	haul_own_seek(scan, &feed->id);
	found = haul_own_next(scan, &first, HAUL_QUEUE_KEY_COLUMNS);
	haul_own_end_scan(scan);
	return found ? first.sender - 1 : PG_INT64_MAX;
}

void
haul_skips_tidy(const HaulFeed *feed, HaulFeedProgress *progress, bool has_passed_all)
{
	int64 passed = has_passed_all ? PG_INT64_MAX : count_passed(feed, progress);
	ListCell *cell;

	foreach(cell, haul_own_list(&haul_feed_shares, progress->feed))
	{
		HaulFeedShare *share = lfirst(cell);
		int64 last = count_bits(share) - 1;

		while (last > 0 && !has_bit(share, last))
			last--;
		if (share->first_number + last > passed)
			continue;

		progress->counts.inserts += share->counts.inserts;
		progress->counts.updates += share->counts.updates;
		progress->counts.deletes += share->counts.deletes;
		progress->counts.filtered += share->counts.filtered;
		haul_own_delete(&haul_feed_shares, share);
	}
}

bool
haul_skips_allows(const HaulFeed *feed, const ErrorData *error)
{
	const char *state = unpack_sql_state(error->sqlerrcode);
	ListCell *cell;

	/* As in PL/pgSQL, a code that ends in zeros stands for its class. */
	foreach(cell, feed->skip_sqlstates)
	{
		const char *listed = lfirst(cell);

		if (strncmp(listed, state, strcmp(listed + 2, "000") == 0 ? 2 : 5) == 0)
			return true;
	}
	return false;
}
