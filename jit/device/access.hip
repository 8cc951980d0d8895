// Loads and stores of whole Vecs, each one instruction, and the shuffles between them.
template <int BYTES> struct Chunk {
#ifdef WEFT_AMD
    typedef u32 Type __attribute__((ext_vector_type(BYTES / 4)));
#else
    struct __attribute__((aligned(BYTES))) Type { u32 word[BYTES / 4]; };
#endif
};
template <> struct Chunk<4> { typedef u32 Type; };
template <> struct Chunk<2> { typedef u16 Type; };
template <> struct Chunk<1> { typedef u8 Type; };

template <int N, class T> WEFT_DEVICE Vec<T, N> load(const T *from) {
    typedef typename Chunk<sizeof(T) * N>::Type Bits;
    expect_aligned(from, sizeof(Bits));
    const Bits bits = *(const Bits *)from;
    if constexpr (sizeof(Bits) <= 4) return {{bits}};
    else return *(const Vec<T, N> *)&bits;
}

// From a buffer that the kernel does not write. NVIDIA's read-only path has to be asked for by name. That
// also keeps the load from sinking into its store's condition, where it would wait for a table's entry.
template <int N, class T> WEFT_DEVICE Vec<T, N> fetch(const T *from) {
    Vec<T, N> v;
#ifdef WEFT_NVIDIA
    if constexpr (sizeof(T) * N == 16)
        asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3]) : "l"(from));
    else if constexpr (sizeof(T) * N == 8)
        asm volatile("ld.global.nc.v2.u32 {%0, %1}, [%2];" : "=r"(v.word[0]), "=r"(v.word[1]) : "l"(from));
    else if constexpr (sizeof(T) * N == 4)
        asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(v.word[0]) : "l"(from));
    else if constexpr (sizeof(T) * N == 2)
        asm volatile("ld.global.nc.u16 %0, [%1];" : "=r"(v.word[0]) : "l"(from));
    else if constexpr (sizeof(T) * N == 1)
        asm volatile("ld.global.nc.u8 %0, [%1];" : "=r"(v.word[0]) : "l"(from));
    else
#endif
        v = load<N>(from);
    return v;
}

template <class T, int N> WEFT_DEVICE void store(T *to, Vec<T, N> v) {
    typedef typename Chunk<sizeof(T) * N>::Type Bits;
    expect_aligned(to, sizeof(Bits));
    Bits bits;
    if constexpr (sizeof(Bits) <= 4) bits = (Bits)v.word[0];
    else *(Vec<T, N> *)&bits = v;
    *(Bits *)to = bits;
}

// Every element is `bits`. A complex number's imaginary part is 0.
template <class T, int N> WEFT_DEVICE Vec<T, N> filled(u64 bits) {
    Vec<T, N> v = {};
    if constexpr (sizeof(T) == 16) v.word[0] = (u32)bits, v.word[1] = (u32)(bits >> 32);
    else for (int i = 0; i < N; i++) put(v, i, (T)bits);
    return v;
}

// A word from one byte of each of four words, or one half of each of two. Each hex digit of `which` picks one,
// the lowest first.
WEFT_DEVICE u32 bytes(u32 a, u32 b, u32 c, u32 d, u32 which) {
    return permute_bytes(permute_bytes(a, b, (which & 0x33) | 0x40), permute_bytes(c, d, which >> 8 | 0x40), 0x5410);
}
WEFT_DEVICE u32 halves(u32 a, u32 b, u32 which) {
    return permute_bytes(a, b, 0x5410 + (which & 1) * 0x22 + (which >> 4) * 0x2200);
}

// Division by way of a multiplier and a shift that the host worked out. x is not negative.
WEFT_DEVICE i32 quotient(i32 x, u32 magic, i32 shift) { return (i32)((mul_high((u32)x, magic) + (u32)x) >> shift); }
WEFT_DEVICE i64 quotient(i64 x, u64 magic, i32 shift) { return (i64)((mul_high((u64)x, magic) + (u64)x) >> shift); }
template <class T, class U> WEFT_DEVICE T floor_quotient(T x, U magic, i32 shift) {
    const T sign = x < 0 ? -1 : 0;
    return quotient(x ^ sign, magic, shift) ^ sign;
}

template <class T> WEFT_DEVICE T least(T a, T b) { return a < b ? a : b; }
template <class T> WEFT_DEVICE T most(T a, T b) { return a > b ? a : b; }

// Blocks go to a chip's dies in turn, and each die has its own L2 cache. This renumbers the tiles so that each die
// gets runs of neighbours. Longer runs would part the tiles that are neighbours on the other side, too.
template <int DIES, class I> WEFT_DEVICE I regroup(I tile, I tiles) {
    constexpr u32 RUN = 64;
    const u32 place = (u32)tile % (DIES * RUN), run = (u32)least<I>(tiles - (tile - (I)place), DIES * RUN) / DIES;
    return place < DIES * run ? tile - (I)place + (I)(place % DIES * run + place / DIES) : tile;
}

// table[i] if both are in range, else -1.
template <class T> WEFT_DEVICE T look_up(const T *table, i64 i, i64 entries, i64 limit) {
    const T entry = (u64)i < (u64)entries ? table[i] : -1;
    return entry >= 0 && entry < limit ? entry : -1;
}
