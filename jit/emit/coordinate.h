// A view's coordinate as C source. device/coordinate.hip tells its reader how to use it.
#ifndef WEFT_JIT_EMIT_COORDINATE_H
#define WEFT_JIT_EMIT_COORDINATE_H

#include "jit/emit/print.h"
#include "jit/nest/lower.h"

// What a view's functions take besides indices, as pairs such as "long long " and "v0".
typedef struct {
    int count, first_table;
    const char *types[MAX_VARIABLES + MAX_BUFFERS], *names[MAX_VARIABLES + MAX_BUFFERS];
} Parameters;

// A statement that uses `rank` indices and the parameters, since a function may need only some of them.
void emit_waiver(Printer *printer, const Parameters *parameters, int rank);

// Each name starts with `stem`. The printer's style is STYLE_FUNCTION.
void emit_coordinate(Printer *printer, const char *stem, const View *view, Access access,
                     const Parameters *parameters);

#endif
