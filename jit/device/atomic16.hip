// f32 has more than twice the precision of f16 and bf16, so adding there and rounding again gives the bits
// that one rounding would.
template <class Format> WEFT_DEVICE u16 sum_of(u16 a, u16 b) {
    float x, y;
    Format::widen(a | (u32)b << 16, x, y);
    return (u16)Format::narrow(x + y, 0);
}

template <class Format> WEFT_DEVICE void atomic_add_narrow(u16 *element, u16 bits) {
#if defined(WEFT_NVIDIA) && __CUDA_ARCH__ >= 900
    if constexpr (Format::MANTISSA == 10) asm volatile("red.global.add.noftz.f16 [%0], %1;" :: "l"(element), "h"(bits));
    else asm volatile("red.global.add.noftz.bf16 [%0], %1;" :: "l"(element), "h"(bits));
#elif defined(WEFT_NVIDIA)
    for (u16 expected = *element, seen; (seen = atomicCAS(element, expected, sum_of<Format>(expected, bits))) != expected;)
        expected = seen;
#elif defined(WEFT_AMD)
    // The narrowest exchange is of a word. Its other half, perhaps another's, is only ever replaced by itself.
    u32 offset = (u32)(u64)element & 2, shift = 8 * offset, *word = (u32 *)((u8 *)element - offset);
    u32 seen = __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT), next;
    do next = (seen & ~(0xffffu << shift)) | (u32)sum_of<Format>(seen >> shift, bits) << shift;
    while (!__hip_atomic_compare_exchange_weak(word, &seen, next, __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT));
#else
    u16 seen = __atomic_load_n(element, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(element, &seen, sum_of<Format>(seen, bits), true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
#endif
}
