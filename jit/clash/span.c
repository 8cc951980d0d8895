// Where the steps are constants, both questions ask whether a bounded linear equation has a solution, and a
// search from the largest step down decides that. It is quick, because in any ordinary layout the smaller
// steps leave each larger one a choice or two. Where that fails and variables are at play, the answer is a
// formula: steps that nest, and spans that lie apart either outright or modulo one of their steps.
#include "jit/clash/span.h"

#include "protocol/base/integers.h"

#include "protocol/request/request.h"

#include <stdlib.h>

enum { EFFORT_PER_QUESTION = 1 << 18, MOST_UNKNOWNS = 4 * MAX_RANK };

typedef __int128 Wide;

void span_add_term(Program *program, Span *span, Value step, Value count) {
    Value zero = program_const(program, 0);
    if (program->instrs[count].high <= 1)
        return;
    if (program->instrs[step].low < 0) {
        Value down = value_mul(program, value_plus(program, count, -1), value_min(program, step, zero));
        span->first = value_add(program, span->first, down);
        step = value_max(program, step, value_sub(program, zero, step));
    }
    *ARENA_PUSH(program->arena, span->terms, span->term_count) = (SpanTerm){step, count};
}

void span_add_scaled(Program *program, Span *span, const Span *other, Value factor) {
    span->first = value_add(program, span->first, value_mul(program, other->first, factor));
    for (int i = 0; i < other->term_count; i++)
        span_add_term(program, span, value_mul(program, other->terms[i].step, factor), other->terms[i].count);
}

static Value term_reach(Program *program, SpanTerm term) {
    return value_mul(program, value_plus(program, term.count, -1), term.step);
}

Value span_reach(Program *program, const Span *span) {
    Value reach = program_const(program, 0);
    for (int i = 0; i < span->term_count; i++)
        reach = value_add(program, reach, term_reach(program, span->terms[i]));
    return reach;
}

int64_t span_common_step(const Program *program, const Span *span, int64_t start) {
    for (int i = 0; i < span->term_count; i++)
        start = gcd(start, program->instrs[span->terms[i].step].multiple);
    return start;
}

// One term of an equation: step * x, with x from 0 to `most`.
typedef struct {
    int64_t step;
    Wide most;
    Wide reach;      // of this term and the smaller ones
    int64_t divisor; // of their steps
} Unknown;

typedef struct {
    Unknown unknowns[MOST_UNKNOWNS + 1]; // by falling step, and then one of zeros
    int count;
    int64_t effort;
} Equation;

// False unless the steps are constants. A count that varies is taken at its largest, which only adds members.
static bool add_unknowns(const Program *program, Equation *equation, const Span *span) {
    for (int i = 0; i < span->term_count; i++) {
        int64_t step, most = program->instrs[span->terms[i].count].high - 1;
        if (!program_is_const(program, span->terms[i].step, &step) || equation->count == MOST_UNKNOWNS)
            return false;
        if (step > 0 && most > MAX_VIEW_SIZE / step)
            most = MAX_VIEW_SIZE / step; // a launch with more is past the size limit
        equation->unknowns[equation->count++] = (Unknown){.step = step, .most = most};
    }
    return true;
}

static int by_falling_step(const void *a, const void *b) {
    const Unknown *x = a, *y = b;
    return x->step != y->step ? (x->step < y->step) - (x->step > y->step)
                              : (x->most < y->most) - (x->most > y->most);
}

static void sum_from_smallest(Equation *equation) {
    equation->unknowns[equation->count] = (Unknown){0};
    for (int i = equation->count - 1; i >= 0; i--) {
        Unknown *unknown = &equation->unknowns[i];
        unknown->reach = unknown[1].reach + unknown->most * unknown->step;
        unknown->divisor = gcd(unknown->step, unknown[1].divisor);
    }
}

// Whether the unknowns from this one on can add up to `total`. Out of effort, they might.
static bool might_sum_to(Equation *equation, const Unknown *unknown, Wide total) {
    if (total < 0 || total > unknown->reach)
        return false;
    if (total == 0 || --equation->effort < 0)
        return true;
    if (total % unknown->divisor != 0)
        return false;
    Wide excess = total - unknown[1].reach, x = total / unknown->step;
    for (x = x < unknown->most ? x : unknown->most; x >= 0 && x * unknown->step >= excess; x--)
        if (might_sum_to(equation, unknown + 1, total - x * unknown->step))
            return true;
    return false;
}

static bool might_solve(Prover *prover, Equation *equation, const Unknown *from, Wide total) {
    // However little the request has left, a question gets enough for an ordinary layout.
    int64_t granted = prover->effort > 0 ? EFFORT_PER_QUESTION : MOST_UNKNOWNS;
    equation->effort = granted;
    bool might = might_sum_to(equation, from, total);
    prover->effort -= granted - equation->effort;
    return might;
}

