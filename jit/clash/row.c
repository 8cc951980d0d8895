#include "jit/clash/row.h"

// By where they are likely to start; those that cannot be told apart keep the order of their moves.
static bool starts_later(const Program *program, const Region *a, const Region *b) {
    const Instr *x = &program->instrs[a->memory.first], *y = &program->instrs[b->memory.first];
    return x->low != y->low ? x->low > y->low : x->high > y->high;
}

static void sort_regions(const Program *program, const Region **regions, int count) {
    for (int i = 1; i < count; i++)
        for (int k = i; k > 0 && starts_later(program, regions[k - 1], regions[k]); k--) {
            const Region *later = regions[k - 1];
            regions[k - 1] = regions[k];
            regions[k] = later;
        }
}

static int find_term(const Span *span, SpanTerm term) {
    for (int i = 0; i < span->term_count; i++)
        if (span->terms[i].step == term.step && span->terms[i].count == term.count)
            return i;
    return -1;
}

// Moves to `shared` the term with the largest step that all the pieces have. False if they have none in
// common.
static bool share_term(Program *program, Span *pieces, int count, Span *shared) {
    const SpanTerm *best = NULL;
    for (const SpanTerm *term = pieces->terms; term != pieces->terms + pieces->term_count; term++) {
        bool is_common = true;
        for (int i = 1; i < count; i++)
            is_common &= find_term(&pieces[i], *term) >= 0;
        if (is_common && (!best || program->instrs[term->step].high > program->instrs[best->step].high))
            best = term;
    }
    if (!best)
        return false;
    SpanTerm term = *best;
    span_add_term(program, shared, term.step, term.count);
    for (Span *piece = pieces; piece < pieces + count; piece++) {
        int at = find_term(piece, term);
        piece->terms[at] = piece->terms[--piece->term_count];
    }
    return true;
}

// Each piece starts after all those before it end, and the stretch that holds them repeats without meeting
// itself.
static Value is_row(Prover *prover, const Region **regions, const Span *pieces, int count,
                    const Span *shared) {
    Program *program = prover->program;
    Value in_order = program_const(program, 1), first = pieces->first, end = pieces->first;
    for (int i = 0; i < count; i++) {
        Value follows = value_le(program, end, pieces[i].first);
        in_order =
            value_and(program, in_order, value_or(program, follows, region_is_empty(program, regions[i])));
        first = value_min(program, first, pieces[i].first);
        Value last = value_add(program, pieces[i].first, span_reach(program, &pieces[i]));
        end = value_max(program, end, value_plus(program, last, 1));
    }
    Span all = {.first = first};
    span_add_scaled(program, &all, shared, program_const(program, 1));
    span_add_term(program, &all, program_const(program, 1), value_sub(program, end, first));
    return value_and(program, in_order, span_is_one_to_one(prover, &all));
}

Value row_is_disjoint(Prover *prover, const Region **regions, int count) {
    Program *program = prover->program;
    sort_regions(program, regions, count);
    Span *pieces = ARENA_NEW(program->arena, Span, count), shared = {0};
    Value exact = program_const(program, 1), all_empty = exact;
    for (int i = 0; i < count; i++) {
        const View *view = regions[i]->view;
        if (view->has_parts || DTYPES[view->dtype].bits != DTYPES[regions[0]->view->dtype].bits)
            return program_const(program, 0);
        pieces[i] = regions[i]->memory;
        pieces[i].terms =
            arena_copy(program->arena, pieces[i].terms, (size_t)pieces[i].term_count, sizeof(SpanTerm));
        exact = value_and(program, exact, regions[i]->exact);
        all_empty = value_and(program, all_empty, region_is_empty(program, regions[i]));
    }
    // Only the values tell along which dimension they are joined, so each is tried.
    Value holds = is_row(prover, regions, pieces, count, &shared);
    while (share_term(program, pieces, count, &shared))
        holds = value_or(program, holds, is_row(prover, regions, pieces, count, &shared));
    return value_or(program, value_and(program, holds, exact), all_empty);
}
