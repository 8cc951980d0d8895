#include "client/cli/measure/use.h"

#include "protocol/base/integers.h"
#include "protocol/request/traits.h"

// A subscript that is a constant plus multiples of axes.
typedef struct {
    int64_t constant, coefficients[MAX_RANK];
    int steps_left; // so that a graph's shared nodes cannot make the walk long
} Sum;

static bool add_terms(Sum *sum, const Node *node, int64_t factor, const int64_t *results) {
    if (--sum->steps_left < 0 || abs64(factor) > INT32_MAX)
        return false;
    if (node->op == NODE_CONST || node->op == NODE_LAUNCH) {
        int64_t number = node->op == NODE_CONST ? node->number : results[node->number];
        sum->constant = saturate(sum->constant + (__int128)factor * number);
        return abs64(number) <= INT32_MAX;
    }
    if (node->op == NODE_AXIS) {
        sum->coefficients[node->number] += factor;
        return true;
    }
    if (node->op == NODE_ADD || node->op == NODE_SUB)
        return add_terms(sum, node->a, factor, results) &&
               add_terms(sum, node->b, node->op == NODE_ADD ? factor : -factor, results);
    if (node->op != NODE_MUL || (node->a->op != NODE_CONST && node->b->op != NODE_CONST))
        return false;
    const Node *number = node->a->op == NODE_CONST ? node->a : node->b;
    return add_terms(sum, number == node->a ? node->b : node->a, saturating_product(factor, number->number),
                     results);
}

// The length of the run that indices below `lengths`, times `steps`, fill with no gap, if they all go to fill
// it.
static int64_t dense_run(const int64_t *lengths, const int64_t *steps, int count) {
    int64_t run = 1;
    for (int i = 0; i < count; i++)
        if (lengths[i] > 1 && abs64(steps[i]) == run) {
            run = saturating_product(run, lengths[i]);
            i = -1; // an earlier one may continue it
            if (run == INT64_MAX)
                break;
        }
    return run;
}

// The values that a subscript takes lie from `least` to `most`.
typedef struct {
    int64_t least, most;
    bool is_dense; // it takes all of them
} Spread;

static Spread spread_of(const Graph *graph, const Node *subscript, const int64_t *results) {
    Sum sum = {.steps_left = 256};
    if (!add_terms(&sum, subscript, 1, results))
        return (Spread){INT64_MIN, INT64_MAX, false};
    int64_t lengths[MAX_RANK];
    Spread spread = {sum.constant, .most = sum.constant};
    for (int axis = 0; axis < graph->axis_count; axis++) {
        lengths[axis] = results[graph->axes[axis].length];
        int64_t reach = saturating_product(lengths[axis] - 1, sum.coefficients[axis]);
        spread.least = saturate((__int128)spread.least + min64(reach, 0));
        spread.most = saturate((__int128)spread.most + max64(reach, 0));
    }
    spread.is_dense =
        dense_run(lengths, sum.coefficients, graph->axis_count) - 1 == (__int128)spread.most - spread.least;
    return spread;
}

static void find_tests(Use *use, uint64_t reduced, const int64_t *results) {
    const Store *store = use->store;
    const Operand *target = &use->graph->operands[store->operand];
    const View *view = operand_view(use->graph, store->operand);
    use->tests_condition = store->condition && !(store->condition->axes & reduced);
    if (use->operand == store->operand)
        return;
    use->tests_chain =
        !chain_has(view->chain, view->transform_count, TRAIT_TOTAL) && !(target->axes & reduced);
    for (int dim = 0; dim < view->shape.rank; dim++) {
        Spread spread = spread_of(use->graph, target->subscripts[dim], results);
        bool is_inside = spread.least >= 0 && spread.most < results[view->shape.lengths[dim]];
        if (!is_inside && !(target->subscripts[dim]->axes & reduced))
            use->tested_dims |= bit(dim);
    }
}

// What a store needs of each node.
typedef struct {
    bool is_needed;
    bool decides;     // whether or where the store happens, so that it is needed at every point
    uint64_t reduced; // the axes of the reductions that it is needed in
} Need;

static void need(Need *needs, const Node *node, Need more) {
    if (node)
        needs[node->id] =
            (Need){true, needs[node->id].decides || more.decides, needs[node->id].reduced | more.reduced};
}

static void need_subscripts(Need *needs, const Graph *graph, int operand, Need more) {
    for (int dim = 0; dim < operand_view(graph, operand)->shape.rank; dim++)
        need(needs, graph->operands[operand].subscripts[dim], more);
}

