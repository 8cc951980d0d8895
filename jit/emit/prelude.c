// Writes each move's conversion as one expression over the helpers in jit/device/,
// such as narrow<F8E4M3, u8>(multiply(widen<BF16>(x), decode<float>(scale))).
#include "jit/emit/prelude.h"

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

static bool is_narrow(Dtype dtype) {
    return DTYPES[dtype].kind == KIND_FLOAT && DTYPES[dtype].bits < 32;
}

static Numbers cast(Prelude *prelude, Numbers x, Dtype dtype) {
    if (x.dtype == dtype)
        return x;
    return (Numbers){arena_printf(prelude->functions.arena, "cast<%s>(%s)", type_name(dtype), x.text), dtype};
}

static Numbers decode(Prelude *prelude, const char *bits, Dtype dtype) {
    Arena *arena = prelude->functions.arena;
    if (is_narrow(dtype))
        return (Numbers){arena_printf(arena, "widen<%s>(%s)", library_format(&prelude->library, dtype), bits),
                         DTYPE_F32};
    Dtype stored = dtype == DTYPE_BOOL ? DTYPE_U8 : dtype; // a bool's byte may hold any value
    return cast(prelude, (Numbers){arena_printf(arena, "decode<%s>(%s)", type_name(stored), bits), stored},
                dtype);
}

// A number of the graph. An integer keeps the type that it was decoded from, which holds it as well as an
// i64.
static Numbers number_of(Prelude *prelude, const Values *values, const Node *node) {
    Arena *arena = prelude->functions.arena;
    if (values->uniform && node == values->uniform)
        return decode(prelude, "scale", real_dtype(node));
    if (node->op == NODE_DECODE)
        return decode(prelude, node->a->number == 0 ? "x" : "scale", node->a->dtype);
    Numbers a = number_of(prelude, values, node->a);
    if (node->op == NODE_CONVERT)
        return cast(prelude, a, real_dtype(node));
    ARENA_ASSERT(arena, node->op == NODE_MUL || node->op == NODE_DIV);
    library_use(&prelude->library, PART_SCALE);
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
    if (is_narrow(dtype))
        return arena_printf(arena, "narrow<%s, u%d>(%s)", library_format(&prelude->library, dtype),
                            bits_of(dtype), cast(prelude, x, DTYPE_F32).text);
    if (to_integer && DTYPES[x.dtype].kind == KIND_FLOAT) {
        library_use(&prelude->library, PART_SATURATE);
        x = (Numbers){arena_printf(arena, "saturate<%s, %s>(%s)", type_name(dtype),
                                   rounds ? "NEAREST" : "TRUNC", x.text),
                      dtype};
    }
    return arena_printf(arena, "encode<u%d>(%s)", bits_of(dtype), cast(prelude, x, dtype).text);
}

static void emit_conversion(Prelude *prelude, const Values *values, int number) {
    Text *out = &prelude->functions;
    library_use(&prelude->library, PART_CONVERT);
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
    if (is_narrow(dtype)) {
        type = library_format(&prelude->library, dtype);
        suffix = "_narrow";
    } else if (DTYPES[dtype].kind == KIND_FLOAT) {
        type = type_name(dtype);
    }
    library_use(&prelude->library, *suffix ? PART_ADD16 : PART_ADD);
    text_printf(out,
                "template <int N> WEFT_DEVICE void atomic_add_%s(u%d *to, Vec<u%d, N> x) { "
                "atomic_add_vector%s<%s>(to, x); }\n",
                DTYPES[dtype].name, bits, bits, suffix, type);
    text_printf(out,
                "template <class... Terms> WEFT_DEVICE auto sum_%s(Terms... x) { return "
                "sum_vectors%s<%s>(x...); }\n\n",
                DTYPES[dtype].name, suffix, type);
}

void prelude_add(Prelude *prelude, const Values *values, int move) {
    Dtype dtype = operand_view(values->graph, values->read_count)->dtype;
    if (values->converts)
        emit_conversion(prelude, values, move);
    if (values->adds && !prelude->adds[dtype])
        emit_additions(prelude, dtype);
    prelude->adds[dtype] |= values->adds;
}

void prelude_emit(const Prelude *prelude, Text *out) {
    library_emit(&prelude->library, out);
    text_append(out, prelude->functions.data, prelude->functions.size);
}
