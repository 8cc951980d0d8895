// A tile keeps four things busy: memory, the instruction issue, the load and store unit, and (while it waits)
// its place on the compute unit. It takes a little longer than the busiest of them.
//
// The weights were fitted to timings of an H100; docs/architecture.md says how. Other chips use them as they
// are, with their own lines, sectors, banks and waves.
#include "jit/search/cost.h"

#include "protocol/base/integers.h"

#include <math.h>

// Memory, for one compute unit. The others are bytes that are moved in vain, for each of what they name.
static const double BYTES_PER_CYCLE = 12.2;
static const double READ_STRETCH = 21.6, READ_PARTIAL = 0.1, READ_STREAM = 14.7;
static const double WRITE_STRETCH = 10.8, WRITE_FAR = 5.4, WRITE_STREAM = 41;
static const double WRITE_PARTIAL = 102, WRITE_PARTIAL_FAR = 99, WRITE_PEELED_ROW = 40, WRITE_RUN_END = 168;
static const double FAR_BYTES = 5500;     // a neighbour this far away shares half of what it might
static const double HALO_SHARE = 0.26;    // of a read's cost, for one that the next tile makes too
static const double REPEAT_SHARE = 0.026; // likewise, for one that hits in the cache

// Shares of the memory's time that are lost: to loads of one word where 16 bytes could be, to stores that
// leave a thread's rows one at a time, and to each 64 KiB in flight on a compute unit, which scatters the
// accesses.
static const double NARROW_SHARE = 0.24, DEPTH_SHARE = 0.056, CROWDING_SHARE = 0.016;

// Likewise where a direct plan skips from row to row: a staged one's barrier sends its stores out together.
static const double SKIPPING_SHARE = 0.02;

// A move that fills no more than this share of the last-level cache stays there, where bytes, wasteful writes
// and round trips cost these shares.
static const double CACHE_SHARE = 0.48, CACHED_BYTE = 0.11, CACHED_WASTE = 2, CACHED_TRIP = 0.15;

// Cycles for each of what they name.
static const double INSTRUCTION = 0.37, BANK_CYCLE = 0.83, READ_LINE = 1.74, READ_SECTOR = 0.04,
                    WRITE_SECTOR = 0.17;
static const double ROUND_TRIP = 2250, INSTRUCTION_LATENCY = 1.4, BLOCK = 18, LAUNCH = 1500;
static const double LAST_TILE = 4.7; // times a tile's latency

// Registers for a thread: what the compiler tends to use, and the share of time lost for each past the usual.
static const double BASE_REGISTERS = 14, REGISTERS_PER_WORD = 0.87, REGISTERS_PER_ROOT_CODE = 0.55;
static const double USUAL_REGISTERS = 56, MOST_REGISTERS = 64, SPILL_SHARE = 0.004;

// Code of this many instructions is charged as much as the move itself. Few launches take the spare route.
static const double CODE_CHARGE = 12000, SPARE_CODE_CHARGE = 50, SPARE_LOOP_CHARGE = 1.2;
static const double SPARE_STAGING_CODE = 60; // its further loops take as long to compile as this much

// Where no timing has shown what bank conflicts cost, a plan is charged this share for each time that they
// multiply its cycles in shared memory past the tolerated.
static const double TOLERATED_CONFLICTS = 1.7, CONFLICT_SHARE = 0.5;

static double farness(const Stretch *stretch, double tile_bytes) {
    double bytes = stretch->distance * tile_bytes;
    return bytes > 0 ? bytes / (bytes + FAR_BYTES) : 1;
}

// How likely a stretch with this alignment is to begin inside a sector.
static double partial(const Chip *chip, double alignment) {
    return 1 - smaller(alignment / chip->sector_bytes, 1);
}

static double read_factor(const Plan *plan, const Geometry *g, double tile_bytes) {
    const Chip *chip = plan->goal->chip;
    double fetch = 2.0 * chip->sector_bytes,
           partials = READ_PARTIAL * (fetch - smaller(g->src.alignment, fetch));
    double waste =
        (READ_STRETCH + farness(&g->src, tile_bytes) * partials) / (g->src.bytes + chip->sector_bytes) +
        READ_STREAM / (g->src.stream + chip->sector_bytes) + HALO_SHARE * (g->halo - 1);
    if (plan->staged)
        waste += NARROW_SHARE *
                 (4.0 / (plan->load_width * goal_element_size(plan->goal, SRC)) - 4.0 / VECTOR_BYTES);
    return (g->fresh + REPEAT_SHARE * (1 - g->fresh)) * (1 + waste);
}

// Writing part of a sector is dear even when the next instruction writes the rest.
static double write_waste(const Plan *plan, const Geometry *g, double tile_bytes) {
    const Chip *chip = plan->goal->chip;
    double size = goal_element_size(plan->goal, DST), row = plan->run_length * size;
    double far =
        farness(&g->dst, tile_bytes) * (WRITE_FAR + WRITE_PARTIAL_FAR * partial(chip, g->dst.alignment));
    double partials = plan->edges == EDGES_SHIFTED
                          ? WRITE_RUN_END / (row * g->tiles_along_run)
                          : WRITE_PARTIAL / smaller(row, chip->wave * plan->width * size);
    partials += plan->edges == EDGES_PEELED ? WRITE_PEELED_ROW / row : 0;
    return (!plan->staged && plan->depth > 1 ? DEPTH_SHARE : 0) + (WRITE_STRETCH + far) / g->dst.bytes +
           WRITE_STREAM / g->dst.stream + partials * partial(chip, g->row_alignment);
}

