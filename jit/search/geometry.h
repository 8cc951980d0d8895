// What a plan asks of memory, worked out from strides and extents alone.
#ifndef WEFT_JIT_SEARCH_GEOMETRY_H
#define WEFT_JIT_SEARCH_GEOMETRY_H

#include "jit/schedule/plan.h"

// For one side. A stretch is a gapless range of addresses within one tile.
typedef struct {
    double bytes;     // in a stretch
    double alignment; // in bytes, of where one begins
    double distance;  // in tiles, to the one that continues it; 0 if none does
    double stream;    // gapless bytes in all the tiles that run together
} Stretch;

typedef struct {
    double tiles, tiles_along_run;
    double elements; // in the average tile, which may not be full
    Stretch src, dst;
    double row_alignment; // in bytes, of where a row's share of the run begins, before any shift
    double halo;          // elements read for each one written
    double fresh;         // the share of reads that no tile running at the same time repeats
    bool shares_lines;    // neighbouring tiles touch some of the same cache lines
} Geometry;

Geometry geometry_of(const Plan *plan);

#endif
