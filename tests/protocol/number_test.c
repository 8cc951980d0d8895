// Host conversions against known values, and against the reference for every pair of types.
#include "protocol/element/number.h"
#include "tests/protocol/convert.h"
#include "tests/protocol/helpers.h"
#include "tests/reference/dice.h"
#include "tests/reference/element.h"

#include <math.h>

Test(number, known_encodings) {
    static const struct {
        double number;
        Dtype dtype;
        uint64_t bits;
    } KNOWN[] = {
        {65519.99, DTYPE_F16, 0x7BFF},
        {65520, DTYPE_F16, 0x7C00},
        {0x1p-25, DTYPE_F16, 0},
        {0x1.002000001p0, DTYPE_F16, 0x3C00}, // a tie only after rounding to f32
        {-0.0, DTYPE_BF16, 0x8000},
        {1.01171875, DTYPE_BF16, 0x3F82},
        {INFINITY, DTYPE_F8E4M3, 0x7E},
        {-INFINITY, DTYPE_F8E5M2, 0xFB},
        {-1e-9, DTYPE_F8E4M3FNUZ, 0},
        {240, DTYPE_F8E4M3FNUZ, 0x7F},
        {NAN, DTYPE_F8E5M2FNUZ, 0x80},
        {NAN, DTYPE_I32, 0},
        {-129.5, DTYPE_I8, 0x80},
        {0x1p63, DTYPE_I64, INT64_MAX},
        {0x1p64, DTYPE_U64, UINT64_MAX},
        {-0.9, DTYPE_U16, 0},
        {NAN, DTYPE_BOOL, 1},
        {1, DTYPE_C64, 0x3F800000},
        {-8.9, DTYPE_INT4, 0x8},
        {7.9, DTYPE_INT4, 0x7},
        {-1, DTYPE_INT2, 0x3},
        {99, DTYPE_UINT2, 0x3},
        {-1, DTYPE_UINT4, 0},
        {0.5, DTYPE_BIT, 1},
        {0.25, DTYPE_F4E2M1, 0},
        {0.75, DTYPE_F4E2M1, 2},
        {2.5, DTYPE_F4E2M1, 4},
        {-5, DTYPE_F4E2M1, 0xE},
        {-0.1, DTYPE_F4E2M1, 0x8},
        {-INFINITY, DTYPE_F4E2M1, 0xF},
        {-NAN, DTYPE_F4E2M1, 0x7},
        {0, DTYPE_F8E8M0, 0},
        {0x1.8p-127, DTYPE_F8E8M0, 1},
        {-1.5, DTYPE_F8E8M0, 128},
        {0x1.7ffffep0, DTYPE_F8E8M0, 127},
        {INFINITY, DTYPE_F8E8M0, 254},
        {NAN, DTYPE_F8E8M0, 255},
    };
    for (size_t i = 0; i < sizeof KNOWN / sizeof *KNOWN; i++)
        cr_expect_eq(number_encode_float(KNOWN[i].number, KNOWN[i].dtype), KNOWN[i].bits, "case %zu", i);
    // Through f64 this would round down twice.
    cr_expect_eq(number_encode_int((INT64_C(1) << 60) + (INT64_C(1) << 36) + 1, DTYPE_F32), 0x5D800001);
}

