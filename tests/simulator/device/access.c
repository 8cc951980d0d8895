// Loads, stores and atomics, of global memory, LDS and scratch.
#include "tests/simulator/device/machine.h"

#include <stdio.h>
#include <string.h>

enum { MOST_WORDS = 16 };

// ---- The three memories, alike ----

static bool is_lds(const Instruction *in) {
    return in->name[0] == 'd';
}

static bool is_scratch(const Instruction *in) {
    return in->name[1] == 'c';
}

// A lane's own memory, where the compiler puts what the registers cannot hold.
static Word *scratch_at(const Instruction *in, uint64_t address) {
    if (address % 4 || in->access.bytes % 4)
        fault("an access to part of a word of scratch, which is not simulated");
    if (address + (uint64_t)in->access.bytes > (uint64_t)machine.counts.scratch_bytes)
        fault("an access outside scratch");
    return &machine.wave->scratch[machine.lane][address / 4];
}

// No atomic or scalar access is narrower than a word, so those may reach the rest of a buffer's last word.
// There is no scalar load of three words, so LLVM takes a fourth that shares an aligned 8 bytes with the
// third.
static void *global_at(const Instruction *in, uint64_t address) {
    bool by_words = in->operation || in->access.is_coherent || in->name[0] == 's';
    if (by_words && address % 4)
        fault("a misaligned access");
    return memory_at(address, (size_t)in->access.bytes, in->name[0] == 's' ? 8 : by_words ? 4 : 1);
}

static void read_words(const Instruction *in, uint64_t address, Word *words) {
    if (is_lds(in)) {
        lds_read((uint32_t)address, in->access.bytes, in->operation, words);
        return;
    }
    if (is_scratch(in)) {
        memcpy(words, scratch_at(in, address), (size_t)in->access.bytes / 4 * sizeof *words);
        return;
    }
    uint32_t bits[MOST_WORDS] = {0};
    memcpy(bits, global_at(in, address), (size_t)in->access.bytes);
    for (int i = 0; 4 * i < in->access.bytes; i++)
        words[i] = (Word){bits[i], 0};
    if (machine.is_sampling && in->name[0] != 's')
        memory_count_read(address, (size_t)in->access.bytes);
}

static void write_words(const Instruction *in, uint64_t address, const Word *words) {
    if (is_lds(in)) {
        lds_write((uint32_t)address, in->access.bytes, in->operation, words);
        return;
    }
    if (is_scratch(in)) {
        memcpy(scratch_at(in, address), words, (size_t)in->access.bytes / 4 * sizeof *words);
        return;
    }
    uint32_t bits[MOST_WORDS];
    for (int i = 0; 4 * i < in->access.bytes; i++) {
        if (words[i].unset & low_bits(8 * in->access.bytes))
            fault("a store of what nothing wrote, in LDS or in a register");
        bits[i] = words[i].bits;
    }
    memcpy(global_at(in, address), bits, (size_t)in->access.bytes);
}

// ---- One lane's part. `data` is the first of the operands that are written to memory ----

static void load(const Instruction *in, Wave *wave, int lane, uint64_t address, int piece) {
    Word words[MOST_WORDS] = {0};
    read_words(in, address, words);
    if (in->access.is_signed)
        words[0] = (Word){(uint32_t)sign_extend(words[0].bits, 8 * in->access.bytes),
                          (uint32_t)sign_extend(words[0].unset, 8 * in->access.bytes)};
    int count = (in->access.bytes + 3) / 4;
    for (int i = 0; i < count; i++)
        *register_of(wave, &in->operands[0], piece * count + i, lane) = words[i];
}

static void store(const Instruction *in, Wave *wave, int lane, uint64_t address, const Operand *data) {
    Word words[MOST_WORDS] = {0};
    for (int i = 0; i < data->words; i++)
        words[i] = *register_of(wave, data, i, lane);
    if (in->access.is_high)
        words[0] = (Word){words[0].bits >> 16, words[0].unset >> 16};
    write_words(in, address, words);
}

// The operation gets the memory's value, the data, and for an exchange the value to compare with.
static void update(const Instruction *in, Wave *wave, int lane, uint64_t address, const Operand *data) {
    Word words[MOST_WORDS] = {0};
    read_words(in, address, words);
    Operand first = *data, second = is_lds(in) ? data[1] : *data;
    first.words = second.words = in->access.bytes / 4;
    second.index += is_lds(in) ? 0 : first.words;
    Value sources[4] = {
        {words[0].bits | (uint64_t)words[1].bits << 32, words[0].unset | (uint64_t)words[1].unset << 32},
        operand_get(wave, &first, lane)};
    if (strstr(in->name, "_cmp"))
        sources[2] = operand_get(wave, &second, lane);
    Value result = operation_apply(in, sources, lane, &(bool){0});
    for (int i = 0; i < 2; i++)
        words[i] = (Word){(uint32_t)(result.bits >> 32 * i), (uint32_t)(result.unset >> 32 * i)};
    write_words(in, address, words);
    if (in->access.returns)
        operand_set(wave, &in->operands[0], lane, sources[0]);
}

