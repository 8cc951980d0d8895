// Stores run concurrently, so each must reach no element twice, and must miss every other use of its buffer
// (uses.c). Each such question goes first to a proof from the structure of the subscripts (subscripts.c) and
// the views (region.c), whose answer is yes, a condition on the variables that becomes a guard, or "cannot
// tell". What is left is settled by visiting the indices (search.c), if there are few enough and no variable
// or table is in the way.
#include "jit/clash/clash.h"

#include "jit/clash/row.h"
#include "jit/clash/search.h"
#include "protocol/launch/launch.h"

enum { EFFORT_PER_REQUEST = 1 << 22, MOST_PAIRS = 1 << 18 };

// Two uses that are safe for some values of the variables.
typedef struct {
    const Use *writer, *other;
    Value safe;
} Pair;

typedef struct {
    Arena *arena;
    Request *request;
    Prover prover;
    const Use *unsettled[2]; // the first pair that needs the search
    int pairs;
    Pair *guarded;
    int guarded_count;
} Check;

// `other` may be the same use.
static const char *doubt(const Check *check, const Use *writer, const Use *other) {
    const char *fault = writer == other ? "twice"
                                        : arena_printf(check->arena, "here and %s %s",
                                                       use_verb(check->arena, other, "also"), other->path);
    return arena_printf(
        check->arena,
        "a clash could not be ruled out: an element of the buffer \"%.64s\" may be written %s%s",
        check->request->buffers[writer->region.view->buffer].name, fault,
        clash_advice(check->arena, writer, other));
}

static Value is_safe(Check *check, Use *writer, Use *other) {
    if (writer != other)
        return region_misses(&check->prover, &writer->region, &other->region, other->store);
    return region_is_one_to_one(&check->prover, &writer->region, writer->distinct);
}

static void guard(Check *check, Pair pair) {
    Program *program = check->request->program;
    const char *when =
        program_is_const(program, pair.safe, NULL) ? "" : "with these values of the variables, ";
    program_require(program, pair.safe, pair.writer->path,
                    arena_printf(check->arena, "%s%s. If it never is, set \"assume_disjoint\"", when,
                                 doubt(check, pair.writer, pair.other)),
                    NULL);
}

static void settle(Check *check, Use *writer, Use *other) {
    Program *program = check->request->program;
    bool is_assumed = check->request->assume_disjoint;
    if (++check->pairs > MOST_PAIRS) {
        if (is_assumed)
            return;
        arena_fail(
            check->arena, ERROR_INVALID_REQUEST, writer->path,
            "a clash could not be ruled out: the request is past the limit of 2^18 pairs of a store and "
            "another use of its buffer; if they never meet, set \"assume_disjoint\"");
    }
    Value safe = is_safe(check, writer, other);
    if (value_always(program, safe))
        return;
    if (can_search(check->request, writer) && can_search(check->request, other)) {
        writer->suspect = other->suspect = true;
        if (!check->unsettled[0]) {
            check->unsettled[0] = writer;
            check->unsettled[1] = other;
        }
    } else if (!is_assumed && program_is_const(program, safe, NULL)) {
        guard(check, (Pair){writer, other, safe});
    } else if (!is_assumed) {
        *ARENA_PUSH(check->arena, check->guarded, check->guarded_count) = (Pair){writer, other, safe};
    }
}

// A store by itself, along the axes of its subscripts, with nothing assumed.
typedef struct {
    Arena *arena;
    Request request;
    Use use;
    bool is_complete;
} Lone;

static void search_alone(void *context) {
    Lone *lone = context;
    lone->is_complete = clash_search(lone->arena, &lone->request, &lone->use, 1);
}

static bool search_clears(const Check *check, const Use *writer) {
    Lone lone = {check->arena, *check->request, *writer, false};
    lone.request.assume_disjoint = false;
    lone.use.axes = writer->move->graph->operands[writer->operand].axes;
    lone.use.suspect = true;
    return can_search(&lone.request, &lone.use) && arena_attempt(check->arena, search_alone, &lone) &&
           lone.is_complete;
}

