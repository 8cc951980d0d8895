#include "jit/formula/model.h"

#include "protocol/base/integers.h"

#include <math.h>

// For one compute unit.
static const double MEMORY_BYTES_PER_CYCLE = 13, CACHE_BYTES_PER_CYCLE = 30, LANES_PER_CYCLE = 100;

// What memory loses at the start of each run, as if it moved this many more bytes.
static const double RUN_BYTES = 14;

// In cycles: a load while memory is busy and while it is idle, a barrier, and a launch.
static const double BUSY_LATENCY = 1300, IDLE_LATENCY = 400, BARRIER_LATENCY = 60, LAUNCH_LATENCY = 2500;

// In instructions: a thread's start, a division of indices, and an access with its address.
static const double START = 24, DIVISION = 6, ACCESS = 3;

// How much a kernel's time at small sizes counts beside that at large ones, and an instruction to compile.
static const double SMALL_WEIGHT = 0.15, CODE_WEIGHT = 1.5e-5;

enum { BASE_REGISTERS = 22, UNIT_REGISTERS = 65536, COMFORTABLE_REGISTERS = 110, MOST_RESIDENT_BLOCKS = 32 };

// The instructions for one point of these axes.
struct Work {
    uint64_t axes;
    double instructions;
};

static double conversion_cost(Dtype dtype, bool encodes) {
    if (dtype == DTYPE_F4E2M1 || dtype == DTYPE_F8E8M0)
        return encodes ? 10 : 4;
    return DTYPES[dtype].bits >= 32 ? 0 : encodes && dtype_is_integer(dtype) ? 4 : 1;
}

static double node_cost(const Sweep *sweep, const Node *node) {
    double weight = node->type == TYPE_F64 ? 2 : 1;
    if (sweep->facts[node->id].index)
        return 0.25;
    switch (node->op) {
    case NODE_CONST:
    case NODE_LAUNCH:
    case NODE_READ:
    case NODE_REINTERPRET:
    case NODE_NEG:
    case NODE_ABS: return 0;
    case NODE_SEGMENT: return 90;
    case NODE_DECODE: return conversion_cost(node->a->dtype, false);
    case NODE_ENCODE: return conversion_cost(node->dtype, true);
    case NODE_DIV: return node->b->axes == node->axes || node->type == TYPE_F64 ? 12 * weight : 5;
    case NODE_FLOOR_DIV:
    case NODE_MOD:
    case NODE_TANH:
    case NODE_ERF: return 18;
    case NODE_SQRT:
    case NODE_FLOOR_POW2:
    case NODE_CEIL_POW2: return 8 * weight;
    case NODE_EXP:
    case NODE_LOG:
    case NODE_ROUND_AWAY: return 3;
    default: return weight;
    }
}

static void add_work(Model *model, uint64_t axes, double instructions) {
    int i = 0;
    while (i < model->work_count && model->work[i].axes != axes)
        i++;
    if (i == model->work_count)
        ARENA_PUSH(model->probe->sweep->pool->arena, model->work, model->work_count)->axes = axes;
    model->work[i].instructions += instructions;
}

static double stream_bytes(const Probe *probe, const Stream *stream, Sizes sizes) {
    const Sweep *sweep = probe->sweep;
    double elements = stream->count;
    for (uint64_t axes = stream->axes; axes; axes &= axes - 1)
        elements *= probe->lengths[sizes][__builtin_ctzll(axes)];
    if (!stream->view->has_parts) { // a read may take each element many times
        Expr *extent = expr_from_value(sweep->pool, stream->view->extent);
        elements = smaller(elements, larger(1, (double)extent->high));
    }
    return elements * DTYPES[stream->view->dtype].bits / 8;
}

