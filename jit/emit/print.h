// Prints expressions as C++. A node that is used twice, or is costly, gets a variable, declared at the
// current line and reused while its scope is open. Each node is computed in 32 bits unless its range, or that
// of a step on the way to it, needs 64.
#ifndef WEFT_JIT_EMIT_PRINT_H
#define WEFT_JIT_EMIT_PRINT_H

#include "jit/nest/family.h"
#include "protocol/launch/launch.h"

typedef enum {
    STYLE_KERNEL,   // what depends on variables alone comes from the host, as scalars
    STYLE_FUNCTION, // self-contained, in 64 bits, with the helpers of device/index.hip
    STYLE_PROSE,    // for people
} PrintStyle;

enum { MOST_SCOPES = 24 };

// Set the first four fields and zero the rest.
typedef struct {
    ExprPool *pool;
    const Request *request;
    PrintStyle style;
    Text *out;
    int depth, scopes[MOST_SCOPES], scope_count, name_count;
    struct {
        size_t begin, end; // in `out`; equal once the line is known to be needed
    } offers[INDEX_KINDS];
    Scalar *scalars;
    int scalar_count;
    bool rereads, has_reread; // scalars come from `arg` (device/arguments.hip): now, and anywhere so far
    // Within the code that a family shares: the scalars that differ among its members.
    const Family *family;
    Scalar *blanks;
    int blank_count;
} Printer;

void print_line(Printer *printer, const char *format, ...) __attribute__((format(printf, 2, 3)));

// A line that opens a brace, and the one that closes it.
void print_open(Printer *printer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void print_close(Printer *printer);
void print_else(Printer *printer, const char *condition); // NULL for a plain else

// Declares an index as `value`. print_settle() takes the line back unless the index was printed in between,
// so call that at the end of its scope, innermost first.
void print_index(Printer *printer, Expr *index, const char *value);
void print_settle(Printer *printer, IndexKind index);

// Announce every use before printing any, so that what is shared gets a name.
void print_expect(Printer *printer, Expr *e);

// The text of e; print_operand() adds parentheses where it is not one token or call.
const char *print_expr(Printer *printer, Expr *e);
const char *print_operand(Printer *printer, Expr *e);

// Declares, here, the parts of e that do not change from step to step.
void print_hoist(Printer *printer, Expr *e);

// A literal, or the kernel parameter that carries the value, as an unsigned integer of 4 or 8 bytes.
const char *print_bits(Printer *printer, Value value, int size);

// A literal or a parameter, as a signed integer.
const char *print_scalar(Printer *printer, Scalar scalar);

// A fresh identifier.
const char *print_name(Printer *printer, const char *stem);

// What the source calls a buffer. No name from a request is ever emitted.
const char *print_buffer(const Printer *printer, int buffer);

// Whether a family's members have different buffers at this place in their lists.
bool print_buffer_differs(const Family *family, int place);

const char *print_type(const Expr *e); // i32 or i64
bool expr_is_wide(const Expr *e);

#endif
