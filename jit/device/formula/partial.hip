// Parts of vectors, and parts of bytes.

// Changes the BITS bits from `shift` on. Other threads may be changing the rest of the word.
template <int BITS> WEFT_DEVICE void store_bits(u8 *byte, i32 shift, u32 bits) {
#ifdef WEFT_HOST
    __atomic_fetch_and(byte, ~(((1u << BITS) - 1) << shift), __ATOMIC_RELAXED);
    __atomic_fetch_or(byte, bits << shift, __ATOMIC_RELAXED);
#else
    const u32 skew = (u32)(u64)byte & 3, ones = bits << (shift + 8 * skew), kept = ~(((1u << BITS) - 1) << (shift + 8 * skew));
    u32 *word = (u32 *)(byte - skew);
#ifdef WEFT_NVIDIA
    atomicAnd(word, kept), atomicOr(word, ones);
#else
    WEFT_ANY_MEMORY {
        WEFT_ANY_MEMORY {
            __hip_atomic_fetch_and(word, kept, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
            __hip_atomic_fetch_or(word, ones, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
        }
    }
#endif
#endif
}

// The elements of BITS bits that `mask` names, one by one. A T holds one of them, or several if they are packed.
template <int BITS, int N, class T> WEFT_DEVICE Vec<T, N> load_some(const T *from, u32 mask) {
    u64 low = 0, high = 0;
#pragma unroll 1
    for (u32 at = 0; mask; mask >>= 1, at += BITS) {
        u64 element = mask & 1 ? from[at / (8 * sizeof(T))] : 0;
        if constexpr (BITS < 8) element = element >> at % 8 & ((1u << BITS) - 1);
        low |= at < 64 ? element << at % 64 : 0, high |= at < 64 ? 0 : element << at % 64;
    }
    const u32 words[] = {(u32)low, (u32)(low >> 32), (u32)high, (u32)(high >> 32)};
    Vec<T, N> v;
#pragma unroll
    for (int i = 0; i < v.WORDS; i++) v.word[i] = words[i];
    return v;
}

template <int BITS, class T, int N> WEFT_DEVICE void store_some(T *to, Vec<T, N> v, u32 mask) {
    u64 halves[2] = {};
#pragma unroll
    for (int i = 0; i < v.WORDS; i++) halves[i / 2] |= (u64)v.word[i] << i % 2 * 32;
    const u64 low = halves[0], high = halves[1];
#pragma unroll 1
    for (u32 at = 0; mask; mask >>= 1, at += BITS) {
        const u64 element = (at < 64 ? low : high) >> at % 64;
        if (!(mask & 1)) continue;
        if constexpr (BITS < 8) store_bits<BITS>(to + at / 8, at % 8, (u32)element & ((1u << BITS) - 1));
        else to[at / BITS] = (T)element;
    }
}
