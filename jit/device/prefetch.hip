// Starts to bring an element's sector into the second-level cache, and does not wait.
template <class T> WEFT_DEVICE void prefetch(const T *element) {
#ifdef WEFT_NVIDIA
    asm volatile("prefetch.global.L2 [%0];" :: "l"(element));
#else
    expect_aligned(element, 1);
#endif
}