static bool has_points(const Graph *graph, uint64_t axes, const int64_t *results) {
    for (int axis = 0; axis < graph->axis_count; axis++)
        if (axes & bit(axis) && results[graph->axes[axis].length] == 0)
            return false;
    return true;
}

static Need *find_needs(Arena *arena, const Graph *graph, const Store *store) {
    Need *needs = ARENA_NEW(arena, Need, graph->node_count);
    need(needs, store->value, (Need){0});
    need(needs, store->condition, (Need){.decides = true});
    need_subscripts(needs, graph, store->operand, (Need){.decides = true});
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const Node *node = graph->nodes[id];
        Need more = {true, needs[id].decides, needs[id].reduced | node->over};
        if (!needs[id].is_needed)
            continue;
        need(needs, node->a, more);
        need(needs, node->b, more);
        need(needs, node->c, more);
        if (node->op == NODE_READ)
            need_subscripts(needs, graph, (int)node->number, more);
    }
    return needs;
}

static void list_store(Arena *arena, Use write, const int64_t *results, Uses *uses) {
    const Graph *graph = write.graph;
    const Need *needs = find_needs(arena, graph, write.store);
    for (int id = 0; id < graph->node_count; id++) {
        const Node *node = graph->nodes[id];
        if (!needs[id].is_needed || (node->op != NODE_READ && node->op != NODE_SEGMENT) ||
            !has_points(graph, needs[id].reduced, results))
            continue;
        Use read = {write.move, graph, write.store, -1, .view = (int)node->number};
        if (node->op == NODE_READ) {
            read.operand = (int)node->number;
            read.view = graph->operands[read.operand].view;
        }
        if (node->op == NODE_READ && !needs[id].decides)
            find_tests(&read, needs[id].reduced, results);
        *ARENA_PUSH(arena, uses->items, uses->count) = read;
    }
    find_tests(&write, 0, results);
    *ARENA_PUSH(arena, uses->items, uses->count) = write;
}

Uses uses_list(Arena *arena, const Request *request, const int64_t *results) {
    Uses uses = {0};
    for (int move = 0; move < request->move_count; move++) {
        const Graph *graph = request->moves[move].graph;
        for (const Store *store = graph->stores; store < graph->stores + graph->store_count; store++) {
            Use write = {move,          graph, store, store->operand, graph->operands[store->operand].view,
                         .writes = true};
            if (has_points(graph, store->axes, results))
                list_store(arena, write, results, &uses);
        }
    }
    return uses;
}

static bool covers_shape(const Use *use, const int64_t *results) {
    Shape shape = use->graph->views[use->view].view.shape;
    uint64_t seen = 0;
    for (int dim = 0; dim < shape.rank && use->operand >= 0; dim++) {
        const Node *subscript = use->graph->operands[use->operand].subscripts[dim];
        Spread spread = spread_of(use->graph, subscript, results);
        if (!spread.is_dense || spread.least > 0 || spread.most < results[shape.lengths[dim]] - 1 ||
            subscript->axes & seen)
            return false;
        seen |= subscript->axes;
    }
    return true;
}

bool use_touches_all(const Use *use, const int64_t *results) {
    const View *view = &use->graph->views[use->view].view;
    int64_t lengths[MAX_RANK], strides[MAX_RANK];
    for (int dim = 0; dim < view->memory.rank; dim++) {
        lengths[dim] = results[view->memory.lengths[dim]];
        strides[dim] = results[view->strides[dim]];
    }
    for (int dim = 0; dim < view->shape.rank; dim++)
        if (results[view->shape.lengths[dim]] == 0)
            return false;
    return !use->tests_condition && !use->tests_chain && !use->tested_dims && covers_shape(use, results) &&
           chain_has(view->chain, view->transform_count, TRAIT_ONTO) &&
           dense_run(lengths, strides, view->memory.rank) == results[view->extent];
}

bool use_scatters(Arena *arena, const Use *use) {
    const Graph *graph = use->graph;
    if (!use->writes || use->store->combine != COMBINE_SET)
        return false;
    const Need *needs = find_needs(arena, graph, &(Store){.operand = use->operand});
    for (int id = 0; id < graph->node_count; id++)
        if (needs[id].is_needed &&
            (graph->nodes[id]->op == NODE_READ || graph->nodes[id]->op == NODE_SEGMENT))
            return true;
    return false;
}
