// Atomic `max=` and `min=`. Most terms change nothing, and for those one load is all that it takes.
template <class Bits> WEFT_DEVICE bool replace_if_equal(Bits *element, Bits &seen, Bits next) {
#if defined(WEFT_NVIDIA)
    const Bits expected = seen;
    return (seen = atomicCAS(element, expected, next)) == expected;
#elif defined(WEFT_AMD)
    WEFT_ANY_MEMORY {
        return __hip_atomic_compare_exchange_weak(element, &seen, next, __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    }
#else
    return __atomic_compare_exchange_n(element, &seen, next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
#endif
}

template <class Op, class T, class Bits> WEFT_DEVICE void atomic_extreme(Bits *element, Bits bits) {
    const T term = reinterpret<T>(bits);
#ifdef WEFT_AMD // where a volatile load goes by generic address
    Bits seen = __hip_atomic_load(element, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT), next;
#else
    Bits seen = *(volatile Bits *)element, next;
#endif
    do next = reinterpret<Bits>(Op::of(reinterpret<T>(seen), term));
    while (term == term && next != seen && !replace_if_equal(element, seen, next));
}
