// Reductions within teams: runs of `size` neighbouring threads, a power of two that the launch chooses.

template <class Op, int BIT, class T, int N> WEFT_DEVICE void reduce_team_lanes(T (&x)[N], i32 thread, i32 size) {
    if constexpr (BIT < WAVE) {
        if (BIT >= size) return;
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = reduce_lanes<Op, BIT>(x[i], thread);
        reduce_team_lanes<Op, 2 * BIT>(x, thread, size);
    }
}

// Combines each x[i] over a team. All its threads get the same bits.
template <class Op, int THREADS, class T, int N> WEFT_DEVICE void reduce_team(T (&x)[N], i32 thread, i32 size, void *shared) {
    reduce_team_lanes<Op, 1>(x, thread, size);
    if (size <= WAVE) return;
    T (*partial)[N] = (T (*)[N])shared;
    if (!(thread & (WAVE - 1))) {
#pragma unroll
        for (int i = 0; i < N; i++) partial[(u32)thread / WAVE][i] = x[i];
    }
    barrier();
    partial += (u32)(thread & -size) / WAVE;
#pragma unroll
    for (int i = 0; i < N; i++) x[i] = partial[0][i];
#pragma unroll 1
    for (i32 wave = 1; wave * WAVE < size; wave++) {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = Op::of(x[i], partial[wave][i]);
    }
}
