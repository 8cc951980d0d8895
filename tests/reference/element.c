#include "tests/reference/element.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any 64-bit integer");

const ElementType ELEMENT_TYPES[ELEMENT_TYPE_COUNT] = {
    {"f64", 8, 'f', 52, 0, 0, 64},
    {"f32", 4, 'f', 23, 0, 0, 32},
    {"f16", 2, 'f', 10, 15, 0x7BFF, 16},
    {"bf16", 2, 'f', 7, 127, 0x7F7F, 16},
    {"f8e4m3", 1, 'f', 3, 7, 0x7E, 8},
    {"f8e5m2", 1, 'f', 2, 15, 0x7B, 8},
    {"f8e4m3fnuz", 1, 'f', 3, 8, 0x7F, 8},
    {"f8e5m2fnuz", 1, 'f', 2, 16, 0x7F, 8},
    {"i8", 1, 'i', 0, 0, 0, 8},
    {"i16", 2, 'i', 0, 0, 0, 16},
    {"i32", 4, 'i', 0, 0, 0, 32},
    {"i64", 8, 'i', 0, 0, 0, 64},
    {"u8", 1, 'u', 0, 0, 0, 8},
    {"u16", 2, 'u', 0, 0, 0, 16},
    {"u32", 4, 'u', 0, 0, 0, 32},
    {"u64", 8, 'u', 0, 0, 0, 64},
    {"bool", 1, 'b', 0, 0, 0, 8},
    {"c64", 8, 'c', 23, 0, 0, 64},
    {"c128", 16, 'c', 52, 0, 0, 128},
};

const ElementType ELEMENT_NARROW_TYPES[ELEMENT_NARROW_TYPE_COUNT] = {
    {"int4", 1, 'i', 0, 0, 0, 4},        {"uint4", 1, 'u', 0, 0, 0, 4}, {"int2", 1, 'i', 0, 0, 0, 2},
    {"uint2", 1, 'u', 0, 0, 0, 2},       {"bit", 1, 'b', 0, 0, 0, 1},   {"f4e2m1", 1, 'f', 1, 1, 7, 4},
    {"f8e8m0", 1, 'f', 0, 127, 0xFE, 8},
};

const ElementType *element_find(const char *name) {
    for (int i = 0; name && i < ELEMENT_TYPE_COUNT + ELEMENT_NARROW_TYPE_COUNT; i++) {
        const ElementType *type =
            i < ELEMENT_TYPE_COUNT ? &ELEMENT_TYPES[i] : &ELEMENT_NARROW_TYPES[i - ELEMENT_TYPE_COUNT];
        if (strcmp(name, type->name) == 0)
            return type;
    }
    return NULL;
}

const ElementType *element_type(const char *name) {
    const ElementType *type = element_find(name);
    if (type)
        return type;
    fprintf(stderr, "reference: unknown type %s\n", name ? name : "(none)");
    abort();
}

void element_fetch(const ElementType *type, const void *buffer, int64_t offset, void *element) {
    const uint8_t *bytes = buffer;
    if (type->bits >= 8)
        memcpy(element, bytes + offset * type->size, (size_t)type->size);
    else
        *(uint8_t *)element =
            bytes[offset * type->bits / 8] >> offset * type->bits % 8 & ((1 << type->bits) - 1);
}

void element_place(const ElementType *type, void *buffer, int64_t offset, const void *element) {
    uint8_t *bytes = buffer;
    if (type->bits >= 8)
        memcpy(bytes + offset * type->size, element, (size_t)type->size);
    for (int i = 0; type->bits < 8 && i < type->bits; i++) {
        int64_t at = offset * type->bits + i;
        bytes[at / 8] =
            (uint8_t)((bytes[at / 8] & ~(1 << at % 8)) | (*(const uint8_t *)element >> i & 1) << at % 8);
    }
}

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

// The value of a code without its sign, as if the exponents went on for ever.
static double magnitude(const ElementType *type, int code) {
    int unit = 1 << type->mantissa_bits, exponent = code >> type->mantissa_bits;
    return (code % unit + (exponent > 0 ? unit : 0)) *
           power_of_two((exponent > 0 ? exponent : 1) - type->bias - type->mantissa_bits);
}

