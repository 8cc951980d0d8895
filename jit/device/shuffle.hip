// Rearranges the columns of rows through shared memory.
enum ShuffleKind { JOIN, SPLIT, GATHER, SCATTER };

template <ShuffleKind K, bool L, class F, class T, int I, int O, int R, int G, int N, int B, int W, int P, int Z> struct ShuffleShape {
    static constexpr ShuffleKind KIND = K;
    static constexpr bool FILLS = L;                  // some input is a fill
    typedef F From;
    typedef T To;                                     // which is also what shared memory holds
    static constexpr int IN = I, OUT = O;             // columns, in the widest section
    static constexpr int ROWS = R, GROUPS = G;        // in a group, and in a tile
    static constexpr int TURNS = N;                   // 1 if a block never has a second tile
    static constexpr int THREADS = B, WIDTH = W;      // in a block, and elements in a vector
    static constexpr int PIECE = P;                   // elements that stay together
    static constexpr int GAPS = Z;                    // 0, or the strips: a vector after each spreads them over the banks
};

// Columns [begin, begin + width) of a side. Within a group, each strip's rows follow those of the strip before.
struct __attribute__((aligned(16))) Strip {
    u64 origin; // the address of its first element, or a fill's bits
    i32 pitch;
    u16 begin, width;
};
enum { FILL_PITCH = -0x7fffffff - 1, NO_ROW = 1 << 30 };

template <int COUNT> struct Strips { const Strip *list; };

WEFT_DEVICE i32 find_strip(Strip, i32) { return 0; }
template <int COUNT> WEFT_DEVICE i32 find_strip(Strips<COUNT> strips, i32 column) {
    i32 number = 0;
#pragma unroll
    for (i32 left = COUNT; left > 1; left -= left / 2) number += strips.list[number + left / 2].begin <= column ? left / 2 : 0;
    return number;
}

WEFT_DEVICE Strip get_strip(Strip only, i32) { return only; }
template <int COUNT> WEFT_DEVICE Strip get_strip(Strips<COUNT> strips, i32 number) { return strips.list[number]; }

// Where an element of a group lies among the strips.
template <class S, class Side> WEFT_DEVICE i32 place_in(Side side, i32 row, i32 column) {
    const i32 number = find_strip(side, column);
    const Strip strip = get_strip(side, number);
    return (S::ROWS - 1) * strip.begin + row * strip.width + column + (S::GAPS ? number * S::WIDTH : 0);
}

// One of a thread's vectors, in the first group of all.
template <class T> struct Cursor {
    u64 address;
    i32 pitch, width, row, column;
    i32 last_row; // NO_ROW unless one instruction can move it, in every group
    i32 place;    // in its group in shared memory, if that holds its side as it is
};

template <class S, class T, class Side> WEFT_DEVICE Cursor<T> find_vector(Side side, u32 columns, i32 slot) {
    const u32 position = (thread_index() + slot * S::THREADS) * S::WIDTH;
    const i32 number = find_strip(side, position / S::ROWS);
    const Strip strip = get_strip(side, number);
    const u32 at = position - S::ROWS * strip.begin, row = at / strip.width, column = at - row * strip.width;
    Cursor<T> c = {strip.origin, strip.pitch, strip.width, (i32)row, (i32)column, (i32)((at + S::WIDTH - 1) / strip.width),
                   (i32)position + (S::GAPS ? number * S::WIDTH : 0)};
    if (S::FILLS && c.pitch == FILL_PITCH) {
        c.last_row = c.row;
    } else {
        c.address += ((i64)c.row * c.pitch + c.column) * sizeof(T);
        const bool is_aligned = (c.address | (u64)c.pitch * S::ROWS * sizeof(T)) % (S::WIDTH * sizeof(T)) == 0;
        if (!is_aligned || (c.pitch != c.width && c.row != c.last_row)) c.last_row = NO_ROW;
    }
    if (position >= S::ROWS * columns) c.row = c.last_row = NO_ROW;
    return c;
}

