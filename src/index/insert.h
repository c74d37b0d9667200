/*
 * insert.h
 *		Add sorted keys to a B-tree that others are using.
 */
#ifndef HAUL_INSERT_H
#define HAUL_INSERT_H

#include "index/sorter.h"

extern void haul_insert_keys(const HaulBtree *btree, HaulMerge *keys);

/* Those of a sorter, which is left empty. */
extern void haul_insert_held_keys(HaulSorter *sorter);

#endif /* HAUL_INSERT_H */
