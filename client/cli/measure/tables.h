// Making up the integers that say where elements lie: a gather's table, and what a formula reads into
// subscripts and conditions. Random bits would put nearly everything out of range, and leave nothing to time.
#ifndef WEFT_CLIENT_CLI_MEASURE_TABLES_H
#define WEFT_CLIENT_CLI_MEASURE_TABLES_H

#include "protocol/request/request.h"

// `bytes` of entries in the arena, or NULL if the buffer is not used so. Runs inside arena_run().
char *table_make(Arena *arena, const Request *request, const int64_t *results, int buffer, size_t bytes);

#endif
