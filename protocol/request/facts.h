// What is true of a whole view, for all values of the variables. The traits give the answer for most chains;
// these also look at the numbers. Each true is a proof. They run inside arena_run().
#ifndef WEFT_PROTOCOL_REQUEST_FACTS_H
#define WEFT_PROTOCOL_REQUEST_FACTS_H

#include "protocol/request/request.h"

// Where it is valid, its element is a constant plus a multiple of each index.
bool view_is_linear(Program *program, const View *view);

bool view_is_valid_everywhere(Program *program, const View *view);

#endif
