#include "protocol/request/graph.h"

#include "protocol/base/integers.h"
#include "protocol/element/number.h"
#include "protocol/request/compute.h"

#include <string.h>

Graph *graph_new(Program *program) {
    Graph *graph = ARENA_NEW(program->arena, Graph, 1);
    graph->program = program;
    return graph;
}

int graph_add_axis(Graph *graph, const char *name, Value length) {
    ARENA_ASSERT(graph->program->arena, graph->axis_count < MAX_RANK);
    *ARENA_PUSH(graph->program->arena, graph->axes, graph->axis_count) = (GraphAxis){name, length};
    return graph->axis_count - 1;
}

int graph_add_view(Graph *graph, const char *name, const View *view, Value pad_bits) {
    *ARENA_PUSH(graph->program->arena, graph->views, graph->view_count) = (GraphView){name, *view, pad_bits};
    return graph->view_count - 1;
}

static uint64_t mix(uint64_t hash, uint64_t part) {
    return (hash ^ hash >> 32 ^ part) * UINT64_C(0x9E3779B97F4A7C15);
}

// The slot that holds this operand, or the empty one where it belongs.
static int *find_operand(const Graph *graph, int view, const Node *const *subscripts) {
    size_t rank = (size_t)graph->views[view].view.shape.rank;
    uint64_t hash = mix(0, (uint64_t)view);
    for (size_t dim = 0; dim < rank; dim++)
        hash = mix(hash, (uint64_t)subscripts[dim]->id);
    for (hash >>= 32;; hash++) {
        int *slot = &graph->operand_slots[hash % (uint64_t)graph->operand_slot_count];
        if (!*slot)
            return slot;
        const Operand *old = &graph->operands[*slot - 1];
        if (old->view == view &&
            (rank == 0 || memcmp(old->subscripts, subscripts, rank * sizeof *subscripts) == 0))
            return slot;
    }
}

int graph_operand(Graph *graph, int view, const Node *const *subscripts) {
    Arena *arena = graph->program->arena;
    if (2 * graph->operand_count >= graph->operand_slot_count) {
        graph->operand_slot_count = 4 * graph->operand_count + 8;
        graph->operand_slots = ARENA_NEW(arena, int, graph->operand_slot_count);
        for (int i = 0; i < graph->operand_count; i++)
            *find_operand(graph, graph->operands[i].view, graph->operands[i].subscripts) = i + 1;
    }
    int *slot = find_operand(graph, view, subscripts);
    if (*slot)
        return *slot - 1;
    *slot = graph->operand_count + 1;
    size_t rank = (size_t)graph->views[view].view.shape.rank;
    Operand operand = {view, arena_copy(arena, subscripts, rank, sizeof *subscripts), 0};
    for (size_t dim = 0; dim < rank; dim++) {
        ARENA_ASSERT(arena, subscripts[dim]->type == TYPE_INTEGER);
        operand.axes |= subscripts[dim]->axes;
    }
    *ARENA_PUSH(arena, graph->operands, graph->operand_count) = operand;
    return graph->operand_count - 1;
}

void graph_store(Graph *graph, int operand, const Node *value, const Node *condition, Combine combine,
                 int statement) {
    Arena *arena = graph->program->arena;
    ARENA_ASSERT(arena, value->type == TYPE_ELEMENT && value->dtype == operand_view(graph, operand)->dtype);
    ARENA_ASSERT(arena, !condition || condition->type == TYPE_INTEGER);
    uint64_t axes = graph->operands[operand].axes | value->axes | (condition ? condition->axes : 0);
    *ARENA_PUSH(arena, graph->stores, graph->store_count) =
        (Store){operand, value, condition, combine, axes, statement};
}

static bool are_equal(const Node *x, const Node *y) {
    return x->op == y->op && x->type == y->type && x->dtype == y->dtype && x->a == y->a && x->b == y->b &&
           x->c == y->c && x->number == y->number && x->over == y->over;
}

static uint64_t id_of(const Node *node) {
    return node ? (uint64_t)node->id + 1 : 0;
}

// The slot that holds this node, or the empty one where it belongs.
static const Node **find_slot(const Graph *graph, const Node *node) {
    const uint64_t parts[] = {node->op,       node->dtype,    (uint64_t)node->number, node->over,
                              id_of(node->a), id_of(node->b), id_of(node->c)};
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        hash = mix(hash, parts[i]);
    for (hash >>= 32;; hash++) {
        const Node **slot = &graph->slots[hash % (uint64_t)graph->slot_count];
        if (!*slot || are_equal(*slot, node))
            return slot;
    }
}

static const Node *intern(Graph *graph, Node parts) {
    Arena *arena = graph->program->arena;
    if (2 * graph->node_count >= graph->slot_count) {
        graph->slot_count = 4 * graph->node_count + 32;
        graph->slots = ARENA_NEW(arena, const Node *, graph->slot_count);
        for (int i = 0; i < graph->node_count; i++)
            *find_slot(graph, graph->nodes[i]) = graph->nodes[i];
    }
    const Node **slot = find_slot(graph, &parts);
    if (!*slot) {
        parts.id = graph->node_count;
        *slot = arena_copy(arena, &parts, 1, sizeof parts);
        *ARENA_PUSH(arena, graph->nodes, graph->node_count) = *slot;
    }
    return *slot;
}

