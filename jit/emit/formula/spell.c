// Prints locals as C++, over the functions of jit/device/formula/. An integer is held in 32 bits where its
// range allows.
#include "jit/emit/formula/local.h"

#include "protocol/element/number.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// A value that is used once is printed in place, unless that is longer than this.
enum { LONGEST_IN_PLACE = 72 };

static bool is_wide(const Local *local) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an operation has all of its inputs
    return local->type == TYPE_INTEGER &&
           (local->index ? expr_is_wide(local->index) : local->low < INT32_MIN || local->high > INT32_MAX);
}

const char *local_type(const Local *local) {
    switch (local->type) {
    case TYPE_ELEMENT: return storage_type(DTYPES[local->dtype].bits < 32 ? 32 : DTYPES[local->dtype].bits);
    case TYPE_INTEGER: return is_wide(local) ? "i64" : "i32";
    case TYPE_UNSIGNED: return "u64";
    case TYPE_F32: return "float";
    case TYPE_F64: break;
    }
    return "double";
}

int local_size(const Local *number) {
    return number->type == TYPE_F32 || (number->type == TYPE_INTEGER && !is_wide(number)) ? 4 : 8;
}

// Seventeen digits give any double back, and nine any float.
static const char *real_text(Locals *locals, const Local *local) {
    bool is_f32 = local->type == TYPE_F32;
    double number = number_decode((uint64_t)local->number, is_f32 ? DTYPE_F32 : DTYPE_F64);
    if (!isfinite(number) || (number != 0 && fabs(number) < 1e-30))
        return FORMAT(locals, "reinterpret<%s>(0x%" PRIx64 "%s)", local_type(local), (uint64_t)local->number,
                      is_f32 ? "u" : "ull");
    const char *digits = FORMAT(locals, "%.*g", is_f32 ? 9 : 17, number);
    return FORMAT(locals, signbit(number) ? "(%s%s%s)" : "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0",
                  is_f32 ? "f" : "");
}

static const char *constant_text(Locals *locals, const Local *local) {
    if (local->type == TYPE_F32 || local->type == TYPE_F64)
        return real_text(locals, local);
    const char *type = local_type(local);
    return FORMAT(locals, strcmp(type, "u128") == 0 ? "%s{0x%" PRIx64 "}" : "(%s)0x%" PRIx64, type,
                  (uint64_t)local->number);
}

static const char *call(Locals *locals, const char *function, const Local *local) {
    const char *a = local_text(locals, local->a);
    return local->b ? FORMAT(locals, "%s(%s, %s)", function, a, local_text(locals, local->b))
                    : FORMAT(locals, "%s(%s)", function, a);
}

static const char *infix(Locals *locals, const char *cast, const Local *local, const char *symbol) {
    const char *a = local_text(locals, local->a), *b = local_text(locals, local->b);
    return FORMAT(locals, "(%s%s %s %s)", cast, a, symbol, b);
}

static const char *const SYMBOLS[] = {
    [NODE_ADD] = "+",  [NODE_SUB] = "-",         [NODE_MUL] = "*",    [NODE_DIV] = "/",
    [NODE_LESS] = "<", [NODE_LESS_EQUAL] = "<=", [NODE_EQUAL] = "==", [NODE_NOT_EQUAL] = "!=",
    [NODE_AND] = "&",  [NODE_OR] = "|",          [NODE_XOR] = "^",
};

static const char *const FUNCTIONS[] = {
    [NODE_ABS] = "magnitude",
    [NODE_MIN] = "lowest",
    [NODE_MAX] = "highest",
    [NODE_FLOOR_DIV] = "floor_divide",
    [NODE_MOD] = "floor_remainder",
    [NODE_FLOOR] = "round_down",
    [NODE_CEIL] = "round_up",
    [NODE_TRUNC] = "round_to_zero",
    [NODE_RINT] = "round_to_even",
    [NODE_SQRT] = "square_root",
    [NODE_FLOOR_POW2] = "power_of_two<false>",
    [NODE_CEIL_POW2] = "power_of_two<true>",
    [NODE_EXP] = "approximate_exp",
    [NODE_LOG] = "approximate_log",
    [NODE_TANH] = "approximate_tanh",
    [NODE_ERF] = "approximate_erf",
    [NODE_RSQRT] = "approximate_rsqrt",
};