// `assume_disjoint` lets an `if` pick one of several points that have one element. The others must still read
// its old value, and a plan can see to that only along whole axes that the subscripts lack.
static void require_own_elements(Check *check, Use *writer) {
    Program *program = check->request->program;
    Value safe = region_is_one_to_one(&check->prover, &writer->region, writer->placed);
    if (value_always(program, safe) || search_clears(check, writer))
        return;
    program_require(
        program, safe, writer->path,
        arena_printf(
            check->arena,
            "a clash could not be ruled out, even with \"assume_disjoint\": several points may have one "
            "element of the buffer \"%.64s\", which one of them stores while it is read at the others. "
            "Store to another buffer, or give those points an axis of their own, as `if b == 1: y[a] = "
            "...` does for `if k %% 2: y[k // 2] = ...`",
            check->request->buffers[writer->region.view->buffer].name),
        NULL);
}

static bool is_two_stores(const Pair *pair) {
    return pair->writer != pair->other && pair->other->store;
}

// One condition for all the pairs of stores to a buffer that need a guard.
static Value row_of(Check *check, const Use *uses, int count, int buffer) {
    bool *is_member = ARENA_NEW(check->arena, bool, count);
    for (const Pair *pair = check->guarded; pair < check->guarded + check->guarded_count; pair++)
        if (is_two_stores(pair) && pair->writer->region.view->buffer == buffer)
            is_member[pair->writer - uses] = is_member[pair->other - uses] = true;
    const Region **regions = ARENA_NEW(check->arena, const Region *, count);
    int members = 0;
    for (int i = 0; i < count; i++)
        if (is_member[i])
            regions[members++] = &uses[i].region;
    return row_is_disjoint(&check->prover, regions, members);
}

// A guard for each pair accepts more than one for a row does, but they may not fit a launch program.
static bool pair_guards_fit(const Check *check) {
    const Program *program = check->request->program;
    bool *is_needed = ARENA_NEW(check->arena, bool, program->instr_count);
    for (int i = 0; i < check->guarded_count; i++)
        is_needed[check->guarded[i].safe] = true;
    return program_mark_inputs(program, is_needed) <= MAX_LAUNCH_INSTRS;
}

static void guard_pairs(Check *check, const Use *uses, int count) {
    Program *program = check->request->program;
    bool pairs_fit = !check->request->guards_rows && pair_guards_fit(check);
    struct {
        bool is_known;
        Value holds;
    } rows[MAX_BUFFERS] = {0};
    for (int i = 0; i < check->guarded_count; i++) {
        const Pair *pair = &check->guarded[i];
        int buffer = pair->writer->region.view->buffer;
        bool tries_row = !pairs_fit && is_two_stores(pair);
        if (tries_row && !rows[buffer].is_known) {
            rows[buffer].is_known = true;
            rows[buffer].holds = row_of(check, uses, count, buffer);
        }
        if (!tries_row || value_never(program, rows[buffer].holds))
            guard(check, *pair);
        else if (!program->instrs[rows[buffer].holds].required)
            program_require(
                program, rows[buffer].holds, pair->writer->path,
                arena_printf(check->arena,
                             "with these values of the variables, a clash could not be ruled out: the "
                             "many stores to the buffer \"%.64s\" do not lie side by side. If they "
                             "never meet, set \"assume_disjoint\"",
                             check->request->buffers[buffer].name),
                NULL);
    }
}

void clash_check(Arena *arena, Request *request) {
    Check check = {arena, request, .prover = {request->program, EFFORT_PER_REQUEST}};
    int count;
    Use *uses = list_uses(&check.prover, request, &count);
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count && uses[i].store; j++)
            if ((j <= i || !uses[j].store) && uses_conflict(&uses[i], &uses[j]) &&
                !tables_decide(&uses[i], &uses[j]))
                settle(&check, &uses[i], &uses[j]);
    for (int i = 0; i < count && request->assume_disjoint; i++)
        for (int j = 0; j < i && uses[i].store; j++)
            if (read_outlives_if(&uses[i], &uses[j]))
                require_own_elements(&check, &uses[i]);
    guard_pairs(&check, uses, count);
    if (check.unsettled[0] && !clash_search(arena, request, uses, count) && !request->assume_disjoint)
        arena_fail(
            arena, ERROR_INVALID_REQUEST, check.unsettled[0]->path,
            "%s; past 2^20 indices, use one-to-one transforms over nested strides, and disjoint slices of "
            "one layout. If it never is, set \"assume_disjoint\"",
            doubt(&check, check.unsettled[0], check.unsettled[1]));
}
