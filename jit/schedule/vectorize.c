#include "jit/schedule/vectorize.h"

#include "protocol/base/integers.h"

typedef struct {
    const Access *elements;
    int count;
    bool shares;                     // elements with the same access may have one place
    Expr *bases[MOST_ITEM_ELEMENTS]; // offsets without their constant
    bool placed[MOST_ITEM_ELEMENTS];
} Grouping;

static bool are_related(const Grouping *grouping, int a, int b) {
    return grouping->bases[a] == grouping->bases[b] &&
           grouping->elements[a].valid == grouping->elements[b].valid;
}

// How far element b lies past element a, if that is known and below a vector; else -1.
static int distance(const Grouping *grouping, int a, int b) {
    __int128 gap =
        (__int128)expr_constant(grouping->elements[b].offset) - expr_constant(grouping->elements[a].offset);
    return !grouping->placed[b] && are_related(grouping, a, b) && gap >= 0 && gap < 16 ? (int)gap : -1;
}

static int lowest_relative(const Grouping *grouping, int element) {
    for (int other = 0; other < grouping->count; other++)
        if (!grouping->placed[other] && are_related(grouping, element, other) &&
            expr_constant(grouping->elements[other].offset) <
                expr_constant(grouping->elements[element].offset))
            element = other;
    return element;
}

static void place_vector(Grouping *grouping, Transfers *transfers, int lowest, int width) {
    unsigned present = 0;
    for (int e = 0; e < grouping->count; e++) {
        int position = distance(grouping, lowest, e);
        present |= position < 0 ? 0 : 1U << position;
    }
    while (~present & ((1U << width) - 1))
        width /= 2;
    Transfer *transfer = &transfers->list[transfers->count];
    *transfer = (Transfer){.access = grouping->elements[lowest], .count = width};
    for (int e = 0; e < grouping->count; e++) {
        int position = distance(grouping, lowest, e);
        if (position >= 0 && position < width && (grouping->shares || present & 1U << position)) {
            present &= ~(1U << position);
            transfer->elements[position] = e;
            transfers->places[e] = (Place){transfers->count, position};
            grouping->placed[e] = true;
        }
    }
    transfers->count++;
}

static Transfers make_room(ExprPool *pool, int count) {
    return (Transfers){.list = ARENA_NEW(pool->arena, Transfer, count),
                       .places = ARENA_NEW(pool->arena, Place, count)};
}

static Transfers group(ExprPool *pool, const Access *elements, int count, int widest, Expr *skew,
                       bool shares) {
    Grouping grouping = {.elements = elements, .count = count, .shares = shares};
    Transfers transfers = make_room(pool, count);
    for (int e = 0; e < count; e++)
        grouping.bases[e] = expr_plus(pool, elements[e].offset, -expr_constant(elements[e].offset));
    for (int e = 0; e < count; e++)
        while (!grouping.placed[e]) {
            int lowest = lowest_relative(&grouping, e);
            int64_t alignment = expr_divisor(expr_add(pool, elements[lowest].offset, skew));
            place_vector(&grouping, &transfers, lowest, (int)gcd(widest, alignment));
        }
    return transfers;
}

Transfers transfers_group(ExprPool *pool, const Access *elements, int count, int widest, Expr *skew) {
    return group(pool, elements, count, widest, skew, true);
}

Transfers transfers_group_each(ExprPool *pool, const Access *elements, int count, int widest, Expr *skew) {
    return group(pool, elements, count, widest, skew, false);
}

int transfers_widest(const Transfers *transfers) {
    int widest = 0;
    for (int i = 0; i < transfers->count; i++)
        if (!expr_is(transfers->list[i].access.valid, 0) && transfers->list[i].count > widest)
            widest = transfers->list[i].count;
    return widest;
}
