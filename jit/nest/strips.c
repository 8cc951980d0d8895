#include "jit/nest/strips.h"

#include "protocol/base/integers.h"

enum {
    // Moves do well enough on their own if their strips average this many bytes: whole sectors, or not.
    WIDE_ALIGNED_STRIP = 256,
    WIDE_STRIP = 1024,
    RAGGED_STRIP_COLUMNS = 128,
    SECTOR_BYTES = 32,
    WIDEST_BYTES = 16,
    LONGEST_JOINED_ROW = 4096, // in elements, which bounds the addresses that a thread keeps
    SECTION_COLUMNS = 1024,    // which leave each thread of the largest block one vector
    // With a table, the whole of a row passes through shared memory. That pays if it has few columns to
    // spare.
    MOST_COLUMNS_FOR_ONE = 6,
    LONGEST_STAGED_ROW = 16384,
    LONGEST_TABLE_ROW = UINT16_MAX - 1, // past which too many blocks would each read all of it
    FEWEST_TABLE_ROWS = 8,
    FEWEST_LONG_ROWS = 64, // each block takes whole rows
    // A smaller move is over before its slivers cost as much as a shuffle's barriers and searches.
    FEWEST_BYTES = 256 << 10,
    LONGEST_STITCHED_ROW = 1 << 24,
};

static bool is_large(const Nest *nest, int64_t columns) {
    int64_t rows = nest->axes[nest->rank - 1].size;
    return saturating_product(rows, saturating_product(columns, nest->operands[DST].size)) >= FEWEST_BYTES;
}

static bool is_short_pitch(const Expr *pitch) {
    return pitch && pitch->low > -INT32_MAX && pitch->high < INT32_MAX;
}

// A shuffle reads ahead of what it writes, and has one operand on each side.
static bool may_shuffle(const Nest *nest, const Request *request) {
    const View *read = nest->operands[SRC].view;
    return !nest->values.adds && nest->read_count == 1 && !(read && request->buffers[read->buffer].written) &&
           nest->operands[DST].size <= 8;
}

// An operand's strip, if its nest is rows of neighbouring elements that are all valid.
static bool find_strip(const Nest *nest, int operand, Strip *strip) {
    const Axis *columns = nest->rank == 2 ? &nest->axes[0] : NULL, *rows = &nest->axes[nest->rank - 1];
    if (nest->rank > 2 ||
        (columns && (!expr_is_const(columns->length) || columns->size > LONGEST_JOINED_ROW)))
        return false;
    *strip = (Strip){nest, nest->operands[operand].view, .pitch = rows->step[operand],
                     .width = columns ? (int)columns->size : 1};
    if (!strip->view)
        return true;
    Access access = nest->operands[operand].access;
    if (!expr_is(access.valid, 1) || !is_short_pitch(strip->pitch) ||
        (columns && !(columns->step[operand] && expr_is(columns->step[operand], 1))))
        return false;
    Expr *zero = expr_const(nest->pool, 0);
    strip->start = expr_substitute(nest->pool, access.offset, (Expr *const[]){zero, zero});
    return !strip->start->varies;
}

static bool convert_alike(const Nest *a, const Nest *b) {
    return values_match(&a->values, &b->values) && a->values.uniform_bits == b->values.uniform_bits;
}

// A move's strips on the side that it may share with others, and on its own.
typedef struct {
    Strip wide, own;
    bool is_free;
} Candidate;

static Expr *rows_of(const Nest *nest) {
    return nest->axes[nest->rank - 1].length;
}

// Whether b's columns follow a's directly.
static bool continues(const Candidate *a, const Candidate *b) {
    return b->is_free && a->wide.view->buffer == b->wide.view->buffer &&
           a->wide.view->dtype == b->wide.view->dtype && a->wide.pitch == b->wide.pitch &&
           rows_of(a->wide.nest) == rows_of(b->wide.nest) &&
           expr_plus(a->wide.nest->pool, a->wide.start, a->wide.width) == b->wide.start;
}

static bool has_slivers(const Strips *own, const Strip *wide) {
    int size = DTYPES[wide->view->dtype].size;
    int64_t alignment = gcd(expr_divisor(wide->start), expr_divisor(wide->pitch));
    for (int i = 0; i < own->count; i++)
        alignment = gcd(alignment, own->strips[i].width);
    int most = alignment * size % SECTOR_BYTES ? WIDE_STRIP : WIDE_ALIGNED_STRIP;
    return own->count > 1 && own->width * size < own->count * most;
}

// Part of a row that is not whole vectors is shuffled an element at a time, which only narrow strips make up
// for.
static bool is_ragged_part(const Strips *own, const Strip *wide) {
    int64_t alignment = gcd(gcd(expr_divisor(wide->start), expr_divisor(wide->pitch)), own->width);
    return !expr_is(wide->pitch, own->width) && alignment * DTYPES[wide->view->dtype].size % WIDEST_BYTES &&
           own->width >= own->count * RAGGED_STRIP_COLUMNS;
}

