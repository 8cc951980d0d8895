// Walks over a whole expression. Nodes are shared, so each walk remembers what it has met.
#include "jit/expr/expr.h"

#include "protocol/base/integers.h"

void expr_begin_walk(ExprPool *pool) {
    pool->walk++;
}

static Expr *apply(ExprPool *pool, ExprOp op, Expr *a, Expr *b) {
    switch (op) {
    case EXPR_PRODUCT: return expr_mul(pool, a, b);
    case EXPR_DIV: return expr_div(pool, a, b);
    case EXPR_MOD: return expr_mod(pool, a, b);
    case EXPR_XOR: return expr_xor(pool, a, b);
    case EXPR_MIN: return expr_min(pool, a, b);
    case EXPR_MAX: return expr_max(pool, a, b);
    default: return expr_and(pool, a, b);
    }
}

static Expr *substitute(ExprPool *pool, Expr *e, Expr *const *values) {
    if (!e->axes)
        return e;
    if (e->op == EXPR_AXIS)
        return values[e->number];
    if (e->walk == pool->walk)
        return e->image;
    Expr *image;
    if (e->op == EXPR_SUM) {
        Sum sum = {.pool = pool, .constant = e->number};
        for (int i = 0; i < e->count; i++)
            sum_add(&sum, substitute(pool, e->terms[i].atom, values), e->terms[i].scale);
        image = sum_finish(&sum);
    } else if (e->count) {
        image = expr_const(pool, 1);
        for (int i = 0; i < e->count; i++)
            image = apply(pool, e->op, image, substitute(pool, e->terms[i].atom, values));
    } else if (e->op == EXPR_OPAQUE) {
        image = expr_opaque(pool, substitute(pool, e->a, values), e->low, e->high);
    } else {
        Expr *a = substitute(pool, e->a, values);
        image = e->op == EXPR_LOOKUP         ? expr_lookup(pool, (int)e->number, a, e->b, e->c)
                : e->op == EXPR_NON_NEGATIVE ? expr_non_negative(pool, a)
                                             : apply(pool, e->op, a, substitute(pool, e->b, values));
    }
    e->walk = pool->walk;
    return e->image = image;
}

Expr *expr_substitute(ExprPool *pool, Expr *e, Expr *const *values) {
    expr_begin_walk(pool);
    return substitute(pool, e, values);
}

void expr_visit(ExprPool *pool, Expr *e, void (*visit)(Expr *node, void *context), void *context) {
    if (!e || e->walk == pool->walk)
        return;
    e->walk = pool->walk;
    for (int i = 0; i < e->count; i++)
        expr_visit(pool, e->terms[i].atom, visit, context);
    expr_visit(pool, e->a, visit, context);
    expr_visit(pool, e->b, visit, context);
    visit(e, context);
}

// An entry of a table whose runs begin at scattered places.
static int64_t likely_entry(int64_t entry, int64_t limit, int64_t run) {
    run = max64(min64(run, limit), 1);
    int64_t scattered = (int64_t)((uint64_t)floor_div(entry, run) * 0x9E3779B97F4A7C15U >> 20);
    return floor_mod(scattered, limit / run) * run + floor_mod(entry, run);
}

static int64_t evaluate_lookup(const ExprPool *pool, const Expr *e, const Point *point, int64_t entry,
                               int64_t limit, int64_t entries) {
    if (!point->tables)
        return likely_entry(entry, limit, pool->table_runs[e->number]);
    int64_t found = entry >= 0 && entry < entries ? ((const int64_t *)point->tables[e->number])[entry] : -1;
    return found >= 0 && found < limit ? found : -1;
}

static int64_t evaluate_node(ExprPool *pool, Expr *e, const Point *point) {
    uint64_t total = e->op == EXPR_SUM ? (uint64_t)e->number : 1; // wraps, as a GPU's arithmetic does
    for (int i = 0; i < e->count; i++) {
        uint64_t term = (uint64_t)expr_evaluate(pool, e->terms[i].atom, point) * (uint64_t)e->terms[i].scale;
        total = e->op == EXPR_SUM ? total + term : total * term;
    }
    int64_t a = e->a ? expr_evaluate(pool, e->a, point) : 0, b = e->b ? expr_evaluate(pool, e->b, point) : 0;
    switch (e->op) {
    case EXPR_AXIS: return point->axes[e->number];
    case EXPR_INDEX: return point->indices[e->number];
    case EXPR_LAUNCH: return program_typical(pool->program, (Value)e->number);
    case EXPR_VARIABLE:
        if (point->variables)
            return point->variables[e->number] / pool->program->variables[e->number].multiple;
        return program_typical(pool->program, program_var(pool->program, (int)e->number)) /
               pool->program->variables[e->number].multiple;
    case EXPR_DIV: return floor_div(a, b);
    case EXPR_MOD: return floor_mod(a, b);
    case EXPR_XOR: return a ^ b;
    case EXPR_MIN: return min64(a, b);
    case EXPR_MAX: return max64(a, b);
    case EXPR_LOOKUP: return evaluate_lookup(pool, e, point, a, b, expr_evaluate(pool, e->c, point));
    case EXPR_NON_NEGATIVE: return a >= 0;
    case EXPR_OPAQUE: return a;
    default: return (int64_t)total;
    }
}

int64_t expr_evaluate(ExprPool *pool, Expr *e, const Point *point) {
    if (e->walk != pool->walk) {
        e->value = evaluate_node(pool, e, point);
        e->walk = pool->walk;
    }
    return e->value;
}