static bool has_one_zero(const ElementType *type) {
    return type->largest_code == 0x7F;
}

static double load_small(const ElementType *type, int bits) {
    int sign = 1 << (type->bits - 1), code = bits & (sign - 1);
    bool is_infinite = code == type->largest_code + 1 && code != sign - 1;
    if ((has_one_zero(type) && bits == sign) || (code > type->largest_code && !is_infinite))
        return NAN;
    return (bits & sign ? -1 : 1) * (is_infinite ? INFINITY : magnitude(type, code));
}

static int nearest_small(const ElementType *type, float number) {
    int sign = 1 << (type->bits - 1), below = 0, above = type->largest_code + 1;
    if (isnan(number))
        return has_one_zero(type) ? sign : sign - 1;
    double size = fabsf(number);
    while (above - below > 1) {
        int middle = (below + above) / 2;
        *(magnitude(type, middle) <= size ? &below : &above) = middle;
    }
    double tie = (magnitude(type, below) + magnitude(type, above)) / 2;
    int code = size < tie || (size == tie && below % 2 == 0) ? below : above;
    if (type->size == 1 && code > type->largest_code)
        code = type->largest_code;
    return signbit(number) && (code > 0 || !has_one_zero(type)) ? code | sign : code;
}

// f8e8m0 has no sign, no mantissa and no zero.
static int nearest_power(float number) {
    int code = 0;
    while (code < 0xFE && fabsf(number) >= 1.5 * power_of_two(code - 127))
        code++;
    return isnan(number) ? 0xFF : code;
}

typedef union {
    uint64_t bits;
    double f64;
    float f32;
    uint64_t parts[2];
} Element;

long double element_load(const ElementType *type, const void *element) {
    Element stored = {.parts = {0}};
    memcpy(&stored, element, (size_t)type->size);
    int unused = 64 - type->bits;
    switch (type->kind) {
    case 'b': return stored.bits != 0;
    case 'u': return stored.bits;
    case 'i': return (int64_t)(stored.bits << unused) >> unused;
    default: break;
    }
    if (type->mantissa_bits == 0)
        return stored.bits == 0xFF ? NAN : power_of_two((int)stored.bits - 127);
    if (type->bias)
        return load_small(type, (int)stored.bits);
    return type->mantissa_bits == 52 ? stored.f64 : stored.f32;
}

static uint64_t to_integer(const ElementType *type, long double number, ElementRule rule) {
    if (rule != ELEMENT_WRAPS) {
        long double count = power_of_two(type->bits), least = type->kind == 'i' ? -count / 2 : 0;
        number = isnan(number) ? 0 : rule == ELEMENT_ROUNDS ? rintl(number) : number;
        number = number < least ? least : number > least + count - 1 ? least + count - 1 : number;
    }
    return number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
}

void element_store(const ElementType *type, void *element, long double number, ElementRule rule) {
    Element stored = {.parts = {0}};
    if (type->kind == 'b')
        stored.bits = number != 0;
    else if (type->kind == 'i' || type->kind == 'u')
        stored.bits = to_integer(type, number, rule) & UINT64_MAX >> (64 - type->bits);
    else if (type->mantissa_bits == 0)
        stored.bits = (uint64_t)nearest_power((float)number);
    else if (type->bias)
        stored.bits = (uint64_t)nearest_small(type, (float)number);
    else if (type->mantissa_bits == 52)
        stored.f64 = (double)number;
    else
        stored.f32 = (float)number;
    memcpy(element, &stored, (size_t)type->size);
}

void element_add(const ElementType *type, void *sum, const void *term) {
    if (type->kind == 'f') {
        double total = (double)element_load(type, sum) + (double)element_load(type, term);
        element_store(type, sum, total, ELEMENT_WRAPS);
        return;
    }
    uint64_t a = 0, b = 0;
    memcpy(&a, sum, (size_t)type->size);
    memcpy(&b, term, (size_t)type->size);
    a += b;
    memcpy(sum, &a, (size_t)type->size);
}
