#include "protocol/request/term.h"

#include "protocol/base/spelling.h"

#include <string.h>

static const Node *zero_like(const Typing *t, const Node *number) {
    return node_is_real(number) ? graph_real(t->graph, number->type, 0) : graph_integer(t->graph, 0);
}

static const Node *not_complex(const Typing *t, Term a, const char *role) {
    if (a.imaginary)
        tokens_fail(&t->tokens, a.place, "this is complex, which %s cannot take; use real() and imag()",
                    role);
    return a.node;
}

static const Node *as_real(const Typing *t, Term a, const char *role) {
    return graph_convert(t->graph, t->real, not_complex(t, a, role));
}

const Node *term_integer(const Typing *t, Term a, const char *role) {
    if (node_is_real(not_complex(t, a, role)))
        tokens_fail(&t->tokens, a.place,
                    "this is a real, but %s needs an integer; divide with //, or convert with i64()", role);
    return a.node;
}

static const Node *as_truth(const Typing *t, Term a, const char *role) {
    const Node *number = not_complex(t, a, role);
    return a.is_truth ? number : graph_op(t->graph, NODE_NOT_EQUAL, number, zero_like(t, number));
}

const Node *term_condition(const Typing *t, Term a, const char *role) {
    return node_is_real(a.node) ? as_truth(t, a, role) : a.node;
}

// `a`, in the wider of its own type and that of `other`.
static Term beside(const Typing *t, Term a, Term other) {
    if (node_is_real(other.node))
        a.node = graph_convert(t->graph, t->real, a.node);
    if (other.imaginary && !a.imaginary)
        a.imaginary = zero_like(t, a.node);
    return a;
}

// An operation on two integers or reals.
static const Node *of_numbers(const Typing *t, NodeOp op, Term a, Term b, const char *role) {
    const Node *left = not_complex(t, a, role), *right = not_complex(t, b, role);
    if (left->type != right->type) {
        left = graph_convert(t->graph, t->real, left);
        right = graph_convert(t->graph, t->real, right);
    }
    return graph_op(t->graph, op, left, right);
}

// Nodes are numbered as they are made, so no two are made in one C expression, whose order is the compiler's.
static Term multiply_complex(Graph *graph, Term a, Term b) {
    const Node *reals = graph_op(graph, NODE_MUL, a.node, b.node);
    const Node *imaginaries = graph_op(graph, NODE_MUL, a.imaginary, b.imaginary);
    const Node *across = graph_op(graph, NODE_MUL, a.node, b.imaginary);
    const Node *back = graph_op(graph, NODE_MUL, a.imaginary, b.node);
    Term product = {.node = graph_op(graph, NODE_SUB, reals, imaginaries)};
    product.imaginary = graph_op(graph, NODE_ADD, across, back);
    return product;
}

static Term arithmetic(const Typing *t, NodeOp op, Term a, Term b) {
    a = beside(t, a, b);
    b = beside(t, b, a);
    if (a.imaginary && op == NODE_MUL)
        return multiply_complex(t->graph, a, b);
    Term result = {.node = graph_op(t->graph, op, a.node, b.node)};
    if (a.imaginary)
        result.imaginary = graph_op(t->graph, op, a.imaginary, b.imaginary);
    return result;
}

// For the operators whose operands are converted each by itself.
static Term of_each(const Typing *t, const Operator *binary, Term a, Term b,
                    const Node *(*convert)(const Typing *, Term, const char *)) {
    const Node *left = convert(t, a, binary->symbol), *right = convert(t, b, binary->symbol);
    return (Term){.node = graph_op(t->graph, binary->op, left, right)};
}

Term term_binary(const Typing *t, const Operator *binary, Term a, Term b) {
    Term result = {0};
    switch (binary->kind) {
    case OPERATOR_LOGIC: result = of_each(t, binary, a, b, as_truth); break;
    case OPERATOR_INTEGER: result = of_each(t, binary, a, b, term_integer); break;
    case OPERATOR_DIVISION: result = of_each(t, binary, a, b, as_real); break;
    case OPERATOR_ARITHMETIC: result = arithmetic(t, binary->op, a, b); break;
    case OPERATOR_COMPARISON:
        result.node = binary->swaps ? of_numbers(t, binary->op, b, a, binary->symbol)
                                    : of_numbers(t, binary->op, a, b, binary->symbol);
        break;
    }
    result.is_truth = binary->kind == OPERATOR_LOGIC || binary->kind == OPERATOR_COMPARISON;
    result.axes = a.axes | b.axes;
    result.place = a.place;
    return result;
}

Term term_negate(const Typing *t, Term a) {
    a.node = graph_op(t->graph, NODE_NEG, a.node, NULL);
    if (a.imaginary)
        a.imaginary = graph_op(t->graph, NODE_NEG, a.imaginary, NULL);
    a.is_truth = false;
    return a;
}

