// B = alpha * permute(A) + beta * B. Both tensors are restated along B's modes, which leaves the permutation
// in A's strides. The request is then a copy where one will do, and else a formula.
#include "client/kernel.h"
#include "client/status.h"
#include "protocol/base/integers.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    ORDERS = WEFT_ROW_MAJOR | WEFT_COLUMN_MAJOR,
    KNOWN_FLAGS =
        ORDERS | WEFT_WITH_ALPHA | WEFT_WITH_BETA | WEFT_CONJUGATE | WEFT_IN_PLACE | WEFT_INTERLEAVED,
};

typedef struct {
    const char *name; // "A" or "B"
    Dtype dtype;
    int rank;
    int32_t modes[MAX_RANK];
    int64_t extents[MAX_RANK], strides[MAX_RANK];
} Tensor;

typedef struct {
    Tensor a, b;
    uint32_t flags;
    int swapped[2]; // in place: the two modes that are exchanged, or equal numbers if none are
} Permutation;

#define REFUSE(tensor, error, ...) (fail(error, ERROR_INVALID_ARGUMENT, (tensor)->name, __VA_ARGS__), false)

typedef struct {
    char text[16];
} Label;

// Labels are usually letters, or else small numbers.
static Label label(int32_t mode) {
    Label shown;
    bool is_letter = (mode | ' ') >= 'a' && (mode | ' ') <= 'z';
    snprintf(shown.text, sizeof shown.text, is_letter ? "'%c'" : "%d", (int)mode);
    return shown;
}

static int find_mode(const Tensor *tensor, int count, int32_t mode) {
    for (int i = 0; i < count; i++)
        if (tensor->modes[i] == mode)
            return i;
    return -1;
}

// B takes what it leaves out from `like`, which is A.
static bool read_extents(const weft_tensor *given, const Tensor *like, Tensor *tensor, Error *error) {
    for (int i = 0; i < tensor->rank; i++) {
        int32_t mode = tensor->modes[i] = given->modes ? given->modes[i] : i;
        int shared = like ? find_mode(like, like->rank, mode) : -1;
        if (find_mode(tensor, i, mode) >= 0)
            return REFUSE(tensor, error, "it has the mode %s twice", label(mode).text);
        if (!given->extents && !like)
            return REFUSE(tensor, error, "`extents` is NULL");
        if (!given->extents && shared < 0)
            return REFUSE(tensor, error,
                          "A lacks its mode %s. If A is to be repeated along it, give `extents`",
                          label(mode).text);
        int64_t extent = tensor->extents[i] = given->extents ? given->extents[i] : like->extents[shared];
        if (extent < 0)
            return REFUSE(tensor, error, "the extent of mode %s is %" PRId64, label(mode).text, extent);
        if (shared >= 0 && extent != like->extents[shared])
            return REFUSE(tensor, error, "the extent of mode %s is %" PRId64 ", but A's is %" PRId64,
                          label(mode).text, extent, like->extents[shared]);
    }
    for (int i = 0; like && i < like->rank; i++)
        if (find_mode(tensor, tensor->rank, like->modes[i]) < 0)
            return REFUSE(tensor, error, "it lacks A's mode %s, and a permutation sums over none",
                          label(like->modes[i]).text);
    return true;
}

static bool read_strides(const weft_tensor *given, uint32_t flags, Tensor *tensor, Error *error) {
    // Libraries differ in their default, and a wrong guess would go unnoticed.
    if (!given->strides && tensor->rank > 1 && !(flags & ORDERS))
        return REFUSE(tensor, error,
                      "`strides` is NULL, so the flags must say WEFT_ROW_MAJOR, or WEFT_COLUMN_MAJOR as in "
                      "hipTensor, cuTENSOR, cuTT and Fortran");
    int64_t packed = 1;
    for (int k = 0; k < tensor->rank; k++) {
        int i = flags & WEFT_COLUMN_MAJOR ? k : tensor->rank - 1 - k;
        tensor->strides[i] = given->strides ? given->strides[i] : packed;
        if (tensor->strides[i] < 0)
            return REFUSE(tensor, error, "the stride of mode %s is negative, which only a request can say",
                          label(tensor->modes[i]).text);
        if (__builtin_mul_overflow(packed, tensor->extents[i], &packed))
            return REFUSE(tensor, error, "it is past the limit of 2^62 elements");
    }
    return true;
}

