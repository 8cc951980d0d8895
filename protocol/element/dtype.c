#include "protocol/element/dtype.h"

#include "protocol/base/spelling.h"

#include <string.h>

#define NOT_NARROW \
    { 0 }
#define IEEE(mantissa_bits, bias, largest, nan) \
    { mantissa_bits, bias, largest, nan, true }
#define FINITE(mantissa_bits, bias, largest, nan) \
    { mantissa_bits, bias, largest, nan, false }
#define BYTES(bits) (((bits) + 7) / 8)
#define ALIGNMENT(kind, bits) ((kind) == KIND_COMPLEX ? BYTES(bits) / 2 : BYTES(bits))
#define TRAITS(id, name, kind, bits, numpy_kind, atomics, narrow) \
    {name, kind, bits, BYTES(bits), ALIGNMENT(kind, bits), numpy_kind, atomics, narrow},

const DtypeInfo DTYPES[DTYPE_COUNT] = {DTYPE_ROWS(TRAITS)};

static const struct {
    const char *name;
    Dtype dtype;
    bool torch_only; // NumPy gives the name another meaning, so it needs its "torch."
} ALIASES[] = {
    {"float64", DTYPE_F64, false},
    {"double", DTYPE_F64, false},
    {"float32", DTYPE_F32, false},
    {"single", DTYPE_F32, false},
    {"float", DTYPE_F32, true},
    {"float16", DTYPE_F16, false},
    {"half", DTYPE_F16, false},
    {"bfloat16", DTYPE_BF16, false},
    {"float8_e4m3fn", DTYPE_F8E4M3, false},
    {"float8_e5m2", DTYPE_F8E5M2, false},
    {"float8_e4m3fnuz", DTYPE_F8E4M3FNUZ, false},
    {"float8_e5m2fnuz", DTYPE_F8E5M2FNUZ, false},
    {"float8_e8m0fnu", DTYPE_F8E8M0, false},
    {"float4_e2m1fn", DTYPE_F4E2M1, false},
    {"int8", DTYPE_I8, false},
    {"int16", DTYPE_I16, false},
    {"short", DTYPE_I16, false},
    {"int32", DTYPE_I32, false},
    {"int", DTYPE_I32, true},
    {"int64", DTYPE_I64, false},
    {"long", DTYPE_I64, false},
    {"uint8", DTYPE_U8, false},
    {"uint16", DTYPE_U16, false},
    {"uint32", DTYPE_U32, false},
    {"uint64", DTYPE_U64, false},
    {"bool_", DTYPE_BOOL, false},
    {"complex64", DTYPE_C64, false},
    {"cfloat", DTYPE_C64, true},
    {"complex128", DTYPE_C128, false},
    {"cdouble", DTYPE_C128, false},
};
enum { ALIAS_COUNT = sizeof ALIASES / sizeof *ALIASES };

static bool skip_prefix(const char **text, const char *prefix) {
    bool found = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += found ? strlen(prefix) : 0;
    return found;
}

// Names whose number is bits to some, and bytes to NumPy.
static const struct {
    const char *name;
    Dtype as_bits, as_bytes;
} AMBIGUOUS[] = {
    {"i4", DTYPE_INT4, DTYPE_I32},  {"u4", DTYPE_UINT4, DTYPE_U32}, {"i2", DTYPE_INT2, DTYPE_I16},
    {"u2", DTYPE_UINT2, DTYPE_U16}, {"u1", DTYPE_BIT, DTYPE_U8},    {"f4", DTYPE_F4E2M1, DTYPE_F32},
};

static bool unknown_type(const char *name, const char *bare, Error *error) {
    for (size_t i = 0; i < sizeof AMBIGUOUS / sizeof *AMBIGUOUS; i++)
        if (strcmp(bare, AMBIGUOUS[i].name) == 0)
            return fail(error, ERROR_INVALID_REQUEST, NULL,
                        "\"%s\" is ambiguous, since NumPy counts bytes by it; choose %s or %s", bare,
                        DTYPES[AMBIGUOUS[i].as_bits].name, DTYPES[AMBIGUOUS[i].as_bytes].name);
    if (strcmp(bare, "fp8") == 0 || strcmp(bare, "f8") == 0 || strcmp(bare, "float8") == 0)
        return fail(error, ERROR_INVALID_REQUEST, NULL,
                    "\"%s\" is ambiguous; choose f8e4m3, f8e5m2, f8e4m3fnuz or f8e5m2fnuz", bare);
    const char *names[DTYPE_COUNT + ALIAS_COUNT + 1] = {0};
    int count = 0;
    for (; count < DTYPE_COUNT; count++)
        names[count] = DTYPES[count].name;
    Phrase hint = spelling_hint(bare, names);
    for (int i = 0; i < ALIAS_COUNT; i++)
        if (!ALIASES[i].torch_only)
            names[count++] = ALIASES[i].name;
    Phrase among_all = spelling_hint(bare, names);
    return fail(error, ERROR_INVALID_REQUEST, NULL, "unknown type \"%s\"%s", spelling_show(name).text,
                strchr(among_all.text, '?') ? among_all.text : hint.text);
}

bool dtype_parse(const char *name, Dtype *dtype, Error *error) {
    char lower[32] = {0};
    for (size_t i = 0; name[i] && i < sizeof lower - 1; i++)
        lower[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] | ' ' : name[i]);
    const char *bare = lower;
    bool torch = skip_prefix(&bare, "torch.");
    if (!torch && !skip_prefix(&bare, "numpy."))
        skip_prefix(&bare, "np.");
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (strcmp(bare, DTYPES[i].name) == 0) {
            *dtype = (Dtype)i;
            return true;
        }
    for (int i = 0; i < ALIAS_COUNT; i++)
        if (strcmp(bare, ALIASES[i].name) == 0) {
            if (ALIASES[i].torch_only && !torch)
                return fail(error, ERROR_INVALID_REQUEST, NULL,
                            "\"%s\" has different sizes in NumPy and PyTorch; give the size, as in %s", bare,
                            DTYPES[ALIASES[i].dtype].name);
            *dtype = ALIASES[i].dtype;
            return true;
        }
    return unknown_type(name, bare, error);
}
