/*
 * recode.h
 *		Turn a stream of lines in an encoding that the server lacks into UTF-8.
 */
#ifndef HAUL_RECODE_H
#define HAUL_RECODE_H

#include "io/stream.h"
#include "value/encoding.h"

typedef struct HaulRecoder HaulRecoder;

extern HaulRecoder *haul_recoder_create(HaulStream *stream,
										const HaulEncoding *encoding,
										const char *label);

/* As haul_stream_read(). */
extern int haul_recoder_read(HaulRecoder *recoder, char *buffer, int size);

#endif /* HAUL_RECODE_H */