static bool read_tensor(const weft_tensor *given, const Tensor *like, uint32_t flags, Tensor *tensor,
                        Error *error) {
    *tensor = (Tensor){.name = like ? "B" : "A", .dtype = like ? like->dtype : DTYPE_F32};
    if (!status_require(given, like ? "b" : "a", error))
        return false;
    tensor->rank = like && !given->rank ? like->rank : given->rank;
    if (tensor->rank < 0 || tensor->rank > MAX_RANK)
        return REFUSE(tensor, error, "its rank is %d, not from 0 to %d", tensor->rank, MAX_RANK);
    if (!given->dtype && !like)
        return REFUSE(tensor, error, "`dtype` is NULL");
    if (given->dtype && !dtype_parse(given->dtype, &tensor->dtype, error))
        return REFUSE(tensor, error, "%s", error->message);
    DtypeKind kind = DTYPES[tensor->dtype].kind;
    if (flags & WEFT_WITH_ALPHA && kind != KIND_FLOAT && kind != KIND_COMPLEX)
        return REFUSE(tensor, error, "alpha and beta need real or complex types, not %s",
                      DTYPES[tensor->dtype].name);
    return read_extents(given, like, tensor, error) && read_strides(given, flags, tensor, error);
}

static bool is_complex(const Tensor *tensor) {
    return DTYPES[tensor->dtype].kind == KIND_COMPLEX;
}

static bool read_permutation(const weft_tensor *a, const weft_tensor *b, uint32_t flags, Permutation *p,
                             Error *error) {
    p->flags = flags & WEFT_WITH_BETA ? flags | WEFT_WITH_ALPHA : flags;
    if (flags & ~(uint32_t)KNOWN_FLAGS)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "a flag is set that is not one of a permutation's");
    if ((flags & ORDERS) == ORDERS)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "WEFT_ROW_MAJOR and WEFT_COLUMN_MAJOR are both set");
    Tensor source;
    if (!read_tensor(a, NULL, p->flags, &source, error) || !read_tensor(b, &source, p->flags, &p->b, error))
        return false;
    if (is_complex(&source) && !is_complex(&p->b))
        return REFUSE(&p->b, error, "it is %s, which cannot hold A's complex values",
                      DTYPES[p->b.dtype].name);
    if (source.dtype == DTYPE_U64 && is_complex(&p->b)) // that takes a formula, whose integers have a sign
        return REFUSE(&p->b, error, "u64 cannot be converted to %s", DTYPES[p->b.dtype].name);
    if (!is_complex(&source))
        p->flags &= ~(uint32_t)WEFT_CONJUGATE;
    p->a = p->b;
    p->a.name = flags & WEFT_IN_PLACE ? p->b.name : source.name;
    p->a.dtype = source.dtype;
    for (int i = 0; i < p->b.rank; i++) {
        int own = find_mode(&source, source.rank, p->b.modes[i]);
        p->a.strides[i] = own < 0 ? 0 : source.strides[own];
    }
    return true;
}

static void write_view(weft_node *view, const Tensor *tensor) {
    weft_set_string(view, "buffer", tensor->name);
    weft_set_string(view, "dtype", DTYPES[tensor->dtype].name);
    weft_set_ints(view, "shape", tensor->extents, (size_t)tensor->rank);
    weft_set_ints(view, "strides", tensor->strides, (size_t)tensor->rank);
}

// A factor's variables, in the order in which weft_permute() gives their values.
static void declare(weft_node *root, const Permutation *p, const char *real, const char *imaginary) {
    weft_node *variables = weft_child(root, "vars");
    weft_set_string(weft_child(variables, real), "type", "float");
    if (is_complex(&p->b))
        weft_set_string(weft_child(variables, imaginary), "type", "float");
}

typedef struct {
    char text[MAX_RANK * sizeof "i63, " + 4];
} Element;

// "B[i0, i1]", or "B[i1, i0]" if `mirrored`.
static Element element(const Permutation *p, const Tensor *tensor, bool mirrored) {
    Element at;
    int size = snprintf(at.text, sizeof at.text, "%s", tensor->name);
    for (int i = 0; i < tensor->rank; i++) {
        bool moves = mirrored && (i == p->swapped[0] || i == p->swapped[1]);
        size += snprintf(at.text + size, sizeof at.text - (size_t)size, "%si%d%s", i ? ", " : "[",
                         moves ? p->swapped[0] + p->swapped[1] - i : i, i + 1 == tensor->rank ? "]" : "");
    }
    return at;
}

