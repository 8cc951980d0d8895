#include "jit/schedule/shuffle.h"

#include "jit/schedule/banks.h"
#include "jit/schedule/plan.h"
#include "protocol/base/integers.h"

enum {
    MOST_SHARED_BYTES = 48 << 10, // that every target lets a block declare
    STRIP_BYTES = 16,             // of a Strip in device/shuffle.hip
    // For one thread: the vectors that it has in flight, and the addresses that it keeps.
    USUAL_LOADS = 4,

    MOST_ADDRESSES = 32,
    RESIDENT_THREADS = 1024, // on a compute unit, at the least
    WIDEST_WAVE = 64,
    FEW_STRIPS = 8,
    TURNS_FACTOR = 4,
    // For long rows: the columns that a thread writes, the bytes of a chunk, and the rows that a block takes.
    LONG_ADDRESSES = 16,
    CHUNK_BYTES = 32 << 10,
    MOST_CHUNK_LOADS = 8,
    LONG_TURNS = 32,
};

static int most_shared_bytes(const Chip *chip) {
    return (int)min64(MOST_SHARED_BYTES, chip->shared_per_unit / 2);
}

int shuffle_most_bytes(const Chip *chip) {
    return most_shared_bytes(chip) - MAX_MOVES * (STRIP_BYTES + VECTOR_BYTES) - 2 * VECTOR_BYTES;
}

// The largest number that divides every strip's width.
static int64_t common_width(const Shuffle *shuffle) {
    int64_t common = 0;
    for (int i = 0; i < shuffle->in.count * shuffle->sections; i++)
        common = gcd(common, shuffle->in.strips[i].width);
    for (int i = 0; i < shuffle->out.count * shuffle->sections; i++)
        common = gcd(common, shuffle->out.strips[i].width);
    return common;
}

static int slots_of(const ShufflePlan *plan, const Strips *side) {
    return (int)ceil_div((int64_t)plan->group_rows * side->width, (int64_t)plan->width * plan->threads);
}

static int addresses_of(const ShufflePlan *plan) {
    const Shuffle *shuffle = plan->shuffle;
    return slots_of(plan, shuffle->kind == SHUFFLE_SPLIT ? &shuffle->in : &shuffle->out) * plan->width /
           plan->piece;
}

// Each group ends in a vector of padding. A scatter first uses the space to invert its table.
static void size_tile(ShufflePlan *plan, const Chip *chip) {
    const Shuffle *shuffle = plan->shuffle;
    ExprPool *pool = shuffle->copy->pool;
    int64_t bytes = (int64_t)plan->groups *
                    (plan->group_rows * shuffle->in.width + (plan->gaps + 1) * plan->width) *
                    shuffle->copy->operands[DST].size;
    bytes = max64(bytes, shuffle->kind == SHUFFLE_SCATTER ? 2 * shuffle->out.width : 0);
    plan->tile_bytes = (int)round_up(bytes, VECTOR_BYTES);
    plan->shared_bytes =
        plan->tile_bytes +
        (shuffle_has_table(shuffle) ? 0 : STRIP_BYTES * (shuffle->in.count + shuffle->out.count - 1));

    // Blocks take turns only once there are enough of them to fill the chip.
    int rows = plan->group_rows * plan->groups;
    Expr *tiles = expr_div_by(pool, expr_plus(pool, shuffle->rows, rows - 1), rows);
    Expr *resident = expr_const(
        pool, max64((int64_t)chip->units * (RESIDENT_THREADS / plan->threads) / shuffle->sections, 1));
    Expr *each = plan->turns == 1
                     ? tiles
                     : expr_max(pool, expr_min(pool, tiles, resident),
                                expr_div_by(pool, expr_plus(pool, tiles, plan->turns - 1), plan->turns));
    plan->blocks = expr_times(pool, each, shuffle->sections);
}

