#include "client/cli/measure/samples.h"

#include "protocol/element/number.h"
#include "protocol/request/convert.h"
#include "protocol/request/locate.h"

#include <stdlib.h>
#include <string.h>

enum { SMALL_JOB = 1 << 16, SAMPLES_PER_MOVE = 4096 };

static int64_t index_count(const Move *move, const int64_t *results) {
    uint64_t count = 1; // which wraps only on its way to 0
    for (int dim = 0; dim < move->dst.shape.rank; dim++)
        count *= (uint64_t)results[move->dst.shape.lengths[dim]];
    return (int64_t)count;
}

static const void *initial_element(const Trial *trial, int buffer, int64_t element) {
    const Contents *contents = &trial->contents[buffer];
    return contents->block + element % contents->period * DTYPES[trial->request->buffers[buffer].dtype].size;
}

// NULL where the view is invalid.
static const void *read_view(const Trial *trial, const View *view, const void *const *tables,
                             const int64_t *index) {
    int64_t element;
    bool is_valid = view_locate(trial->request, view, trial->results, tables, index, &element);
    return is_valid ? initial_element(trial, view->buffer, element) : NULL;
}

// False where the destination is invalid. `number` counts the move's indices in row-major order.
static bool work_out(const Trial *trial, const Move *move, const void *const *tables, int64_t number,
                     Sample *sample) {
    int64_t index[MAX_RANK];
    for (int dim = move->dst.shape.rank - 1; dim >= 0; dim--) {
        index[dim] = number % trial->results[move->dst.shape.lengths[dim]];
        number /= trial->results[move->dst.shape.lengths[dim]];
    }
    *sample = (Sample){.buffer = move->dst.buffer, .is_addend = move->add};
    if (!view_locate(trial->request, &move->dst, trial->results, tables, index, &sample->element))
        return false;
    const void *source = move->is_fill ? NULL : read_view(trial, &move->src, tables, index);
    const void *scale = move->scale_kind == SCALE_VIEW     ? read_view(trial, &move->scale, tables, index)
                        : move->scale_kind == SCALE_NUMBER ? &trial->results[move->scale_bits]
                                                           : NULL;
    if (source)
        move_convert(move, source, scale, sample->bits);
    else
        sample->bits[0] = (uint64_t)trial->results[move->value_bits];
    return true;
}

static int compare_places(const void *left, const void *right) {
    const Sample *a = left, *b = right;
    return a->buffer != b->buffer ? a->buffer - b->buffer
                                  : (a->element > b->element) - (a->element < b->element);
}

static uint64_t add_bits(uint64_t a, uint64_t b, Dtype dtype) {
    return dtype_is_integer(dtype)
               ? a + b
               : number_encode_float(number_decode(a, dtype) + number_decode(b, dtype), dtype);
}

// Leaves one sample for each element: the sum of its addends and of what it held before.
static void sum_addends(const Trial *trial, Samples *samples) {
    int kept = 0;
    for (int i = 0; i < samples->count; i++) {
        Sample sample = samples->items[i];
        Dtype dtype = trial->request->buffers[sample.buffer].dtype;
        bool continues = kept > 0 && compare_places(&samples->items[kept - 1], &sample) == 0;
        if (sample.is_addend) {
            uint64_t sum = 0;
            memcpy(&sum,
                   continues ? samples->items[kept - 1].bits
                             : initial_element(trial, sample.buffer, sample.element),
                   (size_t)DTYPES[dtype].size);
            sample.bits[0] = add_bits(sum, sample.bits[0], dtype);
        }
        kept += !continues;
        samples->items[kept - 1] = sample;
    }
    samples->count = kept;
}

Samples samples_take(Arena *arena, const Trial *trial) {
    const Request *request = trial->request;
    const void *tables[MAX_BUFFERS];
    for (int i = 0; i < request->buffer_count; i++)
        tables[i] = trial->contents[i].block;
    int64_t total = 0;
    for (int i = 0; i < request->move_count && total <= SMALL_JOB; i++)
        total += index_count(&request->moves[i], trial->results);
    bool is_small = total <= SMALL_JOB;
    Samples samples = {
        .items = ARENA_NEW(arena, Sample, is_small ? total : request->move_count * SAMPLES_PER_MOVE)};
    uint64_t state = 0;
    for (const Move *move = request->moves; move < request->moves + request->move_count; move++) {
        int64_t count = index_count(move, trial->results);
        int64_t wanted = is_small || count == 0 ? count : move->add ? 0 : SAMPLES_PER_MOVE;
        for (int64_t i = 0; i < wanted; i++) {
            int64_t number = is_small || i == 0 ? i
                             : i == 1           ? count - 1
                                                : (int64_t)(contents_random(&state) % (uint64_t)count);
            samples.count += work_out(trial, move, tables, number, &samples.items[samples.count]);
        }
    }
    qsort(samples.items, (size_t)samples.count, sizeof(Sample), compare_places);
    sum_addends(trial, &samples);
    return samples;
}
