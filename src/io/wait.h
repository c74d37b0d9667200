/*
 * wait.h
 *		Wait in a way that a cancel can end.
 */
#ifndef HAUL_WAIT_H
#define HAUL_WAIT_H

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/wait_event.h"

/* "event" is WL_SOCKET_READABLE or WL_SOCKET_WRITEABLE. */
static inline void
haul_wait_until(pgsocket descriptor, int event, uint32 wait_event)
{
	for (;;)
	{
		int events =
			WaitLatchOrSocket(MyLatch, WL_LATCH_SET | event | WL_EXIT_ON_PM_DEATH,
							  descriptor, -1, wait_event);

		if (events & WL_LATCH_SET)
			ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (events & event)
			return;
	}
}

static inline void
haul_wait_for_latch(long milliseconds, uint32 wait_event)
{
	WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
			  wait_event);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

#endif /* HAUL_WAIT_H */