template <class T, int SLOTS> WEFT_DEVICE bool any_is_broken(const Cursor<T> (&cursors)[SLOTS]) {
    bool any = false;
#pragma unroll
    for (int s = 0; s < SLOTS; s++) any |= cursors[s].row != NO_ROW && cursors[s].last_row == NO_ROW;
    return any;
}

template <class T> WEFT_DEVICE T *rows_on(Cursor<T> c, i64 rows) {
    const u64 address = c.address + rows * c.pitch * sizeof(T);
#ifdef WEFT_AMD
    return (T *)(__attribute__((address_space(1))) T *)address; // or LLVM cannot tell that it is global memory
#else
    return (T *)address;
#endif
}

// Visits the elements of a vector that is misaligned, broken by a gap, or cut off by the last row. Only AT_ONCE of
// them are unrolled, or their addresses would take the registers of the usual path.
template <int COUNT, int AT_ONCE, class T, class Visit> WEFT_DEVICE void each_element(Cursor<T> c, i64 first_row, i32 rows, Visit visit) {
    T *at = rows_on(c, first_row);
#pragma unroll 1
    for (int i = 0; i < COUNT; i += AT_ONCE)
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++, at++) {
            visit(i + k, c.row < rows, at);
            if (++c.column == c.width) c.column = 0, c.row++, at += (i64)c.pitch - c.width;
        }
}

// A complex number is aligned only to its parts.
template <class T> WEFT_DEVICE T load_element(const T *at) {
    if constexpr (sizeof(T) == 8) return ((const u32 *)at)[0] | (u64)((const u32 *)at)[1] << 32;
    else return *at;
}
template <class T> WEFT_DEVICE void store_element(T *at, T x) {
    if constexpr (sizeof(T) == 8) ((u32 *)at)[0] = (u32)x, ((u32 *)at)[1] = (u32)(x >> 32);
    else *at = x;
}

// Drops the first element, and appends one.
template <class T, int N> WEFT_DEVICE void rotate(Vec<T, N> &v, T last) {
    Vec<T, N> next = {};
#pragma unroll
    for (int i = 0; i < N; i++) put(next, i, i + 1 < N ? get(v, i + 1) : last);
    v = next;
}

template <int N, class T, int WIDTH> WEFT_DEVICE Vec<T, N> get_piece(const Vec<T, WIDTH> &v, int i) {
    Vec<T, N> piece;
    for (int w = 0; w < piece.WORDS; w++) piece.word[w] = v.word[i * piece.BYTES / 4 + w] >> i * piece.BYTES % 4 * 8;
    return piece;
}
template <int N, class T, int WIDTH> WEFT_DEVICE void put_piece(Vec<T, WIDTH> &v, int i, Vec<T, N> piece) {
    for (int w = 0; w < piece.WORDS; w++) v.word[i * piece.BYTES / 4 + w] |= piece.word[w] << i * piece.BYTES % 4 * 8;
}

