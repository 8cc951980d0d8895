// Subscripts become index expressions, whose normal form is a sum of atoms: axes, their quotients and
// remainders, and so on. Each atom has a range, which gives the sum a span.
//
// A store's points have different subscripts if the point can be worked out from them. That is a deduction,
// with three rules: a known sum gives its atoms if its span is one-to-one; a remainder and its quotient give
// their dividend; and a xor and one operand give the other.
//
// The normal form takes a dividend apart: (32 * i + j + 5) // 4 is 8 * i + 1 + (j + 1) // 4. That shows
// digits of j, but hides those of the whole sum. So where it fails, the deduction is tried again with
// dividends kept whole.
#include "jit/clash/subscripts.h"

#include "jit/expr/expr.h"
#include "protocol/base/integers.h"
#include "protocol/element/number.h"

// Far past any real subscript. They bound the time that a strange one can take.
enum { MOST_FACTS = 256, MOST_NESTED_QUOTIENTS = 4, MOST_TERMS = 40, MOST_FACTORS = 8 };

// A formula's integers wrap, and an index expression's do not, so they agree only where `exact` holds.
typedef struct {
    Expr *expr; // NULL if it may be any integer
    Value size; // no less than its magnitude
    Value exact;
    bool is_read;
} Integer;

// What index expressions cannot say, such as a table's entry, stands in them as one more axis.
typedef struct {
    uint64_t depends_on; // it is known once these axes are
    Value length;
    Expr *dividend; // the one that it keeps whole, or NULL
} AddedAxis;

struct SubscriptReader {
    Prover *prover;
    Program *program;
    const Graph *graph;
    ExprPool pool;
    Integer *integers; // by node
    int axis_count;
    AddedAxis added[MAX_RANK]; // by the number of the axis
    bool keeps_dividends;
    SubscriptReader *second; // one that does, once it is needed
};

SubscriptReader *subscript_reader(Prover *prover, const Graph *graph) {
    Program *program = prover->program;
    SubscriptReader *reader = ARENA_NEW(program->arena, SubscriptReader, 1);
    *reader = (SubscriptReader){prover, program, graph, .axis_count = graph->axis_count,
                                .integers = ARENA_NEW(program->arena, Integer, graph->node_count)};
    expr_pool_init(&reader->pool, program->arena, program);
    return reader;
}

// An atom that varies, and its coefficient, which does not.
typedef struct {
    Expr *atom, *coefficient;
} Summand;

typedef struct {
    Expr *constant;
    int count;
    Summand *summands;
} Linear;

static Linear linear_form(ExprPool *pool, Expr *e) {
    Linear form = {.constant = expr_const(pool, expr_constant(e))};
    for (int i = 0; i < expr_term_count(e); i++) {
        Term term = expr_term(e, i);
        Summand summand = {expr_const(pool, 1), expr_const(pool, term.scale)};
        bool is_product = term.atom->op == EXPR_PRODUCT;
        for (int j = 0; j < (is_product ? term.atom->count : 1); j++) {
            Expr *factor = is_product ? term.atom->terms[j].atom : term.atom;
            Expr **side = factor->varies ? &summand.atom : &summand.coefficient;
            *side = expr_mul(pool, *side, factor);
        }
        int at = 0;
        while (at < form.count && form.summands[at].atom != summand.atom)
            at++;
        if (!summand.atom->varies)
            form.constant = expr_add(pool, form.constant, summand.coefficient);
        else if (at < form.count)
            form.summands[at].coefficient =
                expr_add(pool, form.summands[at].coefficient, summand.coefficient);
        else
            *ARENA_PUSH(pool->arena, form.summands, form.count) = summand;
    }
    return form;
}

static const Span *span_of(SubscriptReader *reader, Linear form, int depth, Value *fits);

