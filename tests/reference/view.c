// Views. A step holds one transform's numbers; going up it gives the new lengths, and going down the lower
// index.
#include "tests/reference/view.h"

#include "tests/reference/formula.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum { LINEAR, PERMUTE, PAD, MERGE, INSERT, MODULO, XOR, ROLL, GATHER, CONV, FRAGMENT } StepKind;

typedef struct ReferenceStep {
    StepKind kind;
    int lower_rank, lower_count, upper_count;
    int dims[REFERENCE_RANK];   // that it consumes
    int places[REFERENCE_RANK]; // of its own dimensions
    int passes[REFERENCE_RANK]; // for each lower dimension, the upper one that it passes to, or -1
    int64_t lower[REFERENCE_RANK], upper[REFERENCE_RANK];
    int64_t number, coefficients[REFERENCE_RANK]; // number: the offset, left width, modulus or shift
    char mode;                                    // the first letter of a pad's
    bool flag;                                    // xor's modulo; whether a fragment interleaves
    int64_t begin[2], ratio[2], rows[3], columns[3];
    const ReferenceBuffer *table;
} Step;

void *reference_allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        abort();
    return memory;
}

const char *reference_word(const json_t *object, const char *key, const char *fallback) {
    const char *word = json_string_value(json_object_get(object, key));
    return word ? word : fallback;
}

bool reference_is_among(const char *word, const char *words) {
    char padded[80];
    snprintf(padded, sizeof padded, " %s ", word);
    return strstr(words, padded);
}

long double reference_number(const Reference *job, const json_t *json) {
    const char *text = json_string_value(json);
    if (text && json_object_get(job->values, text))
        json = json_object_get(job->values, text);
    else if (text)
        return reference_is_among(text, " inf -inf nan ") ? strtold(text, NULL)
                                                          : formula_derived_number(job, text);
    return json_is_integer(json) ? (long double)json_integer_value(json) : json_real_value(json);
}

int64_t reference_integer(const Reference *job, const json_t *json) {
    const char *text = json_string_value(json);
    if (text && !(json = json_object_get(job->values, text)))
        return formula_derived_number(job, text);
    if (!json_is_number(json))
        abort();
    return json_is_integer(json) ? json_integer_value(json) : (int64_t)json_real_value(json);
}

static int64_t field(const Reference *job, const json_t *object, const char *key, int64_t fallback) {
    const json_t *json = json_object_get(object, key);
    return json ? reference_integer(job, json) : fallback;
}

static int list(const Reference *job, const json_t *object, const char *key, int64_t *numbers) {
    const json_t *array = json_object_get(object, key);
    for (size_t i = 0; i < json_array_size(array); i++)
        numbers[i] = reference_integer(job, json_array_get(array, i));
    return (int)json_array_size(array);
}

static int64_t product(const int64_t *lengths, int count) {
    uint64_t all = 1; // beside a 0, the others may overflow
    for (int i = 0; i < count; i++)
        all *= (uint64_t)lengths[i];
    return (int64_t)all;
}

static int64_t modulo(int64_t a, int64_t n) {
    return n == 0 ? 0 : a % n < 0 ? a % n + n : a % n;
}

// Row-major digits; false if `flat` is past the product of the lengths.
static bool unravel(int64_t flat, const int64_t *lengths, int count, int64_t *digits) {
    for (int i = count - 1; i >= 0; i--) {
        if (lengths[i] == 0)
            return false;
        digits[i] = flat % lengths[i];
        flat /= lengths[i];
    }
    return flat == 0;
}

static ReferenceBuffer *use_buffer(Reference *job, const char *name, const ElementType *type,
                                   int64_t elements) {
    ReferenceBuffer *buffer = reference_buffer(job, name);
    if (!buffer) {
        buffer = &job->buffers[job->buffer_count++];
        *buffer = (ReferenceBuffer){.name = name, .type = type};
    }
    buffer->is_record |= type != buffer->type;
    size_t bytes = (size_t)(((__int128)elements * type->bits + 7) / 8);
    buffer->part_bytes = bytes > buffer->part_bytes ? bytes : buffer->part_bytes;
    buffer->bytes = buffer->part_bytes;
    return buffer;
}

static void set_line(Step *step, int64_t length, int64_t offset, int64_t coefficient) {
    step->upper[0] = length;
    step->number = offset;
    step->coefficients[0] = coefficient;
}

