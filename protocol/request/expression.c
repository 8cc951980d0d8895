#include "protocol/request/expression.h"

#include "protocol/base/integers.h"
#include "protocol/base/spelling.h"

#include <inttypes.h>
#include <string.h>

enum { LOOSEST = 1, PRECEDENCE_NOT = 3, PRECEDENCE_COMPARISON = 4, PRECEDENCE_SIGN = 11 };

static const Operator OPERATORS[] = {
    {"or", 1, OPERATOR_LOGIC, NODE_OR, false},
    {"and", 2, OPERATOR_LOGIC, NODE_AND, false},
    {"<", PRECEDENCE_COMPARISON, OPERATOR_COMPARISON, NODE_LESS, false},
    {"<=", PRECEDENCE_COMPARISON, OPERATOR_COMPARISON, NODE_LESS_EQUAL, false},
    {">", PRECEDENCE_COMPARISON, OPERATOR_COMPARISON, NODE_LESS, true},
    {">=", PRECEDENCE_COMPARISON, OPERATOR_COMPARISON, NODE_LESS_EQUAL, true},
    {"==", PRECEDENCE_COMPARISON, OPERATOR_COMPARISON, NODE_EQUAL, false},
    {"!=", PRECEDENCE_COMPARISON, OPERATOR_COMPARISON, NODE_NOT_EQUAL, false},
    {"|", 5, OPERATOR_INTEGER, NODE_OR, false},
    {"^", 6, OPERATOR_INTEGER, NODE_XOR, false},
    {"&", 7, OPERATOR_INTEGER, NODE_AND, false},
    {"<<", 8, OPERATOR_INTEGER, NODE_SHIFT_LEFT, false},
    {">>", 8, OPERATOR_INTEGER, NODE_SHIFT_RIGHT, false},
    {"+", 9, OPERATOR_ARITHMETIC, NODE_ADD, false},
    {"-", 9, OPERATOR_ARITHMETIC, NODE_SUB, false},
    {"*", 10, OPERATOR_ARITHMETIC, NODE_MUL, false},
    {"/", 10, OPERATOR_DIVISION, NODE_DIV, false},
    {"//", 10, OPERATOR_INTEGER, NODE_FLOOR_DIV, false},
    {"%", 10, OPERATOR_INTEGER, NODE_MOD, false},
};

// The functions that take names as well as values.
static const char *const SPECIAL_FUNCTIONS[] = {"sum_over", "max_over", "min_over", "segment", NULL};
static const NodeOp SPECIAL_OPS[] = {NODE_SUM_OVER, NODE_MAX_OVER, NODE_MIN_OVER, NODE_SEGMENT};

const Name *scope_find(const Scope *scope, const char *text) {
    for (int i = 0; i < scope->name_count; i++)
        if (scope->names[i].text[0] == text[0] && strcmp(scope->names[i].text, text) == 0)
            return &scope->names[i];
    return NULL;
}

const char *scope_kind_name(NameKind kind) {
    static const char *const KINDS[] = {[NAME_VARIABLE] = "a variable",
                                        [NAME_AXIS] = "an axis",
                                        [NAME_VIEW] = "a view",
                                        [NAME_LOCAL] = "a local"};
    return KINDS[kind];
}

// `kinds` has a bit for each NameKind that may stand here, and `wanted` says the same in words.
static const Name *look_up(const Scope *scope, const Token *token, uint64_t kinds, const char *wanted) {
    const Name *name = scope_find(scope, token->text);
    if (name && kinds & bit(name->kind))
        return name;
    if (name)
        tokens_fail(&scope->typing.tokens, token->place,
                    "%s is %s, but this must be the name of one of the %s", spelling_show(name->text).text,
                    scope_kind_name(name->kind), wanted);
    const char **known = ARENA_NEW(scope->typing.graph->program->arena, const char *, scope->name_count + 1);
    for (int i = scope->name_count - 1, count = 0; i >= 0; i--)
        if (kinds & bit(scope->names[i].kind))
            known[count++] = scope->names[i].text;
    tokens_fail(&scope->typing.tokens, token->place, "unknown name \"%s\", which is none of the %s%s",
                spelling_show(token->text).text, wanted, spelling_hint(token->text, known).text);
}

int scope_view(const Scope *scope, const Token *name) {
    return look_up(scope, name, bit(NAME_VIEW), "views")->index;
}

void scope_require_size(const Scope *scope, uint64_t axes) {
    const Graph *graph = scope->typing.graph;
    Value points = program_const(graph->program, 1);
    for (int axis = 0; axis < graph->axis_count; axis++)
        if (axes & bit(axis))
            points = value_mul(graph->program, points, graph->axes[axis].length);
    program_require(graph->program, value_at_most(graph->program, points, MAX_VIEW_SIZE),
                    scope->typing.tokens.path, "its axes are past the limit of 2^62 points", NULL);
}

static void count_operation(Scope *scope, Place place) {
    if (++scope->operations > MAX_OPERATIONS)
        tokens_fail(&scope->typing.tokens, place, "the formula is past the limit of %d operations",
                    MAX_OPERATIONS);
}

