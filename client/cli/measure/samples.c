#include "client/cli/measure/samples.h"

#include "client/cli/measure/evaluate.h"
#include "client/cli/measure/random.h"
#include "protocol/base/integers.h"

#include <math.h>
#include <stdlib.h>

enum {
    SMALL_JOB = 1 << 16, // points, of all its stores
    SAMPLES_PER_STORE = 4096,
    NEIGHBOURS = 8,       // points that differ along one axis, and so may share their reductions
    MOST_STEPS = 1 << 23, // of the evaluator, for all of a job's stores: about a third of a second
};

typedef struct {
    Arena *arena;
    const Trial *trial;
    Samples samples;
    bool lacks_terms[MAX_BUFFERS]; // not all that is combined into the buffer is among the samples
} Sampling;

static void take_one(Sampling *sampling, Evaluator *evaluator, const Store *store) {
    const View *view = operand_view(evaluator->graph, store->operand);
    Estimate holds =
        store->condition ? evaluate(evaluator, store->condition) : (Estimate){KNOWN_EXACTLY, 1, 1};
    Sample sample = {view->buffer, view->dtype, .low = NAN, .high = NAN, .combine = store->combine};
    if (holds.known != KNOWN_EXACTLY || !evaluate_place(evaluator, store->operand, &sample.element)) {
        sampling->lacks_terms[view->buffer] = true;
        return;
    }
    if (!holds.low || sample.element < 0)
        return;
    Estimate value = evaluate(evaluator, store->value);
    sample.is_exact = value.known == KNOWN_EXACTLY;
    sample.bits = value.low;
    if (value.known != KNOWN_NOT) {
        sample.low = number_decode((uint64_t)value.low, view->dtype);
        sample.high = number_decode((uint64_t)value.high, view->dtype);
    }
    *ARENA_PUSH(sampling->arena, sampling->samples.items, sampling->samples.count) = sample;
}

static void take_all(Sampling *sampling, Evaluator *evaluator, const Store *store) {
    do
        take_one(sampling, evaluator, store);
    while (evaluator_advance(evaluator, store->axes));
}

// The last point and the first, where edges are handled, and then random ones.
static void take_some(Sampling *sampling, Evaluator *evaluator, const Store *store, uint64_t *state) {
    const Graph *graph = evaluator->graph;
    sampling->lacks_terms[operand_view(graph, store->operand)->buffer] = true;
    uint64_t varied = store->axes;
    for (int i = 0; i < SAMPLES_PER_STORE && evaluator->steps_left > 0 && store->combine != COMBINE_ADD;
         i++) {
        for (uint64_t axes = i < 2 || i % NEIGHBOURS == 0 ? store->axes : varied & -varied; axes;
             axes &= axes - 1) {
            int axis = __builtin_ctzll(axes);
            int64_t length = evaluator_count(evaluator, bit(axis));
            int64_t anywhere = (int64_t)(random_bits(state) % (uint64_t)length);
            evaluator_move(evaluator, axis, i < 2 ? (length - 1) * (1 - i) : anywhere);
        }
        take_one(sampling, evaluator, store);
        if (i % NEIGHBOURS == 0) // the axes take turns
            varied = varied & (varied - 1) ? varied & (varied - 1) : store->axes;
    }
}

static int compare_places(const void *left, const void *right) {
    const Sample *a = left, *b = right;
    __int128 first = (__int128)a->element * DTYPES[a->dtype].bits,
             second = (__int128)b->element * DTYPES[b->dtype].bits;
    return a->buffer != b->buffer ? a->buffer - b->buffer : (first > second) - (first < second);
}

static Sample what_was_there(const Trial *trial, Sample sample) {
    sample.is_exact = true;
    sample.bits = contents_element(&trial->contents[sample.buffer], sample.element, sample.dtype);
    sample.low = sample.high = number_decode((uint64_t)sample.bits, sample.dtype);
    return sample;
}

// A sum of whole numbers is exact while the type holds every one up to it. Any other errs by a rounding a
// term.
static Sample sum_of_reals(Sample sum, const Sample *terms, int count) {
    double magnitudes = fabs(sum.low);
    bool is_whole = sum.low == trunc(sum.low);
    for (int i = 0; i < count; i++) {
        sum.low += terms[i].low;
        sum.high += terms[i].high;
        magnitudes += larger(fabs(terms[i].low), fabs(terms[i].high));
        is_whole &= terms[i].is_exact && terms[i].low == trunc(terms[i].low);
    }
    double step = ldexp(1, -dtype_mantissa_bits(sum.dtype));
    double error = is_whole && magnitudes * step <= 2 ? 0 : count * step * magnitudes;
    bool is_bounded = (error == 0 || count * step <= 1) &&
                      isfinite(number_decode(number_encode_float(2 * magnitudes, sum.dtype), sum.dtype));
    sum.is_exact = false;
    sum.low = is_bounded ? sum.low - error - (error ? 0x1p-126 : 0) : NAN; // f32 subnormals may flush
    sum.high += error + (error ? 0x1p-126 : 0);
    return sum;
}

