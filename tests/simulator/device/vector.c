// The vector unit. What an instruction computes is in operations.def; this file gets each lane's sources to
// it, through the modifiers, and its result to the destination.
#include "tests/simulator/device/machine.h"

#include <stdio.h>
#include <string.h>

static Value select_field(Value value, Field field, bool extends) {
    if (!field.bits)
        return value;
    uint64_t mask = low_bits(field.bits);
    value = (Value){value.bits >> field.shift & mask, value.unset >> field.shift & mask};
    return extends ? (Value){sign_extend(value.bits, field.bits), sign_extend(value.unset, field.bits)}
                   : value;
}

static Value get_source(const Instruction *in, Wave *wave, const Operand *operand, int lane) {
    Value value = select_field(operand_get(wave, operand, lane), operand->field, operand->extends);
    uint64_t sign = UINT64_C(1) << (in->type_bits - 1);
    value.bits = (value.bits & ~(operand->absolute ? sign : 0)) ^ (operand->negate ? sign : 0);
    return value;
}

static Value place_result(const Instruction *in, Value result, Value old) {
    Field field = in->vector.field;
    if (!field.bits)
        return result;
    uint64_t kept = in->vector.keeps ? ~(low_bits(field.bits) << field.shift) : 0;
    result = select_field(result, (Field){0, field.bits}, in->vector.extends);
    return (Value){result.bits << field.shift | (old.bits & kept),
                   result.unset << field.shift | (old.unset & kept)};
}

// All lanes read before any writes, as DPP reads other lanes.
static void compute(const Instruction *in, Wave *wave) {
    int traits = in->operation->traits, first = traits & FLAG_OUT ? 2 : 1;
    int end = traits & FLAG_IN ? in->count - 1 : in->count;
    uint64_t active = mask_get(wave, EXEC) & in->vector.enabled, flags_out = 0;
    uint64_t flags_in =
        traits & FLAG_IN ? operand_get(wave, &in->operands[end], 0).bits : mask_get(wave, VCC);
    Value results[LANES];
    EACH_LANE(lane, active) {
        Value old = operand_get(wave, &in->operands[0], lane), sources[4] = {[3] = old};
        for (int i = first; i < end; i++)
            sources[i - first] = get_source(in, wave, &in->operands[i], lane);
        if (in->vector.permutes) {
            int from = (int)in->vector.from[lane];
            bool exists = from >= 0 && mask_get(wave, EXEC) >> from & 1;
            sources[0] = exists ? get_source(in, wave, &in->operands[first], from) : (Value){0};
            active &= ~((uint64_t)(!exists && !in->vector.zeroes) << lane);
        }
        bool flag = flags_in >> lane & 1;
        results[lane] = place_result(in, operation_apply(in, sources, lane, &flag), old);
        flags_out |= (uint64_t)flag << lane;
    }
    if (traits & (COMPARES | FLAG_OUT))
        mask_set(wave, in->operands[first - 1].index, flags_out & active);
    if (!(traits & COMPARES))
        EACH_LANE(lane, active) {
            operand_set(wave, &in->operands[0], lane, results[lane]);
        }
    machine.counts.vector++;
}

// v_pk_add_f32 is v_add_f32 twice, each on the halves of its sources that op_sel or op_sel_hi picks.
static void compute_packed(const Instruction *in, Wave *wave) {
    int bits = in->type_bits;
    EACH_LANE(lane, mask_get(wave, EXEC)) {
        Value result = {0};
        for (int half = 0; half < 2; half++) {
            Value sources[4] = {0};
            for (int i = 0; i + 1 < in->count; i++) {
                Field field = {bits * (in->vector.select[half] >> i & 1), bits};
                sources[i] = select_field(operand_get(wave, &in->operands[i + 1], lane), field, false);
                sources[i].bits ^= (uint64_t)(in->vector.negate[half] >> i & 1) << (bits - 1);
            }
            Value part =
                select_field(operation_apply(in, sources, lane, &(bool){0}), (Field){0, bits}, false);
            result =
                (Value){result.bits | part.bits << half * bits, result.unset | part.unset << half * bits};
        }
        operand_set(wave, &in->operands[0], lane, result);
    }
    machine.counts.vector++;
}