// Two choices meet when their difference sums to zero. Its first nonzero entry may be taken as positive, and
// each later one runs from -most to most.
static bool search_one_to_one(Prover *prover, const Span *span) {
    Equation equation;
    equation.count = 0;
    if (!add_unknowns(prover->program, &equation, span))
        return false;
    qsort(equation.unknowns, (size_t)equation.count, sizeof(Unknown), by_falling_step);
    for (int i = equation.count - 1; i >= 0; i--) {
        Unknown *leader = &equation.unknowns[i];
        Wide most = leader->most;
        leader->most = most - 1;
        sum_from_smallest(&equation);
        if (most > 0 && might_solve(prover, &equation, leader, leader[1].reach / 2 - leader->step))
            return false;
        leader->most = 2 * most;
    }
    return true;
}

// Each step must clear all that the steps up to its own size reach together.
static Value steps_nest(Program *program, const Span *span) {
    Value all = program_const(program, 1);
    for (int i = 0; i < span->term_count; i++) {
        SpanTerm term = span->terms[i];
        Value below = program_const(program, 0);
        for (int j = 0; j < span->term_count; j++) {
            Value is_smaller = value_le(program, span->terms[j].step, term.step);
            if (j != i && !value_never(program, is_smaller))
                below = value_add(program, below,
                                  value_mul(program, term_reach(program, span->terms[j]), is_smaller));
        }
        Value clears = value_lt(program, below, term.step);
        all = value_and(program, all, value_or(program, clears, value_at_most(program, term.count, 1)));
    }
    return all;
}

Value span_is_one_to_one(Prover *prover, const Span *span) {
    return search_one_to_one(prover, span) ? program_const(prover->program, 1)
                                           : steps_nest(prover->program, span);
}

// a.first + x = b.first + y. Counting y down from b's greatest member puts all the unknowns on one side.
static bool search_misses(Prover *prover, const Span *a, const Span *b) {
    Equation equation;
    equation.count = 0;
    int64_t gap;
    if (!program_is_const(prover->program, value_sub(prover->program, b->first, a->first), &gap) ||
        !add_unknowns(prover->program, &equation, b))
        return false;
    sum_from_smallest(&equation);
    Wide total = gap + equation.unknowns[0].reach;
    if (!add_unknowns(prover->program, &equation, a))
        return false;
    qsort(equation.unknowns, (size_t)equation.count, sizeof(Unknown), by_falling_step);
    int distinct = 0;
    for (int i = 0; i < equation.count; i++)
        if (distinct > 0 && equation.unknowns[distinct - 1].step == equation.unknowns[i].step)
            equation.unknowns[distinct - 1].most += equation.unknowns[i].most;
        else
            equation.unknowns[distinct++] = equation.unknowns[i];
    equation.count = distinct;
    sum_from_smallest(&equation);
    return !might_solve(prover, &equation, equation.unknowns, total);
}

static Value reach_modulo(Program *program, const Span *span, Value modulus) {
    Value reach = program_const(program, 0);
    for (int i = 0; i < span->term_count; i++) {
        SpanTerm term = {value_mod(program, span->terms[i].step, modulus), span->terms[i].count};
        reach = value_add(program, reach, term_reach(program, term));
    }
    return reach;
}

// On a circle of `modulus` places, a ends before b starts, and b ends before a starts again.
static Value apart_modulo(Program *program, const Span *a, const Span *b, Value modulus) {
    if (program->instrs[modulus].high <= 1)
        return program_const(program, 0);
    Value gap = value_mod(program, value_sub(program, b->first, a->first), modulus);
    Value a_ends = value_lt(program, reach_modulo(program, a, modulus), gap);
    Value b_ends = value_lt(program, value_add(program, gap, reach_modulo(program, b, modulus)), modulus);
    return value_and(program, a_ends, b_ends);
}

// The end is one past the greatest member, as in a slice, so that it often cancels against a slice's own end.
static Value ends_before(Program *program, const Span *a, const Span *b) {
    Value end = value_add(program, a->first, value_plus(program, span_reach(program, a), 1));
    return value_le(program, end, b->first);
}

Value span_misses(Prover *prover, const Span *a, const Span *b) {
    Program *program = prover->program;
    if (a->first == b->first)
        return program_const(program, 0);
    if (search_misses(prover, a, b))
        return program_const(program, 1);
    Value misses = ends_before(program, a, b);
    misses = value_or(program, misses, ends_before(program, b, a));
    Value common = program_const(program, span_common_step(program, a, span_common_step(program, b, 0)));
    misses = value_or(program, misses, apart_modulo(program, a, b, common));
    for (int i = 0; i < a->term_count + b->term_count; i++) {
        Value step = i < a->term_count ? a->terms[i].step : b->terms[i - a->term_count].step;
        if (step != common)
            misses = value_or(program, misses, apart_modulo(program, a, b, step));
    }
    return misses;
}