static Sample sum_of_integers(Sample sum, const Sample *terms, int count) {
    for (const Sample *term = terms; term < terms + count; term++) {
        sum.is_exact &= term->is_exact;
        sum.bits = number_encode_int((int64_t)(sum.bits + term->bits), sum.dtype);
    }
    sum.low = sum.high = sum.is_exact ? number_decode((uint64_t)sum.bits, sum.dtype) : NAN;
    return sum;
}

// Terms that are missing or unknown can only push it further. It is a range, which leaves a zero's sign open.
static Sample extreme_of(Sample extreme, const Sample *terms, int count, bool lacks_terms) {
    bool is_max = extreme.combine == COMBINE_MAX;
    for (const Sample *term = terms; term < terms + count; term++) {
        lacks_terms |= !term->is_exact && isnan(term->low);
        extreme.low = (is_max ? fmax : fmin)(extreme.low, term->low);
        extreme.high = (is_max ? fmax : fmin)(extreme.high, term->high);
    }
    extreme.is_exact = false;
    if (lacks_terms && is_max)
        extreme.high = INFINITY;
    if (lacks_terms && !is_max)
        extreme.low = -INFINITY;
    return extreme;
}

// The one sample that all those of an element come to. With `lacks_terms`, others may have gone in too.
static Sample combine(const Trial *trial, const Sample *terms, int count, bool lacks_terms) {
    Sample start = what_was_there(trial, terms[0]);
    if (start.combine != COMBINE_ADD)
        return extreme_of(start, terms, count, lacks_terms);
    if (lacks_terms)
        return (Sample){.low = NAN};
    return dtype_is_integer(start.dtype) ? sum_of_integers(start, terms, count)
                                         : sum_of_reals(start, terms, count);
}

// Leaves one sample for each element of which something is known.
static void combine_all(Sampling *sampling) {
    Samples *samples = &sampling->samples;
    int kept = 0;
    for (int first = 0, end = 0; first < samples->count; first = end) {
        Sample sample = samples->items[first];
        while (end < samples->count && compare_places(&sample, &samples->items[end]) == 0)
            end++;
        if (sample.combine != COMBINE_SET)
            sample = combine(sampling->trial, &samples->items[first], end - first,
                             sampling->lacks_terms[sample.buffer]);
        if (sample.is_exact || !isnan(sample.low))
            samples->items[kept++] = sample;
    }
    samples->count = kept;
}

Samples samples_take(Arena *arena, const Trial *trial) {
    const Request *request = trial->request;
    Evaluator *evaluators = ARENA_NEW(arena, Evaluator, request->move_count);
    __int128 points = 0;
    int stores = 0;
    for (int i = 0; i < request->move_count; i++) {
        const Graph *graph = request->moves[i].graph;
        evaluators[i] = evaluator_new(arena, trial, graph);
        for (int k = 0; k < graph->store_count; k++, stores++)
            points += evaluator_count(&evaluators[i], graph->stores[k].axes);
    }
    Sampling sampling = {arena, .trial = trial};
    uint64_t state = 0;
    int64_t steps_left = MOST_STEPS;
    for (Evaluator *evaluator = evaluators; evaluator < evaluators + request->move_count; evaluator++)
        for (int k = 0; k < evaluator->graph->store_count; k++) {
            const Store *store = &evaluator->graph->stores[k];
            int64_t share = steps_left / max64(stores--, 1);
            evaluator_restart(evaluator, share);
            if (evaluator_count(evaluator, store->axes) == 0)
                continue;
            if (points <= SMALL_JOB)
                take_all(&sampling, evaluator, store);
            else
                take_some(&sampling, evaluator, store, &state);
            steps_left -= share - max64(evaluator->steps_left, 0);
        }
    if (sampling.samples.count > 0)
        qsort(sampling.samples.items, (size_t)sampling.samples.count, sizeof(Sample), compare_places);
    combine_all(&sampling);
    return sampling.samples;
}
