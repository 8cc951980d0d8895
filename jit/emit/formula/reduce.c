// Reductions: over a thread's slots, over the turns of its loops, and then among the block's threads.
#include "jit/emit/formula/thread.h"

#include "protocol/base/integers.h"
#include "protocol/element/number.h"
#include "protocol/request/compute.h"

#include <math.h>

// Reductions that share their loops, so that what they both read is read once.
typedef struct {
    const Node **nodes, **terms;
    Local ***totals; // by node and slot
    int count;
    uint32_t strands, kept;
} Team;

static NodeOp combining_op(const Node *node) {
    return node->op == NODE_SUM_OVER ? NODE_ADD : node->op == NODE_MAX_OVER ? NODE_MAX : NODE_MIN;
}

// A sum of negative zeros is one too, and an extreme passes over NaN.
Local *identity_of(Locals *locals, NodeOp op, const Local *like) {
    if (like->type == TYPE_INTEGER)
        return local_integer(locals, op == NODE_ADD ? 0 : op == NODE_MAX ? like->low : like->high);
    uint64_t bits =
        number_encode_float(op == NODE_ADD ? -0.0 : NAN, like->type == TYPE_F32 ? DTYPE_F32 : DTYPE_F64);
    return local_const(locals, like->type, 0, (int64_t)bits);
}

// As a tree, which is shorter and more accurate than a chain.
static Local *fold(Locals *locals, NodeOp op, Local **terms, int count) {
    if (count == 1)
        return terms[0];
    Local *first = fold(locals, op, terms, count / 2);
    return local_op(locals, op, first, fold(locals, op, terms + count / 2, count - count / 2));
}

// Terms with one condition are folded first, and then masked together.
static Local **fold_slots(Frame *frame, const Reduction *reduction) {
    Locals *locals = &frame->thread->locals;
    Arena *arena = frame->thread->pool->arena;
    const int *results = frame_leaders(frame, reduction->kept);
    const int *distinct = frame_leaders(frame, reduction->kept | reduction->strands);
    Local **totals = ARENA_NEW(arena, Local *, frame->count);
    for (int result = 0; result < frame->count; result++) {
        Local *run[MOST_SLOTS], *runs[MOST_SLOTS];
        int in_run = 0, run_count = 0;
        Expr *counts = NULL;
        for (int slot = result; results[result] == result && slot <= frame->count; slot++) {
            if (slot < frame->count && (results[slot] != result || distinct[slot] != slot))
                continue;
            if (in_run && (slot == frame->count || reduction->counts[slot] != counts)) {
                runs[run_count++] = local_where(locals, counts, fold(locals, reduction->op, run, in_run),
                                                reduction->identity);
                in_run = 0;
            }
            if (slot < frame->count) {
                counts = reduction->counts[slot];
                run[in_run++] = reduction->terms[slot];
            }
        }
        totals[result] = run_count ? fold(locals, reduction->op, runs, run_count) : totals[results[result]];
    }
    return totals;
}

static void fold_batch(Thread *thread, NodeOp op, uint32_t strands, Local **totals, int count) {
    Locals *locals = &thread->locals;
    Printer *printer = thread->printer;
    Local like = {.type = totals[0]->type, .low = INT64_MAX, .high = INT64_MIN};
    for (int i = 0; i < count; i++) {
        like.low = op == NODE_ADD ? INT64_MIN : min64(like.low, totals[i]->low);
        like.high = op == NODE_ADD ? INT64_MAX : max64(like.high, totals[i]->high);
    }
    const char *type = local_type(&like);
    Text list = {.arena = thread->pool->arena};
    for (int i = 0; i < count; i++)
        text_printf(&list, "%s%s%s", i ? ", " : "",
                    like.type == TYPE_INTEGER ? FORMAT(locals, "(%s)", type) : "",
                    local_text(locals, totals[i]));
    const char *name = print_name(printer, "r");
    int bytes = spread_scratch_bytes(thread->spread, strands, count, local_size(&like));
    print_line(printer, "%s %s[] = {%s};", type, name, list.data);
    if (bytes && thread->scratch_is_busy)
        print_line(printer, "barrier();");
    const char *how = op == NODE_ADD ? "Sum" : op == NODE_MAX ? "Highest" : "Lowest";
    int threads = spread_threads(thread->spread);
    library_use(locals->library, thread->team ? PART_TEAMS : PART_REDUCE);
    if (thread->team) // only the row has threads to fold
        print_line(printer, "reduce_team<%s, %d>(%s, thread, %s, shared);", how, threads, name,
                   print_expr(printer, thread->team));
    else
        print_line(printer, "reduce<%s, 0x%x, %d>(%s, thread, %s);", how,
                   spread_thread_bits(thread->spread, strands), threads, name, bytes ? "shared" : "nullptr");
    thread->scratch_is_busy |= bytes > 0;
    thread->needs->shared_bytes = (int)max64(thread->needs->shared_bytes, bytes);
    for (int i = 0; i < count; i++)
        totals[i] = local_named(locals, like, FORMAT(locals, "%s[%d]", name, i));
}

static void fold_threads(Frame *frame, NodeOp op, uint32_t strands, Local **totals) {
    Local *distinct[MOST_SLOTS];
    int places[MOST_SLOTS], count = 0;
    if (!spread_thread_bits(frame->thread->spread, strands) || frame->count < 1)
        return;
    for (int slot = 0; slot < frame->count; slot++) {
        for (places[slot] = 0; places[slot] < count && distinct[places[slot]] != totals[slot];)
            places[slot]++;
        if (places[slot] == count)
            distinct[count++] = totals[slot];
    }
    fold_batch(frame->thread, op, strands, distinct, count);
    for (int slot = 0; slot < frame->count; slot++)
        totals[slot] = distinct[places[slot]];
}