static void write_store(weft_node *root, const Permutation *p, const char *condition, bool mirrored) {
    Element to = element(p, &p->b, mirrored), from = element(p, &p->a, !mirrored);
    const char *alpha = is_complex(&p->b) ? "complex(alpha, alpha_i) * " : "alpha * ";
    const char *beta = is_complex(&p->b) ? " + complex(beta, beta_i) * " : " + beta * ";
    bool has_beta = p->flags & WEFT_WITH_BETA;
    char statement[4 * sizeof to.text];
    snprintf(statement, sizeof statement, "%s%s = %s%s(%s)%s%s", condition, to.text,
             p->flags & WEFT_WITH_ALPHA ? alpha : "", p->flags & WEFT_CONJUGATE ? "conj" : "", from.text,
             has_beta ? beta : "", has_beta ? to.text : "");
    weft_formula_statement(root, statement);
}

static void write_formula(weft_node *root, const Permutation *p) {
    weft_node *axes = weft_child(root, "axes"), *views = weft_child(root, "views");
    char text[48];
    for (int i = 0; i < p->b.rank; i++) {
        snprintf(text, sizeof text, "i%d", i);
        weft_set_int(axes, text, p->b.extents[i]);
    }
    if (!(p->flags & WEFT_IN_PLACE))
        write_view(weft_child(views, "A"), &p->a);
    write_view(weft_child(views, "B"), &p->b);
    if (p->swapped[0] == p->swapped[1]) {
        write_store(root, p, "", false);
        return;
    }
    // A point above the diagonal reads an element and its mirror image, and stores both. No proof sees an
    // `if`.
    weft_set_bool(root, "assume_disjoint", true);
    for (int mirrored = 0; mirrored < 2; mirrored++) {
        snprintf(text, sizeof text, "if i%d %s i%d: ", p->swapped[0], mirrored ? "<" : "<=", p->swapped[1]);
        write_store(root, p, text, mirrored);
    }
}

static bool is_copy(const Permutation *p) {
    bool computes = p->flags & (WEFT_WITH_ALPHA | WEFT_CONJUGATE) || p->a.dtype != p->b.dtype;
    return !(p->flags & WEFT_WITH_BETA) && !(is_complex(&p->b) && computes);
}

static weft_status compile(const Permutation *p, const weft_options *options, weft_kernel **kernel,
                           weft_error *error) {
    weft_request *request = weft_request_new();
    weft_node *root = weft_request_root(request);
    if (p->flags & WEFT_WITH_ALPHA)
        declare(root, p, "alpha", "alpha_i");
    if (p->flags & WEFT_WITH_BETA)
        declare(root, p, "beta", "beta_i");
    if (is_copy(p)) {
        write_view(weft_child(root, "src"), &p->a);
        write_view(weft_child(root, "dst"), &p->b);
        if (p->flags & WEFT_WITH_ALPHA)
            weft_set_string(root, "scale", "alpha");
    } else {
        write_formula(root, p);
    }
    weft_status status = weft_compile_request(request, options, kernel, error);
    weft_request_free(request);
    if (status == WEFT_OK)
        (*kernel)->permute = (Permute){.is_set = true, .is_complex = is_complex(&p->b), .flags = p->flags};
    return status;
}

// Whether each mode's stride clears all that the modes with smaller strides reach, so that no element
// repeats.
static bool strides_nest(const Tensor *tensor) {
    for (int i = 0; i < tensor->rank; i++) {
        int64_t reach = 0;
        for (int k = 0; k < tensor->rank; k++)
            if (k != i && tensor->strides[k] <= tensor->strides[i])
                reach = saturate((__int128)reach +
                                 saturating_product(tensor->strides[k], max64(tensor->extents[k] - 1, 0)));
        if (tensor->extents[i] > 1 && tensor->strides[i] <= reach)
            return false;
    }
    return true;
}

static bool find_swap(Permutation *p, Error *error) {
    const Tensor *a = &p->a, *b = &p->b;
    int count = 0;
    for (int i = 0; i < b->rank; i++)
        if (b->extents[i] == 0)
            return true;
    for (int i = 0; i < b->rank; i++)
        if (b->extents[i] <= 1)
            p->a.strides[i] = b->strides[i];
        else if (a->strides[i] != b->strides[i] && count++ < 2)
            p->swapped[count - 1] = i;
    int first = p->swapped[0], second = p->swapped[1];
    bool is_swap = count == 2 && b->extents[first] == b->extents[second] &&
                   a->strides[first] == b->strides[second] && a->strides[second] == b->strides[first];
    if (a->dtype != b->dtype || (count && !is_swap))
        return REFUSE(
            b, error,
            "in place, it must be A with its type and strides, and two modes of equal extent exchanged");
    return strides_nest(b) || REFUSE(b, error, "in place, its strides must nest, so that no element repeats");
}

