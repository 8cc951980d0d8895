#include "protocol/request/compute.h"

#include "protocol/base/integers.h"
#include "protocol/element/number.h"

#include <math.h>

Dtype node_storage(const Node *node) {
    static const Dtype STORAGE[] = {[TYPE_INTEGER] = DTYPE_I64,
                                    [TYPE_UNSIGNED] = DTYPE_U64,
                                    [TYPE_F32] = DTYPE_F32,
                                    [TYPE_F64] = DTYPE_F64};
    return node->type == TYPE_ELEMENT ? node->dtype : STORAGE[node->type];
}

static Bits decode(const Node *node, Bits element) {
    Dtype from = node->a->dtype;
    if (DTYPES[from].kind != KIND_COMPLEX)
        return number_cast((uint64_t)element, from, node_storage(node), false);
    int half = DTYPES[from].bits / 2;
    return element >> node->number * half & (((Bits)1 << half) - 1);
}

static Bits encode(const Node *node, Bits real, Bits imaginary) {
    Bits element = number_cast((uint64_t)real, node_storage(node->a), node->dtype, false);
    if (node->b)
        element |= (Bits)number_cast((uint64_t)imaginary, node_storage(node->b), node->dtype, false)
                   << DTYPES[node->dtype].bits / 2;
    return element;
}

static int64_t divide_down(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return (int64_t)((uint64_t)a * (uint64_t)b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static uint64_t of_integers(NodeOp op, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (op) {
    case NODE_ADD:
    case NODE_SUM_OVER: return x + y;
    case NODE_SUB: return x - y;
    case NODE_MUL: return x * y;
    case NODE_NEG: return -x;
    case NODE_ABS: return a < 0 ? -x : x;
    case NODE_MIN:
    case NODE_MIN_OVER: return (uint64_t)min64(a, b);
    case NODE_MAX:
    case NODE_MAX_OVER: return (uint64_t)max64(a, b);
    case NODE_LESS: return a < b;
    case NODE_LESS_EQUAL: return a <= b;
    case NODE_EQUAL: return a == b;
    case NODE_NOT_EQUAL: return a != b;
    case NODE_FLOOR_DIV: return (uint64_t)divide_down(a, b);
    case NODE_MOD: return b ? x - (uint64_t)divide_down(a, b) * y : 0;
    case NODE_AND: return x & y;
    case NODE_OR: return x | y;
    case NODE_XOR: return x ^ y;
    case NODE_SHIFT_LEFT: return x << (y & 63);
    default: return (uint64_t)(a >> (y & 63));
    }
}

static double power_of_two(double x, bool upward) {
    if (!isfinite(x) || x == 0)
        return fabs(x);
    int exponent;
    double fraction = frexp(fabs(x), &exponent);
    return ldexp(1, exponent - 1 + (upward && fraction > 0.5));
}

// These pass over a NaN, and take -0 to be below +0.
static double highest(double a, double b) {
    return isnan(b) || a > b || (a == b && !signbit(a)) ? a : b;
}

static double lowest(double a, double b) {
    return -highest(-a, -b);
}

// An exact operation on two f32, done in f64 and then rounded, gives what it would in f32.
static double of_reals(NodeOp op, double a, double b) {
    switch (op) {
    case NODE_ADD:
    case NODE_SUM_OVER: return a + b;
    case NODE_SUB: return a - b;
    case NODE_MUL: return a * b;
    case NODE_DIV: return a / b;
    case NODE_NEG: return -a;
    case NODE_ABS: return fabs(a);
    case NODE_MIN:
    case NODE_MIN_OVER: return lowest(a, b);
    case NODE_MAX:
    case NODE_MAX_OVER: return highest(a, b);
    case NODE_LESS: return a < b;
    case NODE_LESS_EQUAL: return a <= b;
    case NODE_EQUAL: return a == b;
    case NODE_NOT_EQUAL: return a != b;
    case NODE_FLOOR: return floor(a);
    case NODE_CEIL: return ceil(a);
    case NODE_TRUNC: return trunc(a);
    case NODE_RINT: return rint(a);
    case NODE_ROUND_AWAY: return round(a);
    case NODE_SQRT: return sqrt(a);
    case NODE_FLOOR_POW2: return power_of_two(a, false);
    case NODE_CEIL_POW2: return power_of_two(a, true);
    case NODE_EXP: return exp(a);
    case NODE_LOG: return log(a);
    case NODE_TANH: return tanh(a);
    case NODE_ERF: return erf(a);
    default: return 1 / sqrt(a);
    }
}

Bits node_compute(const Node *node, Bits a, Bits b, Bits c) {
    switch (node->op) {
    case NODE_DECODE: return decode(node, a);
    case NODE_ENCODE: return encode(node, a, b);
    case NODE_CONVERT: return number_cast((uint64_t)a, node_storage(node->a), node_storage(node), false);
    case NODE_REINTERPRET: return a;
    case NODE_WHERE: return a ? b : c;
    default: break;
    }
    if (node->a->type == TYPE_INTEGER)
        return of_integers(node->op, (int64_t)a, (int64_t)b);
    Dtype real = node_storage(node->a);
    double result = of_reals(node->op, number_decode((uint64_t)a, real), number_decode((uint64_t)b, real));
    return number_encode_float(result, node_storage(node));
}

Bits node_empty_reduction(const Node *node) {
    if (node->op == NODE_SUM_OVER)
        return 0;
    return number_encode_float(node->op == NODE_MAX_OVER ? -INFINITY : INFINITY, node_storage(node));
}

bool node_is_approximate(const Node *node) {
    return (node->op >= NODE_EXP && node->op <= NODE_RSQRT) ||
           (node->op == NODE_SUM_OVER && node_is_real(node));
}
