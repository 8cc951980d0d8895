// Prints a shuffle: its shape, its strips, and a call of the device code that does the rest.
#ifndef WEFT_JIT_EMIT_SHUFFLE_H
#define WEFT_JIT_EMIT_SHUFFLE_H

#include "jit/emit/library.h"
#include "jit/emit/print.h"
#include "jit/schedule/shuffle.h"

// The device code that it calls.
Part shuffle_part(const Shuffle *shuffle);

// `block` counts from the shuffle's first.
void emit_shuffle(Printer *printer, const ShufflePlan *plan, const char *block);

#endif
