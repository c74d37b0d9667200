/*
 * amqp.h
 *		Receive messages by AMQP 1.0.
 *
 * A connection that has worked once is made again whenever it is lost.  The broker then
 * sends again all that had not been accepted.
 */
#ifndef HAUL_AMQP_H
#define HAUL_AMQP_H

#include "datatype/timestamp.h"

#include "job/amqp_message.h"
#include "job/broker.h"

typedef struct HaulAmqp HaulAmqp;

/* At most "window" are unaccepted at a time.  It lasts as long as the process. */
extern HaulAmqp *haul_amqp_open(const HaulBroker *broker, const char *address,
								int window);

/* NULL if none has come by then. */
extern HaulMessage *haul_amqp_receive(HaulAmqp *amqp, TimestampTz deadline);

/* All that have been received. */
extern void haul_amqp_accept(HaulAmqp *amqp);

/* It is an error if the connection is lost, since messages may be waiting. */
extern void haul_amqp_close(HaulAmqp *amqp);

#endif /* HAUL_AMQP_H */