Term term_not(const Typing *t, Term a) {
    const Node *number = not_complex(t, a, "not");
    return (Term){graph_op(t->graph, NODE_EQUAL, number, zero_like(t, number)), .axes = a.axes,
                  .is_truth = true};
}

Term term_reduce(const Typing *t, const char *name, NodeOp op, Term a, uint64_t over) {
    if (op != NODE_SUM_OVER)
        not_complex(t, a, name);
    Term result = {graph_reduce(t->graph, op, a.node, over), .axes = a.axes & ~over};
    if (a.imaginary)
        result.imaginary = graph_reduce(t->graph, op, a.imaginary, over);
    return result;
}

Term term_decode(const Typing *t, const Node *element) {
    Term result = {graph_decode(t->graph, element, false), .axes = element->axes};
    if (node_is_real(result.node))
        result.node = graph_convert(t->graph, t->real, result.node);
    if (DTYPES[element->dtype].kind == KIND_COMPLEX)
        result.imaginary = graph_convert(t->graph, t->real, graph_decode(t->graph, element, true));
    return result;
}

const Node *term_encode(const Typing *t, Dtype dtype, Term a) {
    if (DTYPES[dtype].kind != KIND_COMPLEX)
        return graph_encode(t->graph, dtype, not_complex(t, a, DTYPES[dtype].name), NULL);
    NodeType part = dtype == DTYPE_C128 ? TYPE_F64 : TYPE_F32;
    const Node *real = graph_convert(t->graph, part, a.node);
    return graph_encode(t->graph, dtype, real,
                        a.imaginary ? graph_convert(t->graph, part, a.imaginary) : zero_like(t, real));
}

static Term call_abs(const Typing *t, const Function *f, const Term *x) {
    return (Term){.node = graph_op(t->graph, NODE_ABS, not_complex(t, x[0], f->name), NULL)};
}

static Term call_extreme(const Typing *t, const Function *f, const Term *x) {
    return (Term){.node = of_numbers(t, f->op, x[0], x[1], f->name)};
}

static Term call_clamp(const Typing *t, const Function *f, const Term *x) {
    Term raised = {.node = of_numbers(t, NODE_MAX, x[0], x[1], f->name)};
    return (Term){.node = of_numbers(t, NODE_MIN, raised, x[2], f->name)};
}

static Term call_where(const Typing *t, const Function *f, const Term *x) {
    const Node *condition = term_condition(t, x[0], f->name);
    Term then = beside(t, x[1], x[2]), otherwise = beside(t, x[2], x[1]);
    Term result = {.node = graph_where(t->graph, condition, then.node, otherwise.node)};
    if (then.imaginary)
        result.imaginary = graph_where(t->graph, condition, then.imaginary, otherwise.imaginary);
    return result;
}

static Term call_of_real(const Typing *t, const Function *f, const Term *x) {
    return (Term){.node = graph_op(t->graph, f->op, as_real(t, x[0], f->name), NULL)};
}

static Term call_bits(const Typing *t, const Function *f, const Term *x) {
    const Node *element = graph_encode(t->graph, DTYPE_F32, not_complex(t, x[0], f->name), NULL);
    return term_decode(t, graph_reinterpret(t->graph, DTYPE_U32, element));
}

static Term call_from_bits(const Typing *t, const Function *f, const Term *x) {
    const Node *element = graph_encode(t->graph, DTYPE_U32, term_integer(t, x[0], f->name), NULL);
    return term_decode(t, graph_reinterpret(t->graph, DTYPE_F32, element));
}

static Term call_complex(const Typing *t, const Function *f, const Term *x) {
    Term result = {.node = as_real(t, x[0], f->name)};
    result.imaginary = as_real(t, x[1], f->name);
    return result;
}

static Term call_real(const Typing *t, const Function *f, const Term *x) {
    (void)t, (void)f;
    return (Term){.node = x->node};
}

static Term call_imag(const Typing *t, const Function *f, const Term *x) {
    (void)f;
    return (Term){.node = x->imaginary ? x->imaginary : zero_like(t, x->node)};
}

static Term call_conj(const Typing *t, const Function *f, const Term *x) {
    (void)f;
    return (Term){x->node,
                  .imaginary = x->imaginary ? graph_op(t->graph, NODE_NEG, x->imaginary, NULL) : NULL};
}

static Term call_type(const Typing *t, const Function *f, const Term *x) {
    return term_decode(t, term_encode(t, f->dtype, x[0]));
}

