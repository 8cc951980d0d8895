// The entry point of a kernel: its parameters, its loop over blocks, and the launch description that matches.
#ifndef WEFT_JIT_EMIT_ENTRY_H
#define WEFT_JIT_EMIT_ENTRY_H

#include "jit/emit/print.h"
#include "jit/schedule/chip.h"

typedef struct {
    Printer *printer;
    const Chip *chip;
    int threads;
    Expr *blocks;
    Expr *has_work; // 0 if nothing is written. Then nothing is launched, and pointers may be null
} EntryPoint;

// For the statements of a kernel, which go to `body`.
Printer *entry_printer(ExprPool *pool, const Request *request, Text *body);

// Whether there can be more blocks than one launch may have, so that each takes several numbers.
bool entry_strides(const EntryPoint *entry);

// Between these two, `block` is a block's number.
void entry_begin_blocks(const EntryPoint *entry);
void entry_end_blocks(const EntryPoint *entry);

// These two need the whole body to have been printed. The compiler leaves registers for `resident` blocks.
void entry_signature(const EntryPoint *entry, int resident, Text *out);
Launch entry_launch(const EntryPoint *entry);

#endif
