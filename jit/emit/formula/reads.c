// Where operands lie at each slot, and reading them.
#include "jit/emit/formula/thread.h"

#include "jit/formula/index.h"
#include "protocol/base/integers.h"

static Site site_in_view(const Thread *thread, int view, Expr *const *subscripts, Expr *inside) {
    Site site = thread->sweep->views[view];
    if (expr_is(inside, 0))
        return (Site){site.part ? inside : NULL, inside, inside};
    site = site_substitute(thread->pool, site, subscripts);
    site.valid = expr_and(thread->pool, site.valid, inside);
    return site;
}

static Site site_by_subscripts(Frame *frame, int operand, int slot) {
    Thread *thread = frame->thread;
    ExprPool *pool = thread->pool;
    const Operand *own = &thread->sweep->graph->operands[operand];
    Shape shape = operand_view(thread->sweep->graph, operand)->shape;
    Expr *subscripts[MAX_RANK] = {0}, *inside = expr_const(pool, 1);
    for (int dim = 0; dim < shape.rank; dim++) {
        Expr *length = expr_from_value(pool, shape.lengths[dim]);
        subscripts[dim] =
            local_subscript(&thread->locals, frame_values(frame, own->subscripts[dim])[slot], length);
        if (!sweep_proves_inside(thread->sweep, operand, dim))
            inside = expr_and(pool, inside, expr_inside(pool, subscripts[dim], length));
    }
    return site_in_view(thread, own->view, subscripts, inside);
}

static int divisions_in(const Expr *offset) {
    int count = 0;
    for (int i = 0; i < expr_term_count(offset); i++)
        count += expr_term((Expr *)offset, i).atom->op != EXPR_INDEX;
    return count;
}

static Site site_by_axes(const Frame *frame, Site over_axes, int slot) {
    ExprPool *pool = frame->thread->pool;
    Site site = site_substitute(pool, over_axes, frame->points[slot]);
    for (int k = 0; k < frame->thread->sweep->graph->axis_count; k++)
        if (frame->points[slot][k] != frame->loose_points[slot][k]) {
            Expr *loose = expr_substitute(pool, over_axes.offset, frame->loose_points[slot]);
            site.offset = divisions_in(loose) < divisions_in(site.offset) ? loose : site.offset;
            break;
        }
    return site;
}

// They mean nothing where a slot's position does not exist.
const Site *frame_sites(Frame *frame, int operand) {
    const Sweep *sweep = frame->thread->sweep;
    if (frame->sites[operand])
        return frame->sites[operand];
    const int *leaders = frame_leaders(frame, frame_strands(frame, sweep->graph->operands[operand].axes));
    Site *sites = ARENA_NEW(sweep->pool->arena, Site, frame->count);
    for (int slot = 0; slot < frame->count; slot++)
        if (leaders[slot] != slot)
            sites[slot] = sites[leaders[slot]];
        else if (sweep->sites[operand].offset)
            sites[slot] = site_by_axes(frame, sweep->sites[operand], slot);
        else
            sites[slot] = site_by_subscripts(frame, operand, slot);
    return frame->sites[operand] = sites;
}

Memory memory_of_view(const Thread *thread, const View *view) {
    return (Memory){.pointer = print_buffer(thread->printer, view->buffer),
                    .dtype = view->dtype,
                    .bits = DTYPES[view->dtype].bits,
                    .widest = spread_widest(thread->spread, view),
                    .is_constant = !thread->sweep->request->buffers[view->buffer].written,
                    .parts = view->has_parts ? expr_from_value(thread->pool, view->memory.lengths[0]) : NULL};
}

void note_access(Thread *thread, const View *view, const Memory *memory, bool is_store) {
    Needs *needs = thread->needs;
    int *widest = is_store ? &needs->widest_store : &needs->widest_load;
    int alignment = (int)min64(memory->widest_used, memory->widest);
    *widest = (int)max64(*widest, memory->widest_used);
    if (!view->has_parts && alignment > DTYPES[view->dtype].alignment)
        needs->alignments[view->buffer] = (int)max64(needs->alignments[view->buffer], alignment);
}

static Expr *where_wanted(Frame *frame, const Node *read, int slot) {
    Thread *thread = frame->thread;
    const Sweep *sweep = thread->sweep;
    Expr *wanted = expr_const(thread->pool, 1);
    for (uint64_t guards = sweep->facts[read->id].guards; guards; guards &= guards - 1) {
        Branch branch = sweep->guards[__builtin_ctzll(guards)];
        Expr *truth = local_condition(&thread->locals, frame_values(frame, branch.condition)[slot]);
        wanted = expr_and(thread->pool, wanted, branch.holds ? truth : index_not(thread->pool, truth));
    }
    return wanted;
}

static Local *or_pad(Thread *thread, int view, Expr *valid, Local *element) {
    Locals *locals = &thread->locals;
    const Graph *graph = thread->sweep->graph;
    Value bits = graph->views[view].pad_bits;
    int64_t number;
    if (expr_is(valid, 1) || (program_is_const(graph->program, bits, &number) && number == 0))
        return element;
    return local_where(locals, valid, element, element_from_launch(thread, bits, element->dtype));
}

