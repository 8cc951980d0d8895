#include "protocol/request/locate.h"

#include "protocol/program/run.h"

static bool inside(int64_t index, int64_t length) {
    return (uint64_t)index < (uint64_t)length;
}

// Takes the last digit off `*number`.
static int64_t next_digit(int64_t *number, int64_t radix) {
    int64_t digit = *number % radix;
    *number /= radix;
    return digit;
}

static int64_t unpad(PadMode mode, int64_t at, int64_t n) {
    if (inside(at, n))
        return at;
    switch (mode) {
    case PAD_EDGE: return at < 0 ? 0 : n - 1;
    case PAD_WRAP: return program_evaluate(INSTR_MOD, at, n);
    case PAD_REFLECT: return at < 0 ? -at : n - 2 - (at - n);
    case PAD_SYMMETRIC: return at < 0 ? -1 - at : n - 1 - (at - n);
    default: return -1;
    }
}

static int64_t table_entry(const Request *request, const void *const *tables, int table, int64_t at) {
    if (!tables || !tables[table])
        return -1;
    if (request->buffers[table].dtype == DTYPE_I64)
        return ((const int64_t *)tables[table])[at];
    return ((const int32_t *)tables[table])[at];
}

static int64_t unfragment(const Transform *t, int64_t iteration, int64_t element) {
    int64_t step = next_digit(&iteration, t->fragment.steps), row = next_digit(&iteration, t->fragment.rows);
    int64_t lane = next_digit(&element, t->fragment.width),
            column = iteration * t->fragment.interleave + element;
    int64_t block =
        t->fragment.interleave ? row * t->fragment.columns + column : column * t->fragment.rows + row;
    return (block * t->fragment.steps + step) * t->fragment.width + lane;
}

static bool unconvolve(const Transform *t, const int64_t *results, const int64_t *upper, int64_t *lower) {
    const int *dims = t->lower_dims;
    int64_t channels = results[t->lower.lengths[dims[3]]], k1 = results[t->upper.lengths[t->upper_dims[2]]];
    int64_t row = upper[1], column = upper[0] * k1 + upper[2];
    if (channels == 0)
        return false;
    lower[dims[3]] = next_digit(&column, channels);
    for (int i = 1; i >= 0; i--) {
        if (t->conv.tilde_slice[i] == 0 || t->conv.dot_slice[i] == 0)
            return false;
        lower[dims[1 + i]] = t->conv.tilde_begin[i] + next_digit(&row, t->conv.tilde_slice[i]) +
                             next_digit(&column, t->conv.dot_slice[i]) * t->conv.ratio[i];
    }
    lower[dims[0]] = row;
    return column == 0;
}

static void pass_others_through(const Transform *t, const int64_t *upper, int64_t *lower) {
    uint64_t consumed = 0, own = 0;
    for (int i = 0; i < t->lower_count; i++)
        consumed |= UINT64_C(1) << t->lower_dims[i];
    for (int i = 0; i < t->upper_count; i++)
        own |= UINT64_C(1) << t->upper_dims[i];
    uint64_t from = ~own, to = ~consumed;
    for (int left = t->lower.rank - t->lower_count; left > 0; left--, from &= from - 1, to &= to - 1)
        lower[__builtin_ctzll(to)] = upper[__builtin_ctzll(from)];
}

// The lower index of a transform that consumes one dimension, of length n. It may be outside [0, n).
static int64_t lower_one(const Request *request, const Transform *t, const int64_t *results,
                         const void *const *tables, const int64_t *own, int64_t n) {
    switch (t->op) {
    case OP_PAD: return unpad(t->pad.mode, own[0] - results[t->pad.left], n);
    case OP_MODULO: return own[0] % results[t->modulo.modulus];
    case OP_ROLL: return own[0] - results[t->roll.shift] + (own[0] < results[t->roll.shift] ? n : 0);
    case OP_GATHER: return table_entry(request, tables, t->gather.table, own[0]);
    case OP_FRAGMENT: return unfragment(t, own[0], own[1]);
    default: break;
    }
    int64_t at = results[t->affine.offset];
    for (int i = 0; i < t->upper_count; i++)
        at += own[i] * results[t->affine.coefficients[i]];
    return at;
}

static bool descend(const Request *request, const Transform *t, const int64_t *results,
                    const void *const *tables, const int64_t *upper, int64_t *lower) {
    const int *dims = t->lower_dims;
    const Value *lengths = t->lower.lengths;
    const int64_t *own = upper + (t->upper_count ? t->upper_dims[0] : 0); // adjacent, except in a xor
    pass_others_through(t, upper, lower);
    switch (t->op) {
    case OP_INSERT: return true;
    case OP_PERMUTE:
        for (int i = 0; i < t->lower_count; i++)
            lower[dims[i]] = own[i];
        return true;
    case OP_MERGE:
        lower[dims[0]] = own[0];
        for (int i = t->lower_count - 1; i > 0; i--)
            lower[dims[i]] = next_digit(&lower[dims[0]], results[lengths[dims[i]]]);
        return true;
    case OP_XOR:
        lower[dims[0]] = own[0];
        lower[dims[1]] = upper[dims[1]] ^ (t->swizzle.modulo ? own[0] % results[lengths[dims[1]]] : own[0]);
        break;
    case OP_CONV_BWD_DATA:
        if (!unconvolve(t, results, own, lower))
            return false;
        break;
    default: lower[dims[0]] = lower_one(request, t, results, tables, own, results[lengths[dims[0]]]);
    }
    for (int i = 0; i < t->lower_count; i++)
        if (!inside(lower[dims[i]], results[lengths[dims[i]]]))
            return false;
    return true;
}

bool view_locate(const Request *request, const View *view, const int64_t *results, const void *const *tables,
                 const int64_t *index, int64_t *offset) {
    for (int dim = 0; dim < view->shape.rank; dim++)
        if (!inside(index[dim], results[view->shape.lengths[dim]]))
            return false;
    int64_t levels[2][MAX_RANK] = {0};
    const int64_t *at = index ? index : levels[0]; // a shape of [] needs no index
    for (int i = view->transform_count - 1; i >= 0; i--) {
        if (!descend(request, &view->chain[i], results, tables, at, levels[i % 2]))
            return false;
        at = levels[i % 2];
    }
    *offset = results[view->offset];
    for (int dim = 0; dim < view->memory.rank; dim++)
        *offset += at[dim] * results[view->strides[dim]];
    return true;
}
