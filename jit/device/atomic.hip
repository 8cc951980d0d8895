// Atomic among all the threads of a device, and in no order.
template <class T, class Bits> WEFT_DEVICE void atomic_add(Bits *element, Bits bits) {
#if defined(WEFT_NVIDIA)
    atomicAdd((T *)element, reinterpret<T>(bits));
#elif defined(WEFT_AMD)
    // LLVM loops where the chip's own float addition would silently do nothing to fine-grained memory.
    WEFT_ANY_MEMORY { __hip_atomic_fetch_add((T *)element, reinterpret<T>(bits), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }
#else
    Bits seen = __atomic_load_n(element, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(element, &seen, reinterpret<Bits>(reinterpret<T>(seen) + reinterpret<T>(bits)),
                                        true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
#endif
}
