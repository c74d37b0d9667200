/*
 * sent.c
 *		Native parsers for interval and inet, as their send functions make them.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "utils/inet.h"
#include "utils/timestamp.h"

#include "value/parsers.h"

#define IPV4_SIZE 4

/* Microseconds, days and months.  A typmod could round them. */
HAUL_PARSER(haul_parse_sent_interval)
{
	Interval *interval;

	if (len != sizeof(Interval) || codec->typmod >= 0)
		return NULL;

	interval = (Interval *) haul_align(out, ALIGNOF_DOUBLE);
	*interval = (Interval){
		(int64) haul_sent_number(text, sizeof(int64)),
		(int32) haul_sent_number(text + sizeof(int64), sizeof(int32)),
		(int32) haul_sent_number(text + sizeof(int64) + sizeof(int32), sizeof(int32))};
	*value = IntervalPGetDatum(interval);
	return (char *) (interval + 1);
}

/* The family, the mask's bits, a flag that is not used, the size, and the address. */
HAUL_PARSER(haul_parse_sent_inet)
{
	const int header_size = 4;

	if (len != header_size + IPV4_SIZE || text[0] != PGSQL_AF_INET ||
		(uint8) text[1] > IPV4_SIZE * BITS_PER_BYTE || text[3] != IPV4_SIZE)
		return NULL;

	out = haul_begin_varlena(codec, out, offsetof(inet_struct, ipaddr) + IPV4_SIZE,
							 value);
	*out++ = text[0];
	*out++ = text[1];
	memcpy(out, text + header_size, IPV4_SIZE);
	return out + IPV4_SIZE;
}
