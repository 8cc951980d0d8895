// Element types.
#ifndef WEFT_PROTOCOL_ELEMENT_DTYPE_H
#define WEFT_PROTOCOL_ELEMENT_DTYPE_H

#include "protocol/base/error.h"

// These numbers appear in stored launch descriptions: only ever append.
typedef enum {
    DTYPE_F64,
    DTYPE_F32,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F8E4M3,
    DTYPE_F8E5M2,
    DTYPE_F8E4M3FNUZ,
    DTYPE_F8E5M2FNUZ,
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_BOOL,
    DTYPE_C64,
    DTYPE_C128,
    DTYPE_COUNT,
} Dtype;

typedef enum { KIND_FLOAT, KIND_SIGNED, KIND_UNSIGNED, KIND_BOOL, KIND_COMPLEX } DtypeKind;

typedef struct {
    const char *name; // the short lower-case one
    DtypeKind kind;
    int bits;
    int size;      // in bytes
    int alignment; // that a buffer must have: a complex type's is that of its parts
} DtypeInfo;

extern const DtypeInfo DTYPES[DTYPE_COUNT];

// Takes a short name, or NumPy's or PyTorch's, in any letter case. An error has no path.
bool dtype_parse(const char *name, Dtype *dtype, Error *error);

static inline bool dtype_is_integer(Dtype dtype) {
    return DTYPES[dtype].kind == KIND_SIGNED || DTYPES[dtype].kind == KIND_UNSIGNED;
}

#endif
