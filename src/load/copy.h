/*
 * copy.h
 *		Run COPY ... FROM ... (haul, ...) as a load.
 */
#ifndef HAUL_COPY_H
#define HAUL_COPY_H

extern void haul_copy_install_hook(void);

#endif /* HAUL_COPY_H */
