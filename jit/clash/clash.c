// Stores run concurrently, so each must reach no element twice, and must miss every other use of its buffer
// (uses.c). Each such question goes first to a proof from the structure of the subscripts (subscripts.c) and
// the views (region.c), whose answer is yes, a condition on the variables that becomes a guard, or "cannot
// tell". What is left is settled by visiting the indices (search.c), if there are few enough and no variable
// or table is in the way.
#include "jit/clash/clash.h"

#include "jit/clash/search.h"

enum { EFFORT_PER_REQUEST = 1 << 22, MOST_PAIRS = 1 << 18 };

typedef struct {
    Arena *arena;
    Request *request;
    Prover prover;
    const Use *unsettled[2]; // the first pair that needs the search
    int pairs;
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
    } else if (!is_assumed) {
        const char *when =
            program_is_const(program, safe, NULL) ? "" : "with these values of the variables, ";
        program_require(program, safe, writer->path,
                        arena_printf(check->arena, "%s%s. If it never is, set \"assume_disjoint\"", when,
                                     doubt(check, writer, other)),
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
    if (check.unsettled[0] && !clash_search(arena, request, uses, count) && !request->assume_disjoint)
        arena_fail(
            arena, ERROR_INVALID_REQUEST, check.unsettled[0]->path,
            "%s; past 2^20 indices, use one-to-one transforms over nested strides, and disjoint slices of "
            "one layout. If it never is, set \"assume_disjoint\"",
            doubt(&check, check.unsettled[0], check.unsettled[1]));
}
