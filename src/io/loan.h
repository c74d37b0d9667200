/*
 * loan.h
 *		End a copy on a borrowed connection before its owner rolls back.
 */
#ifndef HAUL_LOAN_H
#define HAUL_LOAN_H

#include "libpq-fe.h"

/* These go around each copy, in one subtransaction. */
extern void haul_loan_begin(PGconn *connection);
extern void haul_loan_end(PGconn *connection);

/* Asks the other server to give up what it is running. */
extern void haul_loan_cancel(PGconn *connection);

#endif /* HAUL_LOAN_H */
