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

/* "alternative" is a hint of what needs no such right, or NULL. */
extern void haul_rights_check_write(const char *path, const char *alternative);
extern void haul_rights_check_program(Oid role);

#endif /* HAUL_RIGHTS_H */
