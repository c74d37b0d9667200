/*
 * amqp_message.h
 *		Find the id and the body of an AMQP 1.0 message.
 */
#ifndef HAUL_AMQP_MESSAGE_H
#define HAUL_AMQP_MESSAGE_H

#include "lib/stringinfo.h"

typedef struct HaulMessage
{
	char *id; /* in ASCII, or NULL */
	StringInfoData body;
	int nsections; /* that the body came in */
} HaulMessage;

/* "queue" is for errors. */
extern HaulMessage *haul_amqp_message_read(const char *encoded, Size size,
										   const char *queue);

#endif /* HAUL_AMQP_MESSAGE_H */
