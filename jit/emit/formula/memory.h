// A thread's loads and stores. Elements that provably fill an aligned vector are moved as one, if all of them
// are to be moved, and else one by one. Whatever cannot be proved stays narrower, so a plan that guesses
// wrong about a layout is slow, never wrong.
#ifndef WEFT_JIT_EMIT_FORMULA_MEMORY_H
#define WEFT_JIT_EMIT_FORMULA_MEMORY_H

#include "jit/emit/formula/local.h"
#include "jit/formula/sweep.h"

// A buffer as one view sees it, or a tile in shared memory.
typedef struct {
    const char *pointer;
    Dtype dtype;
    int bits;         // from one element to the next
    int widest;       // the most bytes in an access
    bool is_constant; // nothing in the kernel writes it
    Expr *parts;      // their number, if it has parts
    int widest_used;  // set by the functions below
} Memory;

// One element. It may be touched only where `site.valid` holds, and need not be read unless `wanted` does.
typedef struct {
    Site site;
    Expr *wanted;
    Local *value;
} Touch;

// Sets each `value`, which is 0 where nothing is read.
void memory_load(Locals *locals, Memory *memory, Touch *touches, int count);

// Where elements combine with what is there, each does so, even if two have one site.
void memory_store(Locals *locals, Memory *memory, Touch *touches, int count, Combine combine);

#endif
