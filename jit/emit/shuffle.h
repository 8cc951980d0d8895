// Prints a shuffle: its shape, its strips, and a call of device/shuffle.hip.
#ifndef WEFT_JIT_EMIT_SHUFFLE_H
#define WEFT_JIT_EMIT_SHUFFLE_H

#include "jit/emit/print.h"
#include "jit/schedule/shuffle.h"

// `block` counts from the shuffle's first.
void emit_shuffle(Printer *printer, const ShufflePlan *plan, const char *block);

#endif
