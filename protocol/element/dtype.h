// Element types, and the one table of their traits.
#ifndef WEFT_PROTOCOL_ELEMENT_DTYPE_H
#define WEFT_PROTOCOL_ELEMENT_DTYPE_H

#include "protocol/base/error.h"

#include <stdint.h>

// Both the enum and the table are made from these rows, so no type can lack a trait. A row's number appears
// in stored launch descriptions: only ever append. dtype.c defines the last column.
// clang-format off
#define DTYPE_ROWS(ROW)                                                                                     \
    /*  id          name          kind           bits numpy atomics      how a narrow float is coded */     \
    ROW(F64,        "f64",        KIND_FLOAT,     64, 'f',  ATOMIC_ADD,  NOT_NARROW)                        \
    ROW(F32,        "f32",        KIND_FLOAT,     32, 'f',  ATOMIC_ALL,  NOT_NARROW)                        \
    ROW(F16,        "f16",        KIND_FLOAT,     16, 'f',  ATOMIC_ADD,  IEEE(10, 15, 0x7BFF, 0x7E00))      \
    ROW(BF16,       "bf16",       KIND_FLOAT,     16, 0,    ATOMIC_ADD,  IEEE(7, 127, 0x7F7F, 0x7FC0))      \
    ROW(F8E4M3,     "f8e4m3",     KIND_FLOAT,      8, 0,    ATOMIC_NONE, FINITE(3, 7, 0x7E, 0x7F))          \
    ROW(F8E5M2,     "f8e5m2",     KIND_FLOAT,      8, 0,    ATOMIC_NONE, IEEE(2, 15, 0x7B, 0x7E))           \
    ROW(F8E4M3FNUZ, "f8e4m3fnuz", KIND_FLOAT,      8, 0,    ATOMIC_NONE, FINITE(3, 8, 0x7F, 0x80))          \
    ROW(F8E5M2FNUZ, "f8e5m2fnuz", KIND_FLOAT,      8, 0,    ATOMIC_NONE, FINITE(2, 16, 0x7F, 0x80))         \
    ROW(I8,         "i8",         KIND_SIGNED,     8, 'i',  ATOMIC_NONE, NOT_NARROW)                        \
    ROW(I16,        "i16",        KIND_SIGNED,    16, 'i',  ATOMIC_NONE, NOT_NARROW)                        \
    ROW(I32,        "i32",        KIND_SIGNED,    32, 'i',  ATOMIC_ALL,  NOT_NARROW)                        \
    ROW(I64,        "i64",        KIND_SIGNED,    64, 'i',  ATOMIC_ALL,  NOT_NARROW)                        \
    ROW(U8,         "u8",         KIND_UNSIGNED,   8, 'u',  ATOMIC_NONE, NOT_NARROW)                        \
    ROW(U16,        "u16",        KIND_UNSIGNED,  16, 'u',  ATOMIC_NONE, NOT_NARROW)                        \
    ROW(U32,        "u32",        KIND_UNSIGNED,  32, 'u',  ATOMIC_ALL,  NOT_NARROW)                        \
    ROW(U64,        "u64",        KIND_UNSIGNED,  64, 'u',  ATOMIC_ALL,  NOT_NARROW)                        \
    ROW(BOOL,       "bool",       KIND_BOOL,       8, 'b',  ATOMIC_NONE, NOT_NARROW)                        \
    ROW(C64,        "c64",        KIND_COMPLEX,   64, 'c',  ATOMIC_NONE, NOT_NARROW)                        \
    ROW(C128,       "c128",       KIND_COMPLEX,  128, 'c',  ATOMIC_NONE, NOT_NARROW)                        \
    ROW(INT4,       "int4",       KIND_SIGNED,     4, 0,    ATOMIC_NONE, NOT_NARROW)                        \
    ROW(UINT4,      "uint4",      KIND_UNSIGNED,   4, 0,    ATOMIC_NONE, NOT_NARROW)                        \
    ROW(INT2,       "int2",       KIND_SIGNED,     2, 0,    ATOMIC_NONE, NOT_NARROW)                        \
    ROW(UINT2,      "uint2",      KIND_UNSIGNED,   2, 0,    ATOMIC_NONE, NOT_NARROW)                        \
    ROW(BIT,        "bit",        KIND_BOOL,       1, 0,    ATOMIC_NONE, NOT_NARROW)                        \
    ROW(F4E2M1,     "f4e2m1",     KIND_FLOAT,      4, 0,    ATOMIC_NONE, FINITE(1, 1, 0x7, 0x7))            \
    ROW(F8E8M0,     "f8e8m0",     KIND_FLOAT,      8, 0,    ATOMIC_NONE, FINITE(0, 127, 0xFE, 0xFF))
// clang-format on

#define DTYPE_ID(id, ...) DTYPE_##id,
typedef enum { DTYPE_ROWS(DTYPE_ID) DTYPE_COUNT } Dtype;
#undef DTYPE_ID

typedef enum { KIND_FLOAT, KIND_SIGNED, KIND_UNSIGNED, KIND_BOOL, KIND_COMPLEX } DtypeKind;

// How a store may combine with what is there. ATOMIC_ALL is add, max and min.
typedef enum { ATOMIC_NONE, ATOMIC_ADD, ATOMIC_ALL } DtypeAtomics;

// A float that is narrower than f32. Codes are magnitudes, without the sign bit.
typedef struct {
    int mantissa_bits, bias; // a type without mantissa bits is a bare exponent: it has no sign and no zero
    uint32_t largest;        // the largest finite code
    uint32_t nan;            // what NaN becomes: -0's code if there is no -0, `largest` if there is no NaN
    bool has_infinity;       // at largest + 1
} NarrowFloat;

typedef struct {
    const char *name; // the short lower-case one
    DtypeKind kind;
    int bits;
    int size;        // in bytes; 1 for a packed type, of which a byte holds several
    int alignment;   // that a buffer must have: a complex type's is that of its parts
    char numpy_kind; // its letter in NumPy's type strings, or 0 if NumPy lacks it
    DtypeAtomics atomics;
    NarrowFloat narrow;
} DtypeInfo;

extern const DtypeInfo DTYPES[DTYPE_COUNT];

// Takes a short name, or NumPy's or PyTorch's, in any letter case. An error has no path.
bool dtype_parse(const char *name, Dtype *dtype, Error *error);

static inline bool dtype_is_integer(Dtype dtype) {
    return DTYPES[dtype].kind == KIND_SIGNED || DTYPES[dtype].kind == KIND_UNSIGNED;
}

// Of a float type, without the leading 1.
static inline int dtype_mantissa_bits(Dtype dtype) {
    if (dtype == DTYPE_F64 || dtype == DTYPE_F32)
        return dtype == DTYPE_F64 ? 52 : 23;
    return DTYPES[dtype].narrow.mantissa_bits;
}

// Of a complex type, that of its two halves; else the type itself.
static inline Dtype dtype_real_part(Dtype dtype) {
    if (DTYPES[dtype].kind != KIND_COMPLEX)
        return dtype;
    return dtype == DTYPE_C64 ? DTYPE_F32 : DTYPE_F64;
}

// Element k of a packed type holds a buffer's bits from k * bits on, lowest first.
static inline bool dtype_is_packed(Dtype dtype) {
    return DTYPES[dtype].bits < 8;
}

#endif