// Gives the least value of an atom, and returns how many it has from there on. Where the lengths are
// variables this is tighter than the atom's own range, which holds for all their values.
static Value range_of(SubscriptReader *reader, Expr *atom, int depth, Value *least, Value *fits) {
    Program *program = reader->program;
    *least = program_const(program, atom->low);
    if (atom->op == EXPR_AXIS)
        return atom->number < reader->graph->axis_count ? reader->graph->axes[atom->number].length
                                                        : reader->added[atom->number].length;
    if (atom->op == EXPR_MOD && !expr_is_const(atom->b))
        return expr_to_value(&reader->pool, atom->b);
    if (atom->op == EXPR_DIV && depth < MOST_NESTED_QUOTIENTS && (depth == 0 || reader->prover->effort > 0)) {
        const Span *dividend = span_of(reader, linear_form(&reader->pool, atom->a), depth + 1, fits);
        Value divisor = expr_to_value(&reader->pool, atom->b);
        Value most =
            value_div(program, value_add(program, dividend->first, span_reach(program, dividend)), divisor);
        *least = value_div(program, dividend->first, divisor);
        return value_plus(program, value_sub(program, most, *least), 1);
    }
    int64_t count = saturate((__int128)atom->high - atom->low + 1);
    if (count > MAX_VIEW_SIZE || abs64(atom->low) > MAX_VIEW_SIZE)
        *fits = program_const(program, 0);
    return program_const(program, count);
}

static void require_small(Program *program, Value value, Value *fits) {
    *fits = value_and(program, *fits, value_at_most(program, value, MAX_VIEW_SIZE - 1));
    *fits = value_and(program, *fits, value_at_least(program, value, 1 - MAX_VIEW_SIZE));
}

// The atoms' ranges may be far wider than their sum's, so it is right only where `fits` still holds.
static const Span *span_of(SubscriptReader *reader, Linear form, int depth, Value *fits) {
    Program *program = reader->program;
    Span *span = ARENA_NEW(program->arena, Span, 1);
    span->first = expr_to_value(&reader->pool, form.constant);
    require_small(program, span->first, fits);
    reader->prover->effort -= (int64_t)MOST_TERMS * form.count;
    for (int i = 0; i < form.count; i++) {
        Value least, count = range_of(reader, form.summands[i].atom, depth, &least, fits);
        Value step = expr_to_value(&reader->pool, form.summands[i].coefficient);
        span->first = value_add(program, span->first, value_mul(program, least, step));
        require_small(program, span->first, fits);
        span_add_term(program, span, step, count);
        require_small(program, span->first, fits);
    }
    require_small(program, span_reach(program, span), fits);
    return span;
}

static const Integer ANY = {0};

static bool is_unwieldy(Expr *e) {
    for (int i = 0; i < expr_term_count(e); i++)
        if (expr_term(e, i).atom->count > MOST_FACTORS)
            return true;
    return e->count > MOST_TERMS;
}

static Integer bounded(SubscriptReader *reader, Expr *expr, Value size, Value exact) {
    Program *program = reader->program;
    exact = value_and(program, exact, value_at_most(program, size, MAX_VIEW_SIZE));
    return value_never(program, exact) || is_unwieldy(expr)
               ? ANY
               : (Integer){.expr = expr, .size = size, .exact = exact};
}

static Integer from_value(SubscriptReader *reader, Value value) {
    Program *program = reader->program;
    Value size = value_max(program, value, value_times(program, value, -1));
    return bounded(reader, expr_from_value(&reader->pool, value), size, program_const(program, 1));
}

static Integer from_number(SubscriptReader *reader, int64_t number) {
    return from_value(reader, program_const(reader->program, number));
}

static Integer opaque(SubscriptReader *reader, const Node *node, int64_t low, int64_t high) {
    int64_t size = max64(abs64(low), abs64(high));
    if (reader->axis_count == MAX_RANK || size > MAX_VIEW_SIZE / 2)
        return ANY;
    reader->added[reader->axis_count] =
        (AddedAxis){node->axes, program_const(reader->program, high - low + 1), NULL};
    Expr *axis = expr_axis(&reader->pool, reader->axis_count++, expr_const(&reader->pool, high - low + 1));
    return bounded(reader, expr_plus(&reader->pool, axis, low), program_const(reader->program, size),
                   program_const(reader->program, 1));
}

static Integer as_dividend(SubscriptReader *reader, Integer a) {
    Program *program = reader->program;
    if (!reader->keeps_dividends || a.expr->op != EXPR_SUM || !a.expr->varies ||
        a.expr->low < -MAX_VIEW_SIZE / 2)
        return a;
    int k = reader->graph->axis_count;
    while (k < reader->axis_count && reader->added[k].dividend != a.expr)
        k++;
    Value exact = a.exact;
    const Span *span = span_of(reader, linear_form(&reader->pool, a.expr), 0, &exact);
    if (k == MAX_RANK || value_never(program, exact))
        return a;
    int64_t low = min64(a.expr->low, 0), high = min64(a.expr->high, MAX_VIEW_SIZE);
    if (k == reader->axis_count) {
        Value last = value_add(program, span->first, span_reach(program, span));
        reader->added[reader->axis_count++] =
            (AddedAxis){a.expr->axes, value_plus(program, last, 1 - low), a.expr};
    }
    Expr *axis = expr_axis(&reader->pool, k, expr_const(&reader->pool, high - low + 1));
    return bounded(reader, expr_plus(&reader->pool, axis, low), a.size, exact);
}

