// Works out what is known of a sweep's nodes, axes and operands.
#include "jit/formula/index.h"
#include "jit/formula/sweep.h"
#include "protocol/base/integers.h"

enum { MOST_GUARDS = 64, UNKNOWN_DEPTH = -1 };

static uint64_t guard_bit(Sweep *sweep, const Node *condition, bool holds) {
    int i = 0;
    while (i < sweep->guard_count &&
           (sweep->guards[i].condition != condition || sweep->guards[i].holds != holds))
        i++;
    if (i == MOST_GUARDS)
        return 0;
    if (i == sweep->guard_count)
        sweep->guards[sweep->guard_count++] = (Branch){condition, holds};
    return bit(i);
}

// What one user asks of a node.
typedef struct {
    int store;
    uint64_t axes, guards;
    bool is_common, is_narrowed;
} Use;

static void add_use(Sweep *sweep, const Node *node, Use use) {
    Facts *facts = &sweep->facts[node->id];
    bool is_first = facts->uses++ == 0;
    facts->is_common |= use.is_common || use.axes != node->axes || (!is_first && facts->store != use.store);
    facts->guards = is_first ? use.guards : facts->guards & use.guards;
    facts->is_narrowed = use.is_narrowed && (is_first || facts->is_narrowed);
    facts->store = use.store;
}

static bool narrows(const Sweep *sweep, const Node *user) {
    const DtypeInfo *type = &DTYPES[user->dtype];
    switch (user->op) {
    case NODE_ENCODE:
        return dtype_is_integer(user->dtype) ||
               (type->narrow.bias && type->narrow.bias + type->narrow.mantissa_bits < 39);
    case NODE_RINT:
    case NODE_TRUNC:
    case NODE_ROUND_AWAY: return true;
    case NODE_MIN:
    case NODE_MAX: return sweep->facts[user->id].is_narrowed;
    default: return false;
    }
}

static void use_inputs(Sweep *sweep, const Node *node) {
    const Facts *facts = &sweep->facts[node->id];
    Use use = {facts->store, node->axes | node->over, facts->guards, false, narrows(sweep, node)};
    for (int i = 0; i < sweep->guard_count; i++)
        if (sweep->guards[i].condition->axes & node->over)
            use.guards &= ~bit(i); // inside a reduction, its axes name other points
    const Node *inputs[MAX_RANK];
    for (int i = node_inputs(sweep->graph, node, inputs); i--;) {
        Use own = use;
        if (node->op == NODE_WHERE && i > 0)
            own.guards |= guard_bit(sweep, node->a, i == 1);
        add_use(sweep, inputs[i], own);
    }
}

static void find_uses(Sweep *sweep) {
    const Graph *graph = sweep->graph;
    for (int s = 0; s < sweep->store_count; s++) {
        const Store *store = sweep->stores[s];
        const Node *inputs[MAX_RANK + 2];
        Use use = {.store = s, .axes = store->axes};
        for (int i = store_inputs(graph, store, inputs) - 1; i--;)
            add_use(sweep, inputs[i], use);
        use.guards = store->condition ? guard_bit(sweep, store->condition, true) : 0;
        add_use(sweep, store->value, use);
    }
    for (int id = graph->node_count; id--;)
        if (sweep->facts[id].uses)
            use_inputs(sweep, graph->nodes[id]);
    for (int id = 0; id < graph->node_count; id++)
        if (sweep->facts[id].uses)
            *ARENA_PUSH(sweep->pool->arena, sweep->nodes, sweep->node_count) = graph->nodes[id];
}

static Expr *index_of(const Sweep *sweep, const Node *node) {
    ExprPool *pool = sweep->pool;
    if (node->type != TYPE_INTEGER)
        return NULL;
    if (node->op == NODE_CONST)
        return range_is_tame(node->number, node->number) ? expr_const(pool, node->number) : NULL;
    if (node->op == NODE_LAUNCH)
        return expr_from_value(pool, (Value)node->number);
    if (node->op == NODE_AXIS)
        return expr_axis(pool, (int)node->number, sweep->lengths[node->number]);
    Expr *a = node->a ? sweep->facts[node->a->id].index : NULL;
    Expr *b = node->b ? sweep->facts[node->b->id].index : NULL;
    return a && (b || !node->b) ? index_apply(pool, node->op, a, b) : NULL;
}

static bool is_positive(const Sweep *sweep, const Node *node) {
    bool a = node->a && sweep->facts[node->a->id].is_positive,
         b = node->b && sweep->facts[node->b->id].is_positive;
    switch (node->op) {
    case NODE_CONST: return node->type == TYPE_F32 && node->number <= INT32_MAX;
    case NODE_ABS:
    case NODE_EXP:
    case NODE_SQRT:
    case NODE_FLOOR_POW2:
    case NODE_CEIL_POW2: return true;
    case NODE_MAX: return a || b;
    case NODE_ADD:
    case NODE_MUL:
    case NODE_DIV:
    case NODE_MIN: return a && b;
    default: return node_is_reduction(node) && a;
    }
}

