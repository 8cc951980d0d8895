#include "client/cli/measure/contents.h"

#include "client/cli/measure/random.h"
#include "client/cli/measure/tables.h"
#include "protocol/base/integers.h"
#include "protocol/request/compute.h"
#include "protocol/request/graph.h"

#include <math.h>
#include <string.h>

enum { PERIOD = 262139, WIDEST_ELEMENT = 16 };

// From the least demanding to the most; a buffer with several uses gets the last.
typedef enum {
    POISON,
    ANY_BITS,
    FINITE,      // floats that are converted: of ordinary size, and never NaN
    MODERATE,    // a formula's: from 1/8 to 4, so that `exp` stays finite
    FACTORS,     // scales: from 1 to 4
    ZERO_OR_ONE, // what is added, and added to: such sums round the same way in any order
    ONES,        // the scale of what is added
    FIELDS,      // of a record: bytes that make a finite float of any type
} Kind;

static Kind kind_in_copy(const Move *move, int buffer) {
    bool is_source = !move->is_fill && move->src.buffer == buffer;
    if (move->scale_kind == SCALE_VIEW && move->scale.buffer == buffer)
        return move->add ? ONES : FACTORS;
    if ((move->add && (is_source || move->dst.buffer == buffer)) ||
        (is_source && move->src.dtype == DTYPE_BOOL))
        return ZERO_OR_ONE;
    if (!is_source)
        return POISON;
    return move_converts(move) && DTYPES[move->src.dtype].kind == KIND_FLOAT ? FINITE : ANY_BITS;
}

static bool adds_reals(const Graph *graph, const Store *store) {
    return store->combine == COMBINE_ADD && !dtype_is_integer(operand_view(graph, store->operand)->dtype);
}

static Kind kind_in_formula(const Graph *graph, const Buffer *about, int buffer) {
    bool is_used = false, is_combined = false, has_sums = false;
    for (int i = 0; i < graph->view_count; i++)
        is_used |= graph->views[i].view.buffer == buffer;
    for (const Store *store = graph->stores; store < graph->stores + graph->store_count; store++) {
        is_combined |= store->combine != COMBINE_SET && operand_view(graph, store->operand)->buffer == buffer;
        has_sums |= adds_reals(graph, store);
    }
    if (!is_used || !(about->read || is_combined))
        return POISON;
    if (has_sums || DTYPES[about->dtype].kind == KIND_BOOL)
        return ZERO_OR_ONE;
    return dtype_is_integer(about->dtype) ? ANY_BITS : MODERATE;
}

static double random_float(uint64_t random, int least_exponent, int exponents) {
    double significand = 1 + (double)(random >> 11) * 0x1p-53;
    return ldexp(random & 1 ? significand : -significand,
                 least_exponent + (int)(random >> 1 & 1023) % exponents);
}

// Of a complex type, one of its halves.
static uint64_t element_of(Kind kind, Dtype dtype, uint64_t random) {
    switch (kind) {
    case FINITE: return number_encode_float(random_float(random, -8, 16), dtype);
    case MODERATE: return number_encode_float(random_float(random, -3, 5), dtype);
    case FACTORS: return number_encode_float(fabs(random_float(random, 0, 2)), dtype);
    case ZERO_OR_ONE: return number_encode_int((int64_t)(random & 1), dtype);
    case ONES: return number_encode_int(1, dtype);
    case FIELDS: return (random & 0x8F8F8F8F8F8F8F8FU) | 0x3030303030303030U;
    case ANY_BITS:
    case POISON: break;
    }
    return random;
}

static void fill(Contents *contents, Kind kind, Dtype dtype, uint64_t state) {
    dtype = kind == ANY_BITS || kind == FIELDS ? DTYPE_U64 : dtype_real_part(dtype);
    for (int64_t i = 0; i * DTYPES[dtype].bits < 8 * (int64_t)contents->bytes; i++)
        element_put(contents->block, i, dtype, element_of(kind, dtype, random_bits(&state)));
}

// For each node, whether it or anything that it depends on is approximate.
static const bool *find_approximate(Arena *arena, const Graph *graph) {
    bool *approximate = ARENA_NEW(arena, bool, graph->node_count);
    for (int id = 0; id < graph->node_count; id++) {
        const Node *node = graph->nodes[id], *inputs[] = {node->a, node->b, node->c};
        approximate[id] = node_is_approximate(node);
        for (int i = 0; i < 3 && inputs[i]; i++)
            approximate[id] |= approximate[inputs[i]->id];
    }
    return approximate;
}

static Leeway leeway_of(const Move *move, const Store *store, const bool *approximate) {
    if (!move->is_formula)
        return move_converts(move) ? LEEWAY_NAN : LEEWAY_NONE;
    if (adds_reals(move->graph, store))
        return LEEWAY_ATOMICS;
    bool is_approximate =
        approximate[store->value->id] || (store->condition && approximate[store->condition->id]);
    return is_approximate ? LEEWAY_ROUNDING : LEEWAY_NAN;
}

Leeway contents_leeway(Arena *arena, const Request *request, int buffer) {
    Leeway leeway = LEEWAY_NONE;
    for (const Move *move = request->moves; move < request->moves + request->move_count; move++) {
        const Graph *graph = move->graph;
        const bool *approximate = NULL;
        for (const Store *store = graph->stores; store < graph->stores + graph->store_count; store++) {
            if (operand_view(graph, store->operand)->buffer != buffer)
                continue;
            approximate = approximate ? approximate : find_approximate(arena, graph);
            leeway = (Leeway)max64(leeway, leeway_of(move, store, approximate));
        }
    }
    return leeway;
}

Contents contents_make(Arena *arena, const Request *request, const int64_t *results, int buffer,
                       size_t bytes) {
    const Buffer *about = &request->buffers[buffer];
    Contents contents = {table_make(arena, request, results, buffer, bytes), .bytes = bytes};
    if (contents.block)
        return contents;
    Kind kind = POISON;
    for (const Move *move = request->moves; move < request->moves + request->move_count; move++)
        kind = (Kind)max64(kind, move->is_formula ? kind_in_formula(move->graph, about, buffer)
                                                  : kind_in_copy(move, buffer));
    if (kind == POISON)
        return contents;
    size_t unit = about->is_record ? WIDEST_ELEMENT : (size_t)DTYPES[about->dtype].size;
    contents.bytes = bytes < PERIOD * unit ? round_up_size(bytes, unit) : PERIOD * unit;
    contents.block = arena_alloc(arena, contents.bytes + sizeof(uint64_t), 1);
    fill(&contents, about->is_record ? FIELDS : kind, about->dtype, (uint64_t)buffer << 32);
    return contents;
}

Bits contents_element(const Contents *contents, int64_t index, Dtype dtype) {
    return element_get(contents->block, index % (8 * (int64_t)contents->bytes / DTYPES[dtype].bits), dtype);
}