static Integer arithmetic(SubscriptReader *reader, NodeOp op, Integer a, Integer b) {
    Program *program = reader->program;
    ExprPool *pool = &reader->pool;
    if (!a.expr || !b.expr)
        return ANY;
    Value exact = value_and(program, a.exact, b.exact), sum = value_add(program, a.size, b.size);
    if (op == NODE_FLOOR_DIV || op == NODE_MOD) {
        if (b.expr->varies)
            return ANY;
        a = as_dividend(reader, a);
        exact = value_and(program, value_and(program, exact, a.exact),
                          value_at_least(program, expr_to_value(pool, b.expr), 1));
    }
    switch (op) {
    case NODE_ADD: return bounded(reader, expr_add(pool, a.expr, b.expr), sum, exact);
    case NODE_SUB: return bounded(reader, expr_sub(pool, a.expr, b.expr), sum, exact);
    case NODE_MUL:
        return bounded(reader, expr_mul(pool, a.expr, b.expr), value_mul(program, a.size, b.size), exact);
    case NODE_MIN: return bounded(reader, expr_min(pool, a.expr, b.expr), sum, exact);
    case NODE_MAX: return bounded(reader, expr_max(pool, a.expr, b.expr), sum, exact);
    case NODE_XOR:
        return bounded(reader, expr_xor(pool, a.expr, b.expr), value_times(program, sum, 2), exact);
    case NODE_FLOOR_DIV: return bounded(reader, expr_div(pool, a.expr, b.expr), a.size, exact);
    case NODE_MOD: return bounded(reader, expr_mod(pool, a.expr, b.expr), b.size, exact);
    default: return ANY;
    }
}

static Integer integer_of(SubscriptReader *reader, const Node *node);

// a - a // d * d is a remainder.
static Integer difference(SubscriptReader *reader, Integer a, Integer b) {
    int64_t d = a.expr && b.expr && b.expr->varies ? expr_divisor(b.expr) : 1;
    Integer divisor = from_number(reader, d),
            quotient = d > 1 ? arithmetic(reader, NODE_FLOOR_DIV, a, divisor) : ANY;
    if (!quotient.expr || quotient.expr != expr_div_by(&reader->pool, b.expr, d))
        return arithmetic(reader, NODE_SUB, a, b);
    a.exact = value_and(reader->program, a.exact, b.exact);
    return arithmetic(reader, NODE_MOD, a, divisor);
}

// An operation whose right side is a constant. Shifts and masks of low bits are arithmetic in disguise.
static Integer with_constant(SubscriptReader *reader, const Node *node, Integer a, int64_t b) {
    bool is_shift = node->op == NODE_SHIFT_LEFT || node->op == NODE_SHIFT_RIGHT;
    if (is_shift && (b & 63) < 62)
        return arithmetic(reader, node->op == NODE_SHIFT_LEFT ? NODE_MUL : NODE_FLOOR_DIV, a,
                          from_number(reader, (int64_t)bit((int)(b & 63))));
    if (node->op == NODE_AND && b >= 0 && b < MAX_VIEW_SIZE)
        return a.expr && is_power_of_two(b + 1) ? arithmetic(reader, NODE_MOD, a, from_number(reader, b + 1))
                                                : opaque(reader, node, 0, b);
    if (node->op == NODE_MOD && !a.expr && b > 0)
        return opaque(reader, node, 0, b - 1);
    return arithmetic(reader, node->op, a, from_number(reader, b));
}

static Integer either(SubscriptReader *reader, const Node *node, Integer a, Integer b) {
    if (!a.expr || !b.expr)
        return ANY;
    Integer result = opaque(reader, node, min64(a.expr->low, b.expr->low), max64(a.expr->high, b.expr->high));
    result.exact = value_and(reader->program, a.exact, b.exact);
    return result;
}

static Integer of_element(SubscriptReader *reader, const Node *node) {
    int64_t least = 0, greatest = 1;
    if (DTYPES[node->a->dtype].bits == 64)
        return ANY;
    if (dtype_is_integer(node->a->dtype))
        number_int_range(node->a->dtype, &least, &greatest);
    return opaque(reader, node, least, greatest);
}

