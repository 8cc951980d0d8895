// The state of the simulated processor, and what its parts ask of each other.
#ifndef WEFT_TESTS_SIMULATOR_DEVICE_MACHINE_H
#define WEFT_TESTS_SIMULATOR_DEVICE_MACHINE_H

#include "tests/simulator/device/simulator.h"

#include <stdbool.h>

enum { LANES = 64, SGPRS = 128, VGPRS = 512, SCRATCH_WORDS = 1024, VCC = 106, M0 = 124, EXEC = 126 };

// `unset` marks the bits that come from LDS or a register that nothing wrote. A kernel may read a whole
// vector of which it needs a part, so such bits are followed, and are a fault in an address or in memory.
typedef struct {
    uint32_t bits, unset;
} Word;

typedef struct {
    uint64_t bits, unset;
} Value;

enum { GARBAGE = 0x5d }; // what each unset byte holds

typedef struct {
    int number; // in its block
    enum { RUNNING, AT_BARRIER, ENDED } state;
    uint64_t pc;
    bool scc;
    Word s[SGPRS], v[VGPRS][LANES], scratch[LANES][SCRATCH_WORDS];
} Wave;

typedef struct {
    int shift, bits; // 0 bits for all
} Field;

typedef struct {
    enum { OFF, SGPR, VGPR, CONSTANT } kind;
    int index, words;
    uint64_t constant;
    bool negate, absolute, extends;
    Field field;
} Operand;

// What an operation computes from: its sources, the destination's old value, and SCC or the lane's bit of a
// mask, which it may also set.
typedef struct {
    uint64_t a, b, c, d;
    bool flag;
    int lane, detail;
} Inputs;

enum {
    NONZERO = 1,  // SCC says whether the result is
    FLAG_OUT = 2, // sets SCC, or the lane's bit in a second destination
    FLAG_IN = 4,  // the last source is a mask
    HALF = 8,     // writes one half of its destination, and keeps the other
    COMPARES = 16 // the result is a flag alone
};

typedef struct {
    const char *name;
    int traits;
    uint64_t (*compute)(Inputs *x);
} Operation;

typedef struct Instruction Instruction;
struct Instruction {
    void (*execute)(const Instruction *in, Wave *wave);
    char text[200], name[48];
    char modifiers[160]; // those that no unit has taken yet
    uint32_t encoding;   // the first word
    int size, count;
    Operand operands[5];
    const Operation *operation;
    int detail;     // for the operation: a comparison's predicate, or a table of truth
    int type_bits;  // of the sources
    char type_kind; // f, i, u or b
    union {
        struct {
            Field field; // of the destination
            bool keeps, extends;
            int select[2], negate[2]; // packed: a bit for each source, for the low and the high result
            bool permutes, zeroes;    // DPP
            int8_t from[LANES];       // the lane whose first source each lane gets, or -1
            uint64_t enabled;
        } vector;
        struct {
            int bytes, pieces, offsets[2];
            bool is_signed, is_high, stores, returns, is_coherent;
        } access;
    };
};

// The kernel that is running. There is one at a time.
typedef struct {
    const char *processor;
    bool is_cdna4;
    int64_t block;
    int registers, first_accumulator, lane;
    bool has_usual_floats; // rounding to nearest, subnormals, and NaNs as in IEEE 754
    Wave *wave;
    const Instruction *instruction;
    SimulatorCounts counts;
    bool is_sampling;
} Machine;

extern Machine machine;

// ---- dispatch.c ----

_Noreturn void fault(const char *format, ...) __attribute__((format(printf, 1, 2)));
void dispatch(uint64_t packet_address, uint64_t number, uint64_t queue);

// ---- decode.c ----

void decode(uint64_t address, Instruction *in);
bool take_prefix(const char **text, const char *prefix);

// These remove the modifier, since one that is left makes the instruction unknown.
bool take_flag(Instruction *in, const char *name);
const char *take_text(Instruction *in, const char *name); // NULL if absent; lasts until the next call
int take_number(Instruction *in, const char *name, int otherwise);
int take_bits(Instruction *in, const char *name, int otherwise); // [0,1,1] is 6

// ---- the units: each says whether the instruction is its own ----

bool scalar_prepare(Instruction *in);
bool vector_prepare(Instruction *in);
bool lanes_prepare(Instruction *in);
bool access_prepare(Instruction *in);
bool dpp_prepare(Instruction *in);

// ---- operations.c ----

const Operation *operation_named(const char *name);
bool comparison_prepare(Instruction *in, const char *predicate);
uint64_t half_bits(double x);

// Works out which bits of the result are unset too. `sources` ends with the destination's old value.
Value operation_apply(const Instruction *in, const Value sources[4], int lane, bool *flag);

// ---- memory.c ----

void memory_map(uint64_t address, size_t size, void *host);
void memory_unmap(uint64_t address);

// Where the device's address is in this process. It is a fault unless all the bytes are in one buffer, which
// counts as made of whole aligned `grain`s.
void *memory_at(uint64_t address, size_t size, unsigned grain);
void memory_count_read(uint64_t address, size_t size);
void memory_forget_reads(void);

// ---- lds.c ----

void lds_begin_block(int bytes);
void lds_pass_barrier(void);
void lds_read(uint32_t address, int bytes, bool is_atomic, Word *to);
void lds_write(uint32_t address, int bytes, bool is_atomic, const Word *from);
void lds_count(const uint32_t addresses[LANES], uint64_t active, int bytes, bool stores);

// ---- registers ----

static inline uint64_t low_bits(int count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

static inline uint64_t sign_extend(uint64_t x, int bits) {
    return (uint64_t)((int64_t)(x << (64 - bits)) >> (64 - bits));
}

static inline uint64_t mask_get(const Wave *wave, int sgpr) {
    return wave->s[sgpr].bits | (uint64_t)wave->s[sgpr + 1].bits << 32;
}

static inline void mask_set(Wave *wave, int sgpr, uint64_t mask) {
    wave->s[sgpr] = (Word){(uint32_t)mask, 0};
    wave->s[sgpr + 1] = (Word){(uint32_t)(mask >> 32), 0};
}

static inline Word *register_of(Wave *wave, const Operand *operand, int word, int lane) {
    return operand->kind == VGPR ? &wave->v[operand->index + word][lane] : &wave->s[operand->index + word];
}

static inline Value operand_get(Wave *wave, const Operand *operand, int lane) {
    if (operand->kind == CONSTANT || operand->kind == OFF)
        return (Value){operand->constant, 0};
    Word low = *register_of(wave, operand, 0, lane), high = {0};
    if (operand->words > 1)
        high = *register_of(wave, operand, 1, lane);
    return (Value){low.bits | (uint64_t)high.bits << 32, low.unset | (uint64_t)high.unset << 32};
}

static inline void operand_set(Wave *wave, const Operand *operand, int lane, Value value) {
    for (int i = 0; i < operand->words && i < 2; i++)
        *register_of(wave, operand, i, lane) =
            (Word){(uint32_t)(value.bits >> 32 * i), (uint32_t)(value.unset >> 32 * i)};
}

// NOLINTBEGIN(bugprone-macro-parentheses): `lane` is declared
#define EACH_LANE(lane, mask)                    \
    for (int lane = 0; (lane) < LANES; (lane)++) \
        if ((mask) >> (lane)&1)
// NOLINTEND(bugprone-macro-parentheses)

#endif
