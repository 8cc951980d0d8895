// Starts a kernel's waves as LLVM's "User Guide for AMDGPU Backend" describes, and runs them.
#include "tests/simulator/device/machine.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_WAVES = 16, MOST_CODE_WORDS = 1 << 18, MOST_STEPS = 1 << 28 };
enum { IEEE_WITH_SUBNORMALS = 0x8f0, FLOAT_MODE_MASK = 0x8ff, FLOAT_MODE_SHIFT = 12 };

typedef struct {
    uint16_t header, setup, block[3], reserved;
    uint32_t threads[3], scratch_bytes, lds_bytes;
    uint64_t descriptor, arguments;
} DispatchPacket;

typedef struct {
    uint32_t lds_bytes, scratch_bytes, argument_bytes, reserved;
    int64_t entry;
    uint32_t more_reserved[5], resources3, resources1, resources2;
    uint16_t properties, preload;
} Descriptor;

typedef struct {
    const DispatchPacket *packet;
    const Descriptor *descriptor;
    uint64_t entry;
    uint32_t grid[3];
    Word user_sgprs[32];
} Kernel;

Machine machine;

static Wave waves[MOST_WAVES];
static Instruction *decoded[MOST_CODE_WORDS]; // by distance from the entry, for this dispatch alone

static struct {
    int runs, length;
    SimulatorCounts *counts;
} sample;

void simulator_sample(int runs, int length, SimulatorCounts *counts) {
    sample.runs = runs, sample.length = length, sample.counts = counts;
}

static char description[8192];

void simulator_describe(const char *text) {
    snprintf(description, sizeof description, "\n  of %s", text);
}

void fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "simulated %s: ", machine.processor);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (machine.instruction)
        fprintf(stderr, "\n  in block %" PRId64 ", wave %d, lane %d: %s", machine.block, machine.wave->number,
                machine.lane, machine.instruction->text);
    fprintf(stderr, "%s\n", description);
    _exit(SIMULATOR_FAULT);
}

static void set_user_sgprs(Kernel *kernel, uint64_t packet_address, uint64_t number, uint64_t queue) {
    // By their bits in `properties`. Those for scratch stay 0, as these chips find it by themselves.
    const struct {
        uint64_t value;
        int words;
    } offers[] = {
        {0, 4}, {packet_address, 2}, {queue, 2}, {kernel->packet->arguments, 2}, {number, 2}, {0, 2}, {0, 1}};
    Word *next = kernel->user_sgprs;
    for (size_t i = 0; i < sizeof offers / sizeof *offers; i++)
        for (int word = 0; kernel->descriptor->properties >> i & 1 && word < offers[i].words; word++)
            next++->bits = (uint32_t)(offers[i].value >> word % 2 * 32);
    int preloaded = kernel->descriptor->preload & 0x7f, first = kernel->descriptor->preload >> 7;
    for (int i = first; i < first + preloaded; i++)
        next++->bits = *(const uint32_t *)memory_at(kernel->packet->arguments + 4 * (uint64_t)i, 4, 4);
    kernel->entry += preloaded ? 256 : 0; // past the code that loads them where the firmware cannot
}

// Gives the number of waves.
static int start_waves(const Kernel *kernel, const uint32_t block[3]) {
    uint32_t size[3], resources = kernel->descriptor->resources2;
    for (int i = 0; i < 3; i++) {
        uint32_t left = kernel->packet->threads[i] - block[i] * kernel->packet->block[i];
        size[i] = left < kernel->packet->block[i] ? left : kernel->packet->block[i];
    }
    int threads = (int)(size[0] * size[1] * size[2]), count = (threads + LANES - 1) / LANES;
    if (count > MOST_WAVES)
        fault("a block of %d threads", threads);
    const Word garbage = {GARBAGE * 0x01010101, UINT32_MAX};
    for (Wave *wave = waves; wave < waves + count; wave++) {
        wave->number = (int)(wave - waves), wave->state = RUNNING, wave->pc = kernel->entry;
        int used = (int)(resources >> 1 & 31);
        for (int i = 0; i < SGPRS; i++)
            wave->s[i] = i < used ? kernel->user_sgprs[i] : garbage;
        for (int i = 0; i < 3; i++)
            if (resources >> (7 + i) & 1)
                wave->s[used++] = (Word){block[i], 0};
        for (int i = 1; i < machine.registers; i++)
            for (int lane = 0; lane < LANES; lane++)
                wave->v[i][lane] = garbage;
        for (uint32_t lane = 0, t = (uint32_t)wave->number * LANES; lane < LANES; lane++, t++)
            wave->v[0][lane] =
                (Word){t % size[0] | t / size[0] % size[1] << 10 | t / size[0] / size[1] << 20, 0};
        for (uint32_t i = 0; i < LANES * kernel->descriptor->scratch_bytes / 4; i++)
            wave->scratch[i % LANES][i / LANES] = garbage;
        mask_set(wave, EXEC, low_bits(threads - wave->number * LANES));
    }
    return count;
}

