// Instructions that move values between the lanes of a wave.
#include "tests/simulator/device/machine.h"

#include <stdlib.h>
#include <string.h>

enum { ROW = 16, QUAD = 4 };

// ---- DPP: a vector instruction whose first source comes from another lane ----

static const char *const PATTERNS[] = {"quad_perm", "row_shl",    "row_shr",         "row_ror",
                                       "wave_shl",  "wave_shr",   "wave_rol",        "wave_ror",
                                       "row_bcast", "row_mirror", "row_half_mirror", "row_newbcast"};

// -1 where there is no such lane.
static int source_lane(size_t pattern, const char *argument, int lane) {
    int n = (int)strtol(argument, NULL, 10), place = lane % ROW, row = lane - place;
    const int sources[] = {
        *argument == '[' ? lane - lane % QUAD + argument[1 + 2 * (lane % QUAD)] - '0' : -1,
        place + n < ROW ? lane + n : -1,
        place >= n ? lane - n : -1,
        row + (place + ROW - n) % ROW,
        lane + 1 < LANES ? lane + 1 : -1,
        lane - 1,
        (lane + 1) % LANES,
        (lane + LANES - 1) % LANES,
        n == 15      ? row - 1
        : lane >= 32 ? 31
                     : -1,
        lane ^ (ROW - 1),
        lane ^ (ROW / 2 - 1),
        row + n,
    };
    return sources[pattern];
}

bool dpp_prepare(Instruction *in) {
    int rows = take_number(in, "row_mask", 15), banks = take_number(in, "bank_mask", 15);
    in->vector.zeroes = take_flag(in, "bound_ctrl");
    for (int lane = 0; lane < LANES; lane++)
        if (!(rows >> lane / ROW & banks >> lane % ROW / QUAD & 1))
            in->vector.enabled &= ~(UINT64_C(1) << lane);
    for (size_t pattern = 0; pattern < sizeof PATTERNS / sizeof *PATTERNS; pattern++) {
        const char *argument = take_text(in, PATTERNS[pattern]);
        for (int lane = 0; argument && lane < LANES; lane++)
            in->vector.from[lane] = (int8_t)source_lane(pattern, argument, lane);
        in->vector.permutes |= argument != NULL;
    }
    return in->vector.permutes;
}

// ---- Through the LDS unit, though not its memory. An inactive lane gives 0 ----

static void pull(const Instruction *in, Wave *wave, const Operand *data, const int from[LANES]) {
    uint64_t active = mask_get(wave, EXEC);
    Value values[LANES] = {0};
    EACH_LANE(lane, active) {
        values[lane] = operand_get(wave, data, lane);
    }
    EACH_LANE(lane, active) {
        operand_set(wave, &in->operands[0], lane, values[from[lane]]);
    }
}

static void backward_permute(const Instruction *in, Wave *wave) {
    int from[LANES];
    for (int lane = 0; lane < LANES; lane++)
        from[lane] =
            (int)((operand_get(wave, &in->operands[1], lane).bits + (in->encoding & 0xffff)) / 4 % LANES);
    pull(in, wave, &in->operands[2], from);
}

// The offset is a choice in each quad, or else three masks for the lane's number among 32.
static void swizzle(const Instruction *in, Wave *wave) {
    int from[LANES], offset = (int)(in->encoding & 0xffff);
    if (offset >= 0xc000)
        fault("an unknown instruction");
    for (int lane = 0; lane < LANES; lane++)
        from[lane] = offset & 0x8000 ? lane - lane % QUAD + (offset >> 2 * (lane % QUAD) & 3)
                                     : (lane & 32) | ((((lane & offset) | offset >> 5) ^ offset >> 10) & 31);
    pull(in, wave, &in->operands[1], from);
}

// ---- In the vector unit ----

static void read_lane(const Instruction *in, Wave *wave) {
    uint64_t active = mask_get(wave, EXEC), first = active ? (uint64_t)__builtin_ctzll(active) : 0;
    uint64_t lane = in->count == 3 ? operand_get(wave, &in->operands[2], 0).bits % LANES : first;
    operand_set(wave, &in->operands[0], 0, operand_get(wave, &in->operands[1], (int)lane));
    machine.counts.vector++;
}

static void write_lane(const Instruction *in, Wave *wave) {
    int lane = (int)(operand_get(wave, &in->operands[2], 0).bits % LANES);
    operand_set(wave, &in->operands[0], lane, operand_get(wave, &in->operands[1], 0));
    machine.counts.vector++;
}

// Swaps each lane of the second register with the lane `distance` above it in the first.
static void swap_lanes(const Instruction *in, Wave *wave) {
    int distance = in->detail;
    Word *first = wave->v[in->operands[0].index], *second = wave->v[in->operands[1].index];
    if (distance && mask_get(wave, EXEC) != UINT64_MAX)
        fault("a swap of lanes while some are inactive, which is not simulated");
    EACH_LANE(lane, mask_get(wave, EXEC)) {
        Word kept = second[lane];
        if (!(lane & distance))
            second[lane] = first[lane + distance], first[lane + distance] = kept;
    }
    machine.counts.vector++;
}

bool lanes_prepare(Instruction *in) {
    static const struct {
        const char *name;
        void (*execute)(const Instruction *in, Wave *wave);
        int detail;
    } MOVES[] = {{"ds_bpermute_b32", backward_permute, 0},  {"ds_swizzle_b32", swizzle, 0},
                 {"v_readlane_b32", read_lane, 0},          {"v_readfirstlane_b32", read_lane, 0},
                 {"v_writelane_b32", write_lane, 0},        {"v_swap_b32", swap_lanes, 0},
                 {"v_permlane16_swap_b32", swap_lanes, 16}, {"v_permlane32_swap_b32", swap_lanes, 32}};
    for (size_t i = 0; i < sizeof MOVES / sizeof *MOVES; i++)
        if (strcmp(in->name, MOVES[i].name) == 0) {
            in->execute = MOVES[i].execute, in->detail = MOVES[i].detail;
            take_flag(in, "offset"); // read from the encoding
            return true;
        }
    return false;
}
