// What `add` needs for whole Vecs, of a type T that C++ has itself.
template <class T, class Bits, int N, class... More> WEFT_DEVICE Vec<Bits, N> sum_vectors(Vec<Bits, N> first, More... more) {
    Numbers<T, N> total = decode<T>(first);
#pragma unroll
    for (int i = 0; i < N; i++) ((total.at[i] += reinterpret<T>(get(more, i))), ...);
    return encode<Bits>(total);
}

// Each element is added atomically. Only floats come several at a time.
template <class T, class Bits, int N> WEFT_DEVICE void atomic_add_vector(Bits *to, Vec<Bits, N> x) {
    expect_aligned(to, sizeof(Bits) * N);
#if defined(WEFT_NVIDIA) && __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
    if constexpr (N == 4)
        asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" :: "l"(to), "f"(reinterpret<float>(x.word[0])),
                     "f"(reinterpret<float>(x.word[1])), "f"(reinterpret<float>(x.word[2])), "f"(reinterpret<float>(x.word[3])));
    else if constexpr (N == 2)
        asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" :: "l"(to), "f"(reinterpret<float>(x.word[0])),
                     "f"(reinterpret<float>(x.word[1])));
    else
#endif
#pragma unroll
        for (int i = 0; i < N; i++) atomic_add<T>(to + i, get(x, i));
}
