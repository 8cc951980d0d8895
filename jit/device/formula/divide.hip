// N divisions with one branch, by one divisor or by N, with the bits that `/` gives. Given the reciprocal, a
// product and one correction are enough (Brisebarre, Muller and Raina, IEEE Transactions on Computers 53(8),
// 2004), as long as nothing overflows or underflows.
#ifdef WEFT_NVIDIA
WEFT_DEVICE float inverse_of(float x) { // as the compiler's own division begins
    float guess;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(x));
    return fused(guess, fused(-x, guess, 1), guess);
}
enum { INVERSE_IS_CHEAP = true };
#else
WEFT_DEVICE float inverse_of(float x) { return 1 / x; }
enum { INVERSE_IS_CHEAP = false };
#endif

// The loop of divide_all(), for chips that multiply two numbers in one instruction. It gives the errors.
#if defined(WEFT_AMD) && defined(__GFX9__) && __clang_major__ >= 17
enum { PAIRS_ARE_CHEAP = true };
template <int N> WEFT_DEVICE float divide_pairs(const float *x, float divisor, float inverse, float *quotients) {
    typedef float Pair __attribute__((ext_vector_type(2)));
    Pair errors = 0;
#pragma unroll
    for (int i = 0; i < N; i += 2) {
        const Pair both = {x[i], x[i + 1]}, first = both * inverse;
        const Pair error = __builtin_elementwise_fma(first, (Pair)magnitude(divisor), -both);
        const Pair quotient = __builtin_elementwise_fma(-error, (Pair)inverse, first) * with_sign(1.0f, divisor);
        quotients[i] = quotient[0], quotients[i + 1] = quotient[1];
        errors = __builtin_elementwise_fma(error, (Pair)0, errors);
    }
    return errors[0] + errors[1];
}
#else
enum { PAIRS_ARE_CHEAP = false };
template <int N> WEFT_DEVICE float divide_pairs(const float *, float, float, float *) { return 0; }
#endif

// Rotating keeps this rare path short, and in registers.
template <int N, int M> WEFT_DEVICE void divide_slowly(float (&x)[N], float (&divisors)[M]) {
#pragma unroll 1
    for (int turn = 0; turn < N; turn++) {
        const float quotient = x[0] / divisors[0];
#pragma unroll
        for (int i = 1; i < N; i++) x[i - 1] = x[i], divisors[(i - 1) % M] = divisors[i % M];
        x[N - 1] = quotient;
    }
}

// Quotients that will be NARROWED to a type with no number below 2^-39 may underflow: either way they become
// the same zero. Divisors that are expected to be POSITIVE need no care for their sign, and a negative one is slow.
template <bool NARROWED, bool POSITIVE, int N, int M> WEFT_DEVICE void divide_all(float (&x)[N], float (&divisors)[M]) {
    if constexpr (M > 1 && !INVERSE_IS_CHEAP) {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] /= divisors[i];
    } else {
        float quotients[N], sizes[M], inverses[M];
        float errors = 0;                  // an overflow makes it NaN
        u32 least = ~0u, most_divisor = 0; // as bits. Dividends are doubled and less 1, so that zeros do not count
#pragma unroll
        for (int i = 0; i < M; i++) {
            sizes[i] = POSITIVE ? divisors[i] : magnitude(divisors[i]), inverses[i] = inverse_of(sizes[i]);
            most_divisor = highest(most_divisor, reinterpret<u32>(sizes[i]));
            if (NARROWED) least = lowest(least, reinterpret<u32>(sizes[i]) * 2);
        }
        constexpr int PAIRED = M == 1 && NARROWED ? N / 2 * 2 * PAIRS_ARE_CHEAP : 0;
        if constexpr (PAIRED > 0) errors = divide_pairs<PAIRED>(x, divisors[0], inverses[0], quotients);
#pragma unroll
        for (int i = PAIRED; i < N; i++) { // with a positive divisor, a zero keeps its sign
            const float first = x[i] * inverses[i % M], error = fused(first, sizes[i % M], -x[i]);
            const float quotient = fused(-error, inverses[i % M], first);
            if constexpr (POSITIVE) quotients[i] = quotient;
            else quotients[i] = M == 1 ? quotient * with_sign(1.0f, divisors[0]) : flip_if_negative(quotient, divisors[i % M]);
            errors = fused(error, 0.0f, errors);
            if (!NARROWED) least = lowest(least, reinterpret<u32>(x[i]) * 2 - 1);
        }
        if (most_divisor > (127 + 60) << 23 || errors != errors || least < (127 - 60) << 24) {
            divide_slowly(x, divisors);
        } else {
#pragma unroll
            for (int i = 0; i < N; i++) x[i] = quotients[i];
        }
    }
}
