// Index expressions: immutable, shared (equal expressions are one node, so == compares them) and simplified
// as they are built. Every node knows the range of its value.
//
// The normal form is a sum of scaled atoms plus a constant. Known factors always move into the scales, so
// "is this a multiple of 8" is a question about scales alone. Division and remainder round towards minus
// infinity, and treat a divisor below 1 as 1. A condition is an expression that is 0 or 1. No rule ever
// assumes that a condition holds: ranges come from the leaves alone. (Rules do take a divisor that is given
// at launch to be positive; simplify.c says why they may.)
#ifndef WEFT_JIT_EXPR_EXPR_H
#define WEFT_JIT_EXPR_EXPR_H

#include "protocol/request/request.h"

typedef enum {
    EXPR_SUM,      // terms + number; with no terms, a constant
    EXPR_AXIS,     // the index along axis `number`, whose length is a
    EXPR_INDEX,    // what a kernel knows of itself: `number` is an IndexKind
    EXPR_LOCAL,    // a number that the kernel has computed by other means, and holds in `name`
    EXPR_VARIABLE, // variable `number`, divided by its declared multiple
    EXPR_LAUNCH,   // the launch program's Value `number`, whatever it is made of
    EXPR_PRODUCT,  // of the terms' atoms
    EXPR_DIV,
    EXPR_MOD,
    EXPR_XOR,
    EXPR_MIN,
    EXPR_MAX,
    EXPR_LOOKUP,       // entry a of the table in buffer `number`, which has c entries; -1 outside [0, b)
    EXPR_NON_NEGATIVE, // a >= 0
    EXPR_ALL,          // every term's atom holds
    EXPR_OPAQUE, // a, hidden from the rules, with a range that is claimed; `number` is 1 for a power of two
} ExprOp;

// A skew is how many elements a pointer lies past an aligned address.
typedef enum { INDEX_TILE, INDEX_THREAD, INDEX_STEP, INDEX_SRC_SKEW, INDEX_DST_SKEW, INDEX_KINDS } IndexKind;

// Bits of Expr.varies. The low ones are 1 << IndexKind. An expression with none is known to the host.
enum {
    VARIES_BY_STEP = 1 << INDEX_STEP,
    VARIES_BY_AXIS = 1 << INDEX_KINDS,
    VARIES_BY_TABLE = 2 << INDEX_KINDS
};

typedef struct Expr Expr;

typedef struct {
    int64_t scale;
    Expr *atom;
} Term;

struct Expr {
    ExprOp op;
    int count;
    const Term *terms; // ordered by id
    Expr *a, *b, *c;
    int64_t number;
    int64_t low, high; // +-INT64_MAX where they would overflow
    uint64_t axes;     // a bit for each axis that it depends on
    unsigned varies;
    uint32_t id, hash;
    Expr *next;                     // in the pool's hash bucket
    Expr *quotient;                 // of an EXPR_MOD: a div b, simplified
    const struct Rewrite *rewrites; // of an EXPR_XOR: quotients and remainders made so far
    const char *name;               // a hint for the variable that holds it in emitted code

    // Scratch for one walk over the graph, valid while `walk` is the pool's.
    uint32_t walk;
    Expr *image;
    int64_t value;
    struct Printed *printed;
};

typedef struct {
    Arena *arena;
    Program *program;
    Expr **buckets;
    uint32_t bucket_count, count, walk;
    uint64_t work;   // nodes asked for so far: a clock that keeps planning bounded and deterministic
    Expr **of_value; // memo of expr_from_value()
    int value_count;
    int table_runs[MAX_BUFFERS];  // by buffer: the consecutive entries that planning expects of a table, or 0
    Expr *assumed[MAX_VARIABLES]; // see expr_assume()
} ExprPool;

void expr_pool_init(ExprPool *pool, Arena *arena, Program *program);

// expr.c: leaves, sums and products
Expr *expr_const(ExprPool *pool, int64_t number);
Expr *expr_axis(ExprPool *pool, int axis, Expr *length);
Expr *expr_index(ExprPool *pool, IndexKind kind, int64_t count);
Expr *expr_local(ExprPool *pool, const char *name, int64_t low, int64_t high); // a new one each time
Expr *expr_add(ExprPool *pool, Expr *a, Expr *b);
Expr *expr_sub(ExprPool *pool, Expr *a, Expr *b);
Expr *expr_plus(ExprPool *pool, Expr *a, int64_t number);
Expr *expr_times(ExprPool *pool, Expr *a, int64_t number);
Expr *expr_mul(ExprPool *pool, Expr *a, Expr *b);
Expr *expr_lookup(ExprPool *pool, int table, Expr *entry, Expr *limit, Expr *entries);
Expr *expr_named(Expr *e, const char *name);

