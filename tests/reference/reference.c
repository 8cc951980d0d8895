// Moves: reading them, making their inputs, running them and comparing the results.
#include "tests/reference/reference.h"

#include "tests/reference/dice.h"
#include "tests/reference/formula.h"
#include "tests/reference/view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

ReferenceBuffer *reference_buffer(Reference *job, const char *name) {
    for (int i = 0; i < job->buffer_count; i++)
        if (strcmp(job->buffers[i].name, name) == 0)
            return &job->buffers[i];
    return NULL;
}

static long double filler_of(const Reference *job, const ReferenceMove *move) {
    return reference_number(job, json_object_get(move->json, move->src.buffer ? "pad_value" : "value"));
}

static bool converts(const ReferenceMove *move) {
    return move->src.buffer && (move->src.type != move->dst.type || json_object_get(move->json, "scale"));
}

static void read_move(Reference *job, ReferenceMove *move) {
    if (json_object_get(move->json, "formula")) {
        move->formula = formula_open(job, move->json);
        return;
    }
    move->adds = strcmp(reference_word(move->json, "mode", "set"), "add") == 0;
    const char *const roles[] = {"src", "scale"};
    ReferenceView *const inputs[] = {&move->src, &move->scale};
    for (int i = 0; i < 2; i++)
        if (json_is_object(json_object_get(move->json, roles[i]))) {
            reference_read_view(job, json_object_get(move->json, roles[i]), roles[i], NULL, false, inputs[i]);
            inputs[i]->buffer->read = true;
            inputs[i]->buffer->in_sum |= move->adds;
        }
    reference_read_view(job, json_object_get(move->json, "dst"), "dst", move->src.buffer ? &move->src : NULL,
                        !move->adds, &move->dst);
    move->dst.buffer->written = true;
    move->dst.buffer->in_sum |= move->adds;
}

Reference *reference_open(json_t *request, json_t *values) {
    Reference *job = reference_allocate(1, sizeof *job);
    job->request = json_incref(request);
    job->values = json_incref(values);
    const json_t *moves = json_object_get(request, "moves");
    job->move_count = moves ? (int)json_array_size(moves) : 1;
    job->moves = reference_allocate((size_t)job->move_count, sizeof *job->moves);
    for (int i = 0; i < job->move_count; i++) {
        job->moves[i].json = moves ? json_array_get(moves, (size_t)i) : request;
        read_move(job, &job->moves[i]);
    }
    return job;
}

void reference_close(Reference *job) {
    for (int i = 0; i < job->move_count; i++) {
        if (job->moves[i].formula)
            formula_close(job->moves[i].formula);
        free(job->moves[i].src.steps);
        free(job->moves[i].scale.steps);
        free(job->moves[i].dst.steps);
    }
    for (int i = 0; i < job->buffer_count; i++)
        if (job->buffers[i].owned)
            free(job->buffers[i].data);
    json_decref(job->request);
    json_decref(job->values);
    free(job->nans);
    free(job->moves);
    free(job);
}

static char *element_at(const ReferenceBuffer *buffer, int64_t offset) {
    return (char *)buffer->data + offset * buffer->type->size;
}

static int64_t element_count(const ReferenceBuffer *buffer) {
    return (int64_t)buffer->bytes / buffer->type->size;
}

static void fill_table(const ReferenceBuffer *table, Dice *dice) {
    int64_t count = element_count(table), range = table->table_range;
    int64_t slots =
        count > range || range > 4 * count + 1024 ? count : range; // a huge range is sampled evenly
    int64_t spread = range > slots && slots > 0 ? range / slots : 1;
    int *order = reference_allocate((size_t)slots, sizeof *order);
    dice_shuffle(dice, order, (int)slots);
    // In 32 bits, the last of these would look like the valid entry 0.
    const int64_t strays[] = {-1, -1, range, INT32_MIN,
                              table->type->size == 8 ? INT64_C(1) << 32 : INT32_MAX};
    for (int64_t i = 0; i < count; i++) {
        int64_t entry =
            !table->scatters && dice_chance(dice, 30) ? dice_between(dice, 0, range) : order[i] * spread;
        element_store(table->type, element_at(table, i),
                      dice_chance(dice, 8) ? DICE_PICK(dice, strays) : entry, ELEMENT_WRAPS);
    }
    free(order);
}

// Some segments are empty, and some positions lie before the first.
static void fill_offsets(const ReferenceBuffer *offsets, Dice *dice) {
    int64_t count = element_count(offsets), at = dice_between(dice, 0, 1);
    for (int64_t i = 0; i < count; i++) {
        element_store(offsets->type, element_at(offsets, i), at, ELEMENT_WRAPS);
        at += dice_chance(dice, 20) ? 0 : dice_between(dice, 1, 2 * offsets->table_range / count + 1);
    }
}