static void run_wave(const Kernel *kernel, Wave *wave) {
    machine.wave = wave;
    for (int steps = 0; wave->state == RUNNING; steps++) {
        uint64_t word = (wave->pc - kernel->entry) / 4;
        if (word >= MOST_CODE_WORDS || steps == MOST_STEPS)
            fault(steps == MOST_STEPS ? "a wave does not end" : "a jump out of the kernel");
        if (!decoded[word]) {
            machine.instruction = decoded[word] = calloc(1, sizeof(Instruction));
            decode(wave->pc, decoded[word]);
        }
        machine.instruction = decoded[word];
        wave->pc += (uint64_t)decoded[word]->size;
        decoded[word]->execute(decoded[word], wave);
    }
}

// As on the chip, a barrier does not wait for waves that have ended.
static void run_block(const Kernel *kernel, int64_t number) {
    const uint32_t *grid = kernel->grid;
    const uint32_t block[] = {number % grid[0], number / grid[0] % grid[1], number / grid[0] / grid[1]};
    int count = start_waves(kernel, block);
    machine.block = number;
    machine.counts.blocks++;
    lds_begin_block((int)kernel->packet->lds_bytes);
    for (bool waits = true; waits;) {
        waits = false;
        for (Wave *wave = waves; wave < waves + count; wave++) {
            run_wave(kernel, wave);
            waits |= wave->state == AT_BARRIER;
            wave->state = wave->state == AT_BARRIER ? RUNNING : ENDED;
        }
        lds_pass_barrier();
    }
}

// Each run starts at a place of its own in its share of the grid, so as not to fall in step with the layout.
static void run_sample(const Kernel *kernel, int64_t grid) {
    for (int64_t run = 0; run < sample.runs; run++) {
        int64_t first = grid * run / sample.runs, share = grid * (run + 1) / sample.runs - first;
        int64_t length = share < sample.length ? share : sample.length;
        first += (run + 1) * 2654435761 % (share - length + 1);
        for (int64_t block = first; block < first + length; block++)
            run_block(kernel, block);
    }
    memory_forget_reads();
    *sample.counts = machine.counts;
    sample.counts = NULL;
}

void dispatch(uint64_t packet_address, uint64_t number, uint64_t queue) {
    const DispatchPacket *packet = memory_at(packet_address, sizeof *packet, 1);
    const Descriptor *descriptor = memory_at(packet->descriptor, sizeof *descriptor, 1);
    Kernel kernel = {
        .packet = packet, .descriptor = descriptor, .entry = packet->descriptor + descriptor->entry};
    if (descriptor->scratch_bytes > 4 * SCRATCH_WORDS)
        fault("a kernel with %u bytes of scratch", descriptor->scratch_bytes);
    set_user_sgprs(&kernel, packet_address, number, queue);
    int64_t grid = 1;
    for (int i = 0; i < 3; i++) {
        kernel.grid[i] = (uint32_t)(((uint64_t)packet->threads[i] + packet->block[i] - 1) / packet->block[i]);
        grid *= kernel.grid[i];
    }
    machine.registers = (int)((descriptor->resources1 & 63) + 1) * 8;
    machine.first_accumulator = (int)((descriptor->resources3 & 63) + 1) * 4;
    machine.has_usual_floats =
        (descriptor->resources1 >> FLOAT_MODE_SHIFT & FLOAT_MODE_MASK) == IEEE_WITH_SUBNORMALS;
    machine.is_sampling = sample.counts;
    machine.counts = (SimulatorCounts){.grid = grid,
                                       .registers = machine.registers,
                                       .lds_bytes = packet->lds_bytes,
                                       .scratch_bytes = descriptor->scratch_bytes,
                                       .threads = packet->block[0] * packet->block[1] * packet->block[2]};
    if (machine.is_sampling)
        run_sample(&kernel, grid);
    for (int64_t block = 0; block < grid && !machine.is_sampling; block++)
        run_block(&kernel, block);
    machine.instruction = NULL;
    for (int i = 0; i < MOST_CODE_WORDS; i++)
        if (decoded[i])
            free(decoded[i]), decoded[i] = NULL;
}