static Term read_above(Scope *scope, int precedence);

static Term read_nested(Scope *scope, int precedence) {
    tokens_enter(&scope->typing.tokens);
    Term term = read_above(scope, precedence);
    tokens_leave(&scope->typing.tokens);
    return term;
}

// Whether a list in brackets goes on. As in Python, it may end with a comma.
static bool has_another(Tokens *tokens) {
    return tokens_accept(tokens, ",") && !tokens_at(tokens, ")") && !tokens_at(tokens, "]");
}

static const Node *read_subscript(Scope *scope, uint64_t *axes) {
    Term term = read_nested(scope, LOOSEST);
    const Node *index = term_integer(&scope->typing, term, "a subscript");
    if (term.is_literal && index->number < 0)
        tokens_fail(&scope->typing.tokens, term.place,
                    "the subscript %" PRId64 " is always out of range: it does not count from the end",
                    index->number);
    *axes |= term.axes;
    return index;
}

int expression_read_operand(Scope *scope, const Token *name, uint64_t *axes) {
    Tokens *tokens = &scope->typing.tokens;
    Graph *graph = scope->typing.graph;
    int view = scope_view(scope, name), rank = graph->views[view].view.shape.rank, count = 0;
    const Node *subscripts[MAX_RANK];
    if (rank == 0 && tokens_at(tokens, "["))
        tokens_fail(tokens, name->place, "%s has no dimensions, so it is written without subscripts",
                    spelling_show(name->text).text);
    if (tokens_at(tokens, "[")) {
        Token opening = tokens_take(tokens);
        do {
            if (count == MAX_RANK)
                tokens_fail(tokens, tokens->next.place, "is past the limit of %d dimensions", MAX_RANK);
            subscripts[count++] = read_subscript(scope, axes);
        } while (has_another(tokens));
        tokens_close(tokens, &opening);
    }
    if (count != rank)
        tokens_fail(tokens, name->place, "%s takes %d subscript%s%s, but is given %d",
                    spelling_show(name->text).text, rank, rank == 1 ? "" : "s",
                    graph->views[view].view.has_parts ? ", counting its parts" : "", count);
    int known = graph->operand_count, operand = graph_operand(graph, view, subscripts);
    if (operand == known)
        count_operation(scope, name->place);
    return operand;
}

static Term read_view(Scope *scope, const Token *name) {
    Graph *graph = scope->typing.graph;
    uint64_t axes = 0;
    int operand = expression_read_operand(scope, name, &axes);
    scope->views_read |= bit(graph->operands[operand].view);
    Term term = term_decode(&scope->typing, graph_read(graph, operand));
    term.axes |= axes;
    return term;
}

static Term read_variable(const Typing *typing, int index) {
    Graph *graph = typing->graph;
    Program *program = graph->program;
    Value value = program_var(program, index);
    if (!program->variables[index].is_float)
        return (Term){.node = graph_launch_integer(graph, value)};
    Dtype real = typing->real == TYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    Value bits = program_op(program, INSTR_ENCODE_FLOAT, value, program_const(program, real));
    return term_decode(typing, graph_launch_element(graph, bits, real));
}

static Token take_name(Tokens *tokens, const char *wanted) {
    if (tokens->next.kind != TOKEN_NAME)
        tokens_unexpected(tokens, wanted);
    return tokens_take(tokens);
}

static Term read_reduction(Scope *scope, const Token *function, NodeOp op) {
    Tokens *tokens = &scope->typing.tokens;
    Term term = read_nested(scope, LOOSEST);
    if (!tokens_accept(tokens, ","))
        tokens_unexpected(tokens, "\",\" and the axes to reduce over");
    uint64_t over = 0;
    do {
        Token name = take_name(tokens, "the name of an axis to reduce over");
        int axis = look_up(scope, &name, bit(NAME_AXIS), "axes")->index;
        if (over & bit(axis))
            tokens_fail(tokens, name.place, "%s is named twice", spelling_show(name.text).text);
        over |= bit(axis);
    } while (has_another(tokens));
    scope_require_size(scope, term.axes | over);
    return term_reduce(&scope->typing, function->text, op, term, over);
}

static Term read_segment(Scope *scope) {
    Tokens *tokens = &scope->typing.tokens;
    Graph *graph = scope->typing.graph;
    Token name = take_name(tokens, "the name of a view of offsets");
    int view = scope_view(scope, &name);
    const View *offsets = &graph->views[view].view;
    if (offsets->shape.rank != 1 || !dtype_is_integer(offsets->dtype))
        tokens_fail(tokens, name.place, "segment needs integers in one dimension, but %s is %s in %d",
                    spelling_show(name.text).text, DTYPES[offsets->dtype].name, offsets->shape.rank);
    if (!tokens_accept(tokens, ","))
        tokens_unexpected(tokens, "\",\" and the position to look for");
    Term position = read_nested(scope, LOOSEST);
    tokens_accept(tokens, ",");
    scope->views_read |= bit(view);
    return (Term){graph_segment(graph, view, term_integer(&scope->typing, position, "segment")),
                  .axes = position.axes};
}