static Integer read_integer(SubscriptReader *reader, const Node *node) {
    switch (node->op) {
    case NODE_CONST: return from_number(reader, node->number);
    case NODE_LAUNCH: return from_value(reader, (Value)node->number);
    case NODE_AXIS: {
        Value length = reader->graph->axes[node->number].length;
        Expr *axis = expr_axis(&reader->pool, (int)node->number, expr_from_value(&reader->pool, length));
        return bounded(reader, axis, length, program_const(reader->program, 1));
    }
    case NODE_DECODE: return of_element(reader, node);
    case NODE_LESS:
    case NODE_LESS_EQUAL:
    case NODE_EQUAL:
    case NODE_NOT_EQUAL: return opaque(reader, node, 0, 1);
    case NODE_WHERE: return either(reader, node, integer_of(reader, node->b), integer_of(reader, node->c));
    case NODE_SUB: return difference(reader, integer_of(reader, node->a), integer_of(reader, node->b));
    case NODE_NEG: return arithmetic(reader, NODE_SUB, from_number(reader, 0), integer_of(reader, node->a));
    default: break;
    }
    if (!node->b)
        return ANY;
    Integer a = integer_of(reader, node->a);
    return node->b->op == NODE_CONST ? with_constant(reader, node, a, node->b->number)
                                     : arithmetic(reader, node->op, a, integer_of(reader, node->b));
}

static Integer integer_of(SubscriptReader *reader, const Node *node) {
    Integer *integer = &reader->integers[node->id];
    if (!integer->is_read) {
        *integer = read_integer(reader, node);
        integer->is_read = true;
    }
    return *integer;
}

typedef struct {
    SubscriptReader *reader;
    uint64_t axes; // that are known
    int count;
    Expr *facts[MOST_FACTS]; // the expressions that are known
    bool used[MOST_FACTS];   // they have given all that they can
    Value holds;             // the conditions of the steps so far
} Deduction;

static bool is_known(const Deduction *deduction, const Expr *e) {
    const SubscriptReader *reader = deduction->reader;
    uint64_t unknown = e->axes & ~deduction->axes;
    for (int k = reader->graph->axis_count; k < reader->axis_count; k++)
        if (!(reader->added[k].depends_on & ~deduction->axes))
            unknown &= ~bit(k);
    for (int i = 0; i < deduction->count; i++)
        if (deduction->facts[i] == e)
            return true;
    if (!unknown || e->count == 0)
        return !unknown;
    for (int i = 0; i < e->count; i++)
        if (!is_known(deduction, e->terms[i].atom))
            return false;
    return true;
}

static void learn(Deduction *deduction, Expr *e) {
    if (e->op == EXPR_AXIS) {
        deduction->axes |= e->axes;
        if (deduction->reader->added[e->number].dividend)
            learn(deduction, deduction->reader->added[e->number].dividend);
    } else if (deduction->count < MOST_FACTS && !is_known(deduction, e)) {
        deduction->facts[deduction->count++] = e;
    }
}

// The summands that are not known yet.
static Linear unknown_part(const Deduction *deduction, Expr *e) {
    Linear form = linear_form(&deduction->reader->pool, e);
    int kept = 0;
    for (int i = 0; i < form.count; i++)
        if (!is_known(deduction, form.summands[i].atom))
            form.summands[kept++] = form.summands[i];
    form.count = kept;
    return form;
}

// Whether a step may be taken. One that depends on variables is a last resort, and is left to the launch.
static bool may_assume(Deduction *deduction, Value condition, Value fits, bool is_last_resort) {
    Program *program = deduction->reader->program;
    Value both = value_and(program, condition, fits);
    if (value_never(program, both) || (!value_always(program, condition) && !is_last_resort))
        return false;
    deduction->holds = value_and(program, deduction->holds, both);
    return true;
}

static bool gives_dividend(Deduction *deduction, Expr *remainder, bool is_last_resort) {
    SubscriptReader *reader = deduction->reader;
    ExprPool *pool = &reader->pool;
    Expr *a = remainder->a, *b = remainder->b;
    if (is_known(deduction, expr_div(pool, a, b)) ||
        (a->op == EXPR_DIV && is_known(deduction, expr_div(pool, a->a, expr_mul(pool, a->b, b)))))
        return true;
    Value fits = program_const(reader->program, 1);
    Value reach = span_reach(reader->program, span_of(reader, unknown_part(deduction, a), 0, &fits));
    return may_assume(deduction, value_lt(reader->program, reach, expr_to_value(pool, b)), fits,
                      is_last_resort);
}

