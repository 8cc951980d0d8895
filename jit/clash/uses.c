#include "jit/clash/uses.h"

#include "jit/clash/subscripts.h"
#include "protocol/base/integers.h"
#include "protocol/base/spelling.h"
#include "protocol/request/compute.h"
#include "protocol/request/traits.h"

enum { MOST_INPUTS = MAX_RANK + 3 };

static StoreSet only(int store) {
    return (StoreSet)1 << store;
}

static bool names_operand(const Node *node) {
    return node->op == NODE_READ || node->op == NODE_VALID;
}

static int inputs_of(const Graph *graph, const Node *node, const Node *inputs[MOST_INPUTS]) {
    int count = 0;
    for (; names_operand(node) && count < operand_view(graph, (int)node->number)->shape.rank; count++)
        inputs[count] = graph->operands[node->number].subscripts[count];
    const Node *const own[] = {node->a, node->b, node->c};
    for (int i = 0; i < 3 && own[i]; i++)
        inputs[count++] = own[i];
    return count;
}

static void join_reductions(Flow *flow, uint64_t over) {
    flow->over_mixed |= over && flow->over && over != flow->over;
    flow->over |= over;
}

static void join_users(Flow *flow, const Flow *user) {
    flow->users |= user->users;
    flow->over_mixed |= user->over_mixed;
    flow->is_tested |= user->is_tested;
    join_reductions(flow, user->over);
}

static void trace_sources(const Graph *graph, Flow *flows) {
    const Node *inputs[MOST_INPUTS];
    for (int id = 0; id < graph->node_count; id++) {
        const Node *node = graph->nodes[id];
        Flow *flow = &flows[id];
        flow->reads_memory = node->op == NODE_READ || node->op == NODE_SEGMENT;
        flow->is_computable = !names_operand(node) && node->op != NODE_SEGMENT && node->op != NODE_LAUNCH &&
                              !node_is_reduction(node) && !node_is_approximate(node);
        for (int i = inputs_of(graph, node, inputs) - 1; i >= 0; i--) {
            flow->reads_memory |= flows[inputs[i]->id].reads_memory;
            flow->is_computable &= flows[inputs[i]->id].is_computable;
        }
    }
}

static void trace_users(const Graph *graph, Flow *flows) {
    ARENA_ASSERT(graph->program->arena, graph->store_count <= 8 * (int)sizeof(StoreSet));
    for (int i = 0; i < graph->store_count; i++) {
        const Store *store = &graph->stores[i];
        flows[store->value->id].users |= only(i);
        if (store->condition)
            join_users(&flows[store->condition->id], &(Flow){.users = only(i), .is_tested = true});
        for (int dim = 0; dim < operand_view(graph, store->operand)->shape.rank; dim++)
            flows[graph->operands[store->operand].subscripts[dim]->id].users |= only(i);
    }
    const Node *inputs[MOST_INPUTS];
    for (int id = graph->node_count - 1; id >= 0; id--)
        for (int i = flows[id].users ? inputs_of(graph, graph->nodes[id], inputs) - 1 : -1; i >= 0; i--) {
            join_users(&flows[inputs[i]->id], &flows[id]);
            join_reductions(&flows[inputs[i]->id], graph->nodes[id]->over);
        }
}

// A bit for each dimension whose subscript reads a view.
static uint64_t looked_up(const Graph *graph, const Flow *flows, int operand) {
    uint64_t dims = 0;
    for (int dim = 0; dim < operand_view(graph, operand)->shape.rank; dim++)
        dims |= flows[graph->operands[operand].subscripts[dim]->id].reads_memory ? bit(dim) : 0;
    return dims;
}

typedef struct {
    Prover *prover;
    const Request *request;
    Use *uses;
    int count;
    const Move *move;
    const Flow *flows;
    SubscriptReader *reader; // made when a formula first needs it
} Listing;

static Value has_no_points(const Graph *graph, uint64_t axes) {
    Value points = program_const(graph->program, 1);
    for (int k = 0; k < graph->axis_count; k++)
        if (axes & bit(k))
            points = value_mul(graph->program, points, graph->axes[k].length);
    return value_at_most(graph->program, points, 0);
}

static Value never_happens(const Graph *graph, uint64_t axes, StoreSet users) {
    Value unused = program_const(graph->program, 1);
    for (int i = 0; i < graph->store_count; i++)
        if (users & only(i))
            unused = value_and(graph->program, unused, has_no_points(graph, graph->stores[i].axes));
    return value_or(graph->program, unused, has_no_points(graph, axes));
}

