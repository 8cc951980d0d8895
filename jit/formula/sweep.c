// Sorts a move's stores into sweeps.
#include "jit/formula/sweep.h"

#include "protocol/base/integers.h"

static int subscripts_of(const Graph *graph, int operand, const Node **inputs) {
    int rank = operand_view(graph, operand)->shape.rank;
    for (int dim = 0; dim < rank; dim++)
        inputs[dim] = graph->operands[operand].subscripts[dim];
    return rank;
}

int node_inputs(const Graph *graph, const Node *node, const Node *inputs[MAX_RANK]) {
    if (node->op == NODE_READ || node->op == NODE_VALID)
        return subscripts_of(graph, (int)node->number, inputs);
    inputs[0] = node->a;
    inputs[1] = node->b;
    inputs[2] = node->c;
    return (node->a != NULL) + (node->b != NULL) + (node->c != NULL);
}

int store_inputs(const Graph *graph, const Store *store, const Node *inputs[MAX_RANK + 2]) {
    int count = subscripts_of(graph, store->operand, inputs);
    if (store->condition)
        inputs[count++] = store->condition;
    inputs[count++] = store->value;
    return count;
}

bool overwrites(const Graph *graph, const Store *store, const Node *read) {
    const View *written = operand_view(graph, store->operand), *view = operand_view(graph, (int)read->number);
    if (written->buffer != view->buffer || written->shape.rank != view->shape.rank)
        return false;
    for (int dim = 0; dim < view->shape.rank; dim++)
        if (graph->operands[store->operand].subscripts[dim] != graph->operands[read->number].subscripts[dim])
            return false;
    return true;
}

// A store, and the group that it has joined so far.
typedef struct Member {
    const Store *store;
    bool *uses;    // by node
    uint64_t span; // its axes and those of its reductions; in a leader, its whole group's
    struct Member *leader;
} Member;

static Member member_of(Arena *arena, const Graph *graph, const Store *store) {
    Member member = {store, ARENA_NEW(arena, bool, graph->node_count), store->axes, NULL};
    const Node *inputs[MAX_RANK + 2];
    for (int i = store_inputs(graph, store, inputs); i--;)
        member.uses[inputs[i]->id] = true;
    for (int id = graph->node_count; id--;) {
        if (!member.uses[id])
            continue;
        member.span |= graph->nodes[id]->over;
        for (int i = node_inputs(graph, graph->nodes[id], inputs); i--;)
            member.uses[inputs[i]->id] = true;
    }
    return member;
}

static Member *leader_of(Member *member) {
    while (member->leader)
        member = member->leader;
    return member;
}

// Different elements of it, such as the fields of a record, may still share sectors.
static bool read_one_buffer(const Graph *graph, const Member *a, const Member *b) {
    bool is_read[MAX_BUFFERS] = {false}, is_shared = false;
    for (int pass = 0; pass < 2; pass++)
        for (int id = 0; id < graph->node_count; id++) {
            const Node *node = graph->nodes[id];
            if (node->op != NODE_READ || !node->axes || !(pass ? b : a)->uses[id])
                continue;
            bool *entry = &is_read[operand_view(graph, (int)node->number)->buffer];
            is_shared |= pass && *entry;
            *entry |= !pass;
        }
    return is_shared;
}

static bool belong_together(const Graph *graph, Member *a, Member *b) {
    uint64_t a_span = leader_of(a)->span, b_span = leader_of(b)->span, common = a_span & b_span;
    bool nest = common == a_span || common == b_span;
    if (a_span == b_span &&
        operand_view(graph, a->store->operand)->buffer == operand_view(graph, b->store->operand)->buffer)
        return true; // their elements may be neighbours
    for (int id = 0; id < graph->node_count; id++) {
        const Node *node = graph->nodes[id];
        if (node->op != NODE_READ)
            continue;
        if ((a->uses[id] && overwrites(graph, b->store, node)) ||
            (b->uses[id] && overwrites(graph, a->store, node)) ||
            (nest && node->axes && a->uses[id] && b->uses[id]))
            return true;
    }
    return a_span == b_span && read_one_buffer(graph, a, b);
}

// 1 if the store has a point to run at and an element to write.
static Expr *store_has_work(ExprPool *pool, const Graph *graph, const Store *store) {
    Expr *least = expr_from_value(pool, operand_view(graph, store->operand)->extent);
    least = expr_min(pool, least, expr_const(pool, 1));
    for (int k = 0; k < graph->axis_count; k++)
        if (store->axes & bit(k))
            least = expr_min(pool, least, expr_from_value(pool, graph->axes[k].length));
    return least;
}

Expr *sweep_has_work(const Sweep *sweep) {
    Expr *any = expr_const(sweep->pool, 0);
    for (int i = 0; i < sweep->store_count; i++)
        any = expr_max(sweep->pool, any, store_has_work(sweep->pool, sweep->graph, sweep->stores[i]));
    return any;
}

Sweep *sweeps_of(ExprPool *pool, const Request *request, const Graph *graph, int *count) {
    Arena *arena = pool->arena;
    Member *members = ARENA_NEW(arena, Member, graph->store_count), *end = members;
    for (int i = 0; i < graph->store_count; i++)
        if (store_has_work(pool, graph, &graph->stores[i])->high > 0)
            *end++ = member_of(arena, graph, &graph->stores[i]);
    for (Member *a = members; a < end; a++)
        for (Member *b = members; b < a; b++)
            if (leader_of(a) != leader_of(b) && belong_together(graph, a, b)) {
                leader_of(b)->span |= leader_of(a)->span;
                leader_of(a)->leader = leader_of(b);
            }
    Sweep *sweeps = ARENA_NEW(arena, Sweep, end - members);
    *count = 0;
    for (Member *leader = members; leader < end; leader++) {
        if (leader->leader)
            continue;
        Sweep *sweep = &sweeps[(*count)++];
        *sweep = (Sweep){.pool = pool, .request = request, .graph = graph};
        for (Member *member = members; member < end; member++)
            if (leader_of(member) == leader)
                *ARENA_PUSH(arena, sweep->stores, sweep->store_count) = member->store;
        sweep_analyse(sweep);
    }
    return sweeps;
}

int stream_operand(const Sweep *sweep, const Stream *stream, int member) {
    int index = stream->members[member];
    return stream->is_written ? sweep->graph->stores[index].operand : (int)sweep->graph->nodes[index]->number;
}

Site site_substitute(ExprPool *pool, Site site, Expr *const *subscripts) {
    return (Site){site.part ? expr_substitute(pool, site.part, subscripts) : NULL,
                  expr_substitute(pool, site.offset, subscripts),
                  expr_substitute(pool, site.valid, subscripts)};
}

bool sweep_proves_inside(const Sweep *sweep, int operand, int dim) {
    Expr *index = sweep->facts[sweep->graph->operands[operand].subscripts[dim]->id].index;
    Expr *length = expr_from_value(sweep->pool, operand_view(sweep->graph, operand)->shape.lengths[dim]);
    return index && expr_is(expr_inside(sweep->pool, index, length), 1);
}

Expr *launch_divisor(const Sweep *sweep, const Node *node) {
    bool divides = (node->op == NODE_FLOOR_DIV || node->op == NODE_MOD) && node->a->axes && !node->b->axes;
    return divides ? sweep->facts[node->b->id].index : NULL;
}
