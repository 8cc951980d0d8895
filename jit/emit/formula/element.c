// Prints the ways between numbers, elements and the words of vectors.
#include "jit/emit/formula/local.h"

#include <string.h>

// Where an element lies: from `bit` on in the word `text`, whose other bits may be anything.
typedef struct {
    const char *text;
    int bit;
} Place;

const char *storage_type(int bits) {
    return bits <= 8 ? "u8" : bits == 16 ? "u16" : bits == 32 ? "u32" : bits == 64 ? "u64" : "u128";
}

static const char *word_text(Locals *locals, const Local *piece, int later) {
    return FORMAT(locals, "%s.word[%d]", piece->text, (int)piece->number / 32 + later);
}

static const char *shifted(Locals *locals, const char *word, int right) {
    return right == 0 ? word
                      : FORMAT(locals, "%s %s %d", word, right > 0 ? ">>" : "<<", right > 0 ? right : -right);
}

static const char *double_word(Locals *locals, const Local *piece, int later) {
    return FORMAT(locals, "(%s | (u64)%s << 32)", word_text(locals, piece, later),
                  word_text(locals, piece, later + 1));
}

const char *piece_text(Locals *locals, const Local *piece) {
    int bits = DTYPES[piece->dtype].bits;
    if (bits == 128)
        return FORMAT(locals, "u128{%s, %s}", double_word(locals, piece, 0), double_word(locals, piece, 2));
    if (bits >= 32)
        return bits == 64 ? double_word(locals, piece, 0) : word_text(locals, piece, 0);
    return FORMAT(locals, "(%s & 0x%x)",
                  shifted(locals, word_text(locals, piece, 0), (int)piece->number % 32), (1U << bits) - 1);
}

// A float as an integer type's value, with any rounding that was asked for done by the same instruction.
static const char *saturated(Locals *locals, Local *real, Dtype dtype) {
    const DtypeInfo *type = &DTYPES[dtype];
    bool is_rounded = real->kind == LOCAL_COMPUTED &&
                      (real->op == NODE_RINT || real->op == NODE_TRUNC || real->op == NODE_ROUND_AWAY);
    const char *x = local_text(locals, is_rounded ? real->a : real);
    if (is_rounded && real->op == NODE_ROUND_AWAY)
        x = FORMAT(locals, "plus_half(%s)", x);
    library_use(locals->library, PART_SATURATE);
    x = FORMAT(locals, "saturate_one<%s, %s>(%s)", type->bits < 8 ? "i32" : type->name,
               is_rounded && real->op == NODE_RINT ? "NEAREST" : "TRUNC", x);
    if (type->bits >= 8)
        return x;
    int low = type->kind == KIND_SIGNED ? -(1 << (type->bits - 1)) : 0;
    return FORMAT(locals, "lowest(highest(%s, %d), %d)", x, low, low + (1 << type->bits) - 1);
}

static const char *as_integer(Locals *locals, const Local *encode) {
    bool is_real = encode->a->type == TYPE_F32 || encode->a->type == TYPE_F64;
    return FORMAT(locals, "(%s)%s", local_type(encode),
                  is_real ? saturated(locals, encode->a, encode->dtype) : local_text(locals, encode->a));
}

static bool is_encode(const Local *local) {
    return local->kind == LOCAL_COMPUTED && local->op == NODE_ENCODE;
}

static Place place_of(Locals *locals, Local *element) {
    if (element->kind == LOCAL_PIECE)
        return (Place){word_text(locals, element, 0), (int)element->number % 32};
    if (is_encode(element) && dtype_is_integer(element->dtype))
        return (Place){as_integer(locals, element), 0};
    return (Place){local_text(locals, element), 0};
}

static const char *as_real(Locals *locals, Local *number, NodeType type) {
    const char *text = local_text(locals, number);
    return number->type == type ? text
                                : FORMAT(locals, "(%s)%s", type == TYPE_F32 ? "float" : "double", text);
}

static const char *decode_narrow(Locals *locals, const Local *local) {
    Dtype dtype = local->a->dtype;
    const char *format = library_format(locals->library, dtype);
    if (dtype == DTYPE_F8E8M0)
        return FORMAT(locals, "%s::%s(%s)", format, local->number == DECODE_INVERSE ? "inverse" : "widen",
                      local_text(locals, local->a));
    Place place = place_of(locals, local->a);
    int bits = DTYPES[dtype].bits, which = place.bit / bits % 2;
    if (dtype == DTYPE_F4E2M1)
        return FORMAT(locals, "%s::widen(%s)", format, shifted(locals, place.text, place.bit));
    return FORMAT(locals, "widen_one<%s, %d>(%s)", format, which,
                  shifted(locals, place.text, place.bit - which * bits));
}