// ---- A wave's. The operands are [destination,] address, [data, ...] [base] ----

static uint64_t address_part(Wave *wave, const Operand *operand, int lane) {
    Value value = operand_get(wave, operand, lane);
    if (value.unset)
        fault("an address from what nothing wrote, in LDS or in a register");
    return value.bits;
}

static void access_lanes(const Instruction *in, Wave *wave) {
    const Operand *address = &in->operands[in->access.returns], *base = &in->operands[in->count - 1];
    uint64_t active = mask_get(wave, EXEC), starts[LANES];
    machine.counts.accesses += !is_lds(in) && !is_scratch(in);
    EACH_LANE(lane, active) {
        machine.lane = lane;
        starts[lane] = address_part(wave, address, lane) +
                       (in->name[0] == 'g' || is_scratch(in) ? address_part(wave, base, 0) : 0);
    }
    for (int piece = 0; piece < in->access.pieces; piece++) {
        uint32_t lds_addresses[LANES];
        EACH_LANE(lane, active) {
            uint64_t at = starts[lane] + (uint64_t)in->access.offsets[piece];
            machine.lane = lane;
            lds_addresses[lane] = (uint32_t)at;
            if (in->operation)
                update(in, wave, lane, at, address + 1);
            else if (in->access.stores)
                store(in, wave, lane, at, address + 1 + piece);
            else
                load(in, wave, lane, at, piece);
        }
        if (machine.is_sampling && is_lds(in))
            lds_count(lds_addresses, active, in->access.bytes, in->access.stores);
    }
}

static void load_scalars(const Instruction *in, Wave *wave) {
    uint64_t address = address_part(wave, &in->operands[1], 0) + address_part(wave, &in->operands[2], 0);
    load(in, wave, 0, address + (uint64_t)in->access.offsets[0], 0);
}

// ---- Names ----

static bool read_size(Instruction *in, const char *text) {
    static const struct {
        const char *global, *lds;
        int bytes;
    } SIZES[] = {{"ubyte", "u8", 1},      {"sbyte", "i8", 1},   {"byte", "b8", 1},     {"ushort", "u16", 2},
                 {"sshort", "i16", 2},    {"short", "b16", 2},  {"dwordx2", "b64", 8}, {"dwordx3", "b96", 12},
                 {"dwordx4", "b128", 16}, {"dwordx8", "?", 32}, {"dwordx16", "?", 64}, {"dword", "b32", 4}};
    for (size_t i = 0; !in->access.bytes && i < sizeof SIZES / sizeof *SIZES; i++)
        if (take_prefix(&text, is_lds(in) ? SIZES[i].lds : SIZES[i].global)) {
            in->access.bytes = SIZES[i].bytes;
            in->access.is_signed = SIZES[i].lds[0] == 'i';
        }
    in->access.is_high = in->access.stores && take_prefix(&text, "_d16_hi");
    in->access.returns = !in->access.stores;
    return in->access.bytes && !*text;
}

static bool prepare_global(Instruction *in, const char *name) {
    in->access.returns = take_flag(in, "sc0");
    in->access.is_coherent = take_flag(in, "sc1") && strstr(name, "dword");
    take_flag(in, "nt");
    in->access.stores = take_prefix(&name, "store_");
    if (in->access.stores || take_prefix(&name, "load_"))
        return read_size(in, name);
    in->access.bytes = strstr(name, "_x2") || strstr(name, "_f64") ? 8 : 4;
    return (in->operation = operation_named(name));
}

static bool prepare_lds(Instruction *in, const char *name) {
    in->access.stores = take_prefix(&name, "write");
    if (!in->access.stores && !take_prefix(&name, "read")) {
        char plain[sizeof in->name];
        const char *returns = strstr(in->name, "_rtn");
        snprintf(plain, sizeof plain, "%.*s%s", returns ? (int)(returns - in->name) : (int)strlen(in->name),
                 in->name, returns ? returns + strlen("_rtn") : "");
        in->access.returns = returns;
        in->access.bytes = in->type_bits / 8;
        return (in->operation = operation_named(plain));
    }
    in->access.pieces += take_prefix(&name, "2");
    int stride = take_prefix(&name, "st64") ? 64 : 1;
    if (!take_prefix(&name, "_") || !read_size(in, name))
        return false;
    for (int i = 0; i < 2 && in->access.pieces == 2; i++)
        in->access.offsets[i] = take_number(in, i ? "offset1" : "offset0", 0) * stride * in->access.bytes;
    return true;
}

bool access_prepare(Instruction *in) {
    const char *name = in->name;
    bool is_scalar = take_prefix(&name, "s_load_"), is_local = take_prefix(&name, "ds_");
    if (!is_scalar && !is_local && !take_prefix(&name, "global_") && !take_prefix(&name, "flat_") &&
        !take_prefix(&name, "scratch_"))
        return false;
    in->execute = is_scalar ? load_scalars : access_lanes;
    in->access.pieces = 1;
    in->access.offsets[0] = take_number(in, "offset", 0);
    if (is_scalar ? read_size(in, name) : is_local ? prepare_lds(in, name) : prepare_global(in, name))
        return true;
    fault("an unknown instruction");
}
