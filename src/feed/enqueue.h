/*
 * enqueue.h
 *		The SQL function haul.enqueue().
 */
#ifndef HAUL_ENQUEUE_H
#define HAUL_ENQUEUE_H

/* For a transaction that drops a feed or the extension, and may have sent changes. */
extern void haul_enqueue_forget(void);

#endif /* HAUL_ENQUEUE_H */