static double resident_blocks(const Plan *plan, const Demand *demand, double registers) {
    const Chip *chip = plan->goal->chip;
    double share = smaller(MOST_REGISTERS / 2 / smaller(ceil(registers / 8) * 8, MOST_REGISTERS), 1);
    return larger(floor(smaller(chip->threads_per_unit * share / plan->threads,
                                chip->shared_per_unit / (demand->shared_bytes + 1024.0))),
                  1);
}

static double conflict_charge(const Chip *chip, const Demand *demand) {
    if (!chip->is_untimed || demand->least_bank_cycles == 0)
        return 1;
    return 1 +
           CONFLICT_SHARE * larger(demand->bank_cycles / demand->least_bank_cycles - TOLERATED_CONFLICTS, 0);
}

static double code_charge(const Plan *plan, const Geometry *geometry, const Demand *demand) {
    if (!plan->goal->any_pointer)
        return 1 + demand->code / CODE_CHARGE;
    bool loops = geometry->tiles > plan->goal->tiles * SPARE_TILE_ALLOWANCE;
    return (1 + (demand->code + (plan->staged ? SPARE_STAGING_CODE : 0)) / SPARE_CODE_CHARGE) *
           (loops ? SPARE_LOOP_CHARGE : 1);
}

Cost cost_of(const Plan *plan, const Geometry *geometry, const Demand *demand) {
    static const char *const LIMITS[] = {"memory bandwidth", "arithmetic", "the load and store unit",
                                         "memory latency"};
    const Goal *goal = plan->goal;
    const Chip *chip = goal->chip;
    double read =
        goal_reads(goal) ? goal_element_size(goal, SRC) * geometry->elements * goal->nest->term_count : 0;
    double written = goal_element_size(goal, DST) * geometry->elements, bytes = read + written;
    bool is_cached = bytes * geometry->tiles < CACHE_SHARE * chip->cache_bytes;
    double byte = (is_cached ? CACHED_BYTE : 1) / BYTES_PER_CYCLE,
           waste = (is_cached ? CACHED_WASTE : 1) / BYTES_PER_CYCLE;
    double trip = (is_cached ? CACHED_TRIP : 1) * ROUND_TRIP, waves = (double)plan->threads / chip->wave;
    double registers =
        BASE_REGISTERS + REGISTERS_PER_WORD * demand->words + REGISTERS_PER_ROOT_CODE * sqrt(demand->code);
    registers = goal->is_general ? larger(registers, GENERAL_REGISTERS) : registers;
    // An address that comes from a table has to be waited for as well.
    bool looks_up = goal->nest->operands[SRC].access.offset->varies & VARIES_BY_TABLE;
    double latency = (demand->round_trips + looks_up) * trip + INSTRUCTION_LATENCY * demand->instructions;
    double resident = resident_blocks(plan, demand, registers);
    double memory = (read * read_factor(plan, geometry, bytes) + written) * byte +
                    written * write_waste(plan, geometry, bytes) * waste;
    if (!plan->staged && !is_cached && plan_rows(plan) > 1)
        memory *= 1 + SKIPPING_SHARE;
    double read_lines = 0;
    FOR_EACH_READ (operand, goal->nest)
        read_lines += demand->lines[operand];
    const double busy[] = {
        memory * (1 + CROWDING_SHARE * bytes * resident / 65536),
        BLOCK + plan->threads / 32.0 * INSTRUCTION * demand->instructions, // a wave of 64 counts twice
        waves * (BANK_CYCLE * demand->bank_cycles + READ_LINE * read_lines +
                 READ_SECTOR * demand->sectors[SRC] + WRITE_SECTOR * demand->sectors[DST]),
        latency / resident,
    };
    int busiest = 0;
    double powers = 0;
    for (int i = 0; i < 4; i++) {
        powers += busy[i] * busy[i] * busy[i] * busy[i];
        busiest = busy[i] > busy[busiest] ? i : busiest;
    }
    double tile = sqrt(sqrt(powers)) * (1 + SPILL_SHARE * larger(registers - USUAL_REGISTERS, 0));
    double cycles = tile * ceil(geometry->tiles / chip->units) + LAST_TILE * latency + LAUNCH;
    double ideal =
        (read * geometry->fresh + written) * byte * geometry->tiles / chip->units + LAST_TILE * trip + LAUNCH;
    return (Cost){cycles * code_charge(plan, geometry, demand) * conflict_charge(chip, demand), ideal,
                  LIMITS[busiest], *geometry, *demand};
}

Cost cost_of_route(const Route *route) {
    Geometry geometry = geometry_of(&route->plan);
    Demand demand = demand_count(route, geometry.tiles_along_run);
    return cost_of(&route->plan, &geometry, &demand);
}
