// The table of chips. It steers the planner, so a wrong figure costs speed and never correctness.
//
// AMD's figures come from its ROCm documentation:
//   [specs]     ROCm, "Accelerator and GPU hardware specifications"
//   [hardware]  HIP, "Hardware implementation"
//   [features]  HIP, "Hardware features"
//   [profiler]  ROCm Compute Profiler, "Performance model"
#include "jit/schedule/chip.h"

#include <string.h>

enum { KIB = 1024 };

// clang-format off
// LDS: 64 KiB a compute unit [specs]; RDNA lists 128 KiB for a pair, of which -mcumode gives a block's unit
// half. It has 32 banks of 4 bytes [hardware: Local data share]. A quarter of it lets four blocks of 256
// threads be resident, which is at least 4 waves a SIMD.
// Writes leave L2 as 32 or 64 bytes [profiler: L2 cache]. That is for CDNA; the larger is assumed for all.
// A grid holds at most 2^32 - 1 threads [features].
#define AMD(name, lanes, compute_units, threads, line) \
    {.family = (name), .wave = (lanes), .units = (compute_units), .threads_per_unit = (threads), \
     .shared_per_unit = 64 * KIB, .shared_per_block = 16 * KIB, .banks = 32, .bank_bytes = 4, \
     .line_bytes = (line), .sector_bytes = 64, .atomic_bytes = 4, .max_threads = UINT32_MAX}

// A grid holds 2^31 - 1 blocks, and no block is smaller than a warp.
#define NVIDIA(name, multiprocessors, threads, unit_kib, block_kib, atomic) \
    {.family = (name), .wave = 32, .units = (multiprocessors), .threads_per_unit = (threads), \
     .shared_per_unit = (unit_kib) * KIB, .shared_per_block = (block_kib) * KIB, .banks = 32, .bank_bytes = 4, \
     .line_bytes = 128, .sector_bytes = 32, .atomic_bytes = (atomic), .max_threads = (int64_t)INT32_MAX * 32}
// clang-format on

// The first row whose prefix matches wins.
static const struct {
    const char *prefix;
    Chip chip;
} CHIPS[] = {
    // Lanes and units are from [specs], and threads from [features] (Vega's are assumed to be CDNA's).
    // Lines are 64 bytes up to CDNA 2 [profiler: Vector L1 cache]. For gfx942 that page says the same, but
    // the profiler's own formulas count 128, and whole lines of 128 suit either.
    {"gfx908", AMD("CDNA", 64, 120, 2048, 64)},
    {"gfx90a", AMD("CDNA 2", 64, 110, 2048, 64)},
    {"gfx94", AMD("CDNA 3", 64, 304, 2048, 128)},
    {"gfx90", AMD("Vega", 64, 64, 2048, 64)},
    // Lines are 128 bytes [hardware: RDNA architecture].
    {"gfx103", AMD("RDNA 2", 32, 80, 1024, 128)},
    {"gfx110", AMD("RDNA 3", 32, 96, 1024, 128)},
    // Any other part is taken to have no more LDS than these, and lines as long.
    {"gfx1", AMD("other AMD, wave 32", 32, 96, 1024, 128)},
    {"gfx", AMD("other AMD, wave 64", 64, 304, 2048, 128)},

    {"sm_75", NVIDIA("Turing", 72, 1024, 64, 16, 4)},
    {"sm_80", NVIDIA("Ampere", 108, 2048, 164, 40, 4)},
    {"sm_90", NVIDIA("Hopper", 132, 2048, 228, 48, 16)},
    {"sm_10", NVIDIA("Blackwell", 148, 2048, 228, 48, 16)},
    {"host", NVIDIA("host", 132, 2048, 228, 48, 16)},
    {"", NVIDIA("other NVIDIA", 128, 1536, 100, 24, 4)},
};

const Chip *chip_for(const Target *target) {
    size_t i = 0;
    while (strncmp(target->processor, CHIPS[i].prefix, strlen(CHIPS[i].prefix)) != 0)
        i++;
    return &CHIPS[i].chip;
}
