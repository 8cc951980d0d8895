// What `add` needs for whole Vecs of f16 or bf16. Terms are summed in f32 and rounded once.
template <class Format, int N, class... More> WEFT_DEVICE Vec<u16, N> sum_vectors_narrow(Vec<u16, N> first, More... more) {
    Numbers<float, N> total = widen<Format>(first);
    const Numbers<float, N> terms[] = {widen<Format>(more)...};
#pragma unroll
    for (int i = 0; i < N * (int)sizeof...(more); i++) total.at[i % N] += terms[i / N].at[i % N];
    return narrow<Format, u16>(total);
}

template <class Format> WEFT_DEVICE u32 sum_of_pairs(u32 a, u32 b) {
    return sum_vectors_narrow<Format>(Vec<u16, 2>{{a}}, Vec<u16, 2>{{b}}).word[0];
}

template <class Format> WEFT_DEVICE void atomic_add_pair(u32 *word, u32 pair) {
#if defined(WEFT_NVIDIA)
    if constexpr (Format::MANTISSA == 10) asm volatile("red.global.add.noftz.f16x2 [%0], %1;" :: "l"(word), "r"(pair));
#if __CUDA_ARCH__ >= 900
    else asm volatile("red.global.add.noftz.bf16x2 [%0], %1;" :: "l"(word), "r"(pair));
#else
    else
        for (u32 expected = *word, seen; (seen = atomicCAS(word, expected, sum_of_pairs<Format>(expected, pair))) != expected;)
            expected = seen;
#endif
#elif defined(WEFT_AMD)
    // The chip's own packed addition would silently do nothing to fine-grained memory.
    u32 seen = __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    while (!__hip_atomic_compare_exchange_weak(word, &seen, sum_of_pairs<Format>(seen, pair), __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                               __HIP_MEMORY_SCOPE_AGENT)) {}
#else
    u32 seen = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(word, &seen, sum_of_pairs<Format>(seen, pair), true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
#endif
}

// Each element is added atomically.
template <class Format, int N> WEFT_DEVICE void atomic_add_vector_narrow(u16 *to, Vec<u16, N> x) {
    expect_aligned(to, 2 * N);
#if defined(WEFT_NVIDIA) && __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
    if constexpr (N == 8 && Format::MANTISSA == 10)
        asm volatile("red.global.add.noftz.v4.f16x2 [%0], {%1, %2, %3, %4};"
                     :: "l"(to), "r"(x.word[0]), "r"(x.word[1]), "r"(x.word[2]), "r"(x.word[3]));
    else if constexpr (N == 8)
        asm volatile("red.global.add.noftz.v4.bf16x2 [%0], {%1, %2, %3, %4};"
                     :: "l"(to), "r"(x.word[0]), "r"(x.word[1]), "r"(x.word[2]), "r"(x.word[3]));
    else if constexpr (N == 4 && Format::MANTISSA == 10)
        asm volatile("red.global.add.noftz.v2.f16x2 [%0], {%1, %2};" :: "l"(to), "r"(x.word[0]), "r"(x.word[1]));
    else if constexpr (N == 4)
        asm volatile("red.global.add.noftz.v2.bf16x2 [%0], {%1, %2};" :: "l"(to), "r"(x.word[0]), "r"(x.word[1]));
    else
#endif
    if constexpr (N == 1) atomic_add_narrow<Format>(to, get(x, 0));
    else
#pragma unroll
        for (int i = 0; i < N / 2; i++) atomic_add_pair<Format>((u32 *)to + i, x.word[i]);
}
