#include "protocol/request/derived.h"

#include "protocol/base/spelling.h"
#include "protocol/request/tokens.h"

#include <string.h>

// Few, since each is a step of every launch.
enum { MOST_OPERATIONS = 256 };

typedef struct {
    Tokens tokens;
    Program *program;
    int operations;
} Derivation;

static Value read_sum(Derivation *d);

// A launch's sums and products saturate, which a later division or `min` would hide.
static Value apply(Derivation *d, InstrOp op, Value a, Value b) {
    Program *program = d->program;
    if (++d->operations > MOST_OPERATIONS)
        tokens_fail(&d->tokens, d->tokens.next.place, "is past the limit of %d operations", MOST_OPERATIONS);
    Value result = program_op(program, op, a, b);
    Value below = value_at_most(program, result, INT64_MAX - 1);
    Value above = value_at_least(program, result, -INT64_MAX + 1);
    if (op == INSTR_ADD || op == INSTR_SUB || op == INSTR_MUL)
        program_require(program, value_and(program, below, above), d->tokens.path,
                        "its arithmetic overflows i64", NULL);
    return result;
}

// A launch divides only by positive numbers, so both sides are multiplied by the divisor's sign. That also
// gives 0 for a divisor of 0, as in a formula.
static Value divide(Derivation *d, InstrOp op, Value a, Value b) {
    Program *program = d->program;
    if (program->instrs[b].low >= 1)
        return apply(d, op, a, b);
    Value sign =
        value_max(program, value_min(program, b, program_const(program, 1)), program_const(program, -1));
    Value result = program_op(program, op, apply(d, INSTR_MUL, a, sign), apply(d, INSTR_MUL, b, sign));
    return op == INSTR_MOD ? value_mul(program, result, sign) : result;
}

static Value read_call(Derivation *d, const Token *name) {
    static const char *const FUNCTIONS[] = {"min", "max", NULL};
    int function = spelling_find(name->text, FUNCTIONS);
    if (function < 0)
        tokens_fail(&d->tokens, name->place, "a derived number has no function \"%s\", only min and max",
                    spelling_show(name->text).text);
    Token opening = tokens_take(&d->tokens);
    Value result = read_sum(d);
    if (!tokens_at(&d->tokens, ","))
        tokens_unexpected(&d->tokens, "\",\" and a second argument");
    while (tokens_accept(&d->tokens, ","))
        result = apply(d, function ? INSTR_MAX : INSTR_MIN, result, read_sum(d));
    tokens_close(&d->tokens, &opening);
    return result;
}

static Value read_variable(const Derivation *d, const Token *name) {
    const char *names[MAX_VARIABLES + 1] = {0};
    for (int i = 0; i < d->program->variable_count; i++)
        names[i] = d->program->variables[i].name;
    int variable = spelling_find(name->text, names);
    if (variable < 0)
        tokens_fail(&d->tokens, name->place, "the variable \"%s\" is not declared in vars%s",
                    spelling_show(name->text).text, spelling_hint(name->text, names).text);
    if (d->program->variables[variable].is_float)
        tokens_fail(&d->tokens, name->place, "%s is a float variable, but a derived number is an integer",
                    spelling_show(name->text).text);
    return program_var(d->program, variable);
}

static Value read_factor(Derivation *d) {
    Tokens *tokens = &d->tokens;
    if (tokens->next.kind == TOKEN_INTEGER)
        return program_const(d->program, tokens_take(tokens).integer);
    if (tokens->next.kind != TOKEN_NAME && !tokens_at(tokens, "(") && !tokens_at(tokens, "-"))
        tokens_unexpected(tokens, "an integer or a variable");
    Token first = tokens_take(tokens);
    if (first.kind == TOKEN_NAME && !tokens_at(tokens, "("))
        return read_variable(d, &first);
    tokens_enter(tokens);
    Value result;
    if (first.kind == TOKEN_NAME) {
        result = read_call(d, &first);
    } else if (first.text[0] == '-') {
        result = apply(d, INSTR_MUL, read_factor(d), program_const(d->program, -1));
    } else {
        result = read_sum(d);
        tokens_close(tokens, &first);
    }
    tokens_leave(tokens);
    return result;
}

static Value read_product(Derivation *d) {
    for (Value result = read_factor(d);;)
        if (tokens_accept(&d->tokens, "*"))
            result = apply(d, INSTR_MUL, result, read_factor(d));
        else if (tokens_accept(&d->tokens, "//"))
            result = divide(d, INSTR_DIV, result, read_factor(d));
        else if (tokens_accept(&d->tokens, "%"))
            result = divide(d, INSTR_MOD, result, read_factor(d));
        else if (tokens_at(&d->tokens, "/"))
            tokens_fail(&d->tokens, d->tokens.next.place, "a derived number is an integer; divide with //");
        else
            return result;
}

static Value read_sum(Derivation *d) {
    for (Value result = read_product(d);;)
        if (tokens_accept(&d->tokens, "+"))
            result = apply(d, INSTR_ADD, result, read_product(d));
        else if (tokens_accept(&d->tokens, "-"))
            result = apply(d, INSTR_SUB, result, read_product(d));
        else
            return result;
}

Value derived_read(Program *program, const char *path, const char *text, const char **spelling) {
    Derivation d = {tokens_start(program->arena, path, text), .program = program};
    Value result = read_sum(&d);
    if (d.tokens.next.kind != TOKEN_END)
        tokens_unexpected(&d.tokens, "one of + - * // %");
    if (*d.tokens.rest)
        tokens_fail(&d.tokens, d.tokens.next.place, "a derived number is one line");
    *spelling = d.tokens.spelling.data;
    return result;
}