static Expr *from_variable(ExprPool *pool, int64_t index) {
    const Variable *variable = &pool->program->variables[index];
    Expr leaf = {.op = EXPR_VARIABLE,
                 .number = index,
                 .low = ceil_div(max64(variable->min, -INT64_MAX), variable->multiple),
                 .high = floor_div(variable->max, variable->multiple)};
    return expr_times(pool, expr_intern(pool, leaf), variable->multiple);
}

static Expr *from_instr(ExprPool *pool, Instr instr) {
    if (instr.op == INSTR_CONST)
        return expr_const(pool, max64(instr.number, -INT64_MAX));
    if (instr.op == INSTR_VAR)
        return pool->assumed[instr.number] ? pool->assumed[instr.number] : from_variable(pool, instr.number);
    Expr *a = expr_from_value(pool, instr.a), *b = expr_from_value(pool, instr.b);
    switch (instr.op) {
    case INSTR_WRAP_ADD: // expr_to_value() made it of a sum
    case INSTR_ADD: return expr_add(pool, a, b);
    case INSTR_SUB: return expr_sub(pool, a, b);
    case INSTR_WRAP_MUL:
    case INSTR_MUL: return expr_mul(pool, a, b);
    case INSTR_DIV: return expr_div(pool, a, b);
    case INSTR_MOD: return expr_mod(pool, a, b);
    case INSTR_MIN: return expr_min(pool, a, b);
    case INSTR_MAX: return expr_max(pool, a, b);
    case INSTR_XOR: return expr_xor(pool, a, b);
    case INSTR_EQ: return expr_inside(pool, expr_sub(pool, a, b), expr_const(pool, 1));
    case INSTR_LT: return expr_less(pool, a, b);
    case INSTR_LE: return expr_non_negative(pool, expr_sub(pool, b, a));
    default: arena_fail(pool->arena, ERROR_INTERNAL, NULL, "instruction %d is not an index", instr.op);
    }
}

Expr *expr_launch(ExprPool *pool, Value value) {
    const Instr *instr = &pool->program->instrs[value];
    return expr_intern(pool, (Expr){.op = EXPR_LAUNCH,
                                    .number = value,
                                    .low = max64(instr->low, -INT64_MAX),
                                    .high = instr->high});
}

Expr *expr_from_value(ExprPool *pool, Value value) {
    if (pool->program->instrs[value].is_blank)
        return expr_launch(pool, value);
    while (pool->value_count <= value)
        *ARENA_PUSH(pool->arena, pool->of_value, pool->value_count) = NULL;
    if (!pool->of_value[value])
        pool->of_value[value] = from_instr(pool, pool->program->instrs[value]);
    return pool->of_value[value];
}

void expr_assume(ExprPool *pool, Expr *const *values) {
    for (int i = 0; i < MAX_VARIABLES; i++)
        pool->assumed[i] = values ? values[i] : NULL;
    for (int i = 0; i < pool->value_count; i++)
        pool->of_value[i] = NULL;
}

// Expanding a product makes terms that may overflow where their sum does not. Those must wrap, as on the
// device.
static Value exactly(Program *program, InstrOp op, Value a, Value b) {
    Value value = program_op(program, op, a, b);
    if (program->instrs[value].low > -INT64_MAX && program->instrs[value].high < INT64_MAX)
        return value;
    int64_t identity = op == INSTR_MUL, number;
    if (program_is_const(program, a, &number) && number == identity)
        return b;
    if (program_is_const(program, b, &number) && number == identity)
        return a;
    return program_op(program, op == INSTR_MUL ? INSTR_WRAP_MUL : INSTR_WRAP_ADD, a, b);
}

static Value terms_to_value(ExprPool *pool, const Expr *e, InstrOp join, int64_t start) {
    Program *program = pool->program;
    Value total = program_const(program, start);
    for (int i = 0; i < e->count; i++) {
        Value term = exactly(program, INSTR_MUL, (Value)e->terms[i].atom->value,
                             program_const(program, e->terms[i].scale));
        total = exactly(program, join, total, term);
    }
    return total;
}

static void to_value(Expr *e, void *context) {
    ExprPool *pool = context;
    Program *program = pool->program;
    Value a = e->a ? (Value)e->a->value : 0, b = e->b ? (Value)e->b->value : 0;
    switch (e->op) {
    case EXPR_SUM: e->value = terms_to_value(pool, e, INSTR_ADD, e->number); break;
    case EXPR_PRODUCT:
    case EXPR_ALL: e->value = terms_to_value(pool, e, INSTR_MUL, 1); break;
    case EXPR_VARIABLE:
        e->value = program_op(program, INSTR_DIV, program_var(program, (int)e->number),
                              program_const(program, program->variables[e->number].multiple));
        break;
    case EXPR_LAUNCH: e->value = e->number; break;
    case EXPR_DIV: e->value = program_op(program, INSTR_DIV, a, b); break;
    case EXPR_MOD: e->value = program_op(program, INSTR_MOD, a, b); break;
    case EXPR_XOR: e->value = program_op(program, INSTR_XOR, a, b); break;
    case EXPR_MIN: e->value = program_op(program, INSTR_MIN, a, b); break;
    case EXPR_MAX: e->value = program_op(program, INSTR_MAX, a, b); break;
    case EXPR_NON_NEGATIVE: e->value = program_op(program, INSTR_LE, program_const(program, 0), a); break;
    case EXPR_OPAQUE: e->value = a; break;
    default: arena_fail(pool->arena, ERROR_INTERNAL, NULL, "the host cannot compute expression %d", e->op);
    }
}

Value expr_to_value(ExprPool *pool, Expr *e) {
    expr_begin_walk(pool);
    expr_visit(pool, e, to_value, pool);
    return (Value)e->value;
}
