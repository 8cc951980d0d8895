// A span is a set of integers: `first` plus, for each term, one of 0, step, ..., (count - 1) * step. Strided
// views, slices and embeds all reach such sets, so two questions about spans settle most clashes: is each
// member reached only once, and do two spans miss each other?
//
// The answers are truth Values: constants where the numbers allow, else conditions for the launch to check.
// They may wrongly say no, and never wrongly say yes. They are meaningless for a view with no valid index.
#ifndef WEFT_JIT_CLASH_SPAN_H
#define WEFT_JIT_CLASH_SPAN_H

#include "protocol/program/program.h"

typedef struct {
    Value step, count; // the step is never negative
} SpanTerm;

typedef struct {
    Value first;
    int term_count;
    SpanTerm *terms;
} Span;

typedef struct {
    Program *program;
    int64_t effort; // steps of search that the whole request has left
} Prover;

// A step may be negative here; then `first` moves down.
void span_add_term(Program *program, Span *span, Value step, Value count);

// span += factor * other
void span_add_scaled(Program *program, Span *span, const Span *other, Value factor);

// The greatest member less the least.
Value span_reach(Program *program, const Span *span);

// A constant that divides `start` and every step; 0 if they are all 0.
int64_t span_common_step(const Program *program, const Span *span, int64_t start);

Value span_is_one_to_one(Prover *prover, const Span *span);
Value span_misses(Prover *prover, const Span *a, const Span *b);

#endif