// The strips that continue one another and convert alike.
typedef struct {
    Candidate *links[MAX_MOVES];
    int count;
    int64_t width, widest; // of all, and of one
} Chain;

static Chain follow_chain(Candidate *candidates, int count, Candidate *first, int64_t most_columns) {
    Chain chain = {0};
    const Nest *copy = NULL;
    for (Candidate *next = first; next && next->own.width <= most_columns;) {
        const Nest *nest = next->own.nest;
        if (nest->values.stored && copy && !convert_alike(copy, nest))
            break;
        copy = nest->values.stored ? nest : copy;
        chain.links[chain.count++] = next;
        chain.width += next->own.width;
        chain.widest = max64(chain.widest, next->own.width);
        const Candidate *last = next;
        next = NULL;
        for (int i = 0; i < count && !next; i++)
            next = continues(last, &candidates[i]) ? &candidates[i] : NULL;
    }
    return chain;
}

// The strips from `first` on that make an even share of the `left` columns.
static Strips cut_section(Arena *arena, const Chain *chain, int first, int64_t left, int64_t most_columns) {
    int64_t share = ceil_div(left, ceil_div(left, most_columns));
    Strips own = {0};
    for (int i = first; i < chain->count && own.width < share; i++) {
        Strip strip = chain->links[i]->own;
        if (own.width + strip.width > most_columns)
            break;
        strip.begin = own.width;
        own.width += strip.width;
        *ARENA_PUSH(arena, own.strips, own.count) = strip;
    }
    return own;
}

static Strips pack_sections(Arena *arena, const Strips *sections, int count) {
    Strips all = {0};
    for (int k = 0; k < count; k++) {
        all.count = (int)max64(all.count, sections[k].count);
        all.width = (int)max64(all.width, sections[k].width);
    }
    all.strips = ARENA_NEW(arena, Strip, all.count * count);
    for (int k = 0; k < count; k++)
        for (int i = 0; i < all.count; i++)
            all.strips[k * all.count + i] =
                i < sections[k].count ? sections[k].strips[i] : (Strip){.begin = NO_COLUMN};
    return all;
}

// Takes sections from the start of the chain for as long as they have slivers. Marks their strips if they
// make a shuffle.
static bool take_chain(Arena *arena, const Chain *chain, int64_t most_columns, Shuffle *shuffle) {
    Strips sections[MAX_MOVES], wide = {.count = 1};
    int taken = 0;
    int64_t columns = 0;
    if (chain->width > most_columns) // any section then has room for a few strips
        most_columns = min64(most_columns, round_up(3 * chain->widest, SECTION_COLUMNS));
    while (taken < chain->count) {
        Strips own = cut_section(arena, chain, taken, chain->width - columns, most_columns);
        Strip whole = chain->links[taken]->wide;
        bool is_leftover = taken > 0 && own.count == 1 && taken + 1 == chain->count;
        if ((!is_leftover && !has_slivers(&own, &whole)) ||
            (own.count == chain->count && is_ragged_part(&own, &whole)))
            break;
        whole.width = own.width;
        sections[shuffle->sections] = own;
        *ARENA_PUSH(arena, wide.strips, shuffle->sections) = whole;
        wide.width = (int)max64(wide.width, own.width);
        taken += own.count;
        columns += own.width;
    }
    for (int i = 0; i < taken; i++)
        shuffle->copy = chain->links[i]->own.nest->values.stored ? chain->links[i]->own.nest : shuffle->copy;
    if (!shuffle->copy || !is_large(wide.strips->nest, columns))
        return false;
    for (int i = 0; i < taken; i++)
        chain->links[i]->is_free = false;
    Strips own = pack_sections(arena, sections, shuffle->sections);
    shuffle->rows = rows_of(wide.strips->nest);
    shuffle->in = shuffle->kind == SHUFFLE_JOIN ? own : wide;
    shuffle->out = shuffle->kind == SHUFFLE_JOIN ? wide : own;
    return true;
}

typedef struct {
    Nest **nests; // NULL once taken
    int nest_count;
    const Request *request;
    int most_bytes;
    Shuffle *shuffles;
    int count;
} Finder;

