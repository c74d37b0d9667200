/*
 * rights.h
 *		Who may use the server's files and programs: those whom COPY allows.
 */
#ifndef HAUL_RIGHTS_H
#define HAUL_RIGHTS_H

extern void haul_rights_check_read(void);
extern void haul_rights_check_write(const char *path);
extern void haul_rights_check_program(void);

#endif /* HAUL_RIGHTS_H */
