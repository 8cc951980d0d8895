// From global memory to shared, without waiting and without a register, where the chip can. What a thread has
// staged is there once it has called await_staging().
template <int N, class T> WEFT_DEVICE void stage(T *to, const T *from) {
#if defined(WEFT_NVIDIA) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"((u32)__cvta_generic_to_shared(to)), "l"(from) : "memory");
#else
    store(to, load<N>(from));
#endif
}

WEFT_DEVICE void await_staging() {
#if defined(WEFT_NVIDIA) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}