static Term read_function(Scope *scope, const Token *name) {
    Tokens *tokens = &scope->typing.tokens;
    const Name *known = scope_find(scope, name->text);
    Function function =
        term_find_function(&scope->typing, name, SPECIAL_FUNCTIONS, known && known->kind == NAME_VIEW);
    Term arguments[MAX_ARGUMENTS];
    int count = 0;
    bool has_more = !tokens_at(tokens, ")");
    for (; has_more && count < function.arity; has_more = has_another(tokens))
        arguments[count++] = read_nested(scope, LOOSEST);
    if (count < function.arity && !tokens_at(tokens, ")"))
        tokens_unexpected(tokens, "an operator or \",\"");
    if (has_more || count < function.arity)
        tokens_fail(tokens, name->place, "%s takes %d argument%s", function.name, function.arity,
                    function.arity == 1 ? "" : "s");
    return term_call(&scope->typing, &function, name->place, arguments);
}

static Term read_call(Scope *scope, const Token *name) {
    count_operation(scope, name->place);
    Token opening = tokens_take(&scope->typing.tokens);
    int special = spelling_find(name->text, SPECIAL_FUNCTIONS);
    Term term;
    if (special < 0)
        term = read_function(scope, name);
    else if (SPECIAL_OPS[special] == NODE_SEGMENT)
        term = read_segment(scope);
    else
        term = read_reduction(scope, name, SPECIAL_OPS[special]);
    tokens_close(&scope->typing.tokens, &opening);
    return term;
}

static Term read_name(Scope *scope, const Token *token) {
    if (tokens_at(&scope->typing.tokens, "("))
        return read_call(scope, token);
    if (tokens_at(&scope->typing.tokens, "["))
        return read_view(scope, token);
    const Name *name = look_up(scope, token, UINT64_MAX, "axes, views, variables or earlier locals");
    switch (name->kind) {
    case NAME_VARIABLE: return read_variable(&scope->typing, name->index);
    case NAME_AXIS: return (Term){graph_axis(scope->typing.graph, name->index), .axes = bit(name->index)};
    case NAME_VIEW: return read_view(scope, token);
    case NAME_LOCAL: break;
    }
    return name->term;
}

// A leaf, a call, brackets, or a prefix operator that binds at least as tightly as `precedence`.
static Term read_first(Scope *scope, int precedence) {
    Typing *typing = &scope->typing;
    Tokens *tokens = &typing->tokens;
    Token first = tokens->next;
    Term term;
    if (first.kind == TOKEN_INTEGER) {
        term = (Term){graph_integer(typing->graph, tokens_take(tokens).integer), .is_literal = true};
    } else if (first.kind == TOKEN_REAL) {
        term = (Term){graph_real(typing->graph, typing->real, tokens_take(tokens).real), .is_literal = true};
    } else if (first.kind == TOKEN_NAME) {
        tokens_take(tokens);
        term = read_name(scope, &first);
    } else if (tokens_accept(tokens, "(")) {
        term = read_nested(scope, LOOSEST);
        tokens_close(tokens, &first);
    } else if (tokens_accept(tokens, "+")) {
        term = read_nested(scope, PRECEDENCE_SIGN);
    } else if (tokens_accept(tokens, "-")) {
        count_operation(scope, first.place);
        term = term_negate(typing, read_nested(scope, PRECEDENCE_SIGN));
    } else if (precedence <= PRECEDENCE_NOT && tokens_accept(tokens, "not")) {
        count_operation(scope, first.place);
        term = term_not(typing, read_nested(scope, PRECEDENCE_NOT));
    } else {
        tokens_unexpected(tokens, "a value");
    }
    term.place = first.place;
    return term;
}

static const Operator *next_operator(const Tokens *tokens) {
    for (size_t i = 0; i < sizeof OPERATORS / sizeof *OPERATORS; i++)
        if (tokens_at(tokens, OPERATORS[i].symbol))
            return &OPERATORS[i];
    return NULL;
}

// An expression whose operators bind at least as tightly as `precedence`.
static Term read_above(Scope *scope, int precedence) {
    Tokens *tokens = &scope->typing.tokens;
    Term term = read_first(scope, precedence);
    bool has_compared = false;
    for (const Operator *binary; (binary = next_operator(tokens)) && binary->precedence >= precedence;) {
        Place place = tokens_take(tokens).place;
        if (has_compared && binary->kind == OPERATOR_COMPARISON)
            tokens_fail(tokens, place, "comparisons do not chain; write a < b and b < c");
        has_compared = binary->kind == OPERATOR_COMPARISON;
        count_operation(scope, place);
        term = term_binary(&scope->typing, binary, term, read_above(scope, binary->precedence + 1));
    }
    return term;
}

Term expression_read(Scope *scope) {
    return read_above(scope, LOOSEST);
}
