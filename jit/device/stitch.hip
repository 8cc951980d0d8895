// Writes rows of odd length one after another, as aligned vectors. Each row may begin anywhere in the source. A
// vector is cut from the two aligned ones that hold it, and stitched from two rows where one ends inside it.

// N elements that begin `lead` elements into `low`.
template <class T, int N> struct Window {
    Vec<T, N> low, high;
    i32 lead;
};

// Of the elements from `at` on, only [begin, end) are needed.
template <int N, class T, class I> WEFT_DEVICE Window<T, N> fetch_window(const T *buffer, I extent, I at, i32 begin, i32 end) {
    Window<T, N> w = {{}, {}, (skew<N>(buffer) + (i32)(at & (N - 1))) % N};
    const I low = at - w.lead;
    if (low < 0 || low + 2 * N > extent) return {load_clipped<N>(buffer, at, extent), {}, 0};
    if (w.lead + begin < N) w.low = fetch<N>(buffer + low);
    if (w.lead + end > N) w.high = fetch<N>(buffer + low + N);
    return w;
}

// Moves each word JUMP places down if `bytes` says so, and then half as far, and so on.
template <int JUMP, int COUNT> WEFT_DEVICE void drop_words(u32 (&word)[COUNT], u32 bytes) {
    if constexpr (JUMP >= 1) {
#pragma unroll
        for (int i = 0; i < COUNT / 2 + JUMP; i++) {
            const u32 near = word[i], far = word[i + JUMP];
            word[i] = bytes & 4 * JUMP ? far : near;
        }
        drop_words<JUMP / 2>(word, bytes);
    }
}

template <class T, int N> WEFT_DEVICE Vec<T, N> cut(Window<T, N> w) {
    constexpr int WORDS = Vec<T, N>::WORDS;
    const u32 bytes = w.lead * sizeof(T);
    u32 word[2 * WORDS];
#pragma unroll
    for (int i = 0; i < WORDS; i++) word[i] = w.low.word[i], word[WORDS + i] = w.high.word[i];
    drop_words<WORDS / 2>(word, bytes);
    Vec<T, N> v;
#pragma unroll
    for (int i = 0; i < WORDS; i++) v.word[i] = (u32)((word[i] | (u64)word[i + 1] << 32) >> bytes % 4 * 8);
    return v;
}

// The first `count` elements of a, and then the rest of b.
template <class T, int N> WEFT_DEVICE Vec<T, N> stitch(Vec<T, N> a, Vec<T, N> b, i32 count) {
#pragma unroll
    for (int i = 0; i < a.WORDS; i++) {
        const u32 of_b = (u32)(~0ull << 8 * least(most(count * (i32)sizeof(T) - 4 * i, 0), 4));
        a.word[i] = (a.word[i] & ~of_b) | (b.word[i] & of_b);
    }
    return a;
}

// Beside stores of single elements to the same address, NVIDIA's compiler splits a plain one into words.
template <class T, int N> WEFT_DEVICE void store_whole(T *to, Vec<T, N> v) {
#ifdef WEFT_NVIDIA
    if constexpr (sizeof(T) * N == 16)
        asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" :: "l"(to), "r"(v.word[0]), "r"(v.word[1]), "r"(v.word[2]), "r"(v.word[3]));
    else if constexpr (sizeof(T) * N == 8)
        asm volatile("st.global.v2.u32 [%0], {%1, %2};" :: "l"(to), "r"(v.word[0]), "r"(v.word[1]));
    else
#endif
        store(to, v);
}

// start(row) is where a row begins in the source, or -1 if it is padding. COLUMNS is at least WIDTH, and the
// last three numbers divide by it. I is a type that holds every offset.
template <class I, int COLUMNS, int WIDTH, int STEPS, int THREADS, u64 MAGIC64, u32 MAGIC32, int SHIFT, class From, class To, class Start, class Convert>
WEFT_DEVICE void stitch_rows(const From *in, I extent, To *out, I rows, I tile, u64 pad, Start start, Convert convert) {
    const I first = tile * (STEPS * THREADS * WIDTH) - skew<WIDTH>(out);
    const I first_row = (sizeof(I) == 4 ? quotient((i32)first + COLUMNS, MAGIC32, SHIFT) : (I)quotient((i64)first + COLUMNS, MAGIC64, SHIFT)) - 1;
    I starts[STEPS][2];
    i32 columns[STEPS];
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        const i32 at = (i32)(first - first_row * COLUMNS) + (step * THREADS + thread_index()) * WIDTH, later = quotient(at, MAGIC32, SHIFT);
        const I row = first_row + later;
        columns[step] = at - later * COLUMNS;
        starts[step][0] = row >= 0 && row < rows ? start(row) : -1;
        starts[step][1] = columns[step] + WIDTH > COLUMNS && row + 1 < rows ? start(row + 1) : -1;
    }
    Window<From, WIDTH> windows[STEPS][2] = {};
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        const i32 own = least(COLUMNS - columns[step], WIDTH);
        if (starts[step][0] >= 0) windows[step][0] = fetch_window<WIDTH>(in, extent, starts[step][0] + columns[step], 0, own);
        if (starts[step][1] >= 0) windows[step][1] = fetch_window<WIDTH>(in, extent, starts[step][1] - own, own, WIDTH);
    }
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        const i32 own = least(COLUMNS - columns[step], WIDTH);
        const I at = first + (step * THREADS + thread_index()) * WIDTH;
        Vec<To, WIDTH> y = convert(stitch(cut(windows[step][0]), cut(windows[step][1]), own));
        if (starts[step][0] < 0) y = stitch(filled<To, WIDTH>(pad), y, own);
        if (starts[step][1] < 0 && own < WIDTH) y = stitch(y, filled<To, WIDTH>(pad), own);
        if (at >= 0 && at + WIDTH <= rows * COLUMNS) store_whole(out + at, y);
        else
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                if (at + i >= 0 && at + i < rows * COLUMNS) out[at + i] = get(y, i);
    }
}
