// Outputs come to the host in pieces through the pinned staging memory: the tried one into its first half,
// and the expected one into its second. Offsets here count from the start of the margin before a buffer.
#include "client/cli/measure/samples.h"

#include "protocol/element/number.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { HALF = STAGING_BYTES / 2, WINDOWS = 16, WINDOW_BYTES = 32 << 10 };

typedef struct {
    Trial *trial;
    Arena arena;
    Samples samples;
    int next_sample;
} Check;

static Dtype dtype_of(const Check *check, int buffer) {
    return check->trial->request->buffers[buffer].dtype;
}

static bool check_element(const Check *check, int buffer, int64_t element, const void *got,
                          const void *wanted, const char *witness, Error *error) {
    Dtype dtype = dtype_of(check, buffer);
    size_t size = (size_t)DTYPES[dtype].size;
    if (memcmp(got, wanted, size) == 0)
        return true;
    uint64_t got_bits[2] = {0}, wanted_bits[2] = {0};
    memcpy(got_bits, got, size);
    memcpy(wanted_bits, wanted, size);
    if (check->trial->contents[buffer].converted && isnan(number_decode(got_bits[0], dtype)) &&
        isnan(number_decode(wanted_bits[0], dtype)))
        return true;
    int word = got_bits[0] == wanted_bits[0];
    return fail(error, ERROR_INTERNAL, check->trial->request->buffers[buffer].name,
                "wrong output: element %" PRId64 " holds 0x%" PRIx64 ", but %s gives 0x%" PRIx64, element,
                got_bits[word], witness, wanted_bits[word]);
}

static void fetch_piece(const Check *check, int buffer, size_t offset, size_t size, size_t place) {
    Trial *trial = check->trial;
    Rig *rig = trial->rig;
    gpu_download(&rig->gpu, rig->staging + place, (char *)trial->tried[buffer].data - TRIAL_MARGIN + offset,
                 size);
    gpu_download(&rig->gpu, rig->staging + HALF + place,
                 (char *)trial->expected[buffer].data - TRIAL_MARGIN + offset, size);
}

static bool compare_piece(const Check *check, int buffer, size_t offset, size_t size, size_t place,
                          Error *error) {
    const char *got = check->trial->rig->staging + place, *wanted = got + HALF;
    if (memcmp(got, wanted, size) == 0)
        return true;
    int step = DTYPES[dtype_of(check, buffer)].size;
    for (size_t at = 0; at < size; at += (size_t)step)
        if (!check_element(check, buffer, ((int64_t)(offset + at) - TRIAL_MARGIN) / step, got + at,
                           wanted + at, "the plain kernel", error))
            return false;
    return true;
}

static bool compare_samples(Check *check, int buffer, size_t offset, size_t size, Error *error) {
    for (; check->next_sample < check->samples.count; check->next_sample++) {
        const Sample *sample = &check->samples.items[check->next_sample];
        size_t at =
            TRIAL_MARGIN + (size_t)sample->element * (size_t)DTYPES[dtype_of(check, buffer)].size - offset;
        if (sample->buffer != buffer || at >= size)
            break;
        if (!check_element(check, buffer, sample->element, check->trial->rig->staging + at, sample->bits,
                           "the host", error))
            return false;
    }
    return true;
}

static bool compare_whole(Check *check, int buffer, size_t total, Error *error) {
    for (size_t offset = 0; offset < total; offset += HALF) {
        size_t size = total - offset < HALF ? total - offset : HALF;
        fetch_piece(check, buffer, offset, size, 0);
        if (!gpu_wait(&check->trial->rig->gpu, error) ||
            !compare_piece(check, buffer, offset, size, 0, error) ||
            !compare_samples(check, buffer, offset, size, error))
            return false;
    }
    return true;
}

// Both ends, where edges are handled, and random places between.
static bool compare_windows(const Check *check, int buffer, size_t total, Error *error) {
    size_t offsets[WINDOWS] = {0, total - WINDOW_BYTES};
    uint64_t state = 0;
    for (size_t i = 0; i < WINDOWS; i++) {
        offsets[i] = i < 2 ? offsets[i]
                           : contents_random(&state) % (total - WINDOW_BYTES) / TRIAL_MARGIN * TRIAL_MARGIN;
        fetch_piece(check, buffer, offsets[i], WINDOW_BYTES, i * WINDOW_BYTES);
    }
    bool ok = gpu_wait(&check->trial->rig->gpu, error);
    for (size_t i = 0; ok && i < WINDOWS; i++)
        ok = compare_piece(check, buffer, offsets[i], WINDOW_BYTES, i * WINDOW_BYTES, error);
    return ok;
}

static void take_samples(void *context) {
    Check *check = context;
    check->samples = samples_take(&check->arena, check->trial);
}

bool verify_output(Trial *trial, const Instance *instance, bool whole, Error *error) {
    const Request *request = trial->request;
    bool accumulates = false;
    for (int i = 0; i < request->move_count; i++)
        accumulates = accumulates || request->moves[i].add;
    for (int i = 0; i < request->buffer_count; i++)
        accumulates = accumulates || (request->buffers[i].read && request->buffers[i].written);
    if (accumulates) { // each timed launch has built on the last, but the expected output is that of one
        trial_reset(trial);
        trial_launch(trial, instance);
    }
    Check check = {.trial = trial};
    bool ok = !whole || arena_run(&check.arena, take_samples, &check, error);
    for (int i = 0; ok && i < request->buffer_count; i++) {
        size_t total = trial->tried[i].bytes + 2 * (size_t)TRIAL_MARGIN;
        if (request->buffers[i].written)
            ok = whole || total <= (size_t)WINDOWS * WINDOW_BYTES ? compare_whole(&check, i, total, error)
                                                                  : compare_windows(&check, i, total, error);
    }
    arena_free(&check.arena);
    return ok;
}