static Field take_field(Instruction *in, const char *name) {
    const char *text = take_text(in, name);
    int bits = !text ? 0 : take_prefix(&text, "BYTE_") ? 8 : take_prefix(&text, "WORD_") ? 16 : 0;
    return (Field){bits ? bits * (*text - '0') : 0, bits};
}

static void prepare_sdwa(Instruction *in, Operand *sources) {
    in->vector.field = take_field(in, "dst_sel");
    sources[0].field = take_field(in, "src0_sel");
    sources[1].field = take_field(in, "src1_sel");
    const char *unused = take_text(in, "dst_unused");
    in->vector.keeps = unused && strcmp(unused, "UNUSED_PRESERVE") == 0;
    in->vector.extends = unused && strcmp(unused, "UNUSED_SEXT") == 0;
}

// op_sel has a bit for each source, and then one for the destination. The conversions of 4-bit floats use two
// of them as the number of a byte.
static void prepare_selection(Instruction *in, Operand *sources) {
    int count = (int)(in->operands + in->count - sources), select = take_bits(in, "op_sel", 0);
    if (strstr(in->name, "_pk_fp4_")) {
        in->vector.field = (Field){8 * (select >> 2), 8}, in->vector.keeps = true;
    } else if (strstr(in->name, "_fp4")) {
        sources[0].field = (Field){8 * select, 8};
    } else {
        for (int i = 0; i < count; i++)
            sources[i].field = (Field){16, select >> i & 1 ? 16 : 0};
        if (in->operation->traits & HALF)
            in->vector.field = (Field){select >> count ? 16 : 0, 16}, in->vector.keeps = true;
    }
}

// The sources of v_fma_mix are halves where op_sel_hi says so, and their signs are then elsewhere.
static void prepare_mix(Instruction *in, Operand *sources) {
    in->detail = take_bits(in, "op_sel_hi", 0);
    for (int i = 0; i < 3; i++) {
        in->detail |= sources[i].absolute << (3 + i) | sources[i].negate << (6 + i);
        sources[i].absolute = sources[i].negate = false;
    }
}

static bool prepare_packed(Instruction *in, const char *name) {
    char single[sizeof in->name + 2];
    snprintf(single, sizeof single, "v_%s", name);
    in->execute = compute_packed;
    in->vector.select[0] = take_bits(in, "op_sel", 0), in->vector.select[1] = take_bits(in, "op_sel_hi", 7);
    in->vector.negate[0] = take_bits(in, "neg_lo", 0), in->vector.negate[1] = take_bits(in, "neg_hi", 0);
    return (in->operation = operation_named(single));
}

// `clamp` makes another operation of it.
static const Operation *find_operation(Instruction *in) {
    char clamped[sizeof in->name + 8];
    snprintf(clamped, sizeof clamped, "clamped_%s", in->name);
    return operation_named(take_flag(in, "clamp") ? clamped : in->name);
}

bool vector_prepare(Instruction *in) {
    const char *name = in->name;
    if (in->type_kind == 'f' && !machine.has_usual_floats)
        fault("a kernel whose floating-point mode is not simulated");
    if (take_prefix(&name, "v_pk_") && strcmp(name, "mov_b32") != 0)
        return prepare_packed(in, name);
    in->execute = compute;
    in->vector.enabled = UINT64_MAX;
    name = in->name;
    if (!(take_prefix(&name, "v_cmp_") && comparison_prepare(in, name)) &&
        !(in->operation = find_operation(in)))
        return false;
    Operand *sources = &in->operands[in->operation->traits & FLAG_OUT ? 2 : 1];
    in->detail = take_number(in, "bitop3", in->detail);
    if (strcmp(in->name, "v_pk_mov_b32") == 0)
        in->detail = take_bits(in, "op_sel", 0);
    if (strstr(in->name, "_mix"))
        prepare_mix(in, sources);
    if (strstr(in->text, "_sdwa "))
        prepare_sdwa(in, sources);
    else
        prepare_selection(in, sources);
    return !strstr(in->text, "_dpp ") || dpp_prepare(in);
}