static void find_chains(Finder *finder, ShuffleKind kind) {
    Arena *arena = finder->request->program->arena;
    int shared = kind == SHUFFLE_JOIN ? DST : SRC, other = kind == SHUFFLE_JOIN ? SRC : DST, count = 0;
    Candidate *candidates = ARENA_NEW(arena, Candidate, finder->nest_count);
    int places[MAX_MOVES];
    for (int i = 0; i < finder->nest_count; i++) {
        const Nest *nest = finder->nests[i];
        Candidate candidate = {.is_free = true};
        if (!nest || !may_shuffle(nest, finder->request) || !nest->operands[shared].view ||
            !find_strip(nest, shared, &candidate.wide) || !find_strip(nest, other, &candidate.own))
            continue;
        // In order of their columns, so that a chain is begun at its first strip.
        int place = count++;
        for (; place > 0 &&
               expr_constant(candidates[place - 1].wide.start) > expr_constant(candidate.wide.start);
             place--) {
            candidates[place] = candidates[place - 1];
            places[place] = places[place - 1];
        }
        candidates[place] = candidate;
        places[place] = i;
    }
    for (int i = 0; i < count; i++) {
        Shuffle shuffle = {.kind = kind};
        if (candidates[i].is_free) {
            int64_t most =
                min64(finder->most_bytes / candidates[i].wide.nest->operands[DST].size, LONGEST_JOINED_ROW);
            Chain chain = follow_chain(candidates, count, &candidates[i], most);
            if (take_chain(arena, &chain, most, &shuffle))
                *ARENA_PUSH(arena, finder->shuffles, finder->count) = shuffle;
        }
        if (!candidates[i].is_free)
            finder->nests[places[i]] = NULL;
    }
}

static bool only_tests_entries(Expr *valid) {
    for (int i = 0; i < expr_test_count(valid); i++)
        if (expr_test(valid, i)->op != EXPR_NON_NEGATIVE || expr_test(valid, i)->a->op != EXPR_LOOKUP)
            return false;
    return true;
}

// The strip that holds all that a table can pick in each row. Its two ends are elements of the view, since
// each term of the offset reaches its extremes whatever the others do, so all of it is inside the buffer.
static bool find_span(const Nest *nest, int operand, Strip *strip, Expr **column) {
    ExprPool *pool = nest->pool;
    int row_axis = nest->rank - 1;
    Access access = nest->operands[operand].access;
    Expr *pitch = nest->axes[row_axis].step[operand];
    if (!is_short_pitch(pitch) || access.valid->axes & bit(row_axis) || !only_tests_entries(access.valid))
        return false;
    Expr *in_row = expr_sub(pool, access.offset, expr_mul(pool, nest_index(nest, row_axis), pitch));
    Sum picked = {.pool = pool};
    int64_t low = 0, high = 0, finest = INT64_MAX;
    for (int i = 0; i < expr_term_count(in_row); i++) {
        Term term = expr_term(in_row, i);
        if (!term.atom->varies)
            continue;
        bool is_entry = term.atom->op == EXPR_LOOKUP && expr_is_const(term.atom->b);
        int64_t reach = saturating_product(term.scale, term.atom->high);
        if (!(is_entry || term.atom->op == EXPR_AXIS) || abs64(reach) > LONGEST_TABLE_ROW)
            return false;
        low += min64(reach, 0);
        high += max64(reach, 0);
        finest = is_entry ? min64(finest, abs64(term.scale)) : finest;
        sum_add(&picked, term.atom, term.scale);
    }
    *column = expr_plus(pool, sum_finish(&picked), -low);
    *strip = (Strip){nest, nest->operands[operand].view, expr_sub(pool, in_row, *column), pitch,
                     0,    (int)(high - low + 1)};
    return finest <= SECTOR_BYTES / nest->operands[operand].size;
}