static void read_unmerge(const Reference *job, const json_t *json, Step *step) {
    int count = step->upper_count = list(job, json, "lengths", step->upper);
    for (int i = 0; i < count; i++)
        if (step->upper[i] == -1)
            step->upper[i] = step->lower[0] / -product(step->upper, count);
    for (int i = 0; i < count; i++)
        step->coefficients[i] = product(step->upper + i + 1, count - i - 1);
}

// False if the op is not a linear one.
static bool read_linear(const Reference *job, const json_t *json, const char *op, Step *step) {
    int64_t n = step->lower[0];
    if (strcmp(op, "pass_through") == 0) {
        set_line(step, n, 0, 1);
    } else if (strcmp(op, "flip") == 0) {
        set_line(step, n, n - 1, -1);
    } else if (strcmp(op, "vectorize") == 0) {
        set_line(step, n / field(job, json, "size", 1), 0, field(job, json, "size", 1));
    } else if (strcmp(op, "slice") == 0) {
        int64_t begin = field(job, json, "begin", 0), span = field(job, json, "end", n) - begin;
        int64_t stride = field(job, json, "step", 1);
        set_line(step, span / stride + (span % stride != 0), begin, stride);
    } else if (strcmp(op, "freeze") == 0) {
        step->upper_count = 0;
        step->number = field(job, json, "index", 0);
    } else if (strcmp(op, "embed") == 0) {
        step->upper_count = list(job, json, "lengths", step->upper);
        list(job, json, "coefficients", step->coefficients);
        step->number = field(job, json, "offset", 0);
    } else if (strcmp(op, "unmerge") == 0) {
        read_unmerge(job, json, step);
    } else {
        return false;
    }
    return true;
}

static void read_conv(const Reference *job, const json_t *json, Step *step) {
    step->upper_count = 3;
    step->upper[0] = field(job, json, "k0", 0);
    step->upper[1] = field(job, json, "m", 0);
    step->upper[2] = field(job, json, "k1", 0);
    step->rows[0] = step->lower[0];
    step->columns[2] = step->lower[3];
    list(job, json, "tilde_slice", step->rows + 1);
    list(job, json, "dot_slice", step->columns);
    list(job, json, "tilde_begin", step->begin);
    list(job, json, "ratio", step->ratio);
}

// `rows` are the lengths of (group, row, step), and `columns` those of (column, lane).
static void read_fragment(const Reference *job, const json_t *json, Step *step) {
    int64_t columns = field(job, json, "columns", 0), group = field(job, json, "interleave", columns);
    step->flag = json_object_get(json, "interleave");
    step->rows[0] = group ? columns / group : 1;
    step->rows[1] = field(job, json, "rows", 0);
    step->rows[2] = field(job, json, "steps", 2);
    step->columns[0] = group;
    step->columns[1] = field(job, json, "width", 2);
    step->upper_count = 2;
    step->upper[0] = product(step->rows, 3);
    step->upper[1] = product(step->columns, 2);
}

static void read_gather(Reference *job, const json_t *json, bool scatters, Step *step) {
    const ElementType *type = element_type(reference_word(json, "table_dtype", "i32"));
    ReferenceBuffer *table = use_buffer(job, reference_word(json, "table", ""), type, step->upper[0]);
    table->read = table->is_table = true;
    table->scatters |= scatters;
    table->table_range = step->lower[0];
    step->table = table;
}

static StepKind kind_of(const char *op) {
    static const char *const OPS[] = {"",    "permute", "pad",    "merge",         "insert",  "modulo",
                                      "xor", "roll",    "gather", "conv_bwd_data", "fragment"};
    if (strcmp(op, "left_pad") == 0 || strcmp(op, "right_pad") == 0)
        return PAD;
    for (int kind = PERMUTE; kind <= FRAGMENT; kind++)
        if (strcmp(op, OPS[kind]) == 0)
            return (StepKind)kind;
    return LINEAR;
}

