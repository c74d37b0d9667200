/*
 * rights.h
 *		Who may use the server's files and programs: those whom COPY allows.
 */
#ifndef HAUL_RIGHTS_H
#define HAUL_RIGHTS_H

extern bool haul_rights_may_read(Oid role);
extern void haul_rights_check_read(Oid role);

/* The same for the current user, where stdin could take the file's place. */
extern void haul_rights_check_load(void);

extern void haul_rights_check_write(const char *path);
extern void haul_rights_check_program(Oid role);

#endif /* HAUL_RIGHTS_H */
