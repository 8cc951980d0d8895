// The types of a formula's values, and what its operators and functions make of them in the graph. A term is
// an integer, a real or a complex pair. Whatever is wrong with one is blamed on the place where it starts.
#ifndef WEFT_PROTOCOL_REQUEST_TERM_H
#define WEFT_PROTOCOL_REQUEST_TERM_H

#include "protocol/request/graph.h"
#include "protocol/request/tokens.h"

typedef struct {
    const Node *node;      // an integer or a real; of a complex term, its real part
    const Node *imaginary; // NULL unless it is complex
    uint64_t axes;         // that it mentions, which its nodes need not: imag(x[i]) of a real x is 0
    Place place;
    bool is_truth;   // it is 0 or 1
    bool is_literal; // a number as written, perhaps with a sign
} Term;

// Where terms are made: a move's graph, and the statement that is being read.
typedef struct {
    Graph *graph;
    NodeType real; // TYPE_F32, or TYPE_F64 if a view is as wide
    Tokens tokens;
} Typing;

typedef enum {
    OPERATOR_LOGIC,      // of truths
    OPERATOR_COMPARISON, // of integers or reals
    OPERATOR_INTEGER,
    OPERATOR_ARITHMETIC, // of any terms
    OPERATOR_DIVISION,   // of reals
} OperatorKind;

typedef struct {
    const char *symbol;
    int precedence; // higher binds tighter
    OperatorKind kind;
    NodeOp op;
    bool swaps; // a > b is b < a
} Operator;

enum { MAX_ARGUMENTS = 3 };

typedef struct Function {
    const char *name;
    int arity;
    Term (*apply)(const Typing *typing, const struct Function *function, const Term *arguments);
    NodeOp op;   // where several functions share `apply`
    Dtype dtype; // of a type's name
} Function;

// The function with this name, or else the type. The reductions and `segment` take names, so they are syntax;
// `others` lists them, for a hint.
Function term_find_function(const Typing *typing, const Token *name, const char *const *others,
                            bool names_a_view);

Term term_call(const Typing *typing, const Function *function, Place place, const Term *arguments);
Term term_binary(const Typing *typing, const Operator *binary, Term a, Term b);
Term term_negate(const Typing *typing, Term a);
Term term_not(const Typing *typing, Term a);
Term term_reduce(const Typing *typing, const char *name, NodeOp op, Term a, uint64_t over);

// The value of an element, and the element that a store makes of a value.
Term term_decode(const Typing *typing, const Node *element);
const Node *term_encode(const Typing *typing, Dtype dtype, Term a);

// These refuse a term of the wrong type, which `role` is said to need. A condition is an integer, true unless
// 0.
const Node *term_integer(const Typing *typing, Term a, const char *role);
const Node *term_condition(const Typing *typing, Term a, const char *role);

#endif