static void fill_data(const ReferenceBuffer *buffer, Dice *dice) {
    const ElementType *type = buffer->type;
    for (int64_t i = 0, count = element_count(buffer); i < count; i++) {
        uint64_t bits[2] = {dice_bits(dice), type->size > 8 ? dice_bits(dice) : 0};
        if (buffer->in_sum)
            element_store(type, bits, bits[0] % 4, ELEMENT_WRAPS);
        else if (type->kind == 'b' && type->bits == 8)
            bits[0] &= 1;
        else if (type->kind == 'f' && type->bits == 16 && buffer->in_formula && dice_chance(dice, 97))
            element_store(type, bits, (int32_t)bits[0] / 0x1p28L, ELEMENT_WRAPS);
        else if (type->size >= 4 && type->kind == 'f' && dice_chance(dice, 70)) // mostly ordinary magnitudes
            element_store(type, bits, (int32_t)bits[0] / (bits[0] >> 63 ? 0x1p23L : 0x1p23L * 0.7L),
                          ELEMENT_WRAPS);
        memcpy(element_at(buffer, i), bits, (size_t)type->size);
    }
}

void reference_fill(Reference *job, uint64_t seed) {
    Dice dice = {seed};
    for (ReferenceBuffer *buffer = job->buffers; buffer < job->buffers + job->buffer_count; buffer++) {
        if (buffer->data)
            continue;
        buffer->data = reference_allocate(buffer->bytes, 1);
        buffer->owned = true;
        (buffer->is_ascending ? fill_offsets : buffer->is_table ? fill_table : fill_data)(buffer, &dice);
    }
}

void reference_load(const Reference *job, const ReferenceView *view, int64_t offset, void *element) {
    if (job->watch)
        job->watch(job->context, view, offset, false);
    element_fetch(view->type, view->buffer->before ? view->buffer->before : view->buffer->data, offset,
                  element);
}

typedef struct ReferenceNan {
    const ReferenceBuffer *buffer;
    const ElementType *type;
    int64_t offset;
} Nan;

void reference_store(Reference *job, const ReferenceView *view, int64_t offset, const void *element,
                     bool is_computed) {
    if (job->watch)
        job->watch(job->context, view, offset, true);
    element_place(view->type, view->buffer->data, offset, element);
    int parts = view->type->kind == 'c' ? 2 : 1;
    const ElementType *type = parts == 1 ? view->type : element_type(view->type->size == 8 ? "f32" : "f64");
    for (int i = 0; is_computed && i < parts; i++) {
        if (!isnan(element_load(type, (const char *)element + i * type->size)))
            continue;
        Nan *nans = job->nans;
        if ((job->nan_count & (job->nan_count - 1)) == 0 &&
            !(nans = realloc(nans, (size_t)(2 * job->nan_count + 1) * sizeof(Nan))))
            abort();
        job->nans = nans;
        nans[job->nan_count++] = (Nan){view->buffer, type, offset * parts + i};
    }
}

// A move's options, looked up once.
typedef struct {
    const ReferenceMove *move;
    const ElementType *from, *to;
    bool converts, scaled, divides, in_double;
    ElementRule rule;
    long double scale;
} Conversion;

static Conversion conversion_of(const Reference *job, const ReferenceMove *move) {
    const json_t *scale = json_object_get(move->json, "scale");
    const ElementType *to = move->dst.type, *from = move->src.buffer ? move->src.type : to;
    bool nearest = strcmp(reference_word(move->json, "round", "trunc"), "nearest") == 0;
    return (Conversion){
        .move = move,
        .from = from,
        .to = to,
        .converts = converts(move),
        .scaled = scale,
        .divides = strcmp(reference_word(move->json, "scale_op", "multiply"), "divide") == 0,
        .in_double = from == element_type("f64") || to == element_type("f64"),
        .rule = !scale && from->kind != 'f' ? ELEMENT_WRAPS
                : nearest                   ? ELEMENT_ROUNDS
                                            : ELEMENT_TRUNCATES,
        .scale = reference_number(job, scale),
    };
}