// An operation on a, b and c alone, which is folded if they are constants.
static const Node *operation(Graph *graph, Node parts) {
    const Node *inputs[] = {parts.a, parts.b, parts.c};
    Bits known[3] = {0};
    bool is_constant = true;
    for (int i = 0; i < 3 && inputs[i]; i++) {
        parts.axes |= inputs[i]->axes;
        known[i] = (uint64_t)inputs[i]->number;
        is_constant &= inputs[i]->op == NODE_CONST;
    }
    // The approximate functions are left to the device, so that a source does not depend on the host's libm.
    if (is_constant && !node_is_approximate(&parts)) {
        Bits result = node_compute(&parts, known[0], known[1], known[2]);
        bool has_imaginary_part = parts.dtype == DTYPE_C64 ? result >> 32 : result >> 64;
        if (!has_imaginary_part)
            return intern(graph, (Node){NODE_CONST, parts.type, parts.dtype, .number = (int64_t)result});
    }
    return intern(graph, parts);
}

const Node *graph_integer(Graph *graph, int64_t number) {
    return intern(graph, (Node){NODE_CONST, TYPE_INTEGER, .number = number});
}

const Node *graph_real(Graph *graph, NodeType type, double number) {
    uint64_t bits = number_encode_float(number, type == TYPE_F64 ? DTYPE_F64 : DTYPE_F32);
    return intern(graph, (Node){NODE_CONST, type, .number = (int64_t)bits});
}

const Node *graph_axis(Graph *graph, int axis) {
    return intern(graph, (Node){NODE_AXIS, TYPE_INTEGER, .number = axis, .axes = bit(axis)});
}

static const Node *from_launch(Graph *graph, Node parts, Value value) {
    parts.number = value;
    parts.op = program_is_const(graph->program, value, &parts.number) ? NODE_CONST : NODE_LAUNCH;
    return intern(graph, parts);
}

const Node *graph_launch_integer(Graph *graph, Value value) {
    return from_launch(graph, (Node){.type = TYPE_INTEGER}, value);
}

const Node *graph_launch_element(Graph *graph, Value bits, Dtype dtype) {
    return from_launch(graph, (Node){.type = TYPE_ELEMENT, .dtype = dtype}, bits);
}

const Node *graph_read(Graph *graph, int operand) {
    return intern(graph, (Node){NODE_READ, TYPE_ELEMENT, operand_view(graph, operand)->dtype,
                                .number = operand, .axes = graph->operands[operand].axes});
}

const Node *graph_valid(Graph *graph, int operand) {
    return intern(graph,
                  (Node){NODE_VALID, TYPE_INTEGER, .number = operand, .axes = graph->operands[operand].axes});
}

const Node *graph_segment(Graph *graph, int view, const Node *position) {
    ARENA_ASSERT(graph->program->arena, position->type == TYPE_INTEGER);
    ARENA_ASSERT(graph->program->arena, graph->views[view].view.shape.rank == 1);
    return intern(graph,
                  (Node){NODE_SEGMENT, TYPE_INTEGER, .a = position, .number = view, .axes = position->axes});
}

static NodeType decoded_type(Dtype dtype) {
    if (dtype == DTYPE_F64 || dtype == DTYPE_C128)
        return TYPE_F64;
    return DTYPES[dtype].kind == KIND_FLOAT || DTYPES[dtype].kind == KIND_COMPLEX ? TYPE_F32 : TYPE_INTEGER;
}

const Node *graph_decode(Graph *graph, const Node *element, bool imaginary) {
    ARENA_ASSERT(graph->program->arena, element->type == TYPE_ELEMENT);
    ARENA_ASSERT(graph->program->arena, !imaginary || DTYPES[element->dtype].kind == KIND_COMPLEX);
    return operation(graph,
                     (Node){NODE_DECODE, decoded_type(element->dtype), .a = element, .number = imaginary});
}

const Node *graph_encode(Graph *graph, Dtype dtype, const Node *number, const Node *imaginary) {
    ARENA_ASSERT(graph->program->arena, number->type != TYPE_ELEMENT);
    ARENA_ASSERT(graph->program->arena, (DTYPES[dtype].kind == KIND_COMPLEX) == (imaginary != NULL));
    return operation(graph, (Node){NODE_ENCODE, TYPE_ELEMENT, dtype, .a = number, .b = imaginary});
}

const Node *graph_convert(Graph *graph, NodeType real, const Node *number) {
    ARENA_ASSERT(graph->program->arena,
                 number->type != TYPE_ELEMENT && (real == TYPE_F32 || real == TYPE_F64));
    return number->type == real ? number : operation(graph, (Node){NODE_CONVERT, real, .a = number});
}

