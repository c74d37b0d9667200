/*
 * writer.h
 *		The writer for the keyed modes of a load.
 */
#ifndef HAUL_KEYED_WRITER_H
#define HAUL_KEYED_WRITER_H

#include "store/shaping.h"
#include "store/writer.h"

/* It takes work rows.  With "staging", it changes nothing until it is finished. */
extern HaulWriter *haul_keyed_writer_create(const HaulWriterConfig *config,
											const HaulShaping *shaping, bool staging);

#endif /* HAUL_KEYED_WRITER_H */
