// Each use of a table bounds its entries: `x[table[i] // 16, ...]` wants them below 16 times the length of
// x's first dimension. The bounds are passed from subscripts and comparisons down to the reads. They only
// make a job typical, so they may be rough: the bytes are counted, and the output checked, for whatever the
// table holds.
#include "client/cli/measure/tables.h"

#include "client/cli/measure/random.h"
#include "protocol/base/integers.h"
#include "protocol/element/number.h"
#include "protocol/request/graph.h"

#define UNBOUNDED INT64_MAX

typedef struct {
    bool is_wanted;
    int64_t bound;   // entries should be below it
    bool scatters;   // it leads to where `=` stores, so no entry may repeat
    bool is_offsets; // so entries ascend
} Demand;

static void raise_demand(Demand *demand, Demand more) {
    if (!more.is_wanted)
        return;
    demand->bound = demand->is_wanted ? min64(demand->bound, more.bound) : more.bound;
    demand->is_wanted = true;
    demand->scatters |= more.scatters;
    demand->is_offsets |= more.is_offsets;
}

static void demand_subscripts(const Graph *graph, const int64_t *results, int operand, bool scatters,
                              Demand *demands) {
    Shape shape = operand_view(graph, operand)->shape;
    for (int dim = 0; dim < shape.rank; dim++)
        raise_demand(&demands[graph->operands[operand].subscripts[dim]->id],
                     (Demand){true, results[shape.lengths[dim]], .scatters = scatters});
}

// What is compared with an axis, or looked up by one, should lie along it.
static Demand along_axis(const Graph *graph, const int64_t *results, const Node *node) {
    if (node->op != NODE_AXIS)
        return (Demand){.bound = UNBOUNDED};
    return (Demand){true, .bound = results[graph->axes[node->number].length] + 1};
}

static void pass_down(const Graph *graph, const int64_t *results, const Node *node, Demand *demands) {
    Demand demand = demands[node->id];
    int64_t factor = node->b && node->b->op == NODE_CONST ? node->b->number : 0;
    if (node->op == NODE_MUL && node->a->op == NODE_CONST)
        factor = node->a->number;
    if (node->op == NODE_FLOOR_DIV && factor > 0) {
        demand.bound = saturating_product(demand.bound, factor);
    } else if (node->op == NODE_SHIFT_RIGHT && factor > 0 && factor < 63) {
        demand.bound = saturating_product(demand.bound, INT64_C(1) << factor);
    } else if (node->op == NODE_MUL && factor > 0 && demand.bound != UNBOUNDED) {
        demand.bound /= factor;
    } else if (node->b && (node->op == NODE_LESS || node->op == NODE_LESS_EQUAL)) {
        raise_demand(&demands[node->a->id], along_axis(graph, results, node->b));
        raise_demand(&demands[node->b->id], along_axis(graph, results, node->a));
        return;
    } else if (node->op != NODE_ADD && node->op != NODE_DECODE && node->op != NODE_MIN &&
               node->op != NODE_MAX) {
        demand.bound = UNBOUNDED;
    }
    raise_demand(&demands[node->a->id], demand);
    if (node->b)
        raise_demand(&demands[node->b->id], demand);
}

static int view_read_by(const Graph *graph, const Node *node) {
    bool is_read = node && node->op == NODE_DECODE && node->a->op == NODE_READ;
    return is_read ? graph->operands[node->a->number].view : -1;
}

static void demand_by_formula(Arena *arena, const Graph *graph, const int64_t *results, int buffer,
                              Demand *total) {
    Demand *demands = ARENA_NEW(arena, Demand, graph->node_count);
    for (const Store *store = graph->stores; store < graph->stores + graph->store_count; store++)
        demand_subscripts(graph, results, store->operand, store->combine == COMBINE_SET, demands);
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const Node *node = graph->nodes[id];
        if (node->op == NODE_READ) {
            demand_subscripts(graph, results, (int)node->number, false, demands);
            if (operand_view(graph, (int)node->number)->buffer == buffer)
                raise_demand(total, demands[id]);
        } else if (node->op == NODE_SEGMENT) {
            if (graph->views[node->number].view.buffer == buffer)
                raise_demand(total,
                             (Demand){true, along_axis(graph, results, node->a).bound, .is_offsets = true});
        } else if (node->a && node->type == TYPE_INTEGER) {
            pass_down(graph, results, node, demands);
            // The difference of two entries is a length, as in starts[b + 1] - starts[b].
            int view = view_read_by(graph, node->a);
            if (node->op == NODE_SUB && view >= 0 && view == view_read_by(graph, node->b) &&
                graph->views[view].view.buffer == buffer)
                total->is_offsets = true;
        }
    }
}

static void demand_by_gathers(const Graph *graph, const int64_t *results, int buffer, Demand *total) {
    for (int i = 0; i < graph->view_count; i++) {
        const View *view = &graph->views[i].view;
        bool is_set = false;
        for (const Store *store = graph->stores; store < graph->stores + graph->store_count; store++)
            is_set |= graph->operands[store->operand].view == i && store->combine == COMBINE_SET;
        for (const Transform *step = view->chain; step != view->chain + view->transform_count; step++)
            if (step->op == OP_GATHER && step->gather.table == buffer)
                raise_demand(total, (Demand){true, results[step->lower.lengths[step->lower_dims[0]]],
                                             .scatters = is_set});
    }
}

// A shuffle of [0, count) that needs no memory: steps that are one-to-one on the next power of two, repeated
// until they land in range.
static int64_t shuffle(int64_t number, int64_t count) {
    int bits = count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 1;
    uint64_t mask = UINT64_MAX >> (64 - bits), place = (uint64_t)number;
    do {
        for (uint64_t round = 0, state = 0; round < 4; round++) {
            place = (place * (random_bits(&state) | 1) + round + 1) & mask;
            place ^= place >> (bits + 1) / 2;
        }
    } while (place >= (uint64_t)count);
    return (int64_t)place;
}

// Offsets divide their range evenly. Other entries are distinct, as far as there are enough. After that they
// repeat, except that no row is set twice.
static int64_t entry(Demand demand, int64_t i, int64_t count) {
    if (demand.is_offsets)
        return (int64_t)((__int128)max64(demand.bound - 1, 0) * i / max64(count - 1, 1));
    if (demand.bound == 0 || (demand.scatters && i >= demand.bound))
        return -1;
    return shuffle(i % demand.bound, demand.bound);
}

char *table_make(Arena *arena, const Request *request, const int64_t *results, int buffer, size_t bytes) {
    const Buffer *about = &request->buffers[buffer];
    if (!about->read || about->is_record || !dtype_is_integer(about->dtype))
        return NULL;
    Demand demand = {0};
    for (const Move *move = request->moves; move < request->moves + request->move_count; move++) {
        demand_by_gathers(move->graph, results, buffer, &demand);
        if (move->is_formula)
            demand_by_formula(arena, move->graph, results, buffer, &demand);
    }
    if (!demand.is_wanted)
        return NULL;
    int64_t count = 8 * (int64_t)bytes / DTYPES[about->dtype].bits, least, greatest;
    number_int_range(about->dtype, &least, &greatest);
    demand.bound = min64(demand.bound == UNBOUNDED ? count : demand.bound, saturate((__int128)greatest + 1));
    char *entries = arena_alloc(arena, bytes, 1);
    for (int64_t i = 0; i < count; i++)
        element_put(entries, i, about->dtype, (uint64_t)entry(demand, i, count));
    return entries;
}
