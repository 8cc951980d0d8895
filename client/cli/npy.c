#include "client/cli/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof MAGIC - 1, VERSION_END = MAGIC_SIZE + 2 };

typedef struct {
    const char *at, *end;
} Cursor;

static void skip_blanks(Cursor *in) {
    while (in->at < in->end && (*in->at == ' ' || *in->at == '\n' || *in->at == '\t'))
        in->at++;
}

static bool take(Cursor *in, const char *word) {
    skip_blanks(in);
    size_t size = strlen(word);
    if ((size_t)(in->end - in->at) < size || memcmp(in->at, word, size) != 0)
        return false;
    in->at += size;
    return true;
}

static bool take_string(Cursor *in, Cursor *text) {
    if (!take(in, "'") && !take(in, "\""))
        return false;
    *text = (Cursor){in->at, memchr(in->at, in->at[-1], (size_t)(in->end - in->at))};
    in->at = text->end ? text->end + 1 : in->at;
    return text->end;
}

static bool is_word(Cursor text, const char *word) {
    return take(&text, word) && text.at == text.end;
}

static bool take_number(Cursor *in, int64_t *number) {
    skip_blanks(in);
    const char *start = in->at;
    for (*number = 0; in->at < in->end && *in->at >= '0' && *in->at <= '9'; in->at++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *in->at - '0', number))
            return false;
    return in->at > start;
}

static bool is_one_of(char letter, const char *letters) {
    return letter && strchr(letters, letter);
}

// As '<f4'. Records, objects, strings and dates are no buffer's elements.
static bool take_type(Cursor *in, Npy *npy) {
    Cursor text;
    int64_t size;
    if (!take_string(in, &text) || text.end - text.at < 3 || !is_one_of(text.at[0], "<>|=") ||
        !is_one_of(text.at[1], "biufcV"))
        return false;
    npy->big_endian = text.at[0] == '>';
    npy->kind = text.at[1];
    text.at += 2;
    if (!take_number(&text, &size) || text.at != text.end || size < 1 || size > 16 || (size & (size - 1)) ||
        (npy->kind == 'c' && size < 8))
        return false;
    npy->element_bytes = (int)size;
    return true;
}

static bool take_shape(Cursor *in, Npy *npy) {
    if (!take(in, "("))
        return false;
    for (npy->rank = 0; !take(in, ")");) {
        if (npy->rank == NPY_MAX_RANK || !take_number(in, &npy->shape[npy->rank++]))
            return false;
        take(in, "L"); // as Python 2 wrote them
        if (!take(in, ","))
            return take(in, ")");
    }
    return true;
}

static bool take_order(Cursor *in, Npy *npy) {
    npy->fortran_order = take(in, "True");
    return npy->fortran_order || take(in, "False");
}

static bool parse_dictionary(Cursor *in, Npy *npy, Error *error) {
    static const struct {
        const char *key, *expected;
        bool (*take)(Cursor *in, Npy *npy);
    } FIELDS[] = {
        {"descr", "a plain number type", take_type},
        {"fortran_order", "True or False", take_order},
        {"shape", "a tuple of at most 64 lengths", take_shape},
    };
    unsigned seen = 0;
    bool open = take(in, "{");
    for (Cursor key; open && take_string(in, &key) && take(in, ":"); open = take(in, ",")) {
        unsigned field = 0;
        while (field < 3 && !is_word(key, FIELDS[field].key))
            field++;
        if (field == 3 || (seen & 1U << field))
            return fail(error, ERROR_INVALID_ARGUMENT, NULL,
                        "the .npy header has an unknown or repeated key");
        if (!FIELDS[field].take(in, npy))
            return fail(error, ERROR_INVALID_ARGUMENT, NULL, "the .npy header's '%s' is not %s",
                        FIELDS[field].key, FIELDS[field].expected);
        seen |= 1U << field;
    }
    return (seen == 7 && take(in, "}")) ||
           fail(error, ERROR_INVALID_ARGUMENT, NULL,
                "the .npy header is not a dictionary of 'descr', 'fortran_order' and 'shape'");
}

static bool measure_data(Npy *npy, size_t available, Error *error) {
    size_t bytes = (size_t)npy->element_bytes;
    bool overflow = false, empty = false;
    for (int dim = 0; dim < npy->rank; dim++) {
        overflow |= __builtin_mul_overflow(bytes, (size_t)npy->shape[dim], &bytes);
        empty |= npy->shape[dim] == 0;
    }
    npy->data_bytes = empty ? 0 : bytes;
    if (overflow && !empty)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "the .npy header's 'shape' is too large");
    return npy->data_bytes == available ||
           fail(error, ERROR_INVALID_ARGUMENT, NULL,
                "the .npy header promises %zu bytes of data, but %zu follow", npy->data_bytes, available);
}