static const Function FUNCTIONS[] = {
    {"abs", 1, .apply = call_abs},
    {"min", 2, call_extreme, .op = NODE_MIN},
    {"max", 2, call_extreme, .op = NODE_MAX},
    {"clamp", 3, .apply = call_clamp},
    {"where", 3, .apply = call_where},
    {"floor", 1, call_of_real, .op = NODE_FLOOR},
    {"ceil", 1, call_of_real, .op = NODE_CEIL},
    {"trunc", 1, call_of_real, .op = NODE_TRUNC},
    {"rint", 1, call_of_real, .op = NODE_RINT},
    {"round_away", 1, call_of_real, .op = NODE_ROUND_AWAY},
    {"sqrt", 1, call_of_real, .op = NODE_SQRT},
    {"floor_pow2", 1, call_of_real, .op = NODE_FLOOR_POW2},
    {"ceil_pow2", 1, call_of_real, .op = NODE_CEIL_POW2},
    {"exp", 1, call_of_real, .op = NODE_EXP},
    {"log", 1, call_of_real, .op = NODE_LOG},
    {"tanh", 1, call_of_real, .op = NODE_TANH},
    {"erf", 1, call_of_real, .op = NODE_ERF},
    {"rsqrt", 1, call_of_real, .op = NODE_RSQRT},
    {"bits", 1, .apply = call_bits},
    {"from_bits", 1, .apply = call_from_bits},
    {"complex", 2, .apply = call_complex},
    {"real", 1, .apply = call_real},
    {"imag", 1, .apply = call_imag},
    {"conj", 1, .apply = call_conj},
};
enum { FUNCTION_COUNT = sizeof FUNCTIONS / sizeof *FUNCTIONS };

// What other languages call them. The nearest spelling would mislead: `round` is nearest to no rounding at
// all.
static const struct {
    const char *name, *advice;
} SYNONYMS[] = {
    {"round", "use rint, which takes ties to even, or round_away"},
    {"sum", "use sum_over(e, axis)"},
    {"mean", "divide sum_over(e, axis) by the axis's length"},
    {"amax", "use max_over(e, axis)"},
    {"amin", "use min_over(e, axis)"},
    {"maximum", "use max"},
    {"minimum", "use min"},
    {"clip", "use clamp"},
    {"sigmoid", "write 1 / (1 + exp(-e))"},
    {"sin", "there are no trigonometric functions: read them from a view"},
    {"cos", "there are no trigonometric functions: read them from a view"},
};

static _Noreturn void unknown_function(const Typing *t, const Token *name, const char *const *others) {
    for (size_t i = 0; i < sizeof SYNONYMS / sizeof *SYNONYMS; i++)
        if (strcmp(name->text, SYNONYMS[i].name) == 0)
            tokens_fail(&t->tokens, name->place, "unknown function \"%s\"; %s", name->text,
                        SYNONYMS[i].advice);
    Arena *arena = t->graph->program->arena;
    const char **names = NULL;
    int count = 0;
    for (int i = 0; i < FUNCTION_COUNT; i++)
        *ARENA_PUSH(arena, names, count) = FUNCTIONS[i].name;
    for (; *others; others++)
        *ARENA_PUSH(arena, names, count) = *others;
    for (int i = 0; i < DTYPE_COUNT; i++)
        *ARENA_PUSH(arena, names, count) = DTYPES[i].name;
    *ARENA_PUSH(arena, names, count) = NULL;
    Phrase hint = spelling_hint(name->text, names);
    tokens_fail(&t->tokens, name->place, "unknown function \"%s\"%s", spelling_show(name->text).text,
                strchr(hint.text, '?') ? hint.text : "");
}

Function term_find_function(const Typing *t, const Token *name, const char *const *others,
                            bool names_a_view) {
    for (const Function *f = FUNCTIONS; f < FUNCTIONS + FUNCTION_COUNT; f++) {
        if (strcmp(f->name, name->text) != 0)
            continue;
        if (f->op >= NODE_EXP && t->real == TYPE_F64)
            tokens_fail(
                &t->tokens, name->place,
                "%s is approximate, and refused where reals are f64, as an f64 or c128 view makes them",
                f->name);
        return *f;
    }
    Dtype dtype;
    Error error;
    if (dtype_parse(name->text, &dtype, &error))
        return (Function){DTYPES[dtype].name, 1, call_type, .dtype = dtype};
    if (names_a_view)
        tokens_fail(&t->tokens, name->place, "%s is a view, whose subscripts stand in square brackets",
                    spelling_show(name->text).text);
    if (strncmp(error.message, "unknown", strlen("unknown")) != 0) // a type's name, but an ambiguous one
        tokens_fail(&t->tokens, name->place, "%s", error.message);
    unknown_function(t, name, others);
}

Term term_call(const Typing *t, const Function *function, Place place, const Term *arguments) {
    Term result = function->apply(t, function, arguments);
    for (int i = 0; i < function->arity; i++)
        result.axes |= arguments[i].axes;
    result.place = place;
    return result;
}