// Whatever may wrap is done unsigned.
static const char *integer_text(Locals *locals, const Local *local) {
    const Local *b = local->b ? local->b : local->a;
    bool wide = is_wide(local) || is_wide(local->a) || is_wide(b);
    const char *type = wide ? "i64" : "i32", *as_unsigned = wide ? "(u64)" : "(u32)", *text;
    switch (local->op) {
    case NODE_ADD:
    case NODE_SUB:
    case NODE_MUL:
    case NODE_AND:
    case NODE_OR:
    case NODE_XOR: text = infix(locals, as_unsigned, local, SYMBOLS[local->op]); break;
    case NODE_NEG: text = FORMAT(locals, "-%s%s", as_unsigned, local_text(locals, local->a)); break;
    case NODE_ABS: text = call(locals, FORMAT(locals, "absolute<%s>", type), local); break;
    case NODE_SHIFT_LEFT:
    case NODE_SHIFT_RIGHT: {
        const char *value = local_text(locals, local->a), *count = local_text(locals, local->b);
        bool is_left = local->op == NODE_SHIFT_LEFT, is_long = wide || b->low < 0 || b->high > 31;
        text = FORMAT(locals, "((%c%d)%s %s (%s & 63))", is_left ? 'u' : 'i', is_long ? 64 : 32, value,
                      is_left ? "<<" : ">>", count);
        break;
    }
    default: text = call(locals, FORMAT(locals, "%s<%s>", FUNCTIONS[local->op], type), local); break;
    }
    return FORMAT(locals, "(%s)%s", local_type(local), text);
}

static const char *computed_text(Locals *locals, const Local *local) {
    switch (local->op) {
    case NODE_DECODE: return decode_text(locals, local);
    case NODE_ENCODE: return encode_text(locals, local);
    case NODE_CONVERT: return FORMAT(locals, "(%s)%s", local_type(local), local_text(locals, local->a));
    case NODE_REINTERPRET: return local_text(locals, local->a);
    case NODE_WHERE: {
        const char *condition = local_text(locals, local->a), *then = local_text(locals, local->b);
        return FORMAT(locals, "(%s ? %s : %s)", condition, then, local_text(locals, local->c));
    }
    case NODE_LESS:
    case NODE_LESS_EQUAL:
    case NODE_EQUAL:
    case NODE_NOT_EQUAL: return infix(locals, "", local, SYMBOLS[local->op]);
    default: break;
    }
    if (local->type == TYPE_INTEGER)
        return integer_text(locals, local);
    if (local->op == NODE_NEG)
        return FORMAT(locals, "(-%s)", local_text(locals, local->a));
    if (local->op == NODE_ROUND_AWAY)
        return FORMAT(locals, "round_to_zero(%s)", call(locals, "plus_half", local));
    if (local->op <= NODE_MUL || local->op == NODE_DIV)
        return infix(locals, "", local, SYMBOLS[local->op]);
    ARENA_ASSERT(locals->printer->pool->arena, local->op <= NODE_RSQRT && FUNCTIONS[local->op]);
    if (local->op >= NODE_EXP)
        library_use(locals->library, PART_APPROXIMATE);
    return call(locals, FUNCTIONS[local->op], local);
}

static bool is_declared(const Locals *locals, const Local *local) {
    return local->name && scope_is_open(locals->printer, local->scope);
}

const char *local_text(Locals *locals, Local *local) {
    Printer *printer = locals->printer;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an operation has all of its inputs
    switch (local->kind) {
    case LOCAL_INDEX: print_expect(printer, local->index); return print_operand(printer, local->index);
    case LOCAL_NAMED: return local->text;
    case LOCAL_PIECE: return piece_text(locals, local);
    case LOCAL_COMPUTED: break;
    }
    if (local->op == NODE_CONST)
        return constant_text(locals, local);
    if (is_declared(locals, local))
        return local->name;
    const char *text = computed_text(locals, local);
    if (local->uses <= 1 && !local->is_common && strlen(text) <= LONGEST_IN_PLACE)
        return text;
    local->name = print_name(printer, "v");
    local->scope = scope_here(printer);
    print_line(printer, "const %s %s = %s;", local_type(local), local->name, text);
    return local->name;
}

// An element is left to each store, since narrow floats are best made in pairs.
void local_declare_common(Locals *locals, Local *local) {
    if (!local || local->kind != LOCAL_COMPUTED || local->visit == locals->visit ||
        is_declared(locals, local))
        return;
    local->visit = locals->visit;
    Local *const inputs[] = {local->a, local->b, local->c};
    for (int i = 0; i < 3; i++) {
        if (inputs[i] && local->type == TYPE_ELEMENT)
            inputs[i]->is_common |= local->is_common;
        local_declare_common(locals, inputs[i]);
    }
    if (local->is_common && local->type != TYPE_ELEMENT)
        local_text(locals, local);
}