Model *model_new(const Probe *probe, const Chip *chip) {
    const Sweep *sweep = probe->sweep;
    Model *model = ARENA_NEW(sweep->pool->arena, Model, 1);
    *model = (Model){.chip = chip, .probe = probe};
    for (Sizes sizes = 0; sizes < SIZES_COUNT; sizes++) {
        model->bytes[sizes] = ARENA_NEW(sweep->pool->arena, double, sweep->stream_count);
        for (int i = 0; i < sweep->stream_count; i++)
            model->bytes[sizes][i] = stream_bytes(probe, &sweep->streams[i], sizes);
    }
    for (int i = 0; i < sweep->node_count; i++) {
        const Node *node = sweep->nodes[i];
        add_work(model, node->axes | node->over, node_cost(sweep, node));
        if (node->op == NODE_DIV && node->b->axes != node->axes)
            add_work(model, node->b->axes, 16); // the shared reciprocal
        model->depth = (int)max64(model->depth, sweep->facts[node->id].depth);
        model->height = (int)max64(model->height, sweep->facts[node->id].height);
    }
    return model;
}

// A spread at one set of sizes.
typedef struct {
    const Model *model;
    const Spread *spread;
    uint32_t looped;
    int threads;
    double waves;
    double steps[SIZES_COUNT][MOST_STRANDS]; // tiles or turns
    double filled[MOST_STRANDS];             // the share of their positions that exist, at large sizes
} Tiling;

// What one block asks for.
typedef struct {
    double memory_bytes, cache_bytes, access_cycles;
    double instructions, code; // of a thread, as run and as written
    double words, barriers;    // that its loads hold, and that it meets
} Demands;

static double product_over(const double *factors, uint32_t strands) {
    double product = 1;
    for (; strands; strands &= strands - 1)
        product *= factors[__builtin_ctz(strands)];
    return product;
}

static double turns_over(const Tiling *tiling, uint32_t strands) {
    return product_over(tiling->steps[SIZES_LARGE], strands & tiling->looped);
}

// What is computed in a loop is computed again in each later one.
static double passes_over(const Tiling *tiling, uint32_t strands) {
    return strands & tiling->looped ? 1 + tiling->model->height : 1;
}

// Neighbours in a strand differ in its first axis alone.
static int distinct_slots(const Spread *spread, uint64_t axes) {
    int slots = 1;
    for (int s = 0; s < spread->braid->count; s++) {
        const Strand *strand = &spread->braid->strands[s];
        Digits digits = spread->digits[s];
        if (!(strand->mask & axes))
            continue;
        bool shares = !(axes & bit(strand->axes[0])) &&
                      expr_divisor(spread->braid->sweep->lengths[strand->axes[0]]) % digits.width == 0;
        slots *= shares ? digits.depth : digits_slots(digits);
    }
    return slots;
}

static void add_instructions(Demands *demands, double count, double times) {
    demands->instructions += count * times;
    demands->code += count;
}

static void add_reduction(const Tiling *tiling, uint64_t over, uint64_t kept, Demands *demands) {
    const Spread *spread = tiling->spread;
    int bits = spread_thread_bits(spread, braid_strands_of(spread->braid, over)),
        wave = tiling->model->chip->wave;
    int exchanges = __builtin_popcount((unsigned)(bits % wave)),
        waves = 1 << __builtin_popcount((unsigned)(bits / wave));
    double turns = turns_over(tiling, braid_strands_of(spread->braid, kept)),
           results = distinct_slots(spread, kept);
    add_instructions(demands, results * (2 * exchanges + (waves > 1 ? 2 * waves + 4 : 0)), turns);
    demands->access_cycles +=
        turns * tiling->waves * results * (exchanges + (waves > 1 ? waves / 2.0 + 1 : 0));
    demands->barriers += turns * ((waves > 1) + exchanges * 0.4);
    demands->words += results;
}

