// Moves: reading them, making their inputs, running them and comparing the results.
#include "tests/reference/reference.h"

#include "tests/reference/dice.h"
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

// A number, a special name or a variable; 0 if absent.
static long double number_of(const Reference *job, const json_t *json) {
    if (json_is_string(json) && json_object_get(job->values, json_string_value(json)))
        json = json_object_get(job->values, json_string_value(json));
    if (json_is_string(json))
        return strtod(json_string_value(json), NULL);
    return json_is_integer(json) ? (long double)json_integer_value(json) : json_real_value(json);
}

static long double filler_of(const Reference *job, const ReferenceMove *move) {
    return number_of(job, json_object_get(move->json, move->src.buffer ? "pad_value" : "value"));
}

static bool converts(const ReferenceMove *move) {
    return move->src.buffer &&
           (move->src.buffer->type != move->dst.buffer->type || json_object_get(move->json, "scale"));
}

static void read_move(Reference *job, ReferenceMove *move) {
    move->adds = strcmp(reference_word(move->json, "mode", "set"), "add") == 0;
    const char *const roles[] = {"src", "scale"};
    ReferenceView *const inputs[] = {&move->src, &move->scale};
    for (int i = 0; i < 2; i++)
        if (json_is_object(json_object_get(move->json, roles[i]))) {
            reference_read_view(job, move, roles[i], inputs[i]);
            inputs[i]->buffer->read = true;
            inputs[i]->buffer->in_sum |= move->adds;
        }
    reference_read_view(job, move, "dst", &move->dst);
    move->dst.buffer->written = true;
    move->dst.buffer->in_sum |= move->adds;
    move->dst.buffer->any_nan |= converts(move) || move->adds || isnan(filler_of(job, move));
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
        free(job->moves[i].src.steps);
        free(job->moves[i].scale.steps);
        free(job->moves[i].dst.steps);
    }
    for (int i = 0; i < job->buffer_count; i++)
        if (job->buffers[i].owned)
            free(job->buffers[i].data);
    json_decref(job->request);
    json_decref(job->values);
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

static void fill_data(const ReferenceBuffer *buffer, Dice *dice) {
    const ElementType *type = buffer->type;
    for (int64_t i = 0, count = element_count(buffer); i < count; i++) {
        uint64_t bits[2] = {dice_bits(dice), type->size > 8 ? dice_bits(dice) : 0};
        if (buffer->in_sum)
            element_store(type, bits, bits[0] % 4, ELEMENT_WRAPS);
        else if (type->kind == 'b')
            bits[0] &= 1;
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
        (buffer->is_table ? fill_table : fill_data)(buffer, &dice);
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
    const ElementType *to = move->dst.buffer->type, *from = move->src.buffer ? move->src.buffer->type : to;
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
        .scale = number_of(job, scale),
    };
}

static void convert(const Conversion *how, int64_t flat, const void *source, void *result) {
    long double x = element_load(how->from, source), scale = how->scale;
    const ReferenceView *view = &how->move->scale;
    int64_t offset;
    if (view->buffer && reference_locate(view, flat, &offset))
        scale = element_load(view->buffer->type, element_at(view->buffer, offset));
    if (how->scaled && how->in_double)
        x = how->divides ? (double)x / (double)scale : (double)x * (double)scale;
    else if (how->scaled)
        x = how->divides ? (float)x / (float)scale : (float)x * (float)scale;
    element_store(how->to, result, x, how->rule);
}

static void add(const ElementType *type, void *sum, const void *term) {
    if (type->kind == 'f') {
        double total = (double)element_load(type, sum) + (double)element_load(type, term);
        element_store(type, sum, total, ELEMENT_WRAPS);
        return;
    }
    uint64_t a = 0, b = 0;
    memcpy(&a, sum, (size_t)type->size);
    memcpy(&b, term, (size_t)type->size);
    a += b;
    memcpy(sum, &a, (size_t)type->size);
}

static void run_move(const Reference *job, const ReferenceMove *move) {
    Conversion how = conversion_of(job, move);
    uint64_t filler[2], converted[2];
    element_store(how.to, filler, filler_of(job, move), ELEMENT_TRUNCATES);
    // A copy within one buffer reads what was there before it began.
    ReferenceBuffer before = move->src.buffer ? *move->src.buffer : (ReferenceBuffer){0};
    void *snapshot = move->src.buffer == move->dst.buffer && before.bytes ? malloc(before.bytes) : NULL;
    if (snapshot)
        before.data = memcpy(snapshot, before.data, before.bytes);
    for (int64_t flat = 0, to, from; flat < move->dst.elements; flat++) {
        if (!reference_locate(&move->dst, flat, &to))
            continue;
        const void *element = filler;
        if (move->src.buffer && reference_locate(&move->src, flat, &from)) {
            element = element_at(&before, from);
            if (how.converts) {
                convert(&how, flat, element, converted);
                element = converted;
            }
        }
        if (move->adds)
            add(how.to, element_at(move->dst.buffer, to), element);
        else
            memcpy(element_at(move->dst.buffer, to), element, (size_t)how.to->size);
    }
    free(snapshot);
}

void reference_run(Reference *job) {
    for (int i = 0; i < job->move_count; i++)
        run_move(job, &job->moves[i]);
}

static bool as_good(const ReferenceBuffer *buffer, long double got, long double wanted) {
    // A sum that has outgrown the mantissa depends on the order of its terms.
    long double exact = (long double)(UINT64_C(2) << buffer->type->mantissa_bits);
    if (buffer->in_sum && buffer->type->kind == 'f' && wanted >= exact)
        return got >= exact;
    return buffer->any_nan && isnan(got) && isnan(wanted);
}

const char *reference_compare(Reference *job, const char *name, const void *got) {
    const ReferenceBuffer *buffer = reference_buffer(job, name);
    if (!buffer)
        return "there is no such buffer";
    if (buffer->bytes == 0 || memcmp(got, buffer->data, buffer->bytes) == 0)
        return NULL;
    const ElementType *type = buffer->type;
    int64_t wrong = 0, first = 0;
    for (int64_t i = element_count(buffer) - 1; i >= 0; i--) {
        const char *theirs = (const char *)got + i * type->size, *ours = element_at(buffer, i);
        if (memcmp(theirs, ours, (size_t)type->size) != 0 &&
            !as_good(buffer, element_load(type, theirs), element_load(type, ours))) {
            wrong++;
            first = i;
        }
    }
    snprintf(job->fault, sizeof job->fault,
             "%.64s: %lld of %lld elements are wrong; element %lld is %Lg, not %Lg", name, (long long)wrong,
             (long long)element_count(buffer), (long long)first,
             element_load(type, (const char *)got + first * type->size),
             element_load(type, element_at(buffer, first)));
    return wrong ? job->fault : NULL;
}
