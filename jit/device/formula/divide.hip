// Divides N numbers by one divisor, with the bits that N divisions would give. Given the correctly rounded
// reciprocal, a product and one correction are enough (Brisebarre, Muller and Raina, IEEE Transactions on
// Computers 53(8), 2004), as long as nothing overflows or underflows. Quotients that will be NARROWED to a type
// whose least number is above 2^-39 may underflow: they become the same zero either way.
template <bool NARROWED, int N> WEFT_DEVICE void divide_all(float (&x)[N], float divisor) {
    constexpr u32 LEAST = (127 - 60) << 23, MOST = (127 + 60) << 23;
    const float size = magnitude(divisor), inverse = 1 / size, sign = with_sign(1.0f, divisor);
    float quotients[N], errors = 0; // an overflow makes their sum NaN
    u32 least = ~0u;                // of the magnitudes, doubled and less 1, so that zeros do not count
#pragma unroll
    for (int i = 0; i < N; i++) {
        const float first = x[i] * inverse, error = fused(first, size, -x[i]);
        quotients[i] = fused(-error, inverse, first) * sign;
        errors = fused(error, 0.0f, errors);
        if (!NARROWED) least = lowest(least, reinterpret<u32>(x[i]) * 2 - 1);
    }
    if (reinterpret<u32>(size) - LEAST > MOST - LEAST || errors != errors || least < 2 * LEAST) {
#pragma unroll 1
        for (int turn = 0; turn < N; turn++) { // rotating keeps this rare path short, and in registers
            const float quotient = x[0] / divisor;
#pragma unroll
            for (int i = 0; i + 1 < N; i++) x[i] = x[i + 1];
            x[N - 1] = quotient;
        }
    } else {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = quotients[i];
    }
}