static void add_computation(const Tiling *tiling, Demands *demands) {
    const Spread *spread = tiling->spread;
    const Braid *braid = spread->braid;
    const Sweep *sweep = braid->sweep;
    for (const struct Work *work = tiling->model->work;
         work < tiling->model->work + tiling->model->work_count; work++) {
        uint32_t strands = braid_strands_of(braid, work->axes);
        add_instructions(demands, work->instructions * distinct_slots(spread, work->axes),
                         turns_over(tiling, strands) * (1 + passes_over(tiling, strands)) / 2);
    }
    for (int i = 0; i < sweep->reduction_count; i++)
        add_reduction(tiling, sweep->reductions[i]->over, sweep->reductions[i]->axes, demands);
    for (int s = 0; s < sweep->store_count; s++) {
        const Store *store = sweep->stores[s];
        uint64_t kept = sweep->graph->operands[store->operand].axes;
        if (store->combine != COMBINE_SET && store->axes & ~kept)
            add_reduction(tiling, store->axes & ~kept, kept, demands);
    }
    for (int s = 0; s < braid->count; s++) // splitting the tile's number, and each position
        add_instructions(demands,
                         DIVISION * (1 + (braid->strands[s].count - 1) * spread->digits[s].depth / 2.0), 1);
}

static double in_sectors(Footprint footprint, const Chip *chip) {
    double sectors = ceil(footprint.run_bytes / chip->sector_bytes) + footprint.misalignment;
    return footprint.runs * sectors * chip->sector_bytes;
}

static Demands direct_demands(const Tiling *tiling, const Stream *stream, const Layout *layout) {
    const Chip *chip = tiling->model->chip;
    int bits = DTYPES[stream->view->dtype].bits;
    double accesses = (double)layout->elements / layout->width,
           words = larger(1, layout->width * bits / 32.0);
    double issued = accesses * tiling->waves;
    for (int s = 0; stream->is_written && s < tiling->spread->braid->count; s++)
        if (!(tiling->spread->braid->strands[s].mask & stream->axes))
            issued /= tiling->spread->digits[s].waves; // the others do not store
    bool is_atomic = stream->combine != COMBINE_SET || (stream->is_written && layout->width * bits < 8);
    Demands demands = {.instructions = accesses * ACCESS,
                       .words = stream->is_written ? 0 : accesses * words,
                       .access_cycles = issued * larger(layout->lines, words / 2)};
    // Loads find in the first cache what a neighbour has brought, and stores go past it.
    demands.cache_bytes =
        stream->is_written ? issued * in_sectors(layout->access, chip) : in_sectors(layout->tile, chip);
    if (is_atomic)
        demands.cache_bytes = larger(4 * demands.cache_bytes, layout->tile_elements * 16);
    return demands;
}

static Demands staged_demands(const Tiling *tiling, const Stream *stream, const Layout *layout) {
    const Chip *chip = tiling->model->chip;
    const DtypeInfo *type = &DTYPES[stream->view->dtype];
    double moves = ceil(layout->tile_elements / layout->staged_width / tiling->threads);
    double bytes = layout->staged_width * type->bits / 8.0, in_tile = layout->staged_width * type->size;
    double own = (double)layout->elements / layout->width_in_tile;
    double own_words = larger(1, (double)layout->elements * type->size / own / 4);
    double lines = chip->wave * bytes / smaller(larger(layout->tile.run_bytes, bytes), chip->line_bytes);
    Demands demands = {.instructions = moves * (2 * ACCESS + DIVISION) + own * 1.5 + 4,
                       .words = stream->is_written ? 0 : moves * larger(1, bytes / 4),
                       .barriers = 1,
                       .cache_bytes = in_sectors(layout->tile, chip),
                       .access_cycles = tiling->waves * (moves * (larger(lines, 1) + larger(1, in_tile / 4)) +
                                                         own * own_words * 1.3)};
    if (type->bits < 8)
        demands.instructions += 2.5 * layout->elements;
    if (stream->is_written && bytes < 1)
        demands.cache_bytes = layout->tile_elements * 16;
    return demands;
}

static double rough_cycles(const Tiling *tiling, const Demands *demands) {
    return demands->instructions * tiling->threads / LANES_PER_CYCLE + demands->access_cycles +
           2 * demands->cache_bytes / CACHE_BYTES_PER_CYCLE + demands->barriers * BARRIER_LATENCY;
}