static const char *first_statement(const Move *move, StoreSet stores) {
    int first = 0;
    while (!(stores & only(first)))
        first++;
    return arena_printf(move->graph->program->arena, "%sformula[%d]", move->path,
                        move->graph->stores[first].statement);
}

static void add_use(Listing *listing, const View *view, int operand, const Store *store, Flow flow) {
    Program *program = listing->request->program;
    const Graph *graph = listing->move->graph;
    if (!listing->request->buffers[view->buffer].written)
        return;
    uint64_t axes = store ? store->axes : operand >= 0 ? graph->operands[operand].axes : 0;
    Use use = {
        .region = region_of(program, view, never_happens(graph, axes, flow.users)),
        .move = listing->move,
        .flows = listing->flows,
        .operand = operand,
        .store = store,
        .flow = flow,
        .axes = axes,
        .path = listing->move->is_formula && operand >= 0 ? first_statement(listing->move, flow.users)
                                                          : view->path,
        .distinct = program_const(program, 1),
    };
    // A copy's subscripts are all of its views' indices, once each.
    if (listing->move->is_formula && operand >= 0) {
        if (!listing->reader)
            listing->reader = subscript_reader(listing->prover, graph);
        uint64_t trusted = looked_up(graph, listing->flows, operand), own = graph->operands[operand].axes;
        use.distinct = use.placed =
            subscripts_study(listing->reader, operand, store ? axes : 0, trusted, &use.region);
        if (store && store->condition && own != axes)
            use.placed = subscripts_study(listing->reader, operand, own, trusted,
                                          &(Region){.view = view, .unused = use.region.unused});
    }
    *ARENA_PUSH(program->arena, listing->uses, listing->count) = use;
}

// A table is read as a packed view of its entries.
static const View *table_view(const Request *request, const View *user, const Transform *gather) {
    Arena *arena = request->program->arena;
    const Value *length = &gather->upper.lengths[gather->upper_dims[0]];
    Value one = program_const(request->program, 1);
    View view = {
        .path = arena_printf(arena, "the table of %s.chain[%d]", user->path, gather->position),
        .buffer = gather->gather.table,
        .dtype = request->buffers[gather->gather.table].dtype,
        .memory = {1, length},
        .strides = arena_copy(arena, &one, 1, sizeof one),
        .offset = program_const(request->program, 0),
        .extent = *length,
        .shape = {1, length},
    };
    return arena_copy(arena, &view, 1, sizeof view);
}

static void add_tables(Listing *listing, const View *view, Flow flow) {
    for (int k = 0; k < view->transform_count; k++) {
        const Transform *t = &view->chain[k];
        if (t->op == OP_GATHER && listing->request->buffers[t->gather.table].written)
            add_use(listing, table_view(listing->request, view, t), -1, NULL, flow);
    }
}

static void add_move(Listing *listing, const Move *move) {
    const Graph *graph = move->graph;
    Flow *flows = ARENA_NEW(graph->program->arena, Flow, graph->node_count);
    trace_sources(graph, flows);
    trace_users(graph, flows);
    listing->move = move;
    listing->flows = flows;
    listing->reader = NULL;
    for (int id = 0; id < graph->node_count; id++) {
        const Node *node = graph->nodes[id];
        if (!flows[id].users || (!names_operand(node) && node->op != NODE_SEGMENT))
            continue;
        int operand = names_operand(node) ? (int)node->number : -1;
        const View *view = operand >= 0 ? operand_view(graph, operand) : &graph->views[node->number].view;
        if (node->op != NODE_VALID)
            add_use(listing, view, operand, NULL, flows[id]);
        add_tables(listing, view, flows[id]);
    }
    for (int i = 0; i < graph->store_count; i++) {
        const View *view = operand_view(graph, graph->stores[i].operand);
        add_use(listing, view, graph->stores[i].operand, &graph->stores[i], (Flow){.users = only(i)});
        add_tables(listing, view, (Flow){.users = only(i)});
    }
}

Use *list_uses(Prover *prover, const Request *request, int *count) {
    Listing listing = {.prover = prover, .request = request};
    for (int i = 0; i < request->move_count; i++)
        add_move(&listing, &request->moves[i]);
    *count = listing.count;
    return listing.uses;
}

static bool have_one_place(const Use *writer, const Use *read) {
    if (writer->move != read->move || read->operand < 0)
        return false;
    return writer->move->is_formula ? writer->operand == read->operand
                                    : views_are_equal(writer->region.view, read->region.view);
}

