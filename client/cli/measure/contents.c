#include "client/cli/measure/contents.h"

#include "protocol/element/number.h"

#include <math.h>
#include <string.h>

enum { PERIOD = 262139 };

// From the least demanding to the most; a buffer with several uses gets the last.
typedef enum {
    POISON,
    ANY_BITS,
    FINITE,      // floats that are converted: of ordinary size, and never NaN
    FACTORS,     // scales: from 1 to 4
    ZERO_OR_ONE, // what is added, and added to: such sums round the same way in any order
    ONES,        // the scale of what is added
} Kind;

// SplitMix64 (Steele, Lea and Flood).
uint64_t contents_random(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

static bool converts(const Move *move) {
    return !move->is_fill && (move->scale_kind != SCALE_NONE || move->src.dtype != move->dst.dtype);
}

static Kind kind_for(const Move *move, int buffer) {
    bool is_source = !move->is_fill && move->src.buffer == buffer;
    if (move->scale_kind == SCALE_VIEW && move->scale.buffer == buffer)
        return move->add ? ONES : FACTORS;
    if ((move->add && (is_source || move->dst.buffer == buffer)) ||
        (is_source && move->src.dtype == DTYPE_BOOL))
        return ZERO_OR_ONE;
    if (!is_source)
        return POISON;
    return converts(move) && DTYPES[move->src.dtype].kind == KIND_FLOAT ? FINITE : ANY_BITS;
}

static uint64_t element_of(Kind kind, Dtype dtype, uint64_t random) {
    double fraction = (double)(random >> 11) * 0x1p-53;
    switch (kind) {
    case FINITE:
        return number_encode_float(
            ldexp(random & 1 ? 1 + fraction : -1 - fraction, (int)(random >> 1 & 15) - 8), dtype);
    case FACTORS: return number_encode_float(1 + 3 * fraction, dtype);
    case ZERO_OR_ONE: return number_encode_int((int64_t)(random & 1), dtype);
    case ONES: return number_encode_int(1, dtype);
    default: return random;
    }
}

// A shuffle of [0, count) that needs no memory: steps that are one-to-one on the next power of two, repeated
// until they land in range.
static int64_t shuffle(int64_t number, int64_t count) {
    int bits = count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 1;
    uint64_t mask = UINT64_MAX >> (64 - bits), place = (uint64_t)number;
    do {
        for (uint64_t round = 0, state = 0; round < 4; round++) {
            place = (place * (contents_random(&state) | 1) + round + 1) & mask;
            place ^= place >> (bits + 1) / 2;
        }
    } while (place >= (uint64_t)count);
    return (int64_t)place;
}

typedef struct {
    int64_t rows; // the fewest that any of its gathers picks from
    bool scatters;
} TableUse;

static void note_gathers(const View *view, bool is_set, const int64_t *results, int table, TableUse *use) {
    for (const Transform *step = view->chain; step != view->chain + view->transform_count; step++)
        if (step->op == OP_GATHER && step->gather.table == table) {
            int64_t rows = results[step->lower.lengths[step->lower_dims[0]]];
            use->rows = rows < use->rows ? rows : use->rows;
            use->scatters |= is_set;
        }
}

// Distinct rows, as far as there are enough. After that they repeat, except that no row is set twice.
static void fill_table(const Request *request, const int64_t *results, int table, Contents *contents) {
    size_t size = (size_t)DTYPES[request->buffers[table].dtype].size;
    TableUse use = {.rows = size == sizeof(int32_t) ? INT32_MAX : INT64_MAX};
    for (const Move *move = request->moves; move < request->moves + request->move_count; move++) {
        if (!move->is_fill)
            note_gathers(&move->src, false, results, table, &use);
        if (move->scale_kind == SCALE_VIEW)
            note_gathers(&move->scale, false, results, table, &use);
        note_gathers(&move->dst, !move->add, results, table, &use);
    }
    for (int64_t i = 0; i < contents->period; i++) {
        int64_t row = use.rows == 0 || (use.scatters && i >= use.rows) ? -1 : shuffle(i % use.rows, use.rows);
        memcpy(contents->block + (size_t)i * size, &row, size);
    }
}

Contents contents_make(Arena *arena, const Request *request, const int64_t *results, int buffer) {
    const Buffer *about = &request->buffers[buffer];
    size_t size = (size_t)DTYPES[about->dtype].size;
    Contents contents = {.period = results[about->bytes] / (int64_t)size};
    Kind kind = POISON;
    for (const Move *move = request->moves; move < request->moves + request->move_count; move++) {
        kind = kind_for(move, buffer) > kind ? kind_for(move, buffer) : kind;
        contents.converted |= move->dst.buffer == buffer && converts(move);
    }
    if (kind == POISON && !about->is_table)
        return contents;
    contents.period = about->is_table || contents.period < PERIOD ? contents.period : PERIOD;
    contents.block = arena_alloc(arena, (size_t)contents.period, size);
    if (about->is_table) {
        fill_table(request, results, buffer, &contents);
        return contents;
    }
    uint64_t state = (uint64_t)buffer << 32;
    size_t step = kind == ANY_BITS ? sizeof state : size, bytes = (size_t)contents.period * size;
    for (size_t at = 0; at < bytes; at += step) {
        uint64_t bits = element_of(kind, about->dtype, contents_random(&state));
        memcpy(contents.block + at, &bits, bytes - at < step ? bytes - at : step);
    }
    return contents;
}