Local **reduce_terms(Frame *frame, const Reduction *reduction) {
    Local **totals = fold_slots(frame, reduction);
    fold_threads(frame, reduction->op, reduction->strands, totals);
    return totals;
}

// The range of an integer differs from slot to slot, and from thread to thread it is all that is known.
static Local any_value_of(const Node *node) {
    return (Local){.type = node->type, .low = INT64_MIN, .high = INT64_MAX};
}

static Reduction reduction_of(Frame *frame, const Node *node) {
    Reduction reduction = {.op = combining_op(node),
                           .terms = frame_values(frame, node->a),
                           .counts = ARENA_NEW(frame->thread->pool->arena, Expr *, frame->count),
                           .strands = frame_strands(frame, node->over),
                           .kept = frame_strands(frame, node->axes)};
    Local like = {.type = node->type, .low = INT64_MAX, .high = INT64_MIN};
    for (int slot = 0; slot < frame->count; slot++) {
        reduction.counts[slot] = frame_is_inside(frame, slot, reduction.strands);
        like.low = min64(like.low, reduction.terms[slot]->low);
        like.high = max64(like.high, reduction.terms[slot]->high);
    }
    reduction.identity = identity_of(&frame->thread->locals, reduction.op, &like);
    return reduction;
}

static void accumulate(Frame *frame, const Team *team, uint32_t later) {
    Thread *thread = frame->thread;
    Locals *locals = &thread->locals;
    frame_prepare(frame, team->terms, team->count, later);
    for (int i = 0; i < thread->loop_count; i++) {
        int strand = thread->loop_order[i];
        if (later >> strand & 1) {
            accumulate(frame_open_loop(frame, strand), team, later & ~(1U << strand));
            print_close(thread->printer);
            return;
        }
    }
    const int *leaders = frame_leaders(frame, team->kept);
    for (int i = 0; i < team->count; i++) {
        Reduction reduction = reduction_of(frame, team->nodes[i]);
        Local **partial = fold_slots(frame, &reduction), **totals = team->totals[i];
        for (int slot = 0; slot < frame->count; slot++)
            if (leaders[slot] == slot)
                print_line(thread->printer, "%s = %s;", totals[slot]->text,
                           local_text(locals, local_op(locals, reduction.op, totals[slot], partial[slot])));
    }
}

static Local **declare_totals(Frame *frame, const Node *node) {
    Thread *thread = frame->thread;
    Locals *locals = &thread->locals;
    const int *leaders = frame_leaders(frame, frame_strands(frame, node->axes));
    Local **totals = ARENA_NEW(thread->pool->arena, Local *, frame->count), like = any_value_of(node);
    for (int slot = 0; slot < frame->count; slot++) {
        totals[slot] = totals[leaders[slot]];
        if (totals[slot])
            continue;
        totals[slot] = local_named(locals, like, print_name(thread->printer, "total"));
        print_line(thread->printer, "%s %s = %s;", local_type(&like), totals[slot]->text,
                   local_text(locals, identity_of(locals, combining_op(node), &like)));
    }
    return totals;
}

static Local **or_empty(Frame *frame, const Node *node, Local **totals) {
    Thread *thread = frame->thread;
    Expr *has_terms = expr_const(thread->pool, 1);
    for (uint64_t over = node->over; over; over &= over - 1) {
        Expr *length = thread->sweep->lengths[__builtin_ctzll(over)];
        has_terms =
            expr_and(thread->pool, has_terms, expr_less(thread->pool, expr_const(thread->pool, 0), length));
    }
    Local *empty = local_const(&thread->locals, node->type, 0, (int64_t)node_empty_reduction(node));
    for (int slot = 0; slot < frame->count; slot++)
        totals[slot] = local_where(&thread->locals, has_terms, totals[slot], empty);
    return totals;
}

static Team team_of(const Frame *frame, const Node *node) {
    const Sweep *sweep = frame->thread->sweep;
    Arena *arena = sweep->pool->arena;
    Team team = {ARENA_NEW(arena, const Node *, sweep->reduction_count),
                 ARENA_NEW(arena, const Node *, sweep->reduction_count),
                 ARENA_NEW(arena, Local **, sweep->reduction_count),
                 0,
                 frame_strands(frame, node->over),
                 frame_strands(frame, node->axes)};
    for (int i = 0; i < sweep->reduction_count; i++) {
        const Node *other = sweep->reductions[i];
        if (other->over == node->over && other->axes == node->axes && !frame->values[other->id] &&
            sweep->facts[other->id].height == sweep->facts[node->id].height) {
            team.nodes[team.count] = other;
            team.terms[team.count++] = other->a;
        }
    }
    return team;
}

Local **reduce_node(Frame *frame, const Node *node) {
    uint32_t loops = frame_strands(frame, node->over) & frame->thread->looped;
    if (!loops) {
        Reduction reduction = reduction_of(frame, node);
        return or_empty(frame, node, reduce_terms(frame, &reduction));
    }
    Team team = team_of(frame, node);
    frame_prepare(frame, team.terms, team.count, loops);
    for (int i = 0; i < team.count; i++)
        team.totals[i] = declare_totals(frame, team.nodes[i]);
    accumulate(frame, &team, loops);
    for (int i = 0; i < team.count; i++) {
        fold_threads(frame, combining_op(team.nodes[i]), team.strands, team.totals[i]);
        frame->values[team.nodes[i]->id] = or_empty(frame, team.nodes[i], team.totals[i]);
    }
    return frame->values[node->id];
}
