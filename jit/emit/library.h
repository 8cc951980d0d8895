// The fixed device code in jit/device/. A kernel's source begins with the parts of it that the kernel uses.
#ifndef WEFT_JIT_EMIT_LIBRARY_H
#define WEFT_JIT_EMIT_LIBRARY_H

#include "protocol/base/arena.h"
#include "protocol/element/dtype.h"

// Each needs only those before it.
typedef enum {
    PART_PLATFORM,
    PART_ARGUMENTS,
    PART_VECTOR,
    PART_ACCESS,
    PART_EDGES,
    PART_STAGE,
    PART_PREFETCH,
    PART_CONVERT,
    PART_SCALE,
    PART_SATURATE,
    PART_NARROW,
    PART_F16,
    PART_BF16,
    PART_F8,
    PART_ATOMIC,
    PART_ATOMIC16,
    PART_ADD,
    PART_ADD16,
    PART_SHUFFLE,
    PART_STITCH,
    PART_LONG_ROWS,
    PART_ARITHMETIC,
    PART_APPROXIMATE,
    PART_DIVIDE,
    PART_MICROSCALING,
    PART_REDUCE,
    PART_TEAMS,
    PART_EXTREME,
    PART_PARTIAL,
    PART_COUNT,
} Part;

// Set `arena`, and zero the rest.
typedef struct {
    Arena *arena;
    bool uses[PART_COUNT];
} Library;

// With the parts that it needs.
void library_use(Library *library, Part part);

// The struct that converts a float narrower than f32, and the function that adds a Vec atomically.
const char *library_format(Library *library, Dtype dtype);
const char *library_atomic_add(Library *library, Dtype dtype);

void library_emit(const Library *library, Text *out);

#endif
