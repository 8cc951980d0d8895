// A *spread* is the plan of a sweep: it says which thread holds which points.
//
// The axes are dealt into *strands*, each a list of axes flattened into one position. A position is a number
// with five digits. From the fastest: neighbours in one thread (`width`), lanes of a wave, waves of a block,
// more points in the same thread (`depth`), and the rest. The rest numbers the blocks; or, where a block must
// see the whole strand, the turns of a loop. The points that one thread holds are its *slots*, and those that
// one block holds are its *tile*.
//
// Everything else follows. A value is held once for each slot of the strands that it mentions. A reduction
// folds slots, then lanes, then waves. A stream whose order in memory is not the spread's is *staged*: other
// threads move it between memory and a tile in shared memory, in its own order.
//
// Where the length of a reduced strand is a variable, the braid may *have teams*. All threads are then
// planned along that strand, the *row*. A launch whose row is short gives it only a *team*, a power of two of
// them, and lays the block's teams side by side along a free strand, the *taker*.
//
// A spread only arranges the work. Which accesses become vectors is proved from their offsets (memory.h).
#ifndef WEFT_JIT_FORMULA_SPREAD_H
#define WEFT_JIT_FORMULA_SPREAD_H

#include "jit/formula/sweep.h"
#include "jit/schedule/chip.h"

enum {
    MOST_SLOTS = 128,
    MOST_VECTOR_ELEMENTS = 32,
    MOST_STRANDS = 32,
    MOST_THREADS = 1024,
    NARROWEST_WAVE = 32,
    WIDEST_WAVE = 64,
    WIDEST_BYTES = 16,
    LEAST_PERIOD_PER_GAP = 8, // so gaps add at most an eighth to a staged tile
};

typedef struct {
    int count, *axes; // fastest first
    uint64_t mask;
    Expr *length;
    int64_t longest; // that a spread must allow for; the launch sees to it, if the length may be more
    bool is_owned;
} Strand;

// A way to deal a sweep's axes. Threads and tiles are numbered with the first strand fastest.
typedef struct {
    const Sweep *sweep;
    int count;
    Strand strands[MOST_STRANDS];
    const struct Strides *strides; // by stream; see layout.h
    bool has_teams;
    int row, taker; // strands, if it has
} Braid;

typedef struct {
    uint16_t width, lanes, waves, depth;
} Digits;

typedef struct {
    const Braid *braid;
    bool any_pointer; // it serves pointers that are aligned to their elements and no more
    uint64_t staged;  // a bit for each stream
    Digits digits[MOST_STRANDS];
} Spread;

static inline int digits_slots(Digits digits) {
    return digits.width * digits.depth;
}

static inline int digits_extent(Digits digits) {
    return digits.width * digits.lanes * digits.waves * digits.depth;
}

static inline bool spread_stages(const Spread *spread, int stream) {
    return stream < 64 && spread->staged >> stream & 1;
}

// Sets of strands have a bit for each.
uint32_t braid_strands_of(const Braid *braid, uint64_t axes);
uint64_t braid_axes_of(const Braid *braid, uint32_t strands);

// Whether two axes may share a strand: every reduction and every loop then takes both or neither.
bool axes_can_fuse(const Sweep *sweep, int a, int b);

int spread_threads(const Spread *spread);
int spread_slots(const Spread *spread, uint32_t strands);
uint32_t spread_looped(const Spread *spread);

// The bits of a thread's number that tell its place along these strands.
int spread_thread_bits(const Spread *spread, uint32_t strands);

// Of a spread with teams: the threads in one. Of any: what a launch multiplies a strand's extent by.
Expr *spread_team(const Spread *spread);
Expr *spread_stretch(const Spread *spread, int strand);

// Tiles, or turns, along one strand; and the tiles of the whole sweep, where spread_serves() holds.
Expr *spread_steps(const Spread *spread, int strand);
Expr *spread_tiles(const Spread *spread);

// What a spread asks of a launch, beyond its sweep's beliefs: that its strands are no longer than planned,
// and under beliefs, that its vectors can be numbered in 32 bits.
Expr *spread_serves(const Spread *spread);

// Whether teams may lie side by side along this strand: nothing combines across it.
bool strand_can_take_teams(const Braid *braid, int strand);

// The most bytes that one access to a view may move; and one of a stream, which may be atomic.
int spread_widest(const Spread *spread, const View *view);
int stream_widest(const Spread *spread, const Stream *stream, const Chip *chip);

// Shared memory for reducing `values` in each thread over some strands.
int spread_scratch_bytes(const Spread *spread, uint32_t strands, int values, int size);

// Upper bounds: for any one of the sweep's reductions, and for all that the spread keeps in shared memory.
int spread_most_scratch(const Spread *spread);
int spread_most_shared(const Spread *spread);

// Whether the code for it would be right. That depends on no chip, and is checked before any is printed.
bool spread_is_sound(const Spread *spread);

// Orders the looped strands, outermost first, so that a read of what is overwritten, and a reduction over it,
// can end before any loop that overwrites it begins. Gives their number, or -1 if no order does that.
int spread_loop_order(const Spread *spread, int order[MOST_STRANDS]);

// One line that tells the spread from all others for its sweep.
const char *spread_text(const Spread *spread);

#endif
