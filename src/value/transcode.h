/*
 * transcode.h
 *		Bring text from the server's encoding into a file's.
 */
#ifndef HAUL_TRANSCODE_H
#define HAUL_TRANSCODE_H

#include "value/codec.h"
#include "value/encoding.h"

typedef struct HaulTranscoder HaulTranscoder;

/* "from" is an encoding of the server's.  Returns NULL if text stays as it is. */
extern HaulTranscoder *haul_transcoder_create(int from, const HaulEncoding *to);

/*
 * The result lasts until the next call, and never has a byte order mark.  It is an
 * error if the encoding lacks a character.  The transcoder may be NULL.
 */
extern HaulField haul_transcode(HaulTranscoder *transcoder, HaulField text);

/* What a file or a LOB in the encoding begins with, which is mostly nothing. */
extern HaulField haul_transcoder_mark(const HaulTranscoder *transcoder);

#endif /* HAUL_TRANSCODE_H */
