// Chooses the files of jit/device/ that a request needs, and writes each move's conversion as one expression
// over their helpers, such as narrow<F8E4M3, u8>(multiply(widen<BF16>(x), decode<float>(scale))).
#include "jit/emit/prelude.h"

#include "jit/nest/values.h"

extern const char DEVICE_PLATFORM[], DEVICE_VECTOR[], DEVICE_CONVERT[], DEVICE_SCALE[], DEVICE_SATURATE[],
    DEVICE_NARROW[], DEVICE_F16[], DEVICE_BF16[], DEVICE_F8[], DEVICE_ATOMIC[], DEVICE_ATOMIC16[],
    DEVICE_ADD[], DEVICE_ADD16[];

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
    PART_ADD,
    PART_ADD16,
    PART_COUNT,
} Part;

static const char *const PARTS[PART_COUNT] = {
    DEVICE_PLATFORM, DEVICE_VECTOR, DEVICE_CONVERT, DEVICE_SCALE, DEVICE_SATURATE,
    DEVICE_NARROW,   DEVICE_F16,    DEVICE_BF16,    DEVICE_F8,    DEVICE_ATOMIC,
    DEVICE_ATOMIC16, DEVICE_ADD,    DEVICE_ADD16,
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
} Prelude;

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

static const char *use_format(Prelude *prelude, Dtype dtype) {
    prelude->needs[PART_NARROW] = prelude->needs[FORMATS[dtype].part] = true;
    return FORMATS[dtype].name;
}

static Numbers cast(Prelude *prelude, Numbers x, Dtype dtype) {
    if (x.dtype == dtype)
        return x;
    return (Numbers){arena_printf(prelude->functions.arena, "cast<%s>(%s)", type_name(dtype), x.text), dtype};
}

static Numbers decode(Prelude *prelude, const char *bits, Dtype dtype) {
    Arena *arena = prelude->functions.arena;
    if (FORMATS[dtype].name)
        return (Numbers){arena_printf(arena, "widen<%s>(%s)", use_format(prelude, dtype), bits), DTYPE_F32};
    Dtype stored = dtype == DTYPE_BOOL ? DTYPE_U8 : dtype; // a bool's byte may hold any value
    return cast(prelude, (Numbers){arena_printf(arena, "decode<%s>(%s)", type_name(stored), bits), stored},
                dtype);
}

// A number of the graph. An integer keeps the type that it was decoded from, which holds it as well as an
// i64.
static Numbers number_of(Prelude *prelude, const Values *values, const Node *node) {
    Arena *arena = prelude->functions.arena;
    if (node == values->uniform)
        return decode(prelude, "scale", real_dtype(node));
    if (node->op == NODE_DECODE)
        return decode(prelude, node->a->number == 0 ? "x" : "scale", node->a->dtype);
    Numbers a = number_of(prelude, values, node->a);
    if (node->op == NODE_CONVERT)
        return cast(prelude, a, real_dtype(node));
    ARENA_ASSERT(arena, node->op == NODE_MUL || node->op == NODE_DIV);
    prelude->needs[PART_SCALE] = true;
    return (Numbers){arena_printf(arena, "%s(%s, %s)", node->op == NODE_DIV ? "divide" : "multiply", a.text,
                                  number_of(prelude, values, node->b).text),
                     a.dtype};
}

static const char *encode(Prelude *prelude, const Values *values, const Node *node) {
    Arena *arena = prelude->functions.arena;
    ARENA_ASSERT(arena, node->op == NODE_ENCODE);
    // Rounding and saturating are one instruction.
    bool rounds = node->a->op == NODE_RINT;
    Numbers x = number_of(prelude, values, rounds ? node->a->a : node->a);
    Dtype dtype = node->dtype;
    bool to_integer = DTYPES[dtype].kind == KIND_SIGNED || DTYPES[dtype].kind == KIND_UNSIGNED;
    ARENA_ASSERT(arena, to_integer || !rounds);
    if (FORMATS[dtype].name)
        return arena_printf(arena, "narrow<%s, u%d>(%s)", use_format(prelude, dtype), bits_of(dtype),
                            cast(prelude, x, DTYPE_F32).text);
    if (to_integer && DTYPES[x.dtype].kind == KIND_FLOAT) {
        prelude->needs[PART_SATURATE] = true;
        x = (Numbers){arena_printf(arena, "saturate<%s, %s>(%s)", type_name(dtype),
                                   rounds ? "NEAREST" : "TRUNC", x.text),
                      dtype};
    }
    return arena_printf(arena, "encode<u%d>(%s)", bits_of(dtype), cast(prelude, x, dtype).text);
}

static void emit_conversion(Prelude *prelude, const Values *values, int number) {
    Text *out = &prelude->functions;
    prelude->needs[PART_CONVERT] = true;
    text_printf(out, "template <int N> WEFT_DEVICE Vec<u%d, N> convert%d(Vec<u%d, N> x",
                bits_of(values->stored->dtype), number, bits_of(operand_view(values->graph, 0)->dtype));
    if (values->uniform || values->read_count > 1)
        text_printf(
            out, ", Vec<u%d, N> scale",
            bits_of(values->uniform ? real_dtype(values->uniform) : operand_view(values->graph, 1)->dtype));
    text_printf(out, ") {\n    return %s;\n}\n\n", encode(prelude, values, values->stored));
}

static void emit_additions(Prelude *prelude, Dtype dtype) {
    Text *out = &prelude->functions;
    int bits = bits_of(dtype);
    const char *type = arena_printf(out->arena, "u%d", bits), *suffix = ""; // integers wrap
    if (FORMATS[dtype].name) {
        type = use_format(prelude, dtype);
        suffix = "_narrow";
    } else if (DTYPES[dtype].kind == KIND_FLOAT) {
        type = type_name(dtype);
    }
    prelude->needs[PART_CONVERT] = prelude->needs[*suffix ? PART_ATOMIC16 : PART_ATOMIC] = true;
    prelude->needs[*suffix ? PART_ADD16 : PART_ADD] = true;
    text_printf(out,
                "template <int N> WEFT_DEVICE void atomic_add_%s(u%d *to, Vec<u%d, N> x) { "
                "atomic_add_vector%s<%s>(to, x); }\n",
                DTYPES[dtype].name, bits, bits, suffix, type);
    text_printf(out,
                "template <class... Terms> WEFT_DEVICE auto sum_%s(Terms... x) { return "
                "sum_vectors%s<%s>(x...); }\n\n",
                DTYPES[dtype].name, suffix, type);
}

void emit_prelude(Text *out, const Request *request) {
    Prelude prelude = {.functions = {.arena = out->arena},
                       .needs = {[PART_PLATFORM] = true, [PART_VECTOR] = true}};
    bool adds[DTYPE_COUNT] = {false};
    for (int i = 0; i < request->move_count; i++) {
        Values values = values_of(request->moves[i].graph);
        Dtype dtype = operand_view(values.graph, values.read_count)->dtype;
        if (values.converts)
            emit_conversion(&prelude, &values, i);
        if (values.adds && !adds[dtype])
            emit_additions(&prelude, dtype);
        adds[dtype] |= values.adds;
    }
    for (int part = 0; part < PART_COUNT; part++)
        if (prelude.needs[part])
            text_printf(out, "%s\n", PARTS[part]);
    text_append(out, prelude.functions.data, prelude.functions.size);
}
