// A gather or a scatter of columns, in rows that are too long for shared memory. A block keeps the places and the
// values of one *part* of the output's columns in registers, and passes the whole input row through shared memory a
// *chunk* at a time. The blocks of a row's other parts run beside it, so they find that row in the cache.
//
// In the shape S, ROWS is the vectors that a thread writes in a part, and GROUPS those that it reads in a chunk.
// Both rows, and their pitches, are whole vectors.
template <int N, class T> WEFT_DEVICE Vec<T, N> fetch_anywhere(const T *at, bool is_aligned) {
    if (is_aligned) return fetch<N>(at);
    Vec<T, N> v = {};
#pragma unroll
    for (int i = 0; i < N; i++) put(v, i, load_element(at + i));
    return v;
}

template <class S, class Pick, class Convert>
WEFT_DEVICE void shuffle_long_rows(u8 *shared, const typename S::From *in, i64 in_pitch, typename S::To *out, i64 out_pitch,
                                   i64 rows, i64 block, i64 blocks, u64 pad, Pick pick, Convert convert) {
    typedef typename S::To To;
    constexpr int WIDTH = S::WIDTH, STEP = S::THREADS * WIDTH, SLOTS = S::ROWS, PART = SLOTS * STEP, CHUNK = S::GROUPS * STEP;
    constexpr int PARTS = (S::OUT + PART - 1) / PART;
    const i32 own = thread_index() * WIDTH, first = (i32)(block % PARTS) * PART;
    const bool reads_vectors = (u64)in % (WIDTH * sizeof *in) == 0, writes_vectors = (u64)out % (WIDTH * sizeof *out) == 0;

    u16 *const inverse = (u16 *)shared; // a column plus 1
    if constexpr (S::KIND == SCATTER) {
        for (i32 column = thread_index(); column < PART; column += S::THREADS) inverse[column] = 0;
        barrier();
#pragma unroll 4
        for (i32 column = thread_index(); column < S::IN; column += S::THREADS)
            if (const u32 target = pick(column) - first; target < PART) inverse[target] = (u16)(column + 1);
        barrier();
    }
    i32 sources[SLOTS * WIDTH];
    u32 holes = 0;
#pragma unroll
    for (int i = 0; i < SLOTS * WIDTH; i++) {
        const i32 column = i / WIDTH * STEP + own + i % WIDTH;
        sources[i] = S::KIND == SCATTER ? inverse[column] - 1 : first + column < S::OUT ? pick(first + column) : -1;
        holes |= (u32)(sources[i] < 0) << i;
    }

    Vec<typename S::From, WIDTH> x[S::GROUPS];
    const auto fetch_chunk = [&](i64 row, i32 begin) {
#pragma unroll
        for (int g = 0; g < S::GROUPS; g++) {
            x[g] = {};
            if (row < rows && begin + g * STEP + own < S::IN)
                x[g] = fetch_anywhere<WIDTH>(in + row * in_pitch + (begin + g * STEP + own), reads_vectors);
        }
    };
    To *const staged = (To *)shared;
    fetch_chunk(block / PARTS, 0);
#pragma unroll 1
    for (i64 row = block / PARTS; row < rows; row += blocks / PARTS) {
        Vec<To, WIDTH> y[SLOTS] = {};
#pragma unroll 1
        for (i32 begin = 0; begin < S::IN; begin += CHUNK) {
            barrier();
#pragma unroll
            for (int g = 0; g < S::GROUPS; g++) store(staged + g * STEP + own, convert(x[g]));
            barrier();
            const bool is_last = begin + CHUNK >= S::IN;
            fetch_chunk(is_last ? row + blocks / PARTS : row, is_last ? 0 : begin + CHUNK);
#pragma unroll
            for (int i = 0; i < SLOTS * WIDTH; i++)
                if (const u32 at = sources[i] - begin; at < CHUNK) put(y[i / WIDTH], i % WIDTH, staged[at]);
        }
#pragma unroll
        for (int s = 0; s < SLOTS; s++) {
            if (first + s * STEP + own >= S::OUT) break;
            To *const to = out + row * out_pitch + (first + s * STEP + own);
            const u32 own_holes = holes >> s * WIDTH & ((1u << WIDTH) - 1);
            if (writes_vectors && !own_holes) store(to, y[s]);
            else
#pragma unroll 1
                for (int i = 0; i < WIDTH; i++, rotate(y[s], To()))
                    if (S::KIND == GATHER || !(own_holes >> i & 1)) store_element(to + i, own_holes >> i & 1 ? (To)pad : get(y[s], 0));
        }
    }
}
