/*
 * messages.c
 *		Check that an AMQP message is read within its bytes, and gives a printable id.
 */
#include "postgres.h"

#include "fuzz/harness.h"
#include "job/amqp_message.h"
#include "value/print.h"

typedef struct Reading
{
	HaulField encoded;
	const HaulMessage *message;
} Reading;

static void
read_message(void *argument)
{
	Reading *reading = argument;
	int len = reading->encoded.len;

	reading->message = haul_amqp_message_read(
		fuzz_fenced_copy(reading->encoded.data, len, 0), len, "q");
}

PG_FUNCTION_INFO_V1(fuzz_message);

Datum
fuzz_message(PG_FUNCTION_ARGS)
{
	Reading reading = {FUZZ_DATA()};

	if (!fuzz_attempt(read_message, &reading))
		PG_RETURN_BOOL(false);
	for (const char *c = reading.message->id; c != NULL && *c != '\0'; c++)
	{
		if (*c < ' ' || *c > '~')
			elog(ERROR, "an id is not printable");
	}
	PG_RETURN_BOOL(true);
}
