// Divisions in f32. One by one they are most of a quantiser's instructions, and each has a branch.
#include "jit/emit/formula/thread.h"

enum { LEAST_SHARING = 3, MOST_SHARING = 16, MOST_APART = 8 };

typedef struct {
    Local *dividend, *divisor, *quotient;
} Division;

// The reciprocal of a power of two is exact, so a product with it is the quotient.
static Local *exact_reciprocal(Locals *locals, const Local *divisor) {
    enum { EXPONENT = 23, ONE = 127 };
    if (divisor->kind != LOCAL_COMPUTED)
        return NULL;
    if (divisor->op == NODE_DECODE && divisor->a->dtype == DTYPE_F8E8M0) {
        const Node inverse = {.op = NODE_DECODE, .type = TYPE_F32, .number = DECODE_INVERSE};
        return local_like(locals, &inverse, divisor->a, NULL, NULL);
    }
    int64_t exponent = divisor->number >> EXPONENT, inverse = 2L * ONE - exponent;
    if (divisor->op == NODE_CONST && divisor->number == exponent << EXPONENT && exponent > 0 && inverse > 0)
        return local_const(locals, TYPE_F32, 0, inverse << EXPONENT);
    return NULL;
}

static void divide_batch(Thread *thread, const Node *node, Division *const *batch, int count, int divisors) {
    Locals *locals = &thread->locals;
    Text above = {.arena = thread->pool->arena}, below = {.arena = thread->pool->arena};
    for (int i = 0; i < count; i++)
        text_printf(&above, "%s%s", i ? ", " : "", local_text(locals, batch[i]->dividend));
    for (int i = 0; i < divisors; i++)
        text_printf(&below, "%s%s", i ? ", " : "", local_text(locals, batch[i]->divisor));
    const char *name = print_name(thread->printer, "q"), *by = print_name(thread->printer, "by");
    library_use(locals->library, PART_DIVIDE);
    print_line(thread->printer, "float %s[] = {%s}, %s[] = {%s};", name, above.data, by, below.data);
    print_line(thread->printer, "divide_all<%s, %s>(%s, %s);",
               thread->sweep->facts[node->id].is_narrowed ? "true" : "false",
               thread->sweep->facts[node->b->id].is_positive ? "true" : "false", name, by);
    for (int i = 0; i < count; i++)
        batch[i]->quotient =
            local_named(locals, (Local){.type = TYPE_F32}, FORMAT(locals, "%s[%d]", name, i));
}

// Those from `first` on that are still to do, and have this divisor if one is given.
static int collect(Division *first, const Division *end, const Local *divisor, int most, Division **batch) {
    int count = 0;
    for (; first < end && count < most; first++)
        if (!first->quotient && (!divisor || first->divisor == divisor))
            batch[count++] = first;
    return count;
}

// The spare spread is kept short rather than fast.
static void divide_from(Thread *thread, const Node *node, Division *first, const Division *end) {
    Locals *locals = &thread->locals;
    Local *reciprocal = exact_reciprocal(locals, first->divisor);
    Division *sharing[MOST_SHARING], *apart[MOST_APART];
    int sharing_count = collect(first, end, first->divisor, MOST_SHARING, sharing);
    int apart_count = collect(first, end, NULL, MOST_APART, apart);
    if (reciprocal)
        first->quotient = local_op(locals, NODE_MUL, first->dividend, reciprocal);
    else if (thread->spread->any_pointer || apart_count == 1)
        first->quotient = local_op(locals, NODE_DIV, first->dividend, first->divisor);
    else if (sharing_count >= LEAST_SHARING)
        divide_batch(thread, node, sharing, sharing_count, 1);
    else
        divide_batch(thread, node, apart, apart_count, apart_count);
}

Local **divide_node(Frame *frame, const Node *node) {
    Local **dividends = frame_values(frame, node->a), **divisors = frame_values(frame, node->b);
    Division distinct[MOST_SLOTS], *end = distinct, *of_slot[MOST_SLOTS];
    int count = frame->count;
    for (int slot = 0; slot < count; slot++) {
        Division *division = distinct;
        while (division < end &&
               (division->dividend != dividends[slot] || division->divisor != divisors[slot]))
            division++;
        if (division == end)
            *end++ = (Division){dividends[slot], divisors[slot], NULL};
        of_slot[slot] = division;
    }
    Local **quotients = ARENA_NEW(frame->thread->pool->arena, Local *, count);
    for (int slot = 0; slot < count; slot++) {
        if (!of_slot[slot]->quotient)
            divide_from(frame->thread, node, of_slot[slot], end);
        quotients[slot] = of_slot[slot]->quotient;
    }
    return quotients;
}