void load_stream(Frame *frame, const Stream *stream) {
    Thread *thread = frame->thread;
    const Graph *graph = thread->sweep->graph;
    uint32_t strands = frame_strands(frame, stream->axes);
    const int *leaders = frame_leaders(frame, strands);
    Touch *touches = ARENA_NEW(thread->pool->arena, Touch, stream->count * frame->count), *touch = touches;
    for (int m = 0; m < stream->count; m++) {
        const Node *read = graph->nodes[stream->members[m]];
        const Site *sites = frame_sites(frame, (int)read->number);
        for (int slot = 0; slot < frame->count; slot++) {
            if (leaders[slot] != slot)
                continue;
            *touch = (Touch){sites[slot], where_wanted(frame, read, slot), NULL};
            touch++->site.valid =
                expr_and(thread->pool, sites[slot].valid, frame_is_inside(frame, slot, strands));
        }
    }
    Memory memory = memory_of_view(thread, stream->view);
    memory_load(&thread->locals, &memory, touches, (int)(touch - touches));
    note_access(thread, stream->view, &memory, false);

    touch = touches;
    for (int m = 0; m < stream->count; m++) {
        int operand = stream_operand(thread->sweep, stream, m);
        Local **values = frame->values[stream->members[m]] =
            ARENA_NEW(thread->pool->arena, Local *, frame->count);
        for (int slot = 0; slot < frame->count; slot++)
            values[slot] = leaders[slot] != slot ? values[leaders[slot]]
                                                 : or_pad(thread, graph->operands[operand].view,
                                                          frame->sites[operand][slot].valid, touch++->value);
    }
}

// One binary search: how many entries are known to be at most `position`.
typedef struct {
    Local *position;
    const char *found;
} Bisection;

static void step_searches(Thread *thread, int view, const Bisection *searches, int count, Expr *stride) {
    ExprPool *pool = thread->pool;
    Locals *locals = &thread->locals;
    const View *own = &thread->sweep->graph->views[view].view;
    Expr *length = expr_from_value(pool, own->shape.lengths[0]);
    Touch *touches = ARENA_NEW(pool->arena, Touch, count);
    Expr **exists = ARENA_NEW(pool->arena, Expr *, count);
    for (int i = 0; i < count; i++) {
        Expr *probe =
            expr_add(pool, expr_local(pool, searches[i].found, 0, stride->high), expr_plus(pool, stride, -1));
        exists[i] = expr_less(pool, probe, length);
        touches[i] = (Touch){site_in_view(thread, view, &probe, exists[i]), expr_const(pool, 1), NULL};
    }
    Memory memory = memory_of_view(thread, own);
    memory_load(locals, &memory, touches, count);
    for (int i = 0; i < count; i++) {
        Expr *valid =
            expr_is(thread->sweep->views[view].valid, 1) ? expr_const(pool, 1) : touches[i].site.valid;
        Local *entry = local_like(locals, &(Node){.op = NODE_DECODE, .type = TYPE_INTEGER},
                                  or_pad(thread, view, valid, touches[i].value), NULL, NULL);
        const char *fits = local_text(locals, local_op(locals, NODE_LESS_EQUAL, entry, searches[i].position));
        print_line(thread->printer, "if (%s && %s) %s += %s;", print_operand(thread->printer, exists[i]),
                   fits, searches[i].found, print_expr(thread->printer, stride));
    }
}

// A thread's searches take their steps together, so that their loads overlap.
Local **search_segment(Frame *frame, const Node *node) {
    Thread *thread = frame->thread;
    ExprPool *pool = thread->pool;
    Printer *printer = thread->printer;
    Locals *locals = &thread->locals;
    Value entries = thread->sweep->graph->views[node->number].view.shape.lengths[0];
    Value past = value_plus(pool->program, entries, 1),
          steps = program_op(pool->program, INSTR_SHIFT, past, past);
    Expr *stride =
        expr_local(pool, print_name(printer, "stride"), 1, max64(expr_from_value(pool, entries)->high, 2));
    Local **positions = frame_values(frame, node->a),
          **values = ARENA_NEW(pool->arena, Local *, frame->count);
    Bisection *searches = ARENA_NEW(pool->arena, Bisection, frame->count);
    int count = 0;
    for (int slot = 0; slot < frame->count; slot++) {
        int i = 0;
        while (i < count && searches[i].position != positions[slot])
            i++;
        if (i == count) {
            searches[count++] = (Bisection){positions[slot], print_name(printer, "found")};
            print_line(printer, "%s %s = 0;", print_type(stride), searches[i].found);
        }
        Local *found =
            local_named(locals, (Local){.type = TYPE_INTEGER, .high = stride->high}, searches[i].found);
        values[slot] = local_op(locals, NODE_SUB, found, local_integer(locals, 1));
    }
    print_line(printer, "#pragma unroll 1");
    print_open(printer, "for (%s %s = 1ull << %s >> 1; %s; %s >>= 1)", print_type(stride), stride->name,
               print_bits(printer, steps, 4), stride->name, stride->name);
    step_searches(thread, (int)node->number, searches, count, stride);
    print_close(printer);
    return values;
}
