/*
 * bundle.c
 *		Many queued changes of one transaction, packed into one value.
 *
 * The sender has to parse a change to check it, so it stores the result, and the worker
 * only copies that.  After the name of the database's encoding, each change has:
 *
 *		kind		1 byte
 *		number		8 bytes
 *		time		8 bytes
 *		shape		1 byte; for a new one, then 4 bytes of length and its description
 *		body		4 bytes of length, and the body
 *
 * Integers are in network order.  Bundles are dumped and outlast upgrades, and with
 * them the forms of a description and of a body.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"

#include "common/compat.h"
#include "feed/bundle.h"
#include "feed/stored.h"

/* So that its row fits a page. */
#define FULL_SIZE (BLCKSZ - 128)

#define FIXED_SIZE (2 * sizeof(uint8) + 2 * sizeof(int64) + 2 * sizeof(int32))

void
haul_bundle_reset(HaulBundle *bundle)
{
	const char *encoding = GetDatabaseEncodingName();

	resetStringInfo(&bundle->bytes);
	appendStringInfoSpaces(&bundle->bytes, VARHDRSZ);
	appendBinaryStringInfo(&bundle->bytes, encoding, (int) strlen(encoding) + 1);
	bundle->nchanges = bundle->nshapes = 0;
}

bool
haul_bundle_has_room(const HaulBundle *bundle, const HaulEvent *event)
{
	return bundle->nchanges == 0 ||
		   (bundle->nshapes < HAUL_MAX_BUNDLE_SHAPES &&
			FIXED_SIZE + bundle->bytes.len + event->description.len + event->body.len <=
				FULL_SIZE);
}

static int
find_shape(const HaulBundle *bundle, const StringInfoData *description)
{
	int i = 0;

	while (i < bundle->nshapes && (bundle->shapes[i].len != description->len ||
								   memcmp(bundle->bytes.data + bundle->shapes[i].start,
										  description->data, description->len) != 0))
		i++;
	return i;
}

static void
add_counted(StringInfo out, const StringInfoData *bytes)
{
	pq_sendint32(out, bytes->len);
	appendBinaryStringInfoNT(out, bytes->data, bytes->len);
}

void
haul_bundle_add(HaulBundle *bundle, const HaulEvent *event)
{
	StringInfo out = &bundle->bytes;
	int shape = find_shape(bundle, &event->description);

	enlargeStringInfo(out, FIXED_SIZE);
	pq_writeint8(out, event->entry.kind);
	pq_writeint64(out, event->entry.number);
	pq_writeint64(out, event->entry.time);
	pq_writeint8(out, shape);
	if (shape == bundle->nshapes)
	{
		add_counted(out, &event->description);
		bundle->shapes[shape].start = out->len - event->description.len;
		bundle->shapes[shape].len = event->description.len;
		bundle->nshapes++;
	}
	add_counted(out, &event->body);
	bundle->nchanges++;
}

bytea *
haul_bundle_value(HaulBundle *bundle)
{
	SET_VARSIZE(bundle->bytes.data, bundle->bytes.len);
	return (bytea *) bundle->bytes.data;
}

static void
report_damage(void)
{
	ereport(ERROR, (errcode(ERRCODE_PROTOCOL_VIOLATION), errmsg("invalid bundle")));
}

void
haul_bundle_begin_read(HaulBundleReader *reader, bytea *value, int nchanges,
					   HaulShapes *shapes)
{
	StringInfo in = &reader->in;

	*in = (StringInfoData){VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value)};
	reader->encoding = pg_char_to_encoding(haul_stored_string(in));
	if (!PG_VALID_BE_ENCODING(reader->encoding) || nchanges < 1)
		report_damage();
	reader->nleft = nchanges;
	reader->shapes = shapes;
	reader->nshapes = 0;
}

static StringInfoData
read_counted(StringInfo in)
{
	int len = (int) pq_getmsgint(in, sizeof(int32));

	return (StringInfoData){unconstify(char *, pq_getmsgbytes(in, len)), len};
}

/* Could haul.enqueue have made it?  Only other sources give OIDs, which are trusted. */
static bool
is_of_sent_change(const HaulShape *shape)
{
	const HaulShapeTraits *traits = &shape->traits;

	for (int i = 0; i < shape->ncolumns; i++)
	{
		if (OidIsValid(shape->columns[i].type))
			return false;
	}
	return shape->ncolumns <= HAUL_MAX_SOURCE_COLUMNS && !OidIsValid(traits->source) &&
		   traits->spelling == HAUL_SPELLING_JSON && !traits->is_complete &&
		   !traits->identity_is_row && !traits->identity_is_padded;
}

static int
read_shape(HaulBundleReader *reader)
{
	int shape = pq_getmsgbyte(&reader->in);

	if (shape > reader->nshapes || shape >= HAUL_MAX_BUNDLE_SHAPES)
		report_damage();
	if (shape == reader->nshapes)
	{
		StringInfoData description = read_counted(&reader->in);
		const HaulShape *added = haul_shapes_add(reader->shapes, &description);

		if (!is_of_sent_change(added))
			report_damage();
		reader->shape_numbers[reader->nshapes++] = added->number;
	}
	return reader->shape_numbers[shape];
}

const char *
haul_bundle_read(HaulBundleReader *reader, HaulEntry *entry)
{
	StringInfo in = &reader->in;
	StringInfoData body;

	if ((in->cursor == in->len) != (reader->nleft == 0))
		report_damage();
	if (reader->nleft-- == 0)
		return NULL;

	*entry = (HaulEntry){.kind = (char) pq_getmsgbyte(in)};
	if (entry->kind == '\0' || strchr(HAUL_CHANGE_KINDS, entry->kind) == NULL)
		report_damage();
	entry->number = pq_getmsgint64(in);
	entry->time = pq_getmsgint64(in);
	if (entry->number < 1 || !IS_VALID_TIMESTAMP(entry->time))
		report_damage();
	entry->shape = read_shape(reader);
	body = read_counted(in);
	entry->body_len = body.len;
	return body.data;
}
