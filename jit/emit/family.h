// Prints what comes before the code that a family shares: finding the member that a block serves.
#ifndef WEFT_JIT_EMIT_FAMILY_H
#define WEFT_JIT_EMIT_FAMILY_H

#include "jit/emit/print.h"

// The blocks of all members, given those of the shared nest.
Expr *family_blocks(const Family *family, Expr *each);

// emit_family_begin() diverts the printer, and declares `own_block`, which counts from the member's first
// block. emit_family_end() prints the search, for the blanks that the code has turned out to use, and then
// the code.
typedef struct {
    Text *out;
    Text code;
} Diversion;

void emit_family_begin(Printer *printer, const Family *family, Diversion *diversion);
void emit_family_end(Printer *printer, Diversion *diversion, Expr *first_block, Expr *each);

#endif
