
// Each view also has a coordinate, which a loop can move with no division. For a view called src:
//
//     weft_src_view view = weft_src_prepare(v0, ..., tables...);    once; best on the host, as a kernel's argument
//     weft_src_coordinate at = weft_src_at(&view, i0, ...);         an index within the view's shape
//     weft_src_step step = weft_src_step_by(&view, d0, ...);        of either sign, for any coordinate
//     weft_src_move(&view, &at, &step);                             then use at.valid and at.offset
//
// A coordinate may leave the shape and come back. While it is outside, those two fields mean nothing.
#ifndef WEFT_COORDINATE_HELPERS
#define WEFT_COORDINATE_HELPERS
typedef unsigned weft_u32;
typedef unsigned long long weft_u64;

// x / d is (the high half of x * magic, plus x) >> shift.
typedef struct { weft_u64 magic64; weft_u32 magic32; int shift; } weft_divisor;

WEFT_INDEX_FUNCTION weft_divisor weft_divisor_of(weft_u64 d) {
    weft_divisor by = {0, 0, 0};
    while (by.shift < 63 && (1ull << by.shift) < d) by.shift++;
    weft_u64 rest = (1ull << by.shift) - d;
    for (int bit = 0; bit < 64; bit++) { // rest * 2^64 / d, by long division
        rest *= 2;
        by.magic64 = by.magic64 * 2 + (rest >= d);
        rest -= rest >= d ? d : 0;
    }
    by.magic32 = (weft_u32)(by.magic64 >> 32) + 1;
    by.magic64++;
    return by;
}

// These take x below 2^31 and 2^63.
WEFT_INDEX_FUNCTION weft_u32 weft_quotient32(weft_u32 x, const weft_divisor *by) {
    return ((weft_u32)((weft_u64)x * by->magic32 >> 32) + x) >> by->shift;
}
WEFT_INDEX_FUNCTION weft_u64 weft_quotient64(weft_u64 x, const weft_divisor *by) {
    const weft_u64 x0 = (weft_u32)x, x1 = x >> 32, m0 = (weft_u32)by->magic64, m1 = by->magic64 >> 32;
    const weft_u64 middle = x1 * m0 + (x0 * m0 >> 32);
    return (x1 * m1 + (middle >> 32) + ((x0 * m1 + (weft_u32)middle) >> 32) + x) >> by->shift;
}
#endif