static bool use_fact(Deduction *deduction, Expr *fact, bool is_last_resort) {
    if (fact->op == EXPR_MOD) {
        if (!gives_dividend(deduction, fact, is_last_resort))
            return false;
        learn(deduction, fact->a);
    } else if (fact->op == EXPR_XOR) {
        if (!is_known(deduction, fact->a) && !is_known(deduction, fact->b))
            return false;
        learn(deduction, fact->a);
        learn(deduction, fact->b);
    } else {
        Linear form = unknown_part(deduction, fact);
        Value fits = program_const(deduction->reader->program, 1);
        Value one_to_one =
            span_is_one_to_one(deduction->reader->prover, span_of(deduction->reader, form, 0, &fits));
        if (!may_assume(deduction, one_to_one, fits, is_last_resort))
            return false;
        for (int i = 0; i < form.count; i++)
            learn(deduction, form.summands[i].atom);
    }
    return true;
}

// A sum is a surer last resort than a remainder, whose quotient may yet come to be known.
static bool take_step(Deduction *deduction) {
    enum { CERTAIN, SUMS, REMAINDERS };
    for (int round = CERTAIN; round <= REMAINDERS; round++)
        for (int i = 0; i < deduction->count; i++) {
            Expr *fact = deduction->facts[i];
            if (!deduction->used[i] &&
                use_fact(deduction, fact, round >= (fact->op == EXPR_MOD ? REMAINDERS : SUMS)))
                return deduction->used[i] = true;
        }
    return false;
}

typedef struct {
    SubscriptReader *reader;
    int operand;
    uint64_t axes, trusted;
    Region region;
    Value distinct;
} Study;

static Value are_distinct(const Study *study, SubscriptReader *reader, const Node *const *subscripts,
                          int rank) {
    Program *program = reader->program;
    Deduction deduction = {.reader = reader, .holds = program_const(program, 1)};
    for (int dim = 0; dim < rank; dim++)
        if (study->trusted & bit(dim)) {
            deduction.axes |= subscripts[dim]->axes;
        } else if (integer_of(reader, subscripts[dim]).expr) {
            Integer subscript = integer_of(reader, subscripts[dim]);
            learn(&deduction, subscript.expr);
            deduction.holds = value_and(program, deduction.holds, subscript.exact);
        }
    while (study->axes & ~deduction.axes && take_step(&deduction))
        continue;
    for (int k = 0; k < reader->graph->axis_count; k++)
        if (study->axes & ~deduction.axes & bit(k))
            deduction.holds =
                value_and(program, deduction.holds, value_at_most(program, reader->graph->axes[k].length, 1));
    return deduction.holds;
}

static void study_operand(void *context) {
    Study *study = context;
    SubscriptReader *reader = study->reader;
    const Node *const *subscripts = reader->graph->operands[study->operand].subscripts;
    Shape shape = study->region.view->shape;
    for (int dim = 0; dim < shape.rank; dim++) {
        Integer subscript = integer_of(reader, subscripts[dim]);
        if (!subscript.expr)
            continue;
        Value exact = subscript.exact;
        const Span *span = span_of(reader, linear_form(&reader->pool, subscript.expr), 0, &exact);
        if (value_never(reader->program, exact))
            continue;
        Expr *length = expr_from_value(&reader->pool, shape.lengths[dim]);
        region_narrow(reader->program, &study->region, dim, span,
                      expr_is(expr_inside(&reader->pool, subscript.expr, length), 1));
        study->region.exact = value_and(reader->program, study->region.exact, exact);
    }
    study->distinct = are_distinct(study, reader, subscripts, shape.rank);
    if (value_always(reader->program, study->distinct))
        return;
    if (!reader->second) {
        reader->second = subscript_reader(reader->prover, reader->graph);
        reader->second->keeps_dividends = true;
    }
    study->distinct = value_or(reader->program, study->distinct,
                               are_distinct(study, reader->second, subscripts, shape.rank));
}

Value subscripts_study(SubscriptReader *reader, int operand, uint64_t axes, uint64_t trusted,
                       Region *region) {
    Program *program = reader->program;
    Study study = {reader, operand, axes, trusted,
                   .region = region_of(program, region->view, region->unused)};
    if (!arena_attempt(program->arena, study_operand, &study))
        return program_const(program, 0); // a coefficient passed 64 bits, so nothing is known
    *region = study.region;
    return study.distinct;
}
