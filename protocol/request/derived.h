// Derived numbers: integer expressions over variables, such as "(T + 127) // 128", as launch instructions.
#ifndef WEFT_PROTOCOL_REQUEST_DERIVED_H
#define WEFT_PROTOCOL_REQUEST_DERIVED_H

#include "protocol/program/program.h"

// Reads `text`, which stands at `path`, inside arena_run(), and gives its canonical spelling too.
Value derived_read(Program *program, const char *path, const char *text, const char **spelling);

#endif