const char *decode_text(Locals *locals, const Local *local) {
    const DtypeInfo *type = &DTYPES[local->a->dtype];
    if (type->narrow.bias)
        return decode_narrow(locals, local);
    if (type->kind == KIND_SIGNED && type->bits < 32) {
        Place place = place_of(locals, local->a);
        return FORMAT(locals, "((i32)(%s) >> %d)", shifted(locals, place.text, place.bit + type->bits - 32),
                      32 - type->bits);
    }
    const char *element = local_text(locals, local->a);
    switch (type->kind) {
    case KIND_BOOL: return FORMAT(locals, "(%s != 0)", element);
    case KIND_SIGNED:
    case KIND_UNSIGNED: return FORMAT(locals, "(%s)%s", local_type(local), element);
    case KIND_FLOAT: return FORMAT(locals, "reinterpret<%s>(%s)", local_type(local), element);
    case KIND_COMPLEX: break;
    }
    if (type->bits == 128)
        return FORMAT(locals, "reinterpret<double>(%s.%s)", element, local->number ? "high" : "low");
    return FORMAT(locals, "reinterpret<float>((u32)(%s))", shifted(locals, element, 32 * (int)local->number));
}

static const char *bits_of_real(Locals *locals, Local *number, int bits) {
    return FORMAT(locals, "reinterpret<u%d>(%s)", bits,
                  as_real(locals, number, bits == 32 ? TYPE_F32 : TYPE_F64));
}

static const char *encode_exponent(Locals *locals, Local *number) {
    const char *format = library_format(locals->library, DTYPE_F8E8M0);
    if (number->kind == LOCAL_COMPUTED && number->type == TYPE_F32 &&
        (number->op == NODE_CEIL_POW2 || number->op == NODE_FLOOR_POW2))
        return FORMAT(locals, "%s::narrow_%s_pow2(%s)", format,
                      number->op == NODE_CEIL_POW2 ? "ceil" : "floor", local_text(locals, number->a));
    return FORMAT(locals, "%s::narrow(%s)", format, as_real(locals, number, TYPE_F32));
}

const char *encode_text(Locals *locals, const Local *local) {
    const DtypeInfo *type = &DTYPES[local->dtype];
    if (local->dtype == DTYPE_F8E8M0)
        return encode_exponent(locals, local->a);
    if (type->narrow.bias)
        return FORMAT(locals, "(%s::narrow(%s, 0.0f) & 0x%x)", library_format(locals->library, local->dtype),
                      as_real(locals, local->a, TYPE_F32), (1U << type->bits) - 1);
    switch (type->kind) {
    case KIND_BOOL: return FORMAT(locals, "(u32)(%s != 0)", local_text(locals, local->a));
    case KIND_SIGNED:
    case KIND_UNSIGNED:
        return type->bits < 32
                   ? FORMAT(locals, "(%s & 0x%x)", as_integer(locals, local), (1U << type->bits) - 1)
                   : as_integer(locals, local);
    case KIND_FLOAT: return bits_of_real(locals, local->a, type->bits);
    case KIND_COMPLEX: break;
    }
    const char *real = bits_of_real(locals, local->a, type->bits / 2);
    return FORMAT(locals, type->bits == 128 ? "u128{%s, %s}" : "(%s | (u64)%s << 32)", real,
                  bits_of_real(locals, local->b, type->bits / 2));
}

static void join(Text *text, const char *separator, const char *term) {
    text_printf(text, "%s%s", text->size ? separator : "", term);
}

// Narrow floats that were all just computed are converted two at a time.
static const char *word_of_pairs(Locals *locals, Local *const *elements, int count, int bits) {
    Dtype dtype = elements[0]->dtype;
    for (int i = 0; i < count; i++)
        if (!is_encode(elements[i]) || !DTYPES[dtype].narrow.mantissa_bits || DTYPES[dtype].bits != bits ||
            count < 2)
            return NULL;
    Text text = {.arena = locals->printer->pool->arena};
    for (int i = 0; i < count; i += 2) {
        const char *low = as_real(locals, elements[i]->a, TYPE_F32);
        const char *pair = FORMAT(locals, "%s::narrow(%s, %s)", library_format(locals->library, dtype), low,
                                  as_real(locals, elements[i + 1]->a, TYPE_F32));
        join(&text, " | ", shifted(locals, pair, -i * bits));
    }
    return text.data;
}