// The group that fills the block's threads best, in rows that keep each strip's share to whole lines if it
// can.
static void shape_group(ShufflePlan *plan, const Chip *chip) {
    const Shuffle *shuffle = plan->shuffle;
    int64_t common = common_width(shuffle), columns = max64(shuffle->in.width, shuffle->out.width);
    plan->piece = shuffle_has_table(shuffle) ? 1 : (int)gcd(plan->width, common);
    int64_t least = plan->width / gcd(plan->width, common), room = (int64_t)plan->width * plan->threads;
    int64_t most = max64(round_up(least * columns, room) / columns, least);
    int64_t line = (int64_t)chip->line_bytes / VECTOR_BYTES * plan->width, unit = line / gcd(line, common);
    while (unit > least && most / unit * unit * 4 < most * 3)
        unit /= 2;
    plan->group_rows = (int)(most / unit * unit);
}

// The cycles that the first wave takes to reach the first piece of its vectors among the strips.
static int conflicts(const ShufflePlan *plan, const Strips *strips, const Chip *chip) {
    int64_t places[MOST_LANES];
    for (int lane = 0; lane < chip->wave; lane++) {
        int row = lane * plan->width / strips->width, column = lane * plan->width % strips->width, number = 0;
        while (number + 1 < strips->count && strips->strips[number + 1].begin <= column)
            number++;
        const Strip *strip = &strips->strips[number];
        places[lane] = (plan->group_rows - 1) * strip->begin + row * strip->width + column +
                       (plan->gaps ? number * plan->width : 0);
    }
    return bank_cycles(chip, places, plan->shuffle->copy->operands[DST].size, plan->piece,
                       plan->shuffle->kind == SHUFFLE_JOIN);
}

// Strips of one width are the same distance apart, and that may put them all on a few banks.
static void choose_gaps(ShufflePlan *plan, const Chip *chip) {
    const Strips *strips = plan->shuffle->kind == SHUFFLE_JOIN ? &plan->shuffle->in : &plan->shuffle->out;
    plan->gaps = 0;
    int without = conflicts(plan, strips, chip);
    plan->gaps = strips->count;
    if (conflicts(plan, strips, chip) >= without)
        plan->gaps = 0;
}

typedef struct {
    const Chip *chip;
    ShufflePlan *plans;
    int count;
} ShufflePlans;

static void add_if_it_fits(ShufflePlans *list, ShufflePlan plan) {
    size_tile(&plan, list->chip);
    // A further group is not worth a resident block.
    int64_t share =
        plan.groups > 1 ? (int64_t)list->chip->shared_per_block * plan.threads / DEFAULT_THREADS : INT32_MAX;
    if (plan.shared_bytes <= min64(share, most_shared_bytes(list->chip)))
        *ARENA_PUSH(plan.shuffle->copy->pool->arena, list->plans, list->count) = plan;
}

// Finding an element's place costs about as much as moving a vector if that takes a table or a long search. A
// unit that holds only one block needs turns too, to overlap its loads with its stores.
static int likely_turns(const ShufflePlan *plan) {
    const Shuffle *shuffle = plan->shuffle;
    if (shuffle_has_table(shuffle) || shuffle->in.count + shuffle->out.count - 1 > FEW_STRIPS)
        return (int)ceil_div((int64_t)TURNS_FACTOR * plan->width / plan->piece, plan->groups);
    return plan->threads == RESIDENT_THREADS || plan->groups < USUAL_LOADS ? TURNS_FACTOR : 1;
}

static void add_tiles(ShufflePlans *list, ShufflePlan plan) {
    const Shuffle *shuffle = plan.shuffle;
    for (int loads = USUAL_LOADS, before = 0; loads >= 1; loads /= 2, before = plan.groups) {
        plan.groups =
            (int)max64(loads / max64(slots_of(&plan, &shuffle->in), slots_of(&plan, &shuffle->out)), 1);
        int turns = likely_turns(&plan), choices[] = {turns, turns * TURNS_FACTOR, turns / TURNS_FACTOR};
        for (int i = 0; i < 3 && plan.groups != before; i++) {
            plan.turns = choices[i];
            if (plan.turns)
                add_if_it_fits(list, plan);
        }
    }
}