// NULL if a read in the very place of a store may be done before it, by the thread or the block that stores.
static const char *why_not_in_place(const Use *writer, const Use *read) {
    const Graph *graph = writer->move->graph;
    if (writer->store->combine != COMBINE_SET)
        return "only a plain store works in place, and this one combines atomically";
    if (read->flow.over_mixed)
        return "in place, all the reductions over a read must be over one set of axes";
    for (int i = 0; i < graph->store_count; i++)
        if (read->flow.users & only(i) && graph->stores[i].axes & ~writer->axes)
            return "in place, no store that uses the read may have an axis that this store lacks";
    return NULL;
}

bool uses_conflict(const Use *a, const Use *b) {
    if (a->region.view->buffer != b->region.view->buffer || (!a->store && !b->store))
        return false;
    if (!a->store || !b->store) {
        const Use *writer = a->store ? a : b, *read = a->store ? b : a;
        return !have_one_place(writer, read) || why_not_in_place(writer, read);
    }
    bool commute = a->store->combine != COMBINE_SET && a->store->combine == b->store->combine &&
                   a->region.view->dtype == b->region.view->dtype;
    return !commute && !(a == b && a->move->is_fill);
}

bool read_outlives_if(const Use *writer, const Use *read) {
    const Graph *graph = writer->move->graph;
    if (!writer->store->condition || read->store || !have_one_place(writer, read))
        return false;
    bool outlives = read->flow.over || read->flow.is_tested;
    for (int i = 0; i < graph->store_count; i++)
        outlives |= read->flow.users & only(i) && graph->stores[i].operand != writer->operand;
    return outlives;
}

bool tables_decide(const Use *a, const Use *b) {
    const Graph *graph = a->move->graph;
    if (!a->store || !b->store || a->region.view != b->region.view)
        return false;
    uint64_t dims = looked_up(graph, a->flows, a->operand) | looked_up(graph, a->flows, b->operand);
    for (int dim = 0; dim < a->region.view->shape.rank; dim++)
        if (dims & bit(dim) &&
            graph->operands[a->operand].subscripts[dim] != graph->operands[b->operand].subscripts[dim])
            return true;
    return false;
}

bool operand_is_fixed(const Graph *graph, const Flow *flows, int operand) {
    const View *view = operand_view(graph, operand);
    for (int dim = 0; dim < view->shape.rank; dim++)
        if (!flows[graph->operands[operand].subscripts[dim]->id].is_computable)
            return false;
    return !view_has_variables(graph->program, view) &&
           chain_has(view->chain, view->transform_count, TRAIT_NO_TABLE);
}

StoreSet stores_assumed_disjoint(const Graph *graph, const Flow *flows) {
    StoreSet stores = 0;
    for (int i = 0; i < graph->store_count; i++) {
        const View *view = operand_view(graph, graph->stores[i].operand);
        if (graph->stores[i].condition || looked_up(graph, flows, graph->stores[i].operand) ||
            !chain_has(view->chain, view->transform_count, TRAIT_NO_TABLE))
            stores |= only(i);
    }
    return stores;
}

const char *use_verb(Arena *arena, const Use *use, const char *adverb) {
    if (use->store)
        return arena_printf(arena, "%s by", adverb);
    return use->move->is_formula && use->operand >= 0 ? "read for" : "read by";
}

const char *clash_advice(Arena *arena, const Use *writer, const Use *other) {
    const Graph *graph = writer->move->graph;
    if (!other->store && have_one_place(writer, other))
        return arena_printf(arena, "; %s", why_not_in_place(writer, other));
    if (writer->store->condition || (other->store && other->store->condition))
        return "; `if` conditions are not taken into account, unless \"assume_disjoint\" is true";
    uint64_t unplaced = writer == other ? writer->axes & ~graph->operands[writer->operand].axes : 0;
    if (unplaced)
        return arena_printf(arena,
                            "; the store depends on the axis %s, which its subscripts lack: reduce over it",
                            spelling_show(graph->axes[__builtin_ctzll(unplaced)].name).text);
    if (!other->store && writer->move == other->move && other->operand >= 0)
        return writer->move->is_formula
                   ? "; in place, a read needs the view and the subscripts of the store"
                   : "; in place, a copy needs two equal views, or must be alone and exchange two dimensions "
                     "whose length is one number or one variable, of a type that is not packed";
    return "";
}