Test(number, every_code_of_a_type_of_up_to_8_bits_survives_decoding) {
    for (Dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
        for (uint64_t code = 0; DTYPES[dtype].bits <= 8 && code >> DTYPES[dtype].bits == 0; code++) {
            double number = number_decode(code, dtype);
            if (isfinite(number) && dtype != DTYPE_BOOL)
                cr_expect_eq(number_encode_float(number, dtype), code, "%s %g", DTYPES[dtype].name, number);
        }
    cr_expect_eq(number_decode(0x7, DTYPE_F4E2M1), 6);
    cr_expect_eq(number_decode(0x9, DTYPE_F4E2M1), -0.5);
    cr_expect_eq(number_decode(0, DTYPE_F8E8M0), 0x1p-127);
    cr_expect(isnan(number_decode(255, DTYPE_F8E8M0)));
    cr_expect_eq(number_encode_int(-3, DTYPE_UINT4), 13);
    cr_expect_eq(number_cast(0x9, DTYPE_INT4, DTYPE_I16, false), 0xFFF9);
}

Test(number, packed_elements_fill_a_byte_from_its_lowest_bit) {
    unsigned char bytes[] = {0xFF, 0xFF};
    element_put(bytes, 1, DTYPE_INT4, 0x12);
    element_put(bytes, 5, DTYPE_UINT2, 1);
    element_put(bytes, 15, DTYPE_BIT, 0);
    cr_expect(bytes[0] == 0x2F && bytes[1] == 0x77);
    cr_expect(element_get(bytes, 2, DTYPE_UINT2) == 2 && element_get(bytes, 0, DTYPE_F16) == 0x772F);
}

// Wide inputs are drawn near the ties of the narrow types.
static uint64_t input(Dice *dice, const ElementType *type, uint64_t i) {
    uint64_t bits = dice_bits(dice);
    if (type->size <= 2 || i % 4 == 0)
        return type->size <= 2 ? i : bits;
    long double number =
        ldexpl((long double)dice_between(dice, -4096, 4096), (int)dice_between(dice, -36, 52));
    element_store(type, &bits, number, ELEMENT_TRUNCATES);
    return bits + (uint64_t)dice_between(dice, -1, 1);
}

Test(number, every_pair_of_types_matches_the_reference) {
    Dice dice = {2};
    for (int pair = 0; pair < DTYPE_C64 * DTYPE_C64; pair++) {
        Move move = {.src.dtype = (Dtype)(pair / DTYPE_C64), .dst.dtype = (Dtype)(pair % DTYPE_C64)};
        const ElementType *from = element_type(DTYPES[move.src.dtype].name),
                          *to = element_type(DTYPES[move.dst.dtype].name);
        uint64_t count = from == to ? 0 : from->size <= 2 ? UINT64_C(1) << 8 * from->size : 10000;
        for (uint64_t i = 0; i < count; i++) {
            uint64_t source = input(&dice, from, i), got = 0, wanted = 0;
            move.round_nearest = dice_chance(&dice, 50);
            move_convert(&move, &source, NULL, &got);
            element_store(to, &wanted, element_load(from, &source),
                          from->kind != 'f'    ? ELEMENT_WRAPS
                          : move.round_nearest ? ELEMENT_ROUNDS
                                               : ELEMENT_TRUNCATES);
            if (got != wanted && !(isnan(element_load(to, &got)) && isnan(element_load(to, &wanted))))
                cr_assert_fail("%s %#llx to %s: %#llx, not %#llx", from->name, (unsigned long long)source,
                               to->name, (unsigned long long)got, (unsigned long long)wanted);
        }
    }
}

Test(number, types_have_their_numpy_and_pytorch_names) {
    static const struct {
        const char *name;
        Dtype dtype;
    } NAMES[] = {{"F16", DTYPE_F16},
                 {"torch.bfloat16", DTYPE_BF16},
                 {"float8_e4m3fn", DTYPE_F8E4M3},
                 {"torch.float", DTYPE_F32},
                 {"np.uint8", DTYPE_U8},
                 {"Complex128", DTYPE_C128},
                 {"torch.float8_e8m0fnu", DTYPE_F8E8M0},
                 {"float4_e2m1fn", DTYPE_F4E2M1},
                 {"torch.bool", DTYPE_BOOL},
                 {"torch.float8_e5m2fnuz", DTYPE_F8E5M2FNUZ}};
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++) {
        Dtype dtype;
        Error error;
        cr_expect(dtype_parse(NAMES[i].name, &dtype, &error) && dtype == NAMES[i].dtype, "%s", NAMES[i].name);
    }
}