// A thread with one slot has registers to spare, so the smallest block that allows that comes first, or else
// the largest.
static void add_blocks(ShufflePlans *list, ShufflePlan plan, int threads) {
    const Shuffle *shuffle = plan.shuffle;
    int64_t vectors = max64(shuffle->in.width, shuffle->out.width) / gcd(plan.width, common_width(shuffle));
    int snug = (int)round_up(vectors, WIDEST_WAVE), enough = DEFAULT_THREADS;
    while (enough < vectors && enough < RESIDENT_THREADS)
        enough *= 2;
    snug = snug > DEFAULT_THREADS && snug < enough ? snug : enough;
    const int sizes[] = {threads ? threads : snug, snug < enough ? enough : 0, enough * 2, enough / 2};
    for (size_t i = 0; i < (threads ? 1 : sizeof sizes / sizeof *sizes); i++) {
        plan.threads = sizes[i];
        if (plan.threads < DEFAULT_THREADS || plan.threads > RESIDENT_THREADS)
            continue;
        shape_group(&plan, list->chip);
        choose_gaps(&plan, list->chip);
        if (addresses_of(&plan) <= MOST_ADDRESSES || plan.width == 1)
            add_tiles(list, plan);
    }
}

// A group is one vector for each thread. A misaligned destination begins up to a vector early.
static void add_stitches(ShufflePlans *list, const Shuffle *shuffle, int width) {
    static const int STEPS[] = {1, 2, 4};
    ExprPool *pool = shuffle->copy->pool;
    Expr *elements = expr_plus(pool, expr_times(pool, shuffle->rows, shuffle->out.width), width - 1);
    for (size_t i = 0; i < sizeof STEPS / sizeof *STEPS; i++) {
        int tile = STEPS[i] * DEFAULT_THREADS * width;
        *ARENA_PUSH(pool->arena, list->plans, list->count) =
            (ShufflePlan){shuffle, DEFAULT_THREADS, width, .groups = STEPS[i],
                          .blocks = expr_div_by(pool, expr_plus(pool, elements, tile - 1), tile)};
    }
}

// The elements that divide the offset of every row of a strip, and its width.
static int64_t row_divisor(const Strip *strip) {
    return gcd(gcd(expr_divisor(strip->start), expr_divisor(strip->pitch)), strip->width);
}

// See device/long_rows.hip. A scatter first uses shared memory for the inverse of its table.
static void add_long_rows(ShufflePlans *list, const Shuffle *shuffle, int widest) {
    ExprPool *pool = shuffle->copy->pool;
    int size = shuffle->copy->operands[DST].size;
    for (int threads = RESIDENT_THREADS; threads >= RESIDENT_THREADS / 2; threads /= 2) {
        ShufflePlan plan = {shuffle, threads, .piece = 1, .turns = LONG_TURNS};
        plan.width = (int)gcd(widest, gcd(row_divisor(shuffle->in.strips), row_divisor(shuffle->out.strips)));
        plan.group_rows = LONG_ADDRESSES / plan.width;
        plan.groups = (int)min64(CHUNK_BYTES / (RESIDENT_THREADS * plan.width * size), MOST_CHUNK_LOADS);
        plan.shared_bytes = plan.tile_bytes =
            (int)max64((int64_t)plan.groups * threads * plan.width * size,
                       shuffle->kind == SHUFFLE_SCATTER ? 2 * LONG_ADDRESSES * threads : 0);
        int64_t parts = ceil_div(shuffle->out.width, (int64_t)LONG_ADDRESSES * threads);
        int64_t resident = max64((int64_t)list->chip->units * RESIDENT_THREADS / threads / parts, 1);
        // A whole number of chips full, so that the last blocks do not run alone.
        Expr *rounds = expr_div_by(pool, expr_plus(pool, shuffle->rows, resident * LONG_TURNS - 1),
                                   resident * LONG_TURNS);
        plan.blocks =
            expr_times(pool, expr_min(pool, shuffle->rows, expr_times(pool, rounds, resident)), parts);
        *ARENA_PUSH(pool->arena, list->plans, list->count) = plan;
    }
}