// One side's vectors lie in shared memory as they are. The other's are *placed*: a split's inputs and everyone
// else's outputs. place(row, column) gives an element's index in its group, or -1 for the padding at its end.
template <class S, class In, class Out, class Place, class Convert>
WEFT_DEVICE void shuffle_rows(u8 *shared, In in, Out out, i64 rows, i64 tile, i64 blocks, u64 pad, Place place, Convert convert) {
    typedef typename S::From From;
    typedef typename S::To To;
    constexpr int WIDTH = S::WIDTH, PIECES = WIDTH / S::PIECE, TILE_ROWS = S::ROWS * S::GROUPS, STEP = S::THREADS * WIDTH;
    constexpr int PADDING = S::ROWS * S::IN + S::GAPS * WIDTH, GROUP = PADDING + WIDTH;
    constexpr int IN_SLOTS = (S::ROWS * S::IN + STEP - 1) / STEP, OUT_SLOTS = (S::ROWS * S::OUT + STEP - 1) / STEP;
    constexpr int PLACED_SLOTS = S::KIND == SPLIT ? IN_SLOTS : OUT_SLOTS;
    u32 in_columns = S::IN, out_columns = S::OUT;
    if constexpr (S::KIND == JOIN) in_columns = out_columns = out.width;
    if constexpr (S::KIND == SPLIT) in_columns = out_columns = in.width;
    To *const staged = (To *)shared;
    const i32 own = thread_index() * WIDTH;
    const auto rows_in = [&](i64 tile) { return (i32)least<i64>(rows - tile * TILE_ROWS, TILE_ROWS); };

    Cursor<const From> from[IN_SLOTS];
    Vec<From, WIDTH> x[IN_SLOTS][S::GROUPS];
    const auto fetch_tile = [&](i64 tile) {
#pragma unroll
        for (int g = 0; g < S::GROUPS; g++)
#pragma unroll
            for (int s = 0; s < IN_SLOTS; s++) {
                x[s][g] = {}; // which frees its registers until here
                if (from[s].last_row < rows_in(tile) - g * S::ROWS && !(S::FILLS && from[s].pitch == FILL_PITCH))
                    x[s][g] = fetch<WIDTH>(rows_on(from[s], tile * TILE_ROWS + g * S::ROWS));
            }
    };
#pragma unroll
    for (int s = 0; s < IN_SLOTS; s++) from[s] = find_vector<S, const From>(in, in_columns, s);
    fetch_tile(tile);

    Cursor<To> to[OUT_SLOTS];
    i32 places[PLACED_SLOTS][PIECES];
#pragma unroll
    for (int s = 0; s < OUT_SLOTS; s++) to[s] = find_vector<S, To>(out, out_columns, s);
#pragma unroll
    for (int s = 0; s < PLACED_SLOTS; s++)
#pragma unroll
        for (int p = 0; p < PIECES; p++) {
            const u32 position = own + s * STEP + p * S::PIECE;
            const i32 at = place(position / out_columns, position % out_columns);
            places[s][p] = at < 0 ? PADDING : at;
            if (S::KIND == SCATTER && at < 0) to[s].last_row = NO_ROW;
        }
    if (S::KIND == SCATTER) barrier(); // its places came from shared memory
    if (S::KIND == GATHER && thread_index() < S::GROUPS) staged[thread_index() * GROUP + PADDING] = (To)pad;

    const auto stage = [&](i32 place, const i32 *places, int g, Vec<To, WIDTH> y) {
        if constexpr (S::KIND != SPLIT) store(staged + g * GROUP + place, y);
        else
#pragma unroll
            for (int p = 0; p < PIECES; p++) store(staged + g * GROUP + places[p], get_piece<S::PIECE>(y, p));
    };
    const auto unstage = [&](i32 place, const i32 *places, int g) {
        Vec<To, WIDTH> y = {};
        if constexpr (S::KIND == SPLIT) y = load<WIDTH>(staged + g * GROUP + place);
        else
#pragma unroll
            for (int p = 0; p < PIECES; p++) put_piece(y, p, load<S::PIECE>(staged + g * GROUP + places[p]));
        return y;
    };
    // Registers cannot be indexed.
    const auto places_of = [&](int slot, i32 *chosen) {
#pragma unroll
        for (int i = 0; i < PLACED_SLOTS * PIECES; i++)
            if (i < PIECES || i / PIECES == slot) chosen[i % PIECES] = places[i / PIECES][i % PIECES];
    };

    // The vectors that one instruction cannot move. Few threads ever get here, so these loops stay short and rolled.
    const auto stage_the_rest = [&](i64 first, i32 left) {
#pragma unroll 1
        for (int s = 0; s < IN_SLOTS; s++) {
            const Cursor<const From> c = find_vector<S, const From>(in, in_columns, s);
            i32 chosen[PIECES];
            places_of(s, chosen);
#pragma unroll 1
            for (int g = 0; c.row < left - g * S::ROWS; g++) {
                if (c.last_row < left - g * S::ROWS) continue;
                Vec<From, WIDTH> v = {};
                each_element<WIDTH, (WIDTH < 4 ? WIDTH : 4)>(c, first + g * S::ROWS, left - g * S::ROWS,
                                                             [&](int, bool exists, const From *at) { rotate(v, exists ? load_element(at) : From()); });
                stage(c.place, chosen, g, convert(v));
            }
        }
    };
    const auto store_the_rest = [&](i64 first, i32 left) {
#pragma unroll 1
        for (int s = 0; s < OUT_SLOTS; s++) {
            Cursor<To> c = find_vector<S, To>(out, out_columns, s);
            i32 chosen[PIECES];
            places_of(s, chosen);
            u32 holes = 0;
#pragma unroll
            for (int p = 0; p < PIECES; p++) holes |= (S::KIND == SCATTER && chosen[p] == PADDING) << p;
            if (holes) c.last_row = NO_ROW;
#pragma unroll 1
            for (int g = 0; c.row < left - g * S::ROWS; g++) {
                if (c.last_row < left - g * S::ROWS) continue;
                Vec<To, WIDTH> y = unstage(c.place, chosen, g);
                each_element<WIDTH, 1>(c, first + g * S::ROWS, left - g * S::ROWS, [&](int i, bool exists, To *at) {
                    if (exists && !(holes >> i & 1)) store_element(at, get(y, 0));
                    rotate(y, To());
                });
            }
        }
    };
    const bool breaks_input = any_is_broken(from), breaks_output = any_is_broken(to);

#pragma unroll 1
    for (;;) {
        const i64 first = tile * TILE_ROWS;
        const i32 left = rows_in(tile);
#pragma unroll
        for (int g = 0; g < S::GROUPS; g++)
#pragma unroll
            for (int s = 0; s < IN_SLOTS; s++) {
                const bool is_fill = S::FILLS && from[s].pitch == FILL_PITCH;
                if (from[s].last_row < left - g * S::ROWS)
                    stage(from[s].place, places[s % PLACED_SLOTS], g, is_fill ? filled<To, WIDTH>(from[s].address) : convert(x[s][g]));
            }
        if (breaks_input || left < TILE_ROWS) stage_the_rest(first, left);
        barrier();
        if (breaks_output || left < TILE_ROWS) store_the_rest(first, left);
        tile += blocks;
        const bool is_last = S::TURNS == 1 || tile * TILE_ROWS >= rows;
        if (!is_last) fetch_tile(tile); // so that its loads are in flight while this one is written
#pragma unroll
        for (int g = 0; g < S::GROUPS; g++)
#pragma unroll
            for (int s = 0; s < OUT_SLOTS; s++)
                if (to[s].last_row < left - g * S::ROWS) store(rows_on(to[s], first + g * S::ROWS), unstage(to[s].place, places[s % PLACED_SLOTS], g));
        if (is_last) break;
        barrier();
    }
}

