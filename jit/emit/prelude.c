// Chooses the files of jit/device/ that a request needs, and writes each move's conversion as one expression
// over their helpers, such as narrow<F8E4M3, u8>(multiply(widen<BF16>(x), decode<float>(scale))).
#include "jit/emit/prelude.h"

extern const char DEVICE_PLATFORM[], DEVICE_VECTOR[], DEVICE_CONVERT[], DEVICE_SCALE[], DEVICE_SATURATE[],
    DEVICE_NARROW[], DEVICE_F16[], DEVICE_BF16[], DEVICE_F8[], DEVICE_ATOMIC[], DEVICE_ATOMIC16[];

// Each needs only those before it.
typedef enum {
    PART_PLATFORM,
    PART_VECTOR,
    PART_CONVERT,
    PART_SCALE,
    PART_SATURATE,
    PART_NARROW,
    PART_F16,
    PART_BF16,
    PART_F8,
    PART_ATOMIC,
    PART_ATOMIC16,
    PART_COUNT,
} Part;

static const char *const PARTS[PART_COUNT] = {
    DEVICE_PLATFORM, DEVICE_VECTOR, DEVICE_CONVERT, DEVICE_SCALE,  DEVICE_SATURATE, DEVICE_NARROW,
    DEVICE_F16,      DEVICE_BF16,   DEVICE_F8,      DEVICE_ATOMIC, DEVICE_ATOMIC16,
};

// The floats narrower than f32: their struct, and where it is defined.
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
};

typedef struct {
    Text functions;
    bool needs[PART_COUNT];
} Library;

// An expression of type Numbers<type_name(dtype), N>.
typedef struct {
    const char *text;
    Dtype dtype;
} Numbers;

static const char *type_name(Dtype dtype) {
    return dtype == DTYPE_F64 ? "double" : dtype == DTYPE_F32 ? "float" : DTYPES[dtype].name;
}

static int bits_of(Dtype dtype) {
    return 8 * DTYPES[dtype].size;
}

static const char *use_format(Library *library, Dtype dtype) {
    library->needs[PART_NARROW] = library->needs[FORMATS[dtype].part] = true;
    return FORMATS[dtype].name;
}

static Numbers cast(Library *library, Numbers x, Dtype dtype) {
    if (x.dtype == dtype)
        return x;
    return (Numbers){arena_printf(library->functions.arena, "cast<%s>(%s)", type_name(dtype), x.text), dtype};
}

static Numbers decode(Library *library, const char *bits, Dtype dtype) {
    Arena *arena = library->functions.arena;
    if (FORMATS[dtype].name)
        return (Numbers){arena_printf(arena, "widen<%s>(%s)", use_format(library, dtype), bits), DTYPE_F32};
    Dtype stored = dtype == DTYPE_BOOL ? DTYPE_U8 : dtype; // a bool's byte may hold any value
    return cast(library, (Numbers){arena_printf(arena, "decode<%s>(%s)", type_name(stored), bits), stored},
                dtype);
}

static const char *encode(Library *library, Numbers x, const Move *move) {
    Arena *arena = library->functions.arena;
    Dtype dtype = move->dst.dtype;
    if (FORMATS[dtype].name)
        return arena_printf(arena, "narrow<%s, u%d>(%s)", use_format(library, dtype), bits_of(dtype),
                            cast(library, x, DTYPE_F32).text);
    bool to_integer = DTYPES[dtype].kind == KIND_SIGNED || DTYPES[dtype].kind == KIND_UNSIGNED;
    if (to_integer && DTYPES[x.dtype].kind == KIND_FLOAT) {
        library->needs[PART_SATURATE] = true;
        x = (Numbers){arena_printf(arena, "saturate<%s, %s>(%s)", type_name(dtype),
                                   move->round_nearest ? "NEAREST" : "TRUNC", x.text),
                      dtype};
    }
    return arena_printf(arena, "encode<u%d>(%s)", bits_of(dtype), cast(library, x, dtype).text);
}

static Numbers apply_scale(Library *library, Numbers x, const Move *move) {
    Dtype real = move->src.dtype == DTYPE_F64 || move->dst.dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    Numbers scale = cast(library, decode(library, "scale", move->scale_dtype), real);
    library->needs[PART_SCALE] = true;
    return (Numbers){arena_printf(library->functions.arena, "%s(%s, %s)",
                                  move->scale_divides ? "divide" : "multiply", cast(library, x, real).text,
                                  scale.text),
                     real};
}

static void emit_conversion(Library *library, const Move *move, int number) {
    Text *out = &library->functions;
    Numbers x = decode(library, "x", move->src.dtype);
    library->needs[PART_CONVERT] = true;
    text_printf(out, "template <int N> WEFT_DEVICE Vec<u%d, N> convert%d(Vec<u%d, N> x",
                bits_of(move->dst.dtype), number, bits_of(move->src.dtype));
    if (move->scale_kind != SCALE_NONE) {
        text_printf(out, ", Vec<u%d, N> scale", bits_of(move->scale_dtype));
        x = apply_scale(library, x, move);
    }
    text_printf(out, ") {\n    return %s;\n}\n\n", encode(library, x, move));
}

static void emit_atomic_add(Library *library, Dtype dtype) {
    Text *out = &library->functions;
    int bits = bits_of(dtype);
    library->needs[PART_CONVERT] = library->needs[FORMATS[dtype].name ? PART_ATOMIC16 : PART_ATOMIC] = true;
    text_printf(out, "WEFT_DEVICE void atomic_add_%s(u%d *element, u%d bits) { ", DTYPES[dtype].name, bits,
                bits);
    if (FORMATS[dtype].name)
        text_printf(out, "atomic_add_narrow<%s>", use_format(library, dtype));
    else if (DTYPES[dtype].kind == KIND_FLOAT)
        text_printf(out, "atomic_add<%s>", type_name(dtype));
    else
        text_printf(out, "atomic_add<u%d>", bits);
    text_printf(out, "(element, bits); }\n\n");
}

void library_emit(Text *out, const Request *request) {
    Library library = {.functions = {.arena = out->arena},
                       .needs = {[PART_PLATFORM] = true, [PART_VECTOR] = true}};
    bool adds[DTYPE_COUNT] = {false};
    for (int i = 0; i < request->move_count; i++) {
        const Move *move = &request->moves[i];
        if (move_converts(move))
            emit_conversion(&library, move, i);
        if (move->add && !adds[move->dst.dtype])
            emit_atomic_add(&library, move->dst.dtype);
        adds[move->dst.dtype] |= move->add;
    }
    for (int part = 0; part < PART_COUNT; part++)
        if (library.needs[part])
            text_printf(out, "%s\n", PARTS[part]);
    text_append(out, library.functions.data, library.functions.size);
}
