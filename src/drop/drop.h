/*
 * drop.h
 *		See to what the server does not know of, when the extension or a database goes.
 */
#ifndef HAUL_DROP_H
#define HAUL_DROP_H

extern void haul_drop_install_hook(void);

#endif /* HAUL_DROP_H */
