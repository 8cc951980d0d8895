// A *local* is one value in one thread: a node at a slot. Equal locals are one, so a value that several slots
// share is computed once. A local is printed where it is first needed, which may be inside the condition of
// the only store that uses it.
#ifndef WEFT_JIT_EMIT_FORMULA_LOCAL_H
#define WEFT_JIT_EMIT_FORMULA_LOCAL_H

#include "jit/emit/library.h"
#include "jit/emit/print.h"
#include "protocol/request/graph.h"

typedef enum {
    LOCAL_COMPUTED, // by `op` from a, b and c, as a node is
    LOCAL_INDEX,    // the integer `index`
    LOCAL_NAMED,    // `text`, which the kernel has declared
    LOCAL_PIECE,    // the element from bit `number` on of the vector `text`
} LocalKind;

// As the `number` of a NODE_DECODE of f8e8m0, it asks for the reciprocal.
enum { DECODE_INVERSE = 1 };

typedef struct {
    int depth, number;
} Scope;

typedef struct Local {
    LocalKind kind;
    NodeOp op;
    NodeType type;
    Dtype dtype;
    struct Local *a, *b, *c;
    int64_t number;
    Expr *index;
    const char *text;

    int64_t low, high; // of an integer
    int zeros;         // its lowest bits that are known to be 0
    int uses;
    bool is_common; // several statements may need it, so it is declared outside their conditions
    int id, visit;
    const char *name;     // while `scope` is open
    Expr *as_index;       // while `index_scope` is
    struct Local *packed; // the same element in a vector, while `packed_scope` is
    Scope scope, index_scope, packed_scope;
    struct Local *next; // in its hash bucket
} Local;

// Set `printer` and `library`, and zero the rest.
typedef struct {
    Printer *printer;
    Library *library;
    Local **buckets;
    int count, visit;
} Locals;

// local.c: making them

// The operation of `node` on other inputs.
Local *local_like(Locals *locals, const Node *node, Local *a, Local *b, Local *c);
Local *local_op(Locals *locals, NodeOp op, Local *a, Local *b);
Local *local_where(Locals *locals, Expr *condition, Local *then, Local *otherwise);
Local *local_const(Locals *locals, NodeType type, Dtype dtype, int64_t number);
Local *local_integer(Locals *locals, int64_t number);
Local *local_of_index(Locals *locals, Expr *index);
Local *local_piece(Locals *locals, Dtype dtype, const char *vector, int bit);

// `parts` gives its type, and an integer's range.
Local *local_named(Locals *locals, Local parts, const char *text);

// An integer as an expression. What only the kernel can compute is declared here, and becomes a leaf. Outside
// [0, length) a subscript may become another number that is outside too.
Expr *local_subscript(Locals *locals, Local *local, const Expr *length);
Expr *local_condition(Locals *locals, Local *local);

Scope scope_here(const Printer *printer);
bool scope_is_open(const Printer *printer, Scope scope);

// spell.c: printing them

const char *local_type(const Local *local);
int local_size(const Local *number); // in bytes

// One token or call, or in parentheses. Declares what it has to.
const char *local_text(Locals *locals, Local *local);
void local_declare_common(Locals *locals, Local *local);

// element.c: conversions, and elements in vectors

const char *decode_text(Locals *locals, const Local *local);
const char *encode_text(Locals *locals, const Local *local);
const char *piece_text(Locals *locals, const Local *piece);

// The words of a vector of elements that lie `bits` apart, as an initializer.
const char *vector_text(Locals *locals, Local *const *elements, int count, int bits);

// Makes narrow elements that several stores need into a vector here, so that each is converted once and what
// it was made from can be let go.
void vector_share(Locals *locals, Local **elements, int count, int bits);

// The unsigned type that memory holds elements of this many bits in.
const char *storage_type(int bits);

#define FORMAT(locals, ...) arena_printf((locals)->printer->pool->arena, __VA_ARGS__)

#endif
