// Where a table picks among pieces that are smaller than a cache line, a move is only fast if neighbouring
// lanes take neighbouring entries, and those are neighbours in memory. They often are: a prefill fills the
// slots of a page in order. So such a table is planned as if its entries came in aligned runs, each a *page*,
// and its axis is split to match. The kernel still looks up every entry, and is right for any table.
#ifndef WEFT_JIT_NEST_TABLES_H
#define WEFT_JIT_NEST_TABLES_H

#include "jit/nest/nest.h"

// Sets the nest's `page` if it has such a table.
void nest_follow_pages(Nest *nest);

#endif