static bool move_alike(const Place *places, int a, int b, int bits) {
    return places[a].bit - a * bits == places[b].bit - b * bits &&
           strcmp(places[a].text, places[b].text) == 0;
}

// Elements that come from one word by one shift go together.
static const char *word_of_fields(Locals *locals, const Place *places, int count, int bits, int width) {
    Text text = {.arena = locals->printer->pool->arena};
    for (int i = 0; i < count; i++) {
        uint32_t mask = 0;
        for (int j = 0; j < count; j++)
            mask |= move_alike(places, i, j, bits) ? ((1U << width) - 1) << j * bits : 0;
        const char *moved = shifted(locals, places[i].text, places[i].bit - i * bits);
        bool is_whole =
            mask == UINT32_MAX || (count * bits >= 8 && mask == (UINT64_C(1) << count * bits) - 1);
        if (__builtin_ctz(mask) == i * bits)
            join(&text, " | ", is_whole ? moved : FORMAT(locals, "(%s & 0x%x)", moved, mask));
    }
    return text.data;
}

static const char *word_of(Locals *locals, Local *const *elements, int count, int bits) {
    const char *pairs = word_of_pairs(locals, elements, count, bits);
    if (pairs)
        return pairs;
    Place at[32] = {0};
    bool is_one_move = true;
    int width = DTYPES[elements[0]->dtype].bits;
    for (int i = 0; i < count; i++) {
        at[i] = place_of(locals, elements[i]);
        is_one_move &= move_alike(at, 0, i, bits);
    }
    if (is_one_move || width < 8 || count * bits < 32)
        return word_of_fields(locals, at, count, bits, width);
    if (bits == 16)
        return FORMAT(locals, "halves(%s, %s, 0x%x%x)", at[0].text, at[1].text, at[1].bit / 16,
                      at[0].bit / 16);
    return FORMAT(locals, "bytes(%s, %s, %s, %s, 0x%x%x%x%x)", at[0].text, at[1].text, at[2].text, at[3].text,
                  at[3].bit / 8, at[2].bit / 8, at[1].bit / 8, at[0].bit / 8);
}

static void join_words(Locals *locals, Text *text, Local *element, int bits) {
    if (element->kind == LOCAL_PIECE) {
        for (int i = 0; i < bits / 32; i++)
            join(text, ", ", word_text(locals, element, i));
        return;
    }
    element->is_common |= bits > 32;
    const char *whole = local_text(locals, element);
    for (int i = 0; i < bits / 32; i++) {
        const char *half = bits < 128 ? whole : FORMAT(locals, "%s.%s", whole, i < 2 ? "low" : "high");
        join(text, ", ", bits == 32 ? whole : FORMAT(locals, "(u32)(%s)", shifted(locals, half, i % 2 * 32)));
    }
}

const char *vector_text(Locals *locals, Local *const *elements, int count, int bits) {
    Text text = {.arena = locals->printer->pool->arena};
    int in_word = bits < 32 ? 32 / bits : 1;
    for (int i = 0; i < count; i += in_word) {
        if (bits >= 32) {
            join_words(locals, &text, elements[i], bits);
            continue;
        }
        const char *word = word_of(locals, elements + i, count < in_word ? count : in_word, bits);
        if (count > in_word && strlen(word) > 40) { // a line for each
            const char *name = print_name(locals->printer, "w");
            print_line(locals->printer, "const u32 %s = %s;", name, word);
            word = name;
        }
        join(&text, ", ", word);
    }
    return FORMAT(locals, "{{%s}}", text.data);
}

void vector_share(Locals *locals, Local **elements, int count, int bits) {
    bool is_shared = bits < 32 && count * bits >= 32;
    for (int i = 0; i < count; i++) {
        if (elements[i]->packed && scope_is_open(locals->printer, elements[i]->packed_scope))
            elements[i] = elements[i]->packed;
        is_shared &= is_encode(elements[i]) && elements[i]->is_common;
    }
    if (!is_shared)
        return;
    const char *words = vector_text(locals, elements, count, bits), *name = print_name(locals->printer, "y");
    print_line(locals->printer, "const Vec<u32, %d> %s = %s;", count * bits / 32, name, words);
    for (int i = 0; i < count; i++) {
        elements[i]->packed = local_piece(locals, elements[i]->dtype, name, i * bits);
        elements[i]->packed_scope = scope_here(locals->printer);
        elements[i] = elements[i]->packed;
    }
}