// The value of e as one term, which no product multiplies out. The caller vouches that it is in [low, high]
// wherever it is used, and for the second that it is a power of two.
Expr *expr_opaque(ExprPool *pool, Expr *e, int64_t low, int64_t high);
Expr *expr_power_of_two(ExprPool *pool, Expr *e, int64_t low, int64_t high);
Expr *expr_whole(ExprPool *pool, Expr *e); // as one term, with the range that it has

Expr *expr_select(ExprPool *pool, Expr *condition, Expr *then, Expr *otherwise);

// The largest number known to divide e; 0 for the constant 0.
int64_t expr_divisor(const Expr *e);

static inline bool expr_is_const(const Expr *e) {
    return e->op == EXPR_SUM && e->count == 0;
}
static inline bool expr_is(const Expr *e, int64_t number) {
    return expr_is_const(e) && e->number == number;
}

// Any expression, read as a sum.
static inline int expr_term_count(const Expr *e) {
    return e->op == EXPR_SUM ? e->count : 1;
}
static inline Term expr_term(Expr *e, int i) {
    return e->op == EXPR_SUM ? e->terms[i] : (Term){1, e};
}
static inline int64_t expr_constant(const Expr *e) {
    return e->op == EXPR_SUM ? e->number : 0;
}

// A sum under construction. Start from {.pool = pool}.
typedef struct {
    ExprPool *pool;
    int count, capacity;
    int64_t constant;
    Term *spilled, first[16];
} Sum;

void sum_add(Sum *sum, Expr *e, int64_t scale);
Expr *sum_finish(Sum *sum);

// The node with these parts, as it is. For the rules, once nothing more applies.
Expr *expr_intern(ExprPool *pool, Expr parts);

// simplify.c: the operations that have rewrite rules
Expr *expr_div(ExprPool *pool, Expr *a, Expr *b);
Expr *expr_mod(ExprPool *pool, Expr *a, Expr *b);
Expr *expr_div_by(ExprPool *pool, Expr *a, int64_t divisor);
Expr *expr_mod_by(ExprPool *pool, Expr *a, int64_t divisor);
Expr *expr_xor(ExprPool *pool, Expr *a, Expr *b);
Expr *expr_min(ExprPool *pool, Expr *a, Expr *b);
Expr *expr_max(ExprPool *pool, Expr *a, Expr *b);
Expr *expr_non_negative(ExprPool *pool, Expr *a);
Expr *expr_less(ExprPool *pool, Expr *a, Expr *b);
Expr *expr_inside(ExprPool *pool, Expr *index, Expr *length);
Expr *expr_and(ExprPool *pool, Expr *a, Expr *b);

// A condition is a set of tests that must all hold. These give the tests that both have, and those of `a`
// that `known` lacks, which is all that is left to check where `known` holds.
Expr *expr_common_tests(ExprPool *pool, Expr *a, Expr *b);
Expr *expr_given(ExprPool *pool, Expr *a, Expr *known);

static inline int expr_test_count(const Expr *condition) {
    return condition->op == EXPR_ALL ? condition->count : 1;
}
static inline Expr *expr_test(Expr *condition, int i) {
    return condition->op == EXPR_ALL ? condition->terms[i].atom : condition;
}

// a / b if b divides a as a polynomial, else NULL.
Expr *expr_exact_quotient(ExprPool *pool, Expr *a, Expr *b);

// The row-major index of digits, and its inverse; the first digit is the fastest. The last one is not
// wrapped.
Expr *expr_flatten(ExprPool *pool, Expr *const *digits, Expr *const *lengths, int count);
void expr_unflatten(ExprPool *pool, Expr *index, Expr *const *lengths, int count, Expr **digits);

// walk.c: walks over whole expressions

// Replaces each axis k by values[k], all at once, and simplifies again.
Expr *expr_substitute(ExprPool *pool, Expr *e, Expr *const *values);

// Calls visit once for each node under e that the current walk has not met, children first.
void expr_begin_walk(ExprPool *pool);
void expr_visit(ExprPool *pool, Expr *e, void (*visit)(Expr *node, void *context), void *context);

// Where to evaluate. With no `variables` they take typical values, and with no `tables` entries are
// scattered.
typedef struct {
    const int64_t *axes, *variables;
    const void *const *tables; // of i64, by buffer
    int64_t indices[INDEX_KINDS];
} Point;

// Results are remembered until the next expr_begin_walk(), so begin one for each point. Substitution and
// expr_to_value() begin walks of their own.
int64_t expr_evaluate(ExprPool *pool, Expr *e, const Point *point);

Expr *expr_from_value(ExprPool *pool, Value value);
Expr *expr_launch(ExprPool *pool, Value value); // the same as one leaf

// From now on variable i reads as values[i], unless that is NULL. With no `values`, all are as declared
// again.
void expr_assume(ExprPool *pool, Expr *const *values);
Value expr_to_value(ExprPool *pool, Expr *e); // for an expression that does not vary

#endif