static void read_lengths(Reference *job, const json_t *json, bool scatters, Step *step) {
    int64_t n = step->lower[0], multiple = field(job, json, "multiple", 1);
    step->upper_count = 1;
    step->upper[0] = field(job, json, "length", n);
    switch (step->kind) {
    case LINEAR:
        if (!read_linear(job, json, reference_word(json, "op", ""), step))
            abort();
        break;
    case PERMUTE:
    case XOR:
        step->upper_count = step->lower_count;
        memcpy(step->upper, step->lower, sizeof step->upper);
        step->flag = !json_is_false(json_object_get(json, "modulo"));
        break;
    case PAD:
        step->number = field(job, json, "left", 0);
        step->mode = reference_word(json, "mode", "constant")[0];
        step->upper[0] =
            (step->number + n + field(job, json, "right", 0) + multiple - 1) / multiple * multiple;
        break;
    case MERGE: step->upper[0] = product(step->lower, step->lower_count); break;
    case INSERT: break;
    case MODULO: step->number = field(job, json, "modulus", n); break;
    case ROLL: step->number = modulo(field(job, json, "shift", 0), n); break;
    case GATHER: read_gather(job, json, scatters, step); break;
    case CONV: read_conv(job, json, step); break;
    case FRAGMENT: read_fragment(job, json, step); break;
    }
}

static void read_step(Reference *job, const json_t *json, bool scatters, ReferenceView *view, Step *step) {
    int64_t dims[REFERENCE_RANK] = {field(job, json, "dim", 0)}, old[REFERENCE_RANK];
    step->kind = kind_of(reference_word(json, "op", ""));
    step->lower_rank = view->rank;
    step->lower_count = step->kind == INSERT ? 0
                        : json_object_get(json, "dim")
                            ? 1
                            : list(job, json, step->kind == PERMUTE ? "order" : "dims", dims);
    int at = step->kind == INSERT ? (int)modulo(dims[0], view->rank + 1) : view->rank;
    for (int i = 0; i < step->lower_count; i++) {
        step->dims[i] = (int)modulo(dims[i], view->rank);
        step->lower[i] = view->shape[step->dims[i]];
        step->passes[step->dims[i]] = -1;
        at = step->dims[i] < at ? step->dims[i] : at;
    }
    read_lengths(job, json, scatters, step);
    memcpy(old, view->shape, sizeof old);
    bool taken[REFERENCE_RANK] = {false};
    for (int i = 0; i < step->upper_count; i++) {
        step->places[i] = step->kind == XOR ? step->dims[i] : at + i;
        view->shape[step->places[i]] = step->upper[i];
        taken[step->places[i]] = true;
    }
    for (int dim = 0, place = 0; dim < step->lower_rank; dim++)
        if (step->passes[dim] != -1) {
            while (taken[place])
                place++;
            view->shape[place] = old[dim];
            step->passes[dim] = place++;
        }
    view->rank += step->upper_count - step->lower_count;
}

// Parts become dimension 0.
static void add_parts(ReferenceView *view, int64_t parts) {
    ReferenceBuffer *buffer = view->buffer;
    buffer->has_parts = true;
    buffer->parts = (size_t)parts;
    buffer->pitch = (buffer->part_bytes + 15) / 16 * 16;
    buffer->bytes = buffer->parts * buffer->pitch;
    memmove(view->shape + 1, view->shape, (size_t)view->rank * sizeof *view->shape);
    memmove(view->strides + 1, view->strides, (size_t)view->rank * sizeof *view->strides);
    view->shape[0] = parts;
    view->strides[0] = 0;
    view->memory_rank = ++view->rank;
}

void reference_read_view(Reference *job, const json_t *json, const char *name, const ReferenceView *like,
                         bool scatters, ReferenceView *view) {
    const json_t *chain = json_object_get(json, "chain");
    view->rank = list(job, json, "shape", view->shape);
    if (like && !json_object_get(json, "shape")) {
        view->rank = like->rank;
        memcpy(view->shape, like->shape, sizeof view->shape);
    }
    view->memory_rank = view->rank;
    view->offset = field(job, json, "offset", 0);
    for (int dim = 0; dim < view->rank; dim++)
        view->strides[dim] = product(view->shape + dim + 1, view->rank - dim - 1);
    list(job, json, "strides", view->strides);
    int64_t extent = 0;
    if (product(view->shape, view->rank) > 0) {
        extent = view->offset + 1;
        for (int dim = 0; dim < view->rank; dim++)
            extent += view->strides[dim] > 0 ? (view->shape[dim] - 1) * view->strides[dim] : 0;
    }
    view->type = element_type(reference_word(json, "dtype", like ? like->type->name : NULL));
    view->pad_value = reference_number(job, json_object_get(json, "pad_value"));
    view->buffer = use_buffer(job, reference_word(json, "buffer", name), view->type, extent);
    if (json_object_get(json, "parts"))
        add_parts(view, field(job, json, "parts", 0));
    view->step_count = (int)json_array_size(chain);
    view->steps = reference_allocate(json_array_size(chain), sizeof(Step));
    for (int i = 0; i < view->step_count; i++)
        read_step(job, json_array_get(chain, (size_t)i), scatters, view, &view->steps[i]);
    view->elements = product(view->shape, view->rank);
}

