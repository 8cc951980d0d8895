#include "protocol/request/locate.h"

#include "protocol/base/integers.h"

#include <string.h>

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
    case PAD_WRAP: return floor_mod(at, n);
    case PAD_REFLECT: return at < 0 ? -at : n - 2 - (at - n);
    case PAD_SYMMETRIC: return at < 0 ? -1 - at : n - 1 - (at - n);
    case PAD_CONSTANT: break;
    }
    return -1;
}

static int64_t table_entry(const Request *request, const void *const *tables, int table, int64_t at) {
    if (!tables || !tables[table])
        return -1;
    if (request->buffers[table].dtype == DTYPE_I64)
        return ((const int64_t *)tables[table])[at];
    return ((const int32_t *)tables[table])[at];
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

typedef struct {
    const Request *request;
    const int64_t *results;
    const void *const *tables;
} Launch;

static const int64_t *descend_chain(const Launch *launch, const Transform *chain, int count,
                                    const int64_t *index, int64_t levels[2][MAX_RANK]);

// Gives the transform's own lower indices, in its order. They may lie outside their lengths.
static void lower_own(const Launch *launch, const Transform *t, const int64_t *upper, int64_t *own) {
    const int64_t *results = launch->results;
    const int *dims = t->lower_dims;
    int64_t u = t->upper_count ? upper[t->upper_dims[0]] : 0;
    int64_t n = t->lower_count ? results[t->lower.lengths[dims[t->lower_count - 1]]] : 0; // the last one's
    switch (t->op) {
    case OP_EMBED:
    case OP_SLICE:
    case OP_RESHAPE:
        own[0] = results[t->affine.offset];
        for (int i = 0; i < t->upper_count; i++)
            own[0] += upper[t->upper_dims[i]] * results[t->affine.coefficients[i]];
        break;
    case OP_PERMUTE: memcpy(own, upper, (size_t)t->lower_count * sizeof *own); break;
    case OP_PAD: own[0] = unpad(t->pad.mode, u - results[t->pad.left], n); break;
    case OP_MERGE:
        own[0] = u;
        for (int i = t->lower_count - 1; i > 0; i--)
            own[i] = next_digit(&own[0], results[t->lower.lengths[dims[i]]]);
        break;
    case OP_INSERT: break;
    case OP_MODULO: own[0] = u % results[t->modulo.modulus]; break;
    case OP_XOR:
        own[0] = u;
        own[1] = upper[dims[1]] ^ (t->swizzle.modulo ? floor_mod(u, n) : u);
        break;
    case OP_ROLL: own[0] = u - results[t->roll.shift] + (u < results[t->roll.shift] ? n : 0); break;
    case OP_GATHER: own[0] = table_entry(launch->request, launch->tables, t->gather.table, u); break;
    case OP_COMPOUND: {
        int64_t levels[2][MAX_RANK] = {0};
        const int64_t *found =
            descend_chain(launch, t->compound.steps, t->compound.count, upper + t->upper_dims[0], levels);
        for (int i = 0; i < t->lower_count; i++)
            own[i] = found ? found[i] : -1;
    }
    }
}

// The index below the chain, which is `index` or one of `levels`; NULL where it is invalid.
static const int64_t *descend_chain(const Launch *launch, const Transform *chain, int count,
                                    const int64_t *index, int64_t levels[2][MAX_RANK]) {
    int64_t own[MAX_RANK] = {0};
    for (int k = count - 1; k >= 0; k--) {
        const Transform *t = &chain[k];
        int64_t *lower = levels[k % 2];
        pass_others_through(t, index, lower);
        lower_own(launch, t, index, own);
        for (int i = 0; i < t->lower_count; i++) {
            if (!inside(own[i], launch->results[t->lower.lengths[t->lower_dims[i]]]))
                return NULL;
            lower[t->lower_dims[i]] = own[i];
        }
        index = lower;
    }
    return index;
}

bool view_locate_part(const Request *request, const View *view, const int64_t *results,
                      const void *const *tables, const int64_t *index, int64_t *part, int64_t *offset) {
    for (int dim = 0; dim < view->shape.rank; dim++)
        if (!inside(index[dim], results[view->shape.lengths[dim]]))
            return false;
    int64_t levels[2][MAX_RANK] = {0};
    const int64_t *at = index ? index : levels[0]; // a shape of [] needs no index
    at = descend_chain(&(Launch){request, results, tables}, view->chain, view->transform_count, at, levels);
    if (!at)
        return false;
    *part = view->has_parts ? at[0] : 0;
    *offset = results[view->offset];
    for (int dim = 0; dim < view->memory.rank; dim++)
        *offset += at[dim] * results[view->strides[dim]];
    return true;
}

bool view_locate(const Request *request, const View *view, const int64_t *results, const void *const *tables,
                 const int64_t *index, int64_t *offset) {
    int64_t part;
    return view_locate_part(request, view, results, tables, index, &part, offset);
}
