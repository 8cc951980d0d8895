#include "jit/nest/values.h"

// Of a leaf that is a constant or comes from the launch.
static Value bits_of(const Graph *graph, const Node *leaf) {
    ARENA_ASSERT(graph->program->arena, leaf->op == NODE_CONST || leaf->op == NODE_LAUNCH);
    return leaf->op == NODE_CONST ? program_const(graph->program, leaf->number) : (Value)leaf->number;
}

static const Node *find_uniform(const Node *node) {
    if (!node || node->op == NODE_CONST || (node->op == NODE_DECODE && node->a->op == NODE_LAUNCH))
        return node;
    const Node *found = find_uniform(node->a);
    return found ? found : find_uniform(node->b);
}

Values values_of(const Graph *graph) {
    Arena *arena = graph->program->arena;
    const Store *store = graph->stores;
    ARENA_ASSERT(arena, graph->store_count == 1 && !store->condition && store->combine <= COMBINE_ADD);
    ARENA_ASSERT(arena, store->operand == graph->operand_count - 1 && store->operand <= MOST_READS);
    Values values = {.graph = graph, .read_count = store->operand, .adds = store->combine == COMBINE_ADD};
    const Node *value = store->value;
    if (values.read_count == 0) {
        values.pad_bits = bits_of(graph, value);
    } else if (value->op == NODE_READ) {
        values.stored = value;
        values.pad_bits = graph->views[graph->operands[0].view].pad_bits;
    } else {
        ARENA_ASSERT(arena, value->op == NODE_WHERE && value->a->op == NODE_VALID && value->a->number == 0);
        values.stored = value->b;
        values.pad_bits = bits_of(graph, value->c);
        values.converts = true;
        values.uniform = find_uniform(values.stored);
    }
    if (values.uniform)
        values.uniform_bits =
            bits_of(graph, values.uniform->op == NODE_DECODE ? values.uniform->a : values.uniform);
    return values;
}

static bool nodes_match(const Values *a, const Node *x, const Values *b, const Node *y) {
    if (!x || !y)
        return x == y;
    if (x == a->uniform || y == b->uniform)
        return x == a->uniform && y == b->uniform && x->type == y->type;
    return x->op == y->op && x->type == y->type && x->dtype == y->dtype && x->number == y->number &&
           nodes_match(a, x->a, b, y->a) && nodes_match(a, x->b, b, y->b);
}

bool values_match(const Values *a, const Values *b) {
    return a->adds == b->adds && nodes_match(a, a->stored, b, b->stored);
}