static int64_t lower_pad(char mode, int64_t i, int64_t n) {
    switch (mode) {
    case 'e': return i < 0 ? 0 : i >= n ? n - 1 : i;
    case 'w': return modulo(i, n);
    case 'r': return n - 1 - llabs(n - 1 - llabs(i));
    case 's': return i < 0 ? -1 - i : i < n ? i : 2 * n - 1 - i;
    default: return i;
    }
}

static bool lower_conv(const Step *step, const int64_t *up, int64_t *low) {
    int64_t row[3], column[3];
    if (!unravel(up[1], step->rows, 3, row) ||
        !unravel(up[0] * step->upper[2] + up[2], step->columns, 3, column))
        return false;
    low[0] = row[0];
    low[1] = row[1] + step->begin[0] + column[0] * step->ratio[0];
    low[2] = row[2] + step->begin[1] + column[1] * step->ratio[1];
    low[3] = column[2];
    return true;
}

static int64_t lower_fragment(const Step *step, const int64_t *up) {
    int64_t outer[3] = {0}, inner[2] = {0};
    unravel(up[0], step->rows, 3, outer);
    unravel(up[1], step->columns, 2, inner);
    int64_t block = step->flag ? (outer[1] * step->rows[0] + outer[0]) * step->columns[0] + inner[0]
                               : inner[0] * step->rows[1] + outer[1];
    return (block * step->rows[2] + outer[2]) * step->columns[1] + inner[1];
}

// The caller checks that the result is in range.
static bool lower(const Step *step, const int64_t *up, int64_t *low) {
    switch (step->kind) {
    case LINEAR:
        low[0] = step->number;
        for (int i = 0; i < step->upper_count; i++)
            low[0] += up[i] * step->coefficients[i];
        break;
    case PERMUTE: memcpy(low, up, (size_t)step->lower_count * sizeof *low); break;
    case PAD: low[0] = lower_pad(step->mode, up[0] - step->number, step->lower[0]); break;
    case MERGE: return unravel(up[0], step->lower, step->lower_count, low);
    case INSERT: break;
    case MODULO: low[0] = up[0] % step->number; break;
    case XOR:
        low[0] = up[0];
        low[1] = up[1] ^ (step->flag ? up[0] % step->lower[1] : up[0]);
        break;
    case ROLL: low[0] = modulo(up[0] - step->number, step->lower[0]); break;
    case GATHER:
        low[0] = step->table->type->size == 8 ? ((const int64_t *)step->table->data)[up[0]]
                                              : ((const int32_t *)step->table->data)[up[0]];
        break;
    case CONV: return lower_conv(step, up, low);
    case FRAGMENT: low[0] = lower_fragment(step, up); break;
    }
    return true;
}

bool reference_locate(const ReferenceView *view, int64_t flat, int64_t *offset) {
    static _Thread_local int64_t levels[2][REFERENCE_RANK], up[REFERENCE_RANK], low[REFERENCE_RANK];
    int64_t *index = levels[view->step_count % 2];
    if (!unravel(flat, view->shape, view->rank, index))
        return false;
    for (int k = view->step_count - 1; k >= 0; k--) {
        const Step *step = &view->steps[k];
        int64_t *below = levels[k % 2];
        for (int i = 0; i < step->upper_count; i++)
            up[i] = index[step->places[i]];
        if (!lower(step, up, low))
            return false;
        for (int dim = 0; dim < step->lower_rank; dim++)
            below[dim] = step->passes[dim] < 0 ? 0 : index[step->passes[dim]];
        for (int i = 0; i < step->lower_count; i++) {
            if (low[i] < 0 || low[i] >= step->lower[i])
                return false;
            below[step->dims[i]] = low[i];
        }
        index = below;
    }
    *offset = view->offset;
    if (view->buffer->has_parts)
        *offset += index[0] * (int64_t)view->buffer->pitch * 8 / view->type->bits;
    for (int dim = 0; dim < view->memory_rank; dim++)
        *offset += index[dim] * view->strides[dim];
    return true;
}