static void inherit_facts(Sweep *sweep, const Node *node) {
    Facts *facts = &sweep->facts[node->id];
    const Node *inputs[MAX_RANK];
    for (int i = node_inputs(sweep->graph, node, inputs); i--;) {
        const Facts *input = &sweep->facts[inputs[i]->id];
        facts->reads_in_place |= input->reads_in_place;
        facts->read_axes |= input->read_axes;
        facts->height = (int)max64(facts->height, input->height);
    }
    facts->height += node_is_reduction(node);
    facts->depth = UNKNOWN_DEPTH;
    facts->index = index_of(sweep, node);
    facts->is_positive = is_positive(sweep, node);
    if (node->op != NODE_READ)
        return;
    facts->read_axes |= node->axes;
    for (int s = 0; s < sweep->store_count; s++)
        facts->reads_in_place |= overwrites(sweep->graph, sweep->stores[s], node);
    sweep->works_in_place |= facts->reads_in_place;
}

// A guard is worth waiting for if it is known from far less data than it saves.
static void keep_useful_guards(Sweep *sweep, const Node *node) {
    for (int i = 0; i < sweep->guard_count; i++) {
        const Node *condition = sweep->guards[i].condition;
        const Facts *facts = &sweep->facts[condition->id];
        if (node->op != NODE_READ || condition->axes & ~node->axes || !(node->axes & ~facts->read_axes) ||
            facts->height || facts->reads_in_place)
            sweep->facts[node->id].guards &= ~bit(i);
    }
}

static int depth_of(Sweep *sweep, const Node *node) {
    Facts *facts = &sweep->facts[node->id];
    if (facts->depth != UNKNOWN_DEPTH)
        return facts->depth;
    int deepest = 0;
    const Node *inputs[MAX_RANK];
    for (int i = node_inputs(sweep->graph, node, inputs); i--;)
        deepest = (int)max64(deepest, depth_of(sweep, inputs[i]));
    for (int i = 0; i < sweep->guard_count; i++)
        if (facts->guards & bit(i))
            deepest = (int)max64(deepest, depth_of(sweep, sweep->guards[i].condition));
    return facts->depth = deepest + (node->op == NODE_READ || node->op == NODE_SEGMENT);
}

// With `assume_disjoint`, an `if` may pick the point along some axis that overwrites an element. If anything
// else needs the element, that `if` included, the block that reads it has to be the one that overwrites it.
static void find_rivals(Sweep *sweep) {
    const Node *condition = sweep->stores[0]->condition;
    bool is_needed_elsewhere = sweep->store_count + sweep->reduction_count > 1 ||
                               (condition && sweep->facts[condition->id].reads_in_place);
    for (int i = 0; i < sweep->node_count && is_needed_elsewhere; i++) {
        const Node *node = sweep->nodes[i];
        Facts *facts = &sweep->facts[node->id];
        for (int s = 0; s < sweep->store_count && node->op == NODE_READ; s++)
            if (overwrites(sweep->graph, sweep->stores[s], node))
                facts->rivals |= sweep->stores[s]->axes & ~node->axes & sweep->axes;
        sweep->rivals |= facts->rivals;
    }
    sweep->owned |= sweep->rivals;
}

// A store runs even where an axis that it lacks is empty, so such an axis must not decide the grid.
static void find_axes(Sweep *sweep) {
    uint64_t common = UINT64_MAX;
    for (int s = 0; s < sweep->store_count; s++) {
        sweep->axes |= sweep->stores[s]->axes;
        common &= sweep->stores[s]->axes;
    }
    for (int i = 0; i < sweep->node_count; i++)
        if (node_is_reduction(sweep->nodes[i])) {
            *ARENA_PUSH(sweep->pool->arena, sweep->reductions, sweep->reduction_count) = sweep->nodes[i];
            sweep->owned |= sweep->nodes[i]->over;
        }
    sweep->axes |= sweep->owned;
    for (int k = 0; k < sweep->graph->axis_count; k++) {
        if (sweep->lengths[k]->low < 1 && !(common & bit(k)))
            sweep->owned |= bit(k);
        if (expr_is(sweep->lengths[k], 1))
            sweep->axes &= ~bit(k);
    }
    sweep->owned &= sweep->axes;
}

static Site site_of_view(ExprPool *pool, const View *view) {
    Access access = lower_view(pool, view);
    Site site = {NULL, access.offset, access.valid};
    if (view->has_parts) { // the part is the offset of a view that steps along dimension 0 alone
        View parts = *view;
        Value *strides = ARENA_NEW(pool->arena, Value, view->memory.rank);
        for (int dim = 0; dim < view->memory.rank; dim++)
            strides[dim] = program_const(pool->program, dim == 0);
        parts.strides = strides;
        parts.offset = program_const(pool->program, 0);
        site.part = lower_view(pool, &parts).offset;
    }
    return site;
}

