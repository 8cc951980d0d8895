// Gives each node a local at each slot of a frame.
#include "jit/emit/formula/thread.h"

#include "protocol/base/integers.h"

Local *element_from_launch(Thread *thread, Value bits, Dtype dtype) {
    Locals *locals = &thread->locals;
    int width = DTYPES[dtype].bits;
    const char *text = print_bits(thread->printer, bits, width > 32 ? 8 : 4);
    return local_named(locals, (Local){.type = TYPE_ELEMENT, .dtype = dtype},
                       width == 128 ? FORMAT(locals, "u128{%s}", text) : text);
}

static Local *value_at(Frame *frame, const Node *node, int slot) {
    Locals *locals = &frame->thread->locals;
    switch (node->op) {
    case NODE_CONST: return local_const(locals, node->type, node->dtype, node->number);
    case NODE_LAUNCH:
        if (node->type == TYPE_INTEGER)
            return local_of_index(locals, expr_from_value(frame->thread->pool, (Value)node->number));
        return element_from_launch(frame->thread, (Value)node->number, node->dtype);
    case NODE_AXIS: return local_of_index(locals, frame->points[slot][node->number]);
    case NODE_VALID: return local_of_index(locals, frame_sites(frame, (int)node->number)[slot].valid);
    default: break;
    }
    Local *a = frame_values(frame, node->a)[slot], *b = node->b ? frame_values(frame, node->b)[slot] : NULL;
    return local_like(locals, node, a, b, node->c ? frame_values(frame, node->c)[slot] : NULL);
}

static Local **operate(Frame *frame, const Node *node) {
    const int *leaders = frame_leaders(frame, frame_strands(frame, node->axes));
    Local **values = ARENA_NEW(frame->thread->pool->arena, Local *, frame->count);
    for (int slot = 0; slot < frame->count; slot++)
        values[slot] = leaders[slot] == slot ? value_at(frame, node, slot) : values[leaders[slot]];
    return values;
}

static const Stream *stream_of(const Sweep *sweep, const Node *read) {
    for (const Stream *stream = sweep->streams; stream < sweep->streams + sweep->stream_count; stream++)
        for (int m = 0; m < stream->count; m++)
            if (!stream->is_written && stream->members[m] == read->id)
                return stream;
    arena_broken(sweep->pool->arena, __func__, "every read is in a stream");
}

Local **frame_values(Frame *frame, const Node *node) {
    const Sweep *sweep = frame->thread->sweep;
    Local ***values = &frame->values[node->id];
    if (*values)
        return *values;
    ARENA_ASSERT(sweep->pool->arena, !(frame_strands(frame, node->axes) & frame->unbound));
    if (node->op == NODE_READ)
        load_stream(frame, stream_of(sweep, node));
    else if (node->op == NODE_SEGMENT)
        *values = search_segment(frame, node);
    else if (node->op == NODE_DIV && node->type == TYPE_F32)
        *values = divide_node(frame, node);
    else
        *values = node_is_reduction(node) ? reduce_node(frame, node) : operate(frame, node);
    const Facts *facts = &sweep->facts[node->id];
    for (int slot = 0; slot < frame->count; slot++) {
        (*values)[slot]->is_common |= facts->is_common;
        (*values)[slot]->uses += facts->uses > 1;
    }
    return *values;
}

typedef struct {
    Frame *frame;
    uint64_t *seen; // by node: 1 more than the strands that were unbound at the last visit
    const Node **ready;
    int count;
} Survey;

static void survey(Survey *s, const Node *node, uint32_t unbound) {
    const Thread *thread = s->frame->thread;
    bool is_ready = !(frame_strands(s->frame, node->axes) & unbound);
    if (s->seen[node->id] == (uint64_t)unbound + 1 || (is_ready && s->frame->values[node->id]))
        return;
    s->seen[node->id] = (uint64_t)unbound + 1;
    const Node *inputs[MAX_RANK];
    for (int i = 0, count = node_inputs(thread->sweep->graph, node, inputs); i < count; i++)
        survey(s, inputs[i], unbound | (frame_strands(s->frame, node->over) & thread->looped));
    if (is_ready)
        *ARENA_PUSH(thread->pool->arena, s->ready, s->count) = node;
}

// Every load that waits for no other is issued before the first that does, and all before any reduction.
static void load_early(const Survey *s) {
    const Sweep *sweep = s->frame->thread->sweep;
    for (int depth = 1, deepest = 1; depth <= deepest; depth++)
        for (int i = 0; i < s->count; i++) {
            const Facts *facts = &sweep->facts[s->ready[i]->id];
            deepest = (int)max64(deepest, facts->depth);
            if (s->ready[i]->op == NODE_READ && facts->depth == depth && !facts->height)
                frame_values(s->frame, s->ready[i]);
        }
}

// All of the tile's loads are under way before the block waits for the first.
static void load_staged(const Survey *s) {
    Frame *frame = s->frame;
    const Thread *thread = frame->thread;
    const Sweep *sweep = thread->sweep;
    Stage *stages[64];
    int count = 0;
    for (int i = 0; i < 64 && !frame->is_staging; i++)
        if (thread->spread->staged & bit(i) && !sweep->streams[i].is_written &&
            !frame->values[sweep->streams[i].members[0]])
            stages[count++] = stage_fetch(frame, &sweep->streams[i]);
    if (count == 0)
        return;
    for (int i = 0; i < s->count; i++) {
        const Node *node = s->ready[i];
        if (node->op == NODE_READ && sweep->facts[node->id].depth == 1 && !sweep->facts[node->id].height &&
            !spread_stages(thread->spread, (int)(stream_of(sweep, node) - sweep->streams)))
            frame_values(frame, node);
    }
    for (int i = 0; i < count; i++)
        stage_deposit(stages[i]);
    print_line(thread->printer, "barrier();");
    for (int i = 0; i < count; i++)
        stage_collect(stages[i], frame);
}

void frame_prepare(Frame *frame, const Node *const *roots, int count, uint32_t later) {
    const Thread *thread = frame->thread;
    Survey s = {frame, ARENA_NEW(thread->pool->arena, uint64_t, thread->sweep->graph->node_count), NULL, 0};
    for (int i = 0; i < count; i++)
        survey(&s, roots[i], frame->unbound | later);
    load_staged(&s);
    load_early(&s);
    for (int i = 0; i < s.count; i++)
        frame_values(frame, s.ready[i]);
}
