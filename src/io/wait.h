/*
 * wait.h
 *		Wait for a descriptor in a way that a cancel can end.
 */
#ifndef HAUL_WAIT_H
#define HAUL_WAIT_H

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/wait_event.h"

static inline void
haul_wait_until_readable(pgsocket descriptor, uint32 wait_event)
{
	for (;;)
	{
		int events = WaitLatchOrSocket(
			MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH,
			descriptor, -1, wait_event);

		if (events & WL_LATCH_SET)
			ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (events & WL_SOCKET_READABLE)
			return;
	}
}

#endif /* HAUL_WAIT_H */