const Node *graph_reinterpret(Graph *graph, Dtype dtype, const Node *element) {
    ARENA_ASSERT(graph->program->arena,
                 element->type == TYPE_ELEMENT && DTYPES[dtype].bits == DTYPES[element->dtype].bits);
    return operation(graph, (Node){NODE_REINTERPRET, TYPE_ELEMENT, dtype, .a = element});
}

const Node *graph_op(Graph *graph, NodeOp op, const Node *a, const Node *b) {
    Arena *arena = graph->program->arena;
    bool is_unary = op == NODE_NEG || op == NODE_ABS || op > NODE_DIV;
    ARENA_ASSERT(arena, op >= NODE_ADD && op <= NODE_RSQRT && op != NODE_WHERE);
    ARENA_ASSERT(arena, is_unary ? !b : b && b->type == a->type);
    ARENA_ASSERT(arena, a->type == TYPE_INTEGER ? op < NODE_DIV
                                                : node_is_real(a) && (op < NODE_FLOOR_DIV || op >= NODE_DIV));
    ARENA_ASSERT(arena, op < NODE_EXP || a->type == TYPE_F32);
    bool is_truth = op >= NODE_LESS && op <= NODE_NOT_EQUAL;
    return operation(graph, (Node){op, is_truth ? TYPE_INTEGER : a->type, .a = a, .b = b});
}

const Node *graph_where(Graph *graph, const Node *condition, const Node *then, const Node *otherwise) {
    ARENA_ASSERT(graph->program->arena, condition->type == TYPE_INTEGER && then->type == otherwise->type &&
                                            then->dtype == otherwise->dtype);
    return operation(graph,
                     (Node){NODE_WHERE, then->type, then->dtype, .a = condition, .b = then, .c = otherwise});
}

const Node *graph_reduce(Graph *graph, NodeOp op, const Node *a, uint64_t over) {
    Node parts = {op, a->type, .a = a, .over = over, .axes = a->axes & ~over};
    ARENA_ASSERT(graph->program->arena,
                 node_is_reduction(&parts) && over && (a->type == TYPE_INTEGER || node_is_real(a)));
    return intern(graph, parts);
}

// A formula reads a u64 as an i64, but a copy converts it as what it is.
static const Node *decode_for_copy(Graph *graph, const Node *element) {
    return element->dtype == DTYPE_U64 ? operation(graph, (Node){NODE_DECODE, TYPE_UNSIGNED, .a = element})
                                       : graph_decode(graph, element, false);
}

static int whole_view(Graph *graph, const char *name, const View *view, Value pad_bits) {
    const Node **subscripts = ARENA_NEW(graph->program->arena, const Node *, graph->axis_count);
    for (int k = 0; k < graph->axis_count; k++)
        subscripts[k] = graph_axis(graph, k);
    return graph_operand(graph, graph_add_view(graph, name, view, pad_bits), subscripts);
}

static const Node *scaled(Graph *graph, const Move *move, const Node *number) {
    NodeType real = move->src.dtype == DTYPE_F64 || move->dst.dtype == DTYPE_F64 ? TYPE_F64 : TYPE_F32;
    const Node *scale = graph_launch_element(graph, move->scale_bits, move->scale_dtype);
    if (move->scale_kind == SCALE_VIEW) {
        // An invalid scale is 0, which not every type can hold.
        int operand = whole_view(graph, "scale", &move->scale, program_const(graph->program, 0));
        scale = graph_convert(graph, real, decode_for_copy(graph, graph_read(graph, operand)));
        if (number_decode(0, move->scale_dtype) != 0)
            scale = graph_where(graph, graph_valid(graph, operand), scale, graph_real(graph, real, 0));
    } else {
        scale = graph_decode(graph, scale, false);
    }
    return graph_op(graph, move->scale_divides ? NODE_DIV : NODE_MUL, graph_convert(graph, real, number),
                    scale);
}

static const Node *copied(Graph *graph, const Move *move) {
    if (!move_converts(move))
        return graph_read(graph, whole_view(graph, "src", &move->src, move->value_bits));
    int source = whole_view(graph, "src", &move->src, program_const(graph->program, 0));
    const Node *number = decode_for_copy(graph, graph_read(graph, source));
    if (move->scale_kind != SCALE_NONE)
        number = scaled(graph, move, number);
    if (move->round_nearest)
        number = graph_op(graph, NODE_RINT, number, NULL);
    // The pad value is neither scaled nor converted.
    return graph_where(graph, graph_valid(graph, source), graph_encode(graph, move->dst.dtype, number, NULL),
                       graph_launch_element(graph, move->value_bits, move->dst.dtype));
}

const Graph *graph_of_move(Program *program, const Move *move) {
    Graph *graph = graph_new(program);
    for (int k = 0; k < move->dst.shape.rank; k++)
        graph_add_axis(graph, NULL, move->dst.shape.lengths[k]);
    const Node *value =
        move->is_fill ? graph_launch_element(graph, move->value_bits, move->dst.dtype) : copied(graph, move);
    graph_store(graph, whole_view(graph, "dst", &move->dst, program_const(program, 0)), value, NULL,
                move->add ? COMBINE_ADD : COMBINE_SET, 0);
    return graph;
}
