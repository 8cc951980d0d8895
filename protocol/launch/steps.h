// The names of a program's instructions in a launch description.
#ifndef WEFT_PROTOCOL_LAUNCH_STEPS_H
#define WEFT_PROTOCOL_LAUNCH_STEPS_H

#include <stddef.h>

// In the order of InstrOp. They are stored in caches and bundles: only ever append.
static const char *const LAUNCH_STEP_NAMES[] = {
    "const",      "var",          "add",        "sub",      "mul",      "div",   "mod",     "min",
    "max",        "xor",          "eq",         "lt",       "le",       "shift", "magic32", "magic64",
    "encode_int", "encode_float", "float_fits", "wrap_add", "wrap_mul", NULL,
};

#endif
