#include "jit/nest/carries.h"

#include <string.h>

typedef struct CarryNote {
    bool is_known, is_open;
    const Change *change;
    const Counter *counter;
    Expr *remainder; // of a quotient that the rules have rewritten: the EXPR_MOD that it belongs to
} CarryNote;

static const Change NO_CARRIES;

static CarryNote *note_of(Carries *carries, const Expr *e) {
    Arena *arena = carries->pool->arena;
    if (e->id >= carries->note_count) {
        CarryNote **notes = ARENA_NEW(arena, CarryNote *, 2 * (size_t)e->id + 1);
        if (carries->notes)
            memcpy(notes, carries->notes, carries->note_count * sizeof(CarryNote *));
        carries->notes = notes;
        carries->note_count = 2 * e->id + 1;
    }
    if (!carries->notes[e->id])
        carries->notes[e->id] = ARENA_NEW(arena, CarryNote, 1);
    return carries->notes[e->id];
}

static void pair_with_quotient(Expr *e, void *carries) {
    if (e->op == EXPR_MOD && e->quotient && e->quotient->op == EXPR_DIV)
        note_of(carries, e->quotient)->remainder = e;
}

void carries_survey(Carries *carries, Expr *e) {
    expr_begin_walk(carries->pool);
    expr_visit(carries->pool, e, pair_with_quotient, carries);
}

static void add_weight(ExprPool *pool, Change *change, int carry, Expr *weight) {
    Expr *sum = change->weights[carry] ? expr_add(pool, change->weights[carry], weight) : weight;
    change->weights[carry] = expr_is(sum, 0) ? NULL : sum;
}

static void add_scaled(ExprPool *pool, Change *sum, const Change *change, Expr *factor) {
    for (int carry = 0; carry < MOST_CARRIES; carry++)
        if (change->weights[carry])
            add_weight(pool, sum, carry, expr_mul(pool, change->weights[carry], factor));
}

// Splits each of the dividend's weights into whole divisors and a rest.
static bool take_carries(ExprPool *pool, const Change *dividend, Counter *counter) {
    for (int carry = 0; carry < MOST_CARRIES; carry++) {
        Expr *weight = dividend->weights[carry];
        if (!weight)
            continue;
        if (expr_is(weight, 1) && counter->carry_in < 0) {
            counter->carry_in = carry;
            add_weight(pool, &counter->remainder, carry, weight);
            continue;
        }
        Expr *rest = expr_mod(pool, weight, counter->divisor);
        add_weight(pool, &counter->quotient, carry, expr_div(pool, weight, counter->divisor));
        add_weight(pool, &counter->remainder, carry, rest);
        if (expr_is(rest, 0))
            continue;
        if (counter->ripple_count == MOST_RIPPLES)
            return false;
        counter->ripples[counter->ripple_count].carry = carry;
        counter->ripples[counter->ripple_count++].amount = rest;
    }
    return true;
}

static const Counter *counter_for(Carries *carries, Expr *dividend, Expr *divisor) {
    ExprPool *pool = carries->pool;
    const Change *change = divisor->varies ? NULL : carries_change(carries, dividend);
    if (!change)
        return NULL;
    divisor = expr_max(pool, divisor, expr_const(pool, 1));
    for (int i = 0; i < carries->counter_count; i++)
        if (carries->counters[i]->dividend == dividend && carries->counters[i]->divisor == divisor)
            return carries->counters[i];
    Counter *counter = ARENA_NEW(pool->arena, Counter, 1);
    *counter = (Counter){dividend, divisor, carries->counter_count, -1, .first_carry = carries->carry_count};
    if (!take_carries(pool, change, counter) ||
        carries->carry_count + 1 + counter->ripple_count > carries->most_carries)
        return NULL;
    for (int i = 0; i <= counter->ripple_count; i++, carries->carry_count++) {
        add_weight(pool, &counter->quotient, carries->carry_count, expr_const(pool, 1));
        add_weight(pool, &counter->remainder, carries->carry_count, expr_times(pool, divisor, -1));
    }
    return carries->counters[carries->counter_count++] = counter;
}

static const Change *change_of_sum(Carries *carries, const Expr *e) {
    Change *sum = ARENA_NEW(carries->pool->arena, Change, 1);
    for (int i = 0; i < e->count; i++) {
        const Change *change = carries_change(carries, e->terms[i].atom);
        if (!change)
            return NULL;
        add_scaled(carries->pool, sum, change, expr_const(carries->pool, e->terms[i].scale));
    }
    return sum;
}

static const Change *change_of_product(Carries *carries, const Expr *e) {
    Expr *varying = NULL, *factor = expr_const(carries->pool, 1);
    for (int i = 0; i < e->count; i++) {
        Expr *atom = e->terms[i].atom;
        if (atom->varies && varying)
            return NULL;
        if (atom->varies)
            varying = atom;
        else
            factor = expr_mul(carries->pool, factor, atom);
    }
    const Change *change = varying ? carries_change(carries, varying) : NULL;
    if (!change)
        return NULL;
    Change *product = ARENA_NEW(carries->pool->arena, Change, 1);
    add_scaled(carries->pool, product, change, factor);
    return product;
}

static const Change *change_of_division(Carries *carries, Expr *e, CarryNote *note) {
    // A quotient can be part of its own remainder's dividend, and must then stand by itself.
    const Expr *division = note->remainder && !note->is_open ? note->remainder : e;
    note->is_open = true;
    const Counter *counter = counter_for(carries, division->a, division->b);
    if (note->is_known)
        return note->change;
    note->counter = counter;
    if (!counter)
        return NULL;
    return e->op == EXPR_DIV ? &counter->quotient : &counter->remainder;
}

const Change *carries_change(Carries *carries, Expr *e) {
    if (!e->varies || e->op == EXPR_AXIS)
        return &NO_CARRIES;
    CarryNote *note = note_of(carries, e);
    if (note->is_known)
        return note->change;
    if (e->op == EXPR_SUM)
        note->change = change_of_sum(carries, e);
    else if (e->op == EXPR_PRODUCT)
        note->change = change_of_product(carries, e);
    else if (e->op == EXPR_DIV || e->op == EXPR_MOD)
        note->change = change_of_division(carries, e, note);
    note->is_known = true;
    return note->change;
}

const Counter *carries_counter(Carries *carries, Expr *e) {
    const Counter *counter = note_of(carries, e)->counter;
    ARENA_ASSERT(carries->pool->arena, counter);
    return counter;
}