bool npy_parse(const void *bytes, size_t size, Npy *npy, Error *error) {
    const unsigned char *file = bytes;
    *npy = (Npy){0};
    if (size < VERSION_END || memcmp(file, MAGIC, MAGIC_SIZE) != 0)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "not a .npy file");
    int version = file[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "version %d of the .npy format is unknown", version);
    size_t start = VERSION_END + (version == 1 ? 2 : 4), length = 0;
    for (size_t i = start; size >= start && i > VERSION_END; i--)
        length = length << 8 | file[i - 1];
    if (size < start || size - start < length)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "the .npy header is cut short");
    npy->data = (const char *)file + start + length;
    return parse_dictionary(&(Cursor){(const char *)file + start, npy->data}, npy, error) &&
           measure_data(npy, size - start - length, error);
}

static bool numpy_lacks(Dtype dtype) {
    return !DTYPES[dtype].numpy_kind;
}

static char kind_of(Dtype dtype) {
    if (numpy_lacks(dtype))
        return 'u';
    return DTYPES[dtype].numpy_kind;
}

bool npy_holds(const Npy *npy, Dtype dtype, Error *error) {
    // The ml_dtypes package saves its types as void, and one of them as 'f1'.
    bool is_raw = numpy_lacks(dtype) && (npy->kind == 'V' || (npy->kind == 'f' && npy->element_bytes == 1));
    if (npy->element_bytes == DTYPES[dtype].size && (npy->kind == kind_of(dtype) || is_raw))
        return true;
    return fail(error, ERROR_INVALID_ARGUMENT, NULL,
                "it holds NumPy's '%c%d', but the buffer is %s, which is '%c%d'", npy->kind,
                npy->element_bytes, DTYPES[dtype].name, kind_of(dtype), DTYPES[dtype].size);
}

bool npy_holds_packed(const Npy *npy, Dtype dtype, Error *error) {
    // NumPy's bools, and the narrow types of ml_dtypes, take a byte each, so their bytes would be misread.
    return npy->kind == 'u' || npy->kind == 'i' ||
           fail(
               error, ERROR_INVALID_ARGUMENT, NULL,
               "it holds NumPy's '%c%d', but the buffer is %s: pack it %d to a byte, lowest first, into 'u1'",
               npy->kind, npy->element_bytes, DTYPES[dtype].name, 8 / DTYPES[dtype].bits);
}

// Where the element with a row-major number stands in column-major order.
static size_t column_major(const Npy *npy, size_t number) {
    size_t place = 0;
    for (int dim = npy->rank - 1; dim >= 0; dim--) {
        place = place * (size_t)npy->shape[dim] + number % (size_t)npy->shape[dim];
        number /= (size_t)npy->shape[dim];
    }
    return place;
}

void npy_unpack(const Npy *npy, void *elements) {
    if (!npy->fortran_order && !npy->big_endian && npy->data_bytes) {
        memcpy(elements, npy->data, npy->data_bytes);
        return;
    }
    size_t size = (size_t)npy->element_bytes, part = npy->kind == 'c' ? size / 2 : size;
    size_t swap = npy->big_endian ? part - 1 : 0;
    for (size_t number = 0; number < npy->data_bytes / size; number++) {
        const char *element = npy->data + size * (npy->fortran_order ? column_major(npy, number) : number);
        for (size_t byte = 0; byte < size; byte++)
            ((char *)elements)[number * size + byte] = element[byte ^ swap];
    }
}

void npy_transpose(Npy *npy) {
    for (int low = 0, high = npy->rank - 1; low < high; low++, high--) {
        int64_t length = npy->shape[low];
        npy->shape[low] = npy->shape[high];
        npy->shape[high] = length;
    }
    npy->fortran_order = !npy->fortran_order;
}

size_t npy_format_header(Dtype dtype, const int64_t *shape, int rank, bool fortran_order,
                         char header[NPY_MAX_HEADER]) {
    enum { START = VERSION_END + 2, ALIGNMENT = 64 };
    int size = START;
    size +=
        snprintf(header + size, NPY_MAX_HEADER - size, "{'descr': '%c%c%d', 'fortran_order': %s, 'shape': (",
                 DTYPES[dtype].size == 1 ? '|' : '<', kind_of(dtype), DTYPES[dtype].size,
                 fortran_order ? "True" : "False");
    for (int dim = 0; dim < rank; dim++)
        size += snprintf(header + size, NPY_MAX_HEADER - size, "%" PRId64 ", ", shape[dim]);
    size += snprintf(header + size, NPY_MAX_HEADER - size, "), }");
    while ((size + 1) % ALIGNMENT)
        header[size++] = ' ';
    header[size++] = '\n';
    memcpy(header, MAGIC, MAGIC_SIZE);
    const unsigned char version_and_length[] = {1, 0, (size - START) & 0xFF, (size - START) >> 8};
    memcpy(header + MAGIC_SIZE, version_and_length, sizeof version_and_length);
    return (size_t)size;
}