static void add_stream(const Tiling *tiling, Spread *spread, int index, bool chooses_staging,
                       Demands *demands) {
    const Model *model = tiling->model;
    const Stream *stream = &spread->braid->sweep->streams[index];
    Layout layout = layout_of(spread, index, model->chip);
    Demands own = direct_demands(tiling, stream, &layout);
    if (chooses_staging && index < 64 && stream->can_be_staged && !tiling->looped) {
        Demands staged = staged_demands(tiling, stream, &layout);
        if (rough_cycles(tiling, &staged) < rough_cycles(tiling, &own))
            spread->staged |= bit(index);
        if (spread->staged & bit(index) && spread_most_shared(spread) > model->chip->shared_per_block)
            spread->staged &= ~bit(index);
    }
    if (spread_stages(spread, index))
        own = staged_demands(tiling, stream, &layout);

    uint32_t strands = braid_strands_of(spread->braid, stream->axes),
             all = braid_strands_of(spread->braid, UINT64_MAX);
    double passes = stream->is_written ? 1 : passes_over(tiling, strands),
           times = turns_over(tiling, strands) * passes;
    double filled = product_over(tiling->filled, strands),
           tiles = product_over(tiling->steps[SIZES_LARGE], all & ~tiling->looped);
    // Memory gives each byte once, however many tiles ask the cache for it.
    double bytes = model->bytes[SIZES_LARGE][index] / tiles;
    double asked = layout.tile_elements * DTYPES[stream->view->dtype].bits / 8;
    double runs = layout.tile.runs * (RUN_BYTES + layout.tile.misalignment * model->chip->sector_bytes / 2);
    demands->memory_bytes += bytes * (1 + runs / asked + (passes - 1) / 4);
    demands->cache_bytes += own.cache_bytes * times * filled;
    demands->access_cycles += own.access_cycles * times * filled;
    demands->words += own.words;
    demands->barriers += own.barriers;
    add_instructions(demands, own.instructions, times);
}

static Tiling tiling_of(const Model *model, const Spread *spread) {
    Tiling tiling = {
        .model = model, .spread = spread, .looped = spread_looped(spread), .threads = spread_threads(spread)};
    tiling.waves = (double)tiling.threads / model->chip->wave;
    for (int s = 0; s < spread->braid->count; s++) {
        const Strand *strand = &spread->braid->strands[s];
        for (Sizes sizes = SIZES_COUNT; sizes--;) {
            double length = 1, extent = digits_extent(spread->digits[s]);
            for (int i = 0; i < strand->count; i++)
                length *= model->probe->lengths[sizes][strand->axes[i]];
            tiling.steps[sizes][s] = ceil(length / extent);
            tiling.filled[s] = length / (tiling.steps[sizes][s] * extent);
        }
    }
    return tiling;
}

static int resident_blocks(const Tiling *tiling, int registers, int shared_bytes) {
    const Chip *chip = tiling->model->chip;
    int64_t blocks = min64(chip->threads_per_unit / tiling->threads, MOST_RESIDENT_BLOCKS);
    blocks = min64(blocks,
                   UNIT_REGISTERS * chip->wave / NARROWEST_WAVE / (round_up(registers, 8) * tiling->threads));
    return (int)min64(blocks, chip->shared_per_unit / (shared_bytes + 1024));
}

// Of all the parts working at once.
static double overlapped(const double *cycles, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += cycles[i] * cycles[i] * cycles[i] * cycles[i];
    return sqrt(sqrt(sum));
}

