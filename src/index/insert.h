/*
 * insert.h
 *		Add sorted keys to a B-tree that others are using.
 */
#ifndef HAUL_INSERT_H
#define HAUL_INSERT_H

#include "index/merge.h"

extern void haul_insert_keys(const HaulBtree *btree, HaulMerge *keys);

#endif /* HAUL_INSERT_H */