static bool find_table_shuffle(const Nest *nest, int most_bytes, bool is_alone, Shuffle *shuffle) {
    ExprPool *pool = nest->pool;
    int picked = shuffle->kind == SHUFFLE_GATHER ? SRC : DST, dense = picked == SRC ? DST : SRC,
        row_axis = nest->rank - 1;
    Access plain = nest->operands[dense].access;
    Strip span, row = {nest, nest->operands[dense].view, .pitch = nest->axes[row_axis].step[dense]};
    bool fills = !row.view;
    if (!(fills || expr_is(plain.valid, 1)) || !is_short_pitch(row.pitch) || row_axis == 0 ||
        nest->axes[row_axis].size < FEWEST_TABLE_ROWS ||
        !find_span(nest, picked, &span, &shuffle->pick.offset))
        return false;
    // The other side's row has no gaps.
    Expr *lengths[MAX_RANK], *digits[MAX_RANK], *values[MAX_RANK], *width = expr_const(pool, 1);
    for (int k = 0; k < row_axis; k++) {
        lengths[k] = nest->axes[k].length;
        if ((!fills && nest->axes[k].step[dense] != width) || !expr_is_const(lengths[k]))
            return false;
        width = expr_mul(pool, width, lengths[k]);
    }
    int64_t longer = max64(width->number, span.width);
    shuffle->is_long = longer > min64(most_bytes / nest->operands[DST].size, LONGEST_STAGED_ROW);
    if (longer > LONGEST_TABLE_ROW || !is_large(nest, longer) ||
        (shuffle->is_long && (!is_alone || fills || nest->axes[row_axis].size < FEWEST_LONG_ROWS)) ||
        span.width > MOST_COLUMNS_FOR_ONE * width->number)
        return false;
    for (int k = 0; k < nest->rank; k++)
        values[k] = digits[k] = expr_const(pool, 0);
    row.start = expr_substitute(pool, plain.offset, values);
    row.width = (int)width->number;
    expr_unflatten(pool, expr_axis(pool, 0, width), lengths, row_axis, digits);
    shuffle->pick.valid = nest->operands[picked].access.valid;
    shuffle->pick = access_substitute(pool, shuffle->pick, digits);
    Strips spans = {1, span.width, arena_copy(pool->arena, &span, 1, sizeof span)};
    Strips rows = {1, row.width, arena_copy(pool->arena, &row, 1, sizeof row)};
    shuffle->in = picked == SRC ? spans : rows;
    shuffle->out = picked == SRC ? rows : spans;
    shuffle->rows = rows_of(nest);
    shuffle->copy = nest;
    return !row.start->varies;
}

// Routes read such rows an element at a time, since they cannot know where a table makes them begin. That is
// fast enough only for elements of a word or more.
static bool find_stitch(const Nest *nest, Shuffle *shuffle) {
    ExprPool *pool = nest->pool;
    const NestOperand *src = &nest->operands[SRC], *dst = &nest->operands[DST];
    const Axis *columns = &nest->axes[0];
    if (!(src->access.offset->varies & VARIES_BY_TABLE) || nest->rank < 2 || !expr_is(dst->access.valid, 1) ||
        nest_contiguous_axes(nest, DST) < nest->rank || src->order[0] != 0 ||
        nest_contiguous_axes(nest, SRC) < 1 || !expr_is_const(columns->length) ||
        columns->size > LONGEST_STITCHED_ROW)
        return false;
    int width = 16 / (int)max64(src->size, dst->size);
    if (gcd(columns->size, nest_row_alignment(nest, SRC, 1)) * src->size % 4 == 0 || columns->size < width ||
        width * src->size < 4)
        return false;
    Expr *lengths[MAX_RANK], *index[MAX_RANK], *rows = expr_const(pool, 1);
    int64_t inner = 1;
    for (int k = 0; k < nest->rank; k++) {
        lengths[k] = nest->axes[k].length;
        index[k] = expr_const(pool, 0);
        rows = k ? expr_mul(pool, rows, lengths[k]) : rows;
        inner = k < nest->rank - 1 ? saturating_product(inner, nest->axes[k].size) : inner;
    }
    Strip *strips = ARENA_NEW(pool->arena, Strip, 2);
    strips[0] = (Strip){nest, src->view, .width = (int)columns->size};
    strips[1] = (Strip){nest, dst->view,    expr_substitute(pool, dst->access.offset, index), columns->length,
                        0,    strips->width};
    expr_unflatten(pool, expr_axis(pool, 0, rows), lengths + 1, nest->rank - 1, index + 1);
    *shuffle = (Shuffle){SHUFFLE_STITCH,
                         {1, strips->width, strips},
                         {1, strips->width, strips + 1},
                         rows,
                         nest,
                         .pick = access_substitute(pool, src->access, index),
                         .sections = 1};
    return !strips[1].start->varies && is_large(nest, inner);
}

Shuffle *shuffles_take(Nest **nests, int *nest_count, const Request *request, int most_bytes, int *count) {
    Finder finder = {nests, *nest_count, request, most_bytes, NULL, 0};
    if (*nest_count > 1) {
        find_chains(&finder, SHUFFLE_JOIN);
        find_chains(&finder, SHUFFLE_SPLIT);
    }
    *nest_count = 0;
    for (int i = 0; i < finder.nest_count; i++) {
        if (!nests[i])
            continue;
        bool writes_by_table = nests[i]->operands[DST].access.offset->varies & VARIES_BY_TABLE;
        Shuffle shuffle = {.kind = writes_by_table ? SHUFFLE_SCATTER : SHUFFLE_GATHER, .sections = 1};
        if (may_shuffle(nests[i], request) &&
            (find_table_shuffle(nests[i], most_bytes, finder.nest_count == 1, &shuffle) ||
             find_stitch(nests[i], &shuffle)))
            *ARENA_PUSH(request->program->arena, finder.shuffles, finder.count) = shuffle;
        else
            nests[(*nest_count)++] = nests[i];
    }
    *count = finder.count;
    return finder.shuffles;
}
