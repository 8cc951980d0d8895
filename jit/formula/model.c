#include "jit/formula/model.h"

#include "protocol/base/integers.h"

#include <math.h>

// What one compute unit gets through.
static const double MEMORY_BYTES_PER_CYCLE = 13;
static const double LANES_PER_CYCLE = 95;
static const double CYCLES_PER_BLOCK = 145;

// A block's life, in cycles: while memory is busy, and where it has the chip to itself. It waits for a share
// of its own demands too, which is why a unit wants more than one block.
static const double BUSY_LATENCY = 700;
static const double OWN_MEMORY = 0.085;
static const double OWN_ISSUE = 0.71;
static const double TAIL = 0.72; // of the last blocks' time, in which units fall idle
static const double IDLE_LATENCY = 350;
static const double LAUNCH_LATENCY = 3700;
static const double BARRIER_LATENCY = 170;
static const double EXCHANGE_LATENCY = 46;
static const double INSTRUCTION_LATENCY = 1.5;

// A thread's registers: in any case, for each word that it loads, and for each slot, whose value either waits
// for a reduction or is stored as soon as it is made.
static const double BASE_REGISTERS = 24;
static const double REGISTERS_PER_WORD = 0.84;
static const double REGISTERS_PER_WAITING_SLOT = 1;
static const double REGISTERS_PER_SLOT = 0.048;

// A kernel with cases has about so many for its spare's sake, however few a case needs.
static const double GENERAL_REGISTERS = 56;

// The compiler may well take more. So a spread is marked down, by a share of its time, for the registers that
// it needs and for having few blocks on a unit, where losing one costs most.
static const double RISK_PER_REGISTER = 0.00061;
static const double RISK_OF_A_LONE_BLOCK = 0.52;
static const double RISK_OF_EMPTY_SLOTS = 0.18; // which hold registers, and bring no bytes

// How much the time at small sizes counts beside that at large ones, and an instruction to compile.
#define SMALL_WEIGHT 0.35
#define CODE_WEIGHT 2e-5

// AMD's units have twice the registers, but take more for the same code.
enum { UNIT_REGISTERS = 65536, MOST_REGISTERS = 128, REGISTER_MARGIN = 8, CDNA_REGISTER_MARGIN = 44 };
enum { MOST_RESIDENT_BLOCKS = 32, ENOUGH_THREADS = 1024, SHARED_RESERVE = 1024 };

static int registers_of(const Model *model, const Spread *spread, const Demands *demands) {
    bool waits = model->values_wait && !spread_looped(spread);
    double for_slots = model->value_words * spread_slots(spread, UINT32_MAX) *
                       (waits ? REGISTERS_PER_WAITING_SLOT : REGISTERS_PER_SLOT);
    double own = BASE_REGISTERS + REGISTERS_PER_WORD * demands->loaded_words + demands->results + for_slots;
    return (int)smaller(larger(own, model->probe->is_ordinary ? GENERAL_REGISTERS : 0), 1e4);
}

static int resident_blocks(const Chip *chip, int threads, int registers, int shared_bytes) {
    int64_t blocks = min64(chip->threads_per_unit / threads, MOST_RESIDENT_BLOCKS);
    blocks = min64(blocks, UNIT_REGISTERS * chip->wave / NARROWEST_WAVE / (round_up(registers, 8) * threads));
    return (int)max64(1, min64(blocks, chip->shared_per_unit / (shared_bytes + SHARED_RESERVE)));
}

int model_least_resident(const Verdict *verdict, int threads) {
    int64_t room = UNIT_REGISTERS / (verdict->registers * 3 / 2 + REGISTER_MARGIN);
    return (int)max64(1, min64(room, ENOUGH_THREADS) / threads);
}

// Of all the parts working at once: the 4-norm.
static double overlapped(const double *cycles, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += cycles[i] * cycles[i] * cycles[i] * cycles[i];
    return sqrt(sqrt(sum));
}

static double own_latency(const Demands *demands) {
    return BARRIER_LATENCY * demands->barriers + EXCHANGE_LATENCY * demands->exchanges +
           INSTRUCTION_LATENCY * demands->instructions;
}

