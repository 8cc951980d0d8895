// Each heavy stream orders the axes by its strides. In that order they are fused: wherever they may be; or
// wherever every heavy stream runs straight on from one into the next; or all but the first axis of each.
#include "jit/formula/braids.h"

#include "protocol/base/integers.h"

#include <string.h>

enum { MOST_BRAIDS = 6 };

typedef enum { FUSE_ALL, FUSE_CONTIGUOUS, FUSE_SLOW, FUSE_COUNT } Fusing;

typedef struct {
    const Model *model;
    const Sweep *sweep;
    Probe *probe;
    int64_t (*strides)[MAX_RANK]; // by stream and axis; 0 where it does not move
    uint64_t fastest;             // the axes along which some heavy stream has its least stride
} Axes;

static void measure_axes(Axes *axes) {
    const Sweep *sweep = axes->sweep;
    axes->strides = arena_alloc(sweep->pool->arena, (size_t)sweep->stream_count, sizeof *axes->strides);
    for (int i = 0; i < sweep->stream_count; i++) {
        int fastest = probe_strides(axes->probe, &sweep->streams[i], axes->strides[i]);
        if (fastest >= 0 && stream_is_heavy(axes->model, i))
            axes->fastest |= bit(fastest);
    }
}

static int order_axes(const Axes *axes, int stream, int order[MAX_RANK]) {
    const int64_t *strides = axes->strides[stream];
    int count = 0;
    for (uint64_t rest = axes->sweep->axes; rest; rest &= rest - 1) {
        int k = __builtin_ctzll(rest), at = count++;
        for (; at > 0 && strides[k] && (!strides[order[at - 1]] || strides[order[at - 1]] > strides[k]); at--)
            order[at] = order[at - 1];
        order[at] = k;
    }
    return count;
}

static bool runs_on(const Axes *axes, int last, int next) {
    for (int i = 0; i < axes->sweep->stream_count; i++)
        if (stream_is_heavy(axes->model, i) &&
            axes->strides[i][next] !=
                saturating_product(axes->strides[i][last], axes->probe->odd_lengths[last]))
            return false;
    return true;
}

static bool takes(const Axes *axes, Fusing fusing, const Strand *strand, int k) {
    if (!axes_can_fuse(axes->sweep, strand->axes[0], k))
        return false;
    if (fusing == FUSE_SLOW)
        return !((strand->mask | bit(k)) & axes->fastest);
    return fusing == FUSE_ALL || runs_on(axes, strand->axes[strand->count - 1], k);
}

// False if it would have too many strands.
static bool deal(const Axes *axes, int stream, Fusing fusing, Braid *braid) {
    const Sweep *sweep = axes->sweep;
    ExprPool *pool = sweep->pool;
    int order[MAX_RANK], count = order_axes(axes, stream, order);
    *braid = (Braid){.sweep = sweep};
    for (int i = 0; i < count; i++) {
        int k = order[i], s = 0;
        while (s < braid->count && !takes(axes, fusing, &braid->strands[s], k))
            s++;
        if (s == MOST_STRANDS)
            return false;
        Strand *strand = &braid->strands[s];
        if (s == braid->count) {
            *strand = (Strand){.length = expr_const(pool, 1), .is_owned = sweep->owned & bit(k)};
            braid->count++;
        }
        *ARENA_PUSH(pool->arena, strand->axes, strand->count) = k;
        strand->mask |= bit(k);
        strand->length = expr_mul(pool, strand->length, sweep->lengths[k]);
        strand->longest = strand->length->high;
    }
    if (count == 0) // the threads still need places
        braid->strands[braid->count++] = (Strand){.length = expr_const(pool, 1), .longest = 1};
    return true;
}

static bool is_listed(const Braid *braids, int count, const Braid *braid) {
    for (const Braid *other = braids; other < braids + count; other++) {
        bool is_same = other->count == braid->count;
        for (int s = 0; is_same && s < braid->count; s++) {
            const Strand *a = &braid->strands[s], *b = &other->strands[s];
            is_same = a->mask == b->mask &&
                      (!a->count || memcmp(a->axes, b->axes, (size_t)a->count * sizeof(int)) == 0);
        }
        if (is_same)
            return true;
    }
    return false;
}

Braid *braids_of(const Model *model, Probe *probe, int *count) {
    const Sweep *sweep = probe->sweep;
    Axes axes = {.model = model, .sweep = sweep, .probe = probe};
    Braid *braids = ARENA_NEW(sweep->pool->arena, Braid, MOST_BRAIDS);
    measure_axes(&axes);
    *count = 0;
    for (Fusing fusing = 0; fusing < FUSE_COUNT; fusing++)
        for (int i = sweep->stream_count, orders = 0; i-- && orders < MOST_BRAIDS / FUSE_COUNT;) {
            Braid *braid = &braids[*count];
            if (stream_is_heavy(model, i) && deal(&axes, i, fusing, braid) &&
                !is_listed(braids, *count, braid)) {
                layout_measure(probe, braid);
                ++*count;
                orders++;
            }
        }
    ARENA_ASSERT(sweep->pool->arena, *count > 0);
    return braids;
}

// The longest strand that can take teams, or -1.
static int find_taker(const Braid *braid, const Probe *probe) {
    int taker = -1;
    double longest = 0;
    for (int s = 0; s < braid->count; s++) {
        double length = probe_points(probe, braid->strands[s].mask);
        if (length > longest && strand_can_take_teams(braid, s)) {
            taker = s;
            longest = length;
        }
    }
    return taker;
}

// Teams need many rows to share out, so only the braids with the fewest strands will do.
int braids_with_row(Braid *braids, int count, const Probe *probe, uint64_t row, int64_t longest) {
    int kept = 0, fewest = braids->count;
    bool has_teams = find_taker(braids, probe) >= 0;
    for (int i = 0; i < count; i++) {
        Braid braid = braids[i];
        braid.row = __builtin_ctz(braid_strands_of(&braid, row));
        braid.taker = find_taker(&braid, probe);
        braid.has_teams = has_teams;
        if (braid.strands[braid.row].mask != row || (has_teams && braid.count > fewest))
            continue;
        braid.strands[braid.row].longest = longest;
        braids[kept++] = braid;
    }
    return kept;
}
