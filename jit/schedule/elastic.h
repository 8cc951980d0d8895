// The elastic route: a tile through shared memory, like a staged plan's, but with its shape given at launch
// (box.h). It is never the fastest, and has no cliff: it moves whole vectors on both sides for any lengths
// and any pointers. A kernel with variables falls back on it wherever its planned routes do not suit the
// values.
#ifndef WEFT_JIT_SCHEDULE_ELASTIC_H
#define WEFT_JIT_SCHEDULE_ELASTIC_H

#include "jit/schedule/route.h"

// What it needs of a goal's shared memory.
enum { LEAST_ELASTIC_BYTES = 12 << 10 };

bool elastic_serves(const Nest *nest);

// The goal is for any pointer, and has its threads.
Route *elastic_route(const Goal *goal);

#endif
