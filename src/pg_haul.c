/*
 * pg_haul.c
 *		What the server looks for when it loads the library.
 */
#include "postgres.h"

#include "fmgr.h"

#include "common/settings.h"
#include "drop/drop.h"
#include "feed/launch.h"
#include "load/copy.h"
#include "shard/commit.h"
#include "shard/watch.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	haul_settings_define();
	haul_commit_install_hook(); /* first, so that it sees no COPY that is a load */
	haul_copy_install_hook();
	haul_drop_install_hook();
	haul_watch_install_hook();
	haul_launch_register();
}