static Site site_over_axes(const Sweep *sweep, int operand) {
    ExprPool *pool = sweep->pool;
    const Operand *own = &sweep->graph->operands[operand];
    Shape shape = operand_view(sweep->graph, operand)->shape;
    Expr *subscripts[MAX_RANK] = {0}, *inside = expr_const(pool, 1);
    for (int dim = 0; dim < shape.rank; dim++) {
        const Facts *facts = &sweep->facts[own->subscripts[dim]->id];
        if (!facts->index)
            return (Site){0};
        subscripts[dim] = facts->index;
        inside = expr_and(pool, inside,
                          expr_inside(pool, facts->index, expr_from_value(pool, shape.lengths[dim])));
    }
    if (expr_is(inside, 0))
        return (Site){sweep->views[own->view].part ? inside : NULL, inside, inside};
    Site site = site_substitute(pool, sweep->views[own->view], subscripts);
    site.valid = expr_and(pool, site.valid, inside);
    return site;
}

static bool can_join(const Sweep *sweep, const Stream *stream, const Stream *other, int member) {
    if (stream->view != other->view || stream->axes != other->axes || stream->is_written != other->is_written)
        return false;
    if (stream->is_written)
        return stream->combine == COMBINE_SET && other->combine == COMBINE_SET &&
               sweep->graph->stores[stream->members[0]].axes == sweep->graph->stores[member].axes;
    const Facts *a = &sweep->facts[stream->members[0]], *b = &sweep->facts[member];
    return a->depth == b->depth && a->height == b->height;
}

// Other threads work out a staged element's address, so it may not depend on what only these know.
static bool is_known_to_all(const Sweep *sweep, const Node *const *nodes, int count) {
    for (int i = 0; i < count; i++)
        if (sweep->facts[nodes[i]->id].height || sweep->facts[nodes[i]->id].reads_in_place)
            return false;
    return true;
}

static void add_to_stream(Sweep *sweep, Stream own, int member) {
    Arena *arena = sweep->pool->arena;
    Stream *stream = sweep->streams;
    while (stream && stream < sweep->streams + sweep->stream_count && !can_join(sweep, stream, &own, member))
        stream++;
    if (!stream || stream == sweep->streams + sweep->stream_count)
        *(stream = ARENA_PUSH(arena, sweep->streams, sweep->stream_count)) = own;
    stream->can_be_staged &= own.can_be_staged && own.axes;
    *ARENA_PUSH(arena, stream->members, stream->count) = member;
}

static void find_streams(Sweep *sweep) {
    const Graph *graph = sweep->graph;
    const Node *inputs[MAX_RANK + 2];
    for (int i = 0; i < sweep->node_count; i++) {
        const Node *node = sweep->nodes[i];
        if (node->op == NODE_READ || node->op == NODE_VALID)
            sweep->sites[node->number] = site_over_axes(sweep, (int)node->number);
        if (node->op != NODE_READ)
            continue;
        Stream own = {.view = operand_view(graph, (int)node->number), .axes = node->axes};
        own.can_be_staged = is_known_to_all(sweep, inputs, node_inputs(graph, node, inputs));
        add_to_stream(sweep, own, node->id);
    }
    for (int s = 0; s < sweep->store_count; s++) {
        const Store *store = sweep->stores[s];
        Stream own = {.view = operand_view(graph, store->operand),
                      .axes = graph->operands[store->operand].axes,
                      .is_written = true,
                      .combine = store->combine};
        own.can_be_staged = store->combine == COMBINE_SET && !((own.axes ^ store->axes) & sweep->axes) &&
                            is_known_to_all(sweep, inputs, store_inputs(graph, store, inputs) - 1);
        sweep->sites[store->operand] = site_over_axes(sweep, store->operand);
        add_to_stream(sweep, own, (int)(store - graph->stores));
    }
}

void sweep_analyse(Sweep *sweep) {
    ExprPool *pool = sweep->pool;
    const Graph *graph = sweep->graph;
    sweep->facts = ARENA_NEW(pool->arena, Facts, graph->node_count);
    sweep->views = ARENA_NEW(pool->arena, Site, graph->view_count);
    sweep->sites = ARENA_NEW(pool->arena, Site, graph->operand_count);
    for (int k = 0; k < graph->axis_count; k++)
        sweep->lengths[k] = expr_from_value(pool, graph->axes[k].length);
    for (int v = 0; v < graph->view_count; v++)
        sweep->views[v] = site_of_view(pool, &graph->views[v].view);
    find_uses(sweep);
    for (int i = 0; i < sweep->node_count; i++)
        inherit_facts(sweep, sweep->nodes[i]);
    for (int i = 0; i < sweep->node_count; i++)
        keep_useful_guards(sweep, sweep->nodes[i]);
    for (int i = 0; i < sweep->node_count; i++)
        depth_of(sweep, sweep->nodes[i]);
    find_axes(sweep);
    find_rivals(sweep);
    find_streams(sweep);
}
