// The code of one thread of a spread, as it is being printed.
#ifndef WEFT_JIT_EMIT_FORMULA_THREAD_H
#define WEFT_JIT_EMIT_FORMULA_THREAD_H

#include "jit/emit/formula/memory.h"
#include "jit/formula/spread.h"

// What the code needs of the kernel around it, and does to memory.
typedef struct {
    int shared_bytes;
    int *alignments; // by buffer: the bytes that its pointer must be a multiple of
    int widest_load, widest_store;
} Needs;

typedef struct {
    Locals locals;
    Printer *printer;
    ExprPool *pool;
    const Chip *chip;
    const Sweep *sweep;
    const Braid *braid;
    const Spread *spread;
    Expr *number;                // the thread's, in its block
    Expr *team;                  // the threads along the row, if the spread has teams; else NULL
    Expr *origins[MOST_STRANDS]; // the tile's first position along each strand
    uint32_t looped;
    int loop_count, loop_order[MOST_STRANDS];
    int tile_bytes;       // of shared memory that is given out; reductions have the first
    bool scratch_is_busy; // other threads may still be reading it
    Needs *needs;
} Thread;

// A list of slots, and the values that they have so far. Each loop has a frame of its own, and so has each
// staged stream, whose slots are the elements that this thread moves for others.
typedef struct {
    Thread *thread;
    int count;
    uint32_t unbound;                // looped strands whose loop is not open
    Expr **places[MOST_STRANDS];     // by slot: where it is in the tile
    Expr **is_inside[MOST_STRANDS];  // by slot: whether its position exists
    Expr *(*points)[MAX_RANK];       // by slot and axis
    Expr *(*loose_points)[MAX_RANK]; // the same, in a form that cancels variable lengths
    Local ***values;                 // by node and slot
    Site **sites;                    // by operand and slot
    struct Leaders *leaders;
    bool is_staging;
} Frame;

// frame.c: slots and their points

Frame *frame_of_thread(Thread *thread);

// Prints the head of the loop along a strand. print_close() ends it.
Frame *frame_open_loop(Frame *outer, int strand);

// Slot i lies at places[s][i] in the tile along each strand s that has such a list, and exists where
// exists[i].
Frame *frame_at_places(Thread *thread, int count, Expr **places[MOST_STRANDS], Expr *const *exists);

// For each slot, the first one that has its place along these strands.
const int *frame_leaders(Frame *frame, uint32_t strands);
Expr *frame_is_inside(const Frame *frame, int slot, uint32_t strands);

static inline uint32_t frame_strands(const Frame *frame, uint64_t axes) {
    return braid_strands_of(frame->thread->braid, axes);
}

// values.c: nodes at slots

Local **frame_values(Frame *frame, const Node *node);
Local *element_from_launch(Thread *thread, Value bits, Dtype dtype);

// Computes what the roots need and this frame can give, loads first. The loops along `later` are yet to open.
void frame_prepare(Frame *frame, const Node *const *roots, int count, uint32_t later);

// reads.c: operands

const Site *frame_sites(Frame *frame, int operand);
Memory memory_of_view(const Thread *thread, const View *view);
void note_access(Thread *thread, const View *view, const Memory *memory, bool is_store);
void load_stream(Frame *frame, const Stream *stream);
Local **search_segment(Frame *frame, const Node *node);

// divide.c

Local **divide_node(Frame *frame, const Node *node);

// reduce.c

Local **reduce_node(Frame *frame, const Node *node);

// Combines terms by `op` along `strands`, leaving out each slot where its entry of `counts` is 0. The result
// varies along `kept`.
typedef struct {
    NodeOp op;
    Local **terms, *identity;
    Expr **counts;
    uint32_t strands, kept;
} Reduction;

Local **reduce_terms(Frame *frame, const Reduction *reduction);

// What changes no value of the type and range of `like`.
Local *identity_of(Locals *locals, NodeOp op, const Local *like);

// stage.c: tiles in shared memory

typedef struct Stage Stage;

// A read is fetched, deposited and, after a barrier, collected. Results are flushed after a barrier.
Stage *stage_fetch(Frame *frame, const Stream *stream);
void stage_deposit(Stage *stage);
void stage_collect(Stage *stage, Frame *frame);
Stage *stage_results(Frame *frame, const Stream *stream);
void stage_flush(Stage *stage);

// stores.c

// values[m] has member m's element at each slot; with none, the frame's own are stored.
void store_stream(Frame *frame, const Stream *stream, Local **const *values);

// Prints the code of a block's tile, whose number is in `tile`. It may be run again if it `repeats`.
void emit_spread(Printer *printer, Library *library, const Chip *chip, const Spread *spread, bool repeats,
                 Needs *needs);

#endif