// A launch takes as long as all its blocks keep the units busy, and one block's life besides.
static double share_at(const Model *model, const Verdict *verdict, const Demands *demands, Sizes sizes) {
    double bytes = 0, scale = demands->turns[sizes] / demands->turns[SIZES_LARGE], units = model->chip->units;
    for (int i = 0; i < model->probe->sweep->stream_count; i++)
        bytes += model->bytes[sizes][i];
    double blocks = demands->blocks[sizes] / units;
    double busy =
        overlapped(verdict->cycles, LIMIT_COUNT) * (blocks + TAIL * smaller(blocks, verdict->resident));
    double life = IDLE_LATENCY * demands->waits + own_latency(demands) +
                  overlapped(verdict->cycles + LIMIT_CACHE, LIMIT_LATENCY - LIMIT_CACHE);
    double copy = LAUNCH_LATENCY + IDLE_LATENCY + bytes / MEMORY_BYTES_PER_CYCLE / units;
    return copy / (LAUNCH_LATENCY + scale * (busy + life));
}

Verdict model_weigh(const Model *model, Spread *spread, bool chooses_staging) {
    Demands demands = demands_of(model, spread, chooses_staging);
    int threads = spread_threads(spread), shared_bytes = spread_most_shared(spread);
    Verdict verdict = {.blocks = demands.blocks[SIZES_LARGE],
                       .instructions = demands.instructions,
                       .registers = registers_of(model, spread, &demands)};
    verdict.resident = resident_blocks(model->chip, threads, verdict.registers, shared_bytes);
    double *cycles = verdict.cycles;
    cycles[LIMIT_MEMORY] = demands.memory_bytes / MEMORY_BYTES_PER_CYCLE;
    cycles[LIMIT_CACHE] = demands.cache_cycles;
    cycles[LIMIT_ACCESSES] = demands.access_cycles;
    cycles[LIMIT_ISSUE] = demands.instructions * threads / LANES_PER_CYCLE * model->chip->wave /
                          NARROWEST_WAVE; // CDNA has half the lanes
    cycles[LIMIT_DISPATCH] = CYCLES_PER_BLOCK;
    cycles[LIMIT_LATENCY] =
        (BUSY_LATENCY * demands.waits + own_latency(&demands) + OWN_MEMORY * cycles[LIMIT_MEMORY] +
         OWN_ISSUE * (cycles[LIMIT_ISSUE] + cycles[LIMIT_ACCESSES])) /
        verdict.resident;

    double room = (double)min64(MOST_REGISTERS, UNIT_REGISTERS / threads);
    double spills = larger(
        1, (verdict.registers + (model->chip->wave == 64 ? CDNA_REGISTER_MARGIN : REGISTER_MARGIN)) / room);
    for (Sizes sizes = 0; sizes < SIZES_COUNT; sizes++)
        verdict.shares[sizes] = share_at(model, &verdict, &demands, sizes) / (spills * spills);
    double risk = RISK_OF_EMPTY_SLOTS * (1 - demands.filled) + RISK_PER_REGISTER * verdict.registers +
                  RISK_OF_A_LONE_BLOCK / (verdict.resident * verdict.resident);
    verdict.score =
        (1 + risk) / verdict.shares[SIZES_LARGE] + SMALL_WEIGHT / verdict.shares[SIZES_SMALL] +
        CODE_WEIGHT * demands.code * (spread->any_pointer && !model->probe->is_ordinary ? 100 : 1);
    // Only timings can show that a few waves are enough.
    bool crowds = model->chip->is_untimed && shared_bytes > chip_shared_share(model->chip, threads);
    if (shared_bytes > model->chip->shared_per_block || crowds)
        verdict.score = INFINITY;
    return verdict;
}

const char *limit_name(Limit limit) {
    static const char *const NAMES[LIMIT_COUNT] = {"memory",       "the cache", "loads and stores",
                                                   "instructions", "latency",   "starting blocks"};
    return NAMES[limit];
}

Limit verdict_limit(const Verdict *verdict) {
    Limit worst = LIMIT_MEMORY;
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        worst = verdict->cycles[limit] > verdict->cycles[worst] ? limit : worst;
    return worst;
}
