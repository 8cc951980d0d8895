#include "jit/emit/library.h"

extern const char DEVICE_PLATFORM[], DEVICE_ARGUMENTS[], DEVICE_VECTOR[], DEVICE_ACCESS[], DEVICE_EDGES[],
    DEVICE_STAGE[], DEVICE_PREFETCH[], DEVICE_CONVERT[], DEVICE_SCALE[], DEVICE_SATURATE[], DEVICE_NARROW[],
    DEVICE_F16[], DEVICE_BF16[], DEVICE_F8[], DEVICE_ATOMIC[], DEVICE_ATOMIC16[], DEVICE_ADD[],
    DEVICE_ADD16[], DEVICE_SHUFFLE[], DEVICE_STITCH[], DEVICE_LONG_ROWS[], DEVICE_ARITHMETIC[],
    DEVICE_APPROXIMATE[], DEVICE_DIVIDE[], DEVICE_MICROSCALING[], DEVICE_REDUCE[], DEVICE_TEAMS[],
    DEVICE_EXTREME[], DEVICE_PARTIAL[];

static const struct {
    const char *source;
    Part needs;
} PARTS[PART_COUNT] = {
    [PART_PLATFORM] = {DEVICE_PLATFORM, PART_PLATFORM},
    [PART_ARGUMENTS] = {DEVICE_ARGUMENTS, PART_PLATFORM},
    [PART_VECTOR] = {DEVICE_VECTOR, PART_PLATFORM},
    [PART_ACCESS] = {DEVICE_ACCESS, PART_VECTOR},
    [PART_EDGES] = {DEVICE_EDGES, PART_ACCESS},
    [PART_STAGE] = {DEVICE_STAGE, PART_ACCESS},
    [PART_PREFETCH] = {DEVICE_PREFETCH, PART_ACCESS},
    [PART_CONVERT] = {DEVICE_CONVERT, PART_VECTOR},
    [PART_SCALE] = {DEVICE_SCALE, PART_CONVERT},
    [PART_SATURATE] = {DEVICE_SATURATE, PART_CONVERT},
    [PART_NARROW] = {DEVICE_NARROW, PART_CONVERT},
    [PART_F16] = {DEVICE_F16, PART_NARROW},
    [PART_BF16] = {DEVICE_BF16, PART_NARROW},
    [PART_F8] = {DEVICE_F8, PART_NARROW},
    [PART_ATOMIC] = {DEVICE_ATOMIC, PART_CONVERT},
    [PART_ATOMIC16] = {DEVICE_ATOMIC16, PART_CONVERT},
    [PART_ADD] = {DEVICE_ADD, PART_ATOMIC},
    [PART_ADD16] = {DEVICE_ADD16, PART_ATOMIC16},
    [PART_SHUFFLE] = {DEVICE_SHUFFLE, PART_ACCESS},
    [PART_STITCH] = {DEVICE_STITCH, PART_EDGES},
    [PART_LONG_ROWS] = {DEVICE_LONG_ROWS, PART_SHUFFLE},
    [PART_ARITHMETIC] = {DEVICE_ARITHMETIC, PART_CONVERT},
    [PART_APPROXIMATE] = {DEVICE_APPROXIMATE, PART_ARITHMETIC},
    [PART_DIVIDE] = {DEVICE_DIVIDE, PART_ARITHMETIC},
    [PART_MICROSCALING] = {DEVICE_MICROSCALING, PART_ARITHMETIC},
    [PART_REDUCE] = {DEVICE_REDUCE, PART_ARITHMETIC},
    [PART_TEAMS] = {DEVICE_TEAMS, PART_REDUCE},
    [PART_EXTREME] = {DEVICE_EXTREME, PART_REDUCE},
    [PART_PARTIAL] = {DEVICE_PARTIAL, PART_VECTOR},
};

static const struct {
    const char *name;
    Part part;
} FORMATS[DTYPE_COUNT] = {
    [DTYPE_F16] = {"F16", PART_F16},
    [DTYPE_BF16] = {"BF16", PART_BF16},
    [DTYPE_F8E4M3] = {"F8E4M3", PART_F8},
    [DTYPE_F8E5M2] = {"F8E5M2", PART_F8},
    [DTYPE_F8E4M3FNUZ] = {"F8E4M3FNUZ", PART_F8},
    [DTYPE_F8E5M2FNUZ] = {"F8E5M2FNUZ", PART_F8},
    [DTYPE_F4E2M1] = {"F4E2M1", PART_MICROSCALING},
    [DTYPE_F8E8M0] = {"F8E8M0", PART_MICROSCALING},
};

void library_use(Library *library, Part part) {
    for (; !library->uses[part]; part = PARTS[part].needs)
        library->uses[part] = true;
}

const char *library_format(Library *library, Dtype dtype) {
    ARENA_ASSERT(library->arena, FORMATS[dtype].name);
    library_use(library, FORMATS[dtype].part);
    return FORMATS[dtype].name;
}

const char *library_atomic_add(Library *library, Dtype dtype) {
    library_use(library, FORMATS[dtype].name ? PART_ADD16 : PART_ADD);
    if (FORMATS[dtype].name)
        return arena_printf(library->arena, "atomic_add_vector_narrow<%s>", library_format(library, dtype));
    if (DTYPES[dtype].kind == KIND_FLOAT)
        return dtype == DTYPE_F64 ? "atomic_add_vector<double>" : "atomic_add_vector<float>";
    return arena_printf(library->arena, "atomic_add_vector<u%d>", DTYPES[dtype].bits);
}

void library_emit(const Library *library, Text *out) {
    for (int part = 0; part < PART_COUNT; part++)
        if (library->uses[part])
            text_printf(out, "%s\n", PARTS[part].source);
}