weft_status weft_compile_permute(const weft_tensor *a, const weft_tensor *b, uint32_t flags,
                                 const weft_options *options, weft_kernel **kernel, weft_error *error) {
    Error inner;
    Permutation p = {0};
    if (!status_require(kernel, "kernel", &inner))
        return status_export(&inner, error);
    *kernel = NULL;
    if (!read_permutation(a, b, flags, &p, &inner) || (flags & WEFT_IN_PLACE && !find_swap(&p, &inner)))
        return status_export(&inner, error);
    weft_status status = compile(&p, options, kernel, error);
    if (status == WEFT_OK && p.flags & WEFT_WITH_BETA) {
        p.flags &= ~(uint32_t)WEFT_WITH_BETA;
        status = compile(&p, options, &(*kernel)->permute.without_beta, error);
    }
    if (status != WEFT_OK) {
        weft_kernel_free(*kernel);
        *kernel = NULL;
    }
    return status;
}

static bool check_launch(const Permute *permute, const double *alpha, const double *beta, bool is_same,
                         Error *error) {
    const char *fault = NULL;
    if (!permute->is_set)
        fault = "the kernel is not from weft_compile_permute()";
    else if (!permute->is_complex && (alpha[1] != 0 || beta[1] != 0))
        fault = "B is not complex, so alpha and beta must be real";
    else if (!(permute->flags & WEFT_WITH_BETA) && (beta[0] != 0 || beta[1] != 0))
        fault = "beta is not 0, but the kernel was made without WEFT_WITH_BETA";
    else if (!(permute->flags & WEFT_WITH_ALPHA) && (alpha[0] != 1 || alpha[1] != 0))
        fault = "alpha is not 1, but the kernel was made without WEFT_WITH_ALPHA";
    else if (permute->flags & WEFT_IN_PLACE && !is_same)
        fault = "the kernel was made with WEFT_IN_PLACE, but A and B are different pointers";
    return !fault || fail(error, ERROR_INVALID_ARGUMENT, NULL, "%s", fault);
}

// A permutation's launch has no flags, so the general advice would be of no use.
static void name_the_waiver(weft_error *error) {
    size_t length = strlen(error->message);
    if (strstr(error->message, OVERLAP_WAIVER))
        snprintf(error->message + length, sizeof error->message - length,
                 " by compiling with WEFT_INTERLEAVED. A transpose onto itself needs WEFT_IN_PLACE");
}

weft_status weft_permute_complex(const weft_kernel *kernel, const double alpha[2], const void *a,
                                 const double beta[2], void *b, void *stream, weft_error *error) {
    Error inner;
    if (!status_require(kernel, "kernel", &inner) || !status_require(alpha, "alpha", &inner) ||
        !status_require(beta, "beta", &inner) || !check_launch(&kernel->permute, alpha, beta, a == b, &inner))
        return status_export(&inner, error);
    if (kernel->permute.without_beta && beta[0] == 0 && beta[1] == 0)
        kernel = kernel->permute.without_beta;
    const weft_value reals[] = {{.f = alpha[0]}, {.f = beta[0]}};
    const weft_value pairs[] = {{.f = alpha[0]}, {.f = alpha[1]}, {.f = beta[0]}, {.f = beta[1]}};
    const weft_buffer buffers[] = {weft_source(a, WEFT_UNKNOWN_SIZE), {b, WEFT_UNKNOWN_SIZE}};
    weft_status status =
        weft_launch(kernel, buffers, (size_t)weft_buffer_count(kernel->layout),
                    kernel->permute.is_complex ? pairs : reals, (size_t)weft_variable_count(kernel->layout),
                    stream, kernel->permute.flags & WEFT_INTERLEAVED ? WEFT_ALLOW_OVERLAP : 0, error);
    if (status == WEFT_INVALID_ARGUMENT && error)
        name_the_waiver(error);
    return status;
}

weft_status weft_permute(const weft_kernel *kernel, double alpha, const void *a, double beta, void *b,
                         void *stream, weft_error *error) {
    return weft_permute_complex(kernel, (double[]){alpha, 0}, a, (double[]){beta, 0}, b, stream, error);
}