// Vectors are narrowed only if a group of wide ones would not fit.
ShufflePlan *shuffle_plans(const Shuffle *shuffle, const Chip *chip, int threads, int *count) {
    const NestOperand *operands = shuffle->copy->operands;
    ShufflePlans list = {.chip = chip};
    int widest = VECTOR_BYTES / (int)max64(operands[SRC].size, operands[DST].size);
    if (shuffle->kind == SHUFFLE_STITCH)
        add_stitches(&list, shuffle, widest);
    if (shuffle->is_long)
        add_long_rows(&list, shuffle, widest);
    for (int width = widest; width >= 1 && !list.count; width /= 2)
        add_blocks(&list, (ShufflePlan){.shuffle = shuffle, .width = width}, threads);
    ARENA_ASSERT(shuffle->copy->pool->arena, list.count > 0);
    *count = list.count;
    return list.plans;
}

const char *shuffle_text(const ShufflePlan *plan) {
    static const char *const KINDS[] = {"join", "split", "gather", "scatter"};
    const Shuffle *shuffle = plan->shuffle;
    if (shuffle->kind == SHUFFLE_STITCH)
        return arena_printf(shuffle->copy->pool->arena, "direct shuffle=stitch item=%d steps=%d threads=%d",
                            plan->width, plan->groups, plan->threads);
    if (shuffle->is_long)
        return arena_printf(shuffle->copy->pool->arena, "tile shuffle=%s chunk=%d item=%d threads=%d",
                            KINDS[shuffle->kind], plan->groups * plan->threads * plan->width, plan->width,
                            plan->threads);
    Arena *arena = shuffle->copy->pool->arena;
    const char *sections =
        shuffle->sections > 1 ? arena_printf(arena, " sections=%d", shuffle->sections) : "";
    return arena_printf(arena, "tile shuffle=%s%s strips=%d rows=%dx%d item=%d turns=%d threads=%d",
                        KINDS[shuffle->kind], sections, shuffle->in.count + shuffle->out.count - 1,
                        plan->group_rows, plan->groups, plan->width, plan->turns, plan->threads);
}

// Gives the section's columns.
static int verify_side(const ShufflePlan *plan, const Strips *side, int section) {
    Arena *arena = plan->shuffle->copy->pool->arena;
    int columns = 0;
    for (int i = 0; i < side->count; i++) {
        const Strip *strip = &side->strips[section * side->count + i];
        if (strip->begin == NO_COLUMN)
            continue;
        ARENA_ASSERT(arena, strip->begin == columns && strip->width > 0);
        ARENA_ASSERT(arena,
                     strip->width * plan->group_rows % plan->width == 0 && strip->width % plan->piece == 0);
        columns += strip->width;
    }
    ARENA_ASSERT(arena, columns > 0 && columns <= side->width && side->width < NO_COLUMN);
    return columns;
}

void shuffle_verify(const ShufflePlan *plan) {
    const Shuffle *shuffle = plan->shuffle;
    Arena *arena = shuffle->copy->pool->arena;
    if (shuffle->kind == SHUFFLE_STITCH) {
        ARENA_ASSERT(arena, shuffle->out.width >= plan->width &&
                                plan->width * shuffle->copy->operands[SRC].size >= 4);
        return;
    }
    if (shuffle->is_long) {
        ARENA_ASSERT(
            arena, gcd(row_divisor(shuffle->in.strips), row_divisor(shuffle->out.strips)) % plan->width == 0);
        ARENA_ASSERT(arena, shuffle->in.width < UINT16_MAX && plan->group_rows * plan->width <= 32);
        return;
    }
    for (int section = 0; section < shuffle->sections; section++) {
        int in = verify_side(plan, &shuffle->in, section), out = verify_side(plan, &shuffle->out, section);
        ARENA_ASSERT(arena, shuffle_has_table(shuffle) || in == out);
    }
    ARENA_ASSERT(arena, plan->group_rows > 0 && plan->width % plan->piece == 0 &&
                            plan->shared_bytes <= MOST_SHARED_BYTES);
}
