// Float to integer: the nearest end of the range outside it, and 0 for NaN.
enum Rounding { TRUNC, NEAREST };

#ifdef WEFT_NVIDIA
WEFT_DEVICE float nearest(float x) { return rintf(x); }
WEFT_DEVICE double nearest(double x) { return rint(x); }
#else
WEFT_DEVICE float nearest(float x) { return __builtin_rintf(x); }
WEFT_DEVICE double nearest(double x) { return __builtin_rint(x); }
#endif

template <class To, Rounding ROUNDING, class Real> WEFT_DEVICE To saturate_one(Real x) {
    constexpr bool SIGNED = (To)-1 < 0;
    constexpr To HIGH = (To)(~0ull >> (64 - 8 * sizeof(To) + SIGNED)), LOW = (To)~HIGH;
#ifdef WEFT_NVIDIA
    // At these widths the instruction does it all; at 64 bits it does not give 0 for NaN.
    if constexpr (sizeof(Real) == 4 && sizeof(To) <= 4) {
        if constexpr (SIGNED) return max(min(ROUNDING == NEAREST ? __float2int_rn(x) : __float2int_rz(x), HIGH), LOW);
        else return min(ROUNDING == NEAREST ? __float2uint_rn(x) : __float2uint_rz(x), (u32)HIGH);
    }
#endif
    if (ROUNDING == NEAREST) x = nearest(x);
#ifdef WEFT_AMD
    if constexpr (sizeof(Real) == 4 && sizeof(To) <= 2) return (To)__builtin_amdgcn_fmed3f(x == x ? x : 0, LOW, HIGH);
#endif
    bool above = x >= (Real)HIGH; // exact, or rounded up to the first number past the range
    Real inside = x < (Real)HIGH ? x : 0;
    To whole = (To)(inside > (Real)LOW ? inside : (Real)LOW);
    return above ? HIGH : whole;
}

template <class To, Rounding ROUNDING, class Real, int N> WEFT_DEVICE Numbers<To, N> saturate(const Numbers<Real, N> &x) {
    Numbers<To, N> y;
#pragma unroll
    for (int i = 0; i < N; i++) y.at[i] = saturate_one<To, ROUNDING>(x.at[i]);
    return y;
}