// Against a copy's time.
static double relative_time(const Tiling *tiling, const Verdict *verdict, const Demands *demands,
                            Sizes sizes) {
    const Model *model = tiling->model;
    uint32_t all = braid_strands_of(tiling->spread->braid, UINT64_MAX);
    double bytes = 0, blocks = product_over(tiling->steps[sizes], all & ~tiling->looped);
    double turns = product_over(tiling->steps[sizes], tiling->looped),
           scale = turns / turns_over(tiling, all);
    for (int i = 0; i < tiling->spread->braid->sweep->stream_count; i++)
        bytes += model->bytes[sizes][i];
    double alone = IDLE_LATENCY * model->depth * turns * passes_over(tiling, all) +
                   scale * (BARRIER_LATENCY * demands->barriers + 2 * demands->instructions);
    double busy = scale * overlapped(verdict->cycles, LIMIT_COUNT) * blocks / model->chip->units;
    double one = alone + scale * overlapped(verdict->cycles + LIMIT_CACHE, LIMIT_LATENCY - LIMIT_CACHE);
    return (LAUNCH_LATENCY + busy + one) /
           (LAUNCH_LATENCY + IDLE_LATENCY + bytes / MEMORY_BYTES_PER_CYCLE / model->chip->units);
}

Verdict model_weigh(const Model *model, Spread *spread, bool chooses_staging) {
    const Sweep *sweep = spread->braid->sweep;
    Tiling tiling = tiling_of(model, spread);
    Demands demands = {.instructions = START};
    if (chooses_staging)
        spread->staged = 0;
    add_computation(&tiling, &demands);
    for (int i = 0; i < sweep->stream_count; i++)
        add_stream(&tiling, spread, i, chooses_staging, &demands);

    // Values wait in registers for a reduction's result, and else each is stored as soon as it is made.
    int slots = spread_slots(spread, UINT32_MAX), shared_bytes = spread_most_shared(spread);
    double held = model->height && !tiling.looped ? larger(demands.words, slots) + demands.words / 4
                                                  : demands.words + slots / 4.0;
    Verdict verdict = {.instructions = demands.instructions,
                       .registers = (int)smaller(BASE_REGISTERS + held, 1e4)};
    verdict.resident = resident_blocks(&tiling, verdict.registers, shared_bytes);
    double spills = larger(1, (double)verdict.registers / COMFORTABLE_REGISTERS) * (verdict.resident ? 1 : 4);
    double waits =
        (1 + (model->depth - 1) * 0.5) * turns_over(&tiling, UINT32_MAX) * passes_over(&tiling, UINT32_MAX);
    verdict.cycles[LIMIT_MEMORY] = demands.memory_bytes / MEMORY_BYTES_PER_CYCLE;
    verdict.cycles[LIMIT_CACHE] = demands.cache_bytes / CACHE_BYTES_PER_CYCLE;
    verdict.cycles[LIMIT_ACCESSES] = demands.access_cycles;
    verdict.cycles[LIMIT_ISSUE] = demands.instructions * tiling.threads / LANES_PER_CYCLE;
    verdict.cycles[LIMIT_LATENCY] = (BUSY_LATENCY * waits + BARRIER_LATENCY * demands.barriers +
                                     verdict.cycles[LIMIT_ISSUE] + demands.instructions) /
                                    larger(verdict.resident, 1);
    verdict.blocks =
        product_over(tiling.steps[SIZES_LARGE], braid_strands_of(spread->braid, UINT64_MAX) & ~tiling.looped);
    verdict.share = 1 / (relative_time(&tiling, &verdict, &demands, SIZES_LARGE) * spills);
    verdict.score = 1 / verdict.share +
                    SMALL_WEIGHT * relative_time(&tiling, &verdict, &demands, SIZES_SMALL) +
                    CODE_WEIGHT * demands.code * (spread->any_pointer ? 100 : 1);
    if (shared_bytes > model->chip->shared_per_block)
        verdict.score = INFINITY;
    return verdict;
}

const char *limit_name(Limit limit) {
    static const char *const NAMES[] = {"memory", "the cache", "loads and stores", "instructions", "latency"};
    return NAMES[limit];
}

Limit verdict_limit(const Verdict *verdict) {
    Limit worst = LIMIT_MEMORY;
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        worst = verdict->cycles[limit] > verdict->cycles[worst] ? limit : worst;
    return worst;
}