static void convert(const Reference *job, const Conversion *how, int64_t flat, const void *source,
                    void *result) {
    long double x = element_load(how->from, source), scale = how->scale;
    const ReferenceView *view = &how->move->scale;
    int64_t offset;
    uint64_t element[2];
    if (view->buffer && reference_locate(view, flat, &offset)) {
        reference_load(job, view, offset, element);
        scale = element_load(view->type, element);
    }
    if (how->scaled && how->in_double)
        x = how->divides ? (double)x / (double)scale : (double)x * (double)scale;
    else if (how->scaled)
        x = how->divides ? (float)x / (float)scale : (float)x * (float)scale;
    element_store(how->to, result, x, how->rule);
}

static void run_move(Reference *job, const ReferenceMove *move) {
    Conversion how = conversion_of(job, move);
    uint64_t filler[2], element[2], there[2];
    element_store(how.to, filler, filler_of(job, move), ELEMENT_TRUNCATES);
    for (int64_t flat = 0, to, from; flat < move->dst.elements; flat++) {
        if (!reference_locate(&move->dst, flat, &to))
            continue;
        bool is_read = move->src.buffer && reference_locate(&move->src, flat, &from);
        if (is_read)
            reference_load(job, &move->src, from, element);
        else
            memcpy(element, filler, sizeof element);
        if (is_read && how.converts)
            convert(job, &how, flat, element, element);
        if (move->adds) {
            element_fetch(how.to, move->dst.buffer->data, to, there);
            element_add(how.to, element, there);
        }
        reference_store(job, &move->dst, to, element, !is_read || how.converts || move->adds);
    }
}

void reference_run(Reference *job) {
    for (ReferenceBuffer *buffer = job->buffers; buffer < job->buffers + job->buffer_count; buffer++)
        if (buffer->read && buffer->written && buffer->bytes)
            buffer->before = memcpy(reference_allocate(buffer->bytes, 1), buffer->data, buffer->bytes);
    for (int i = 0; i < job->move_count; i++)
        if (job->moves[i].formula)
            formula_run(job->moves[i].formula);
        else
            run_move(job, &job->moves[i]);
    for (int i = 0; i < job->buffer_count; i++) {
        free(job->buffers[i].before);
        job->buffers[i].before = NULL;
    }
}

// A sum that has outgrown the mantissa depends on the order of its terms.
static bool as_good(const ReferenceBuffer *buffer, long double got, long double wanted) {
    long double exact = (long double)(UINT64_C(2) << buffer->type->mantissa_bits);
    return buffer->in_sum && buffer->type->kind == 'f' && wanted >= exact && got >= exact;
}

// A copy of `got` with our NaN wherever both have a computed one. The caller frees it.
static void *with_our_nans(const Reference *job, const ReferenceBuffer *buffer, const void *got) {
    void *copy = memcpy(reference_allocate(buffer->bytes, 1), got, buffer->bytes);
    for (int64_t i = 0; i < job->nan_count; i++) {
        const Nan *nan = &job->nans[i];
        uint64_t theirs, ours;
        if (nan->buffer != buffer)
            continue;
        element_fetch(nan->type, copy, nan->offset, &theirs);
        element_fetch(nan->type, buffer->data, nan->offset, &ours);
        if (isnan(element_load(nan->type, &theirs)) && isnan(element_load(nan->type, &ours)))
            element_place(nan->type, copy, nan->offset, &ours);
    }
    return copy;
}

const char *reference_compare(Reference *job, const char *name, const void *got) {
    const ReferenceBuffer *buffer = reference_buffer(job, name);
    if (!buffer)
        return "there is no such buffer";
    if (buffer->bytes == 0 || memcmp(got, buffer->data, buffer->bytes) == 0)
        return NULL;
    void *copy = with_our_nans(job, buffer, got);
    const ElementType *type = buffer->is_record ? element_type("u8") : buffer->type;
    int64_t wrong = 0, first = 0, count = (int64_t)buffer->bytes * 8 / type->bits;
    long double theirs_first = 0, ours_first = 0;
    for (int64_t i = count - 1; i >= 0; i--) {
        uint64_t theirs[2] = {0}, ours[2] = {0};
        element_fetch(type, copy, i, theirs);
        element_fetch(type, buffer->data, i, ours);
        if (memcmp(theirs, ours, sizeof ours) == 0 ||
            as_good(buffer, element_load(type, theirs), element_load(type, ours)))
            continue;
        wrong++;
        first = i;
        theirs_first = element_load(type, theirs);
        ours_first = element_load(type, ours);
    }
    free(copy);
    snprintf(job->fault, sizeof job->fault,
             "%.64s: %lld of %lld elements are wrong; %s %lld is %.17Lg, not %.17Lg", name, (long long)wrong,
             (long long)count, type->name, (long long)first, theirs_first, ours_first);
    return wrong ? job->fault : NULL;
}
