// The exact operations of formulas. Each gives the same bits on every target.
#ifdef WEFT_NVIDIA
#define WEFT_MATH(name) name
#else
#define WEFT_MATH(name) __builtin_##name
#endif
#define WEFT_OF_A_REAL(own, name) \
    WEFT_DEVICE float own(float x) { return WEFT_MATH(name##f)(x); } \
    WEFT_DEVICE double own(double x) { return WEFT_MATH(name)(x); }
WEFT_OF_A_REAL(magnitude, fabs)
WEFT_OF_A_REAL(round_down, floor)
WEFT_OF_A_REAL(round_up, ceil)
WEFT_OF_A_REAL(round_to_zero, trunc)
WEFT_OF_A_REAL(round_to_even, rint)
WEFT_DEVICE float with_sign(float x, float sign) { return WEFT_MATH(copysignf)(x, sign); }
WEFT_DEVICE double with_sign(double x, double sign) { return WEFT_MATH(copysign)(x, sign); }
WEFT_DEVICE float flip_if_negative(float x, float sign) {
    return reinterpret<float>(reinterpret<u32>(x) ^ (reinterpret<u32>(sign) & 0x80000000));
}
WEFT_DEVICE float fused(float a, float b, float c) { return WEFT_MATH(fmaf)(a, b, c); }

// Truncating this rounds x with ties away from zero. A whole half would carry the number just below 0.5 over.
WEFT_DEVICE float plus_half(float x) { return x + with_sign(0.49999997f, x); }
WEFT_DEVICE double plus_half(double x) { return x + with_sign(0.49999999999999994, x); }

// These pass over a NaN, and take -0 to be below +0, as both vendors' instructions do.
template <class T> WEFT_DEVICE T highest(T a, T b) {
    if constexpr ((T)0.5 == 0) return a > b ? a : b;
    else return b != b || a > b ? a : a == 0 && b == 0 ? a + b : b;
}
template <class T> WEFT_DEVICE T lowest(T a, T b) {
    if constexpr ((T)0.5 == 0) return a < b ? a : b;
    else return -highest(-a, -b);
}
#if defined(WEFT_NVIDIA)
WEFT_DEVICE float highest(float a, float b) { return fmaxf(a, b); }
WEFT_DEVICE float lowest(float a, float b) { return fminf(a, b); }
#elif defined(WEFT_AMD)
// A signalling NaN has to be made quiet first. LLVM 22's fmaximum_num() forgets to where it joins three numbers.
WEFT_DEVICE float highest(float a, float b) { return __builtin_fmaxf(__builtin_canonicalizef(a), __builtin_canonicalizef(b)); }
WEFT_DEVICE float lowest(float a, float b) { return __builtin_fminf(__builtin_canonicalizef(a), __builtin_canonicalizef(b)); }
#endif

template <bool UP, class Real, class Bits, int MANTISSA> WEFT_DEVICE Real power_of_two(Real x) {
    constexpr Bits FRACTION = ((Bits)1 << MANTISSA) - 1;
    const Real size = magnitude(x), lift = (Real)(FRACTION + 1);
    const bool is_subnormal = reinterpret<Bits>(size) <= FRACTION;
    const Bits bits = reinterpret<Bits>(is_subnormal ? size * lift : size);
    const Real power = reinterpret<Real>((bits + (UP ? FRACTION : 0)) & ~FRACTION);
    return x != x ? size : is_subnormal ? power * (1 / lift) : power;
}
template <bool UP> WEFT_DEVICE float power_of_two(float x) { return power_of_two<UP, float, u32, 23>(x); }
template <bool UP> WEFT_DEVICE double power_of_two(double x) { return power_of_two<UP, double, u64, 52>(x); }

#if defined(WEFT_AMD) && __clang_major__ < 18
// These compilers use the bare instruction, which is not correctly rounded. This is Goldschmidt's iteration.
WEFT_DEVICE double square_root(double x) {
    const bool is_tiny = x < 0x1p-700;
    const double y = is_tiny ? x * 0x1p256 : x, guess = __builtin_amdgcn_rsq(y);
    double root = y * guess, half = guess / 2, error = __builtin_fma(-half, root, 0.5);
    root = __builtin_fma(root, error, root), half = __builtin_fma(half, error, half);
    for (int i = 0; i < 2; i++) root = __builtin_fma(__builtin_fma(-root, root, y), half, root);
    return x == 0 || x == __builtin_inf() ? x : is_tiny ? root * 0x1p-128 : root;
}
WEFT_DEVICE float square_root(float x) { return (float)square_root((double)x); }
#else
WEFT_OF_A_REAL(square_root, sqrt)
#endif

template <class T> WEFT_DEVICE T absolute(T a) { return a < 0 ? (T)-(u64)a : a; }

// As Python's // and %, but 0 for a divisor of 0.
template <class T> WEFT_DEVICE T floor_divide(T a, T b) {
    if (b == 0 || b == -1) return (T)((u64)a * (u64)b);
    const T q = a / b;
    return q - (q * b != a && (a < 0) != (b < 0));
}
template <class T> WEFT_DEVICE T floor_remainder(T a, T b) { return b ? (T)((u64)a - (u64)floor_divide(a, b) * (u64)b) : 0; }

// One of a pair of narrow floats. The compiler converts the pair once for both.
template <class Format, int WHICH> WEFT_DEVICE float widen_one(u32 pair) {
    float x[2];
    Format::widen(pair, x[0], x[1]);
    return x[WHICH];
}

// Entry i of a buffer's list of parts. Saying that it points to global memory saves finding that out at each access.
WEFT_DEVICE u8 *part_address(const void *parts, i64 i) {
#if defined(WEFT_NVIDIA)
    return (u8 *)__cvta_global_to_generic(((const u64 *)parts)[i]);
#elif defined(WEFT_AMD)
    return (u8 *)(__attribute__((address_space(1))) u8 *)((const u64 *)parts)[i];
#else
    return ((u8 *const *)parts)[i];
#endif
}

// The compiler may not move a load below this, as it might where the store that overwrites it has another type.
WEFT_DEVICE void keep_order() { asm volatile("" ::: "memory"); }
