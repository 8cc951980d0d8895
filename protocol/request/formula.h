// Reading a formula move: its axes, its views and its statements, into a graph. docs/formulas.md has the
// language.
#ifndef WEFT_PROTOCOL_REQUEST_FORMULA_H
#define WEFT_PROTOCOL_REQUEST_FORMULA_H

#include "protocol/request/field.h"

// Runs inside arena_run(). The graph's axes, and its views, are in the byte order of their names.
const Graph *formula_read(Request *request, const Field *move);

#endif