// For a join or a split.
template <class S, class In, class Out, class Convert>
WEFT_DEVICE void shuffle_strips(u8 *shared, In in, Out out, i64 rows, i64 tile, i64 blocks, Convert convert) {
    const auto place = [&](i32 row, i32 column) {
        return S::KIND == SPLIT ? place_in<S>(out, row, column) : place_in<S>(in, row, column);
    };
    shuffle_rows<S>(shared, in, out, rows, tile, blocks, 0, place, convert);
}

// pick(column) is the column on the table's side, or -1. A scatter is a gather by the inverse of its table.
template <class S, class Pick, class Convert>
WEFT_DEVICE void shuffle_by_table(u8 *shared, Strip in, Strip out, i64 rows, i64 tile, i64 blocks, u64 pad, Pick pick, Convert convert) {
    u16 *const inverse = (u16 *)shared; // a column plus 1
    if constexpr (S::KIND == SCATTER) {
        for (i32 column = thread_index(); column < S::OUT; column += S::THREADS) inverse[column] = 0;
        barrier();
#pragma unroll 4
        for (i32 column = thread_index(); column < S::IN; column += S::THREADS)
            if (const i32 target = pick(column); target >= 0) inverse[target] = (u16)(column + 1);
        barrier();
    }
    const auto place = [&](i32 row, i32 column) {
        const i32 source = S::KIND == SCATTER ? inverse[column] - 1 : pick(column);
        return source < 0 ? -1 : row * S::IN + source;
    };
    shuffle_rows<S>(shared, in, out, rows, tile, blocks, pad, place, convert);
}
