// Outputs come to the host in pieces through the pinned staging memory: the tried one into its first half,
// and the expected one into its second. Offsets here count from the start of the margin before a buffer.
#include "client/cli/measure/random.h"
#include "client/cli/measure/samples.h"
#include "protocol/base/integers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { HALF = STAGING_BYTES / 2, WINDOWS = 16, WINDOW_BYTES = 32 << 10 };

// Where a result has leeway, two kernels' must be near, but for one element in STRAYS: a last bit can tip a
// comparison or a block's scale. Cancellation makes an error large beside its own element, so nearness is
// also judged beside the largest. The host's samples are the strict check.
enum { STRAYS = 1000, ATOMIC_STEPS = 16 };
static const double NEAR = 1e-3;

typedef struct {
    Trial *trial;
    Arena arena;
    Samples samples;
    int next_sample;
} Check;

// Part of a buffer's memory, and of its margins, in the staging memory.
typedef struct {
    int buffer;
    size_t offset, size, place;
} Piece;

static bool wrong_output(const Check *check, int buffer, int64_t element, Bits got, Bits wanted,
                         const char *witness, Error *error) {
    const Request *request = check->trial->request;
    int shift = (uint64_t)got == (uint64_t)wanted ? 64 : 0;
    return fail(error, ERROR_INTERNAL, request->buffers[buffer].name,
                "wrong output: element %" PRId64 " holds 0x%" PRIx64 ", but %s gives 0x%" PRIx64 "%s",
                element, (uint64_t)(got >> shift), witness, (uint64_t)(wanted >> shift),
                request->assume_disjoint ? "; is assume_disjoint true of these tables?" : "");
}

static bool are_same(Bits a, Bits b, Dtype dtype, Leeway leeway) {
    Dtype scalar = dtype_real_part(dtype);
    for (int shift = 0; shift < DTYPES[dtype].bits; shift += DTYPES[scalar].bits) {
        Bits differences = (a ^ b) >> shift << (128 - DTYPES[scalar].bits);
        bool both_nan = isnan(number_decode((uint64_t)(a >> shift), scalar)) &&
                        isnan(number_decode((uint64_t)(b >> shift), scalar));
        if (differences && !(both_nan && leeway != LEEWAY_NONE))
            return false;
    }
    return true;
}

static bool are_near(Bits got, Bits wanted, Dtype dtype, Leeway leeway, double largest) {
    double a = number_decode((uint64_t)got, dtype), b = number_decode((uint64_t)wanted, dtype);
    if (DTYPES[dtype].kind != KIND_FLOAT)
        return fabs(a - b) <= 1 + NEAR * largest;
    double step = ldexp(smaller(fabs(a), fabs(b)), -dtype_mantissa_bits(dtype));
    if (leeway == LEEWAY_ATOMICS && step >= 1) // from here on, adding 1 may or may not count
        return true;
    return fabs(a - b) <= (leeway == LEEWAY_ATOMICS ? ATOMIC_STEPS : 1) * step + NEAR * largest;
}

static bool is_poison(Bits bits, Dtype dtype) {
    Bits poison;
    memset(&poison, POISON_BYTE, sizeof poison);
    return DTYPES[dtype].bits >= 16 && bits == element_get(&poison, 0, dtype);
}

static void fetch_piece(const Check *check, Piece piece) {
    Trial *trial = check->trial;
    Rig *rig = trial->rig;
    gpu_download(&rig->gpu, rig->staging + piece.place,
                 (char *)trial->tried[piece.buffer].memory.data - TRIAL_MARGIN + piece.offset, piece.size);
    gpu_download(&rig->gpu, rig->staging + HALF + piece.place,
                 (char *)trial->expected[piece.buffer].memory.data - TRIAL_MARGIN + piece.offset, piece.size);
}

// Of the piece's first byte, in elements of `dtype` from the buffer's start.
static int64_t first_element(Piece piece, Dtype dtype) {
    return ((int64_t)piece.offset - TRIAL_MARGIN) * 8 / DTYPES[dtype].bits;
}

static double largest_finite(const char *bytes, int64_t count, Dtype dtype) {
    double largest = 0;
    for (int64_t i = 0; i < count; i += 1 + count / 4096) {
        double magnitude = fabs(number_decode((uint64_t)element_get(bytes, i, dtype), dtype));
        largest = isfinite(magnitude) && !is_poison(element_get(bytes, i, dtype), dtype)
                      ? larger(largest, magnitude)
                      : largest;
    }
    return largest;
}

static bool compare_piece(const Check *check, Piece piece, Error *error) {
    const Trial *trial = check->trial;
    const char *got = trial->rig->staging + piece.place, *wanted = got + HALF;
    if (memcmp(got, wanted, piece.size) == 0)
        return true;
    const Buffer *buffer = &trial->request->buffers[piece.buffer];
    Leeway leeway = trial->contents[piece.buffer].leeway;
    Dtype dtype = buffer->is_record ? DTYPE_U8 : dtype_real_part(buffer->dtype);
    int bits = DTYPES[dtype].bits, scalars = buffer->is_record ? 1 : DTYPES[buffer->dtype].bits / bits;
    int64_t count = (int64_t)piece.size * 8 / bits, strays = 0;
    int64_t inside = (int64_t)trial->tried[piece.buffer].memory.bytes * 8 / bits;
    double largest = leeway >= LEEWAY_ROUNDING ? largest_finite(wanted, count, dtype) : 0;
    for (int64_t i = 0, element = first_element(piece, dtype); i < count; i++, element++) {
        Bits a = element_get(got, i, dtype), b = element_get(wanted, i, dtype);
        if (a == b || are_same(a, b, dtype, leeway))
            continue;
        // A record's bytes are no numbers, so they are left to the samples.
        if (leeway >= LEEWAY_ROUNDING && element >= 0 && element < inside && !is_poison(a, dtype) &&
            (buffer->is_record || are_near(a, b, dtype, leeway, largest) || ++strays <= count / STRAYS))
            continue;
        return wrong_output(check, piece.buffer, element / scalars, a, b, "the plain kernel", error);
    }
    return true;
}

static bool compare_samples(Check *check, Piece piece, Error *error) {
    const Trial *trial = check->trial;
    for (; check->next_sample < check->samples.count; check->next_sample++) {
        const Sample *sample = &check->samples.items[check->next_sample];
        int64_t at = sample->element - first_element(piece, sample->dtype);
        if (sample->buffer != piece.buffer || at >= (int64_t)piece.size * 8 / DTYPES[sample->dtype].bits)
            break;
        Bits got = element_get(trial->rig->staging, at, sample->dtype);
        double number = number_decode((uint64_t)got, sample->dtype);
        if (sample->is_exact &&
            !are_same(got, sample->bits, sample->dtype, trial->contents[piece.buffer].leeway))
            return wrong_output(check, piece.buffer, sample->element, got, sample->bits, "the host", error);
        if (!sample->is_exact && !(number >= sample->low && number <= sample->high))
            return fail(error, ERROR_INTERNAL, trial->request->buffers[piece.buffer].name,
                        "wrong output: element %" PRId64 " holds %.9g, but the host gives %.9g to %.9g",
                        sample->element, number, sample->low, sample->high);
    }
    return true;
}

static bool compare_whole(Check *check, int buffer, size_t total, Error *error) {
    for (size_t offset = 0; offset < total; offset += HALF) {
        Piece piece = {buffer, offset, total - offset < HALF ? total - offset : HALF, 0};
        fetch_piece(check, piece);
        if (!gpu_wait(&check->trial->rig->gpu, error) || !compare_piece(check, piece, error) ||
            !compare_samples(check, piece, error))
            return false;
    }
    return true;
}

// Both ends, where edges are handled, and random places between.
static bool compare_windows(const Check *check, int buffer, size_t total, Error *error) {
    Piece pieces[WINDOWS];
    uint64_t state = 0;
    for (size_t i = 0; i < WINDOWS; i++) {
        size_t anywhere = random_bits(&state) % (total - WINDOW_BYTES) / TRIAL_MARGIN * TRIAL_MARGIN;
        pieces[i] =
            (Piece){buffer, i < 2 ? i * (total - WINDOW_BYTES) : anywhere, WINDOW_BYTES, i * WINDOW_BYTES};
        fetch_piece(check, pieces[i]);
    }
    bool ok = gpu_wait(&check->trial->rig->gpu, error);
    for (size_t i = 0; ok && i < WINDOWS; i++)
        ok = compare_piece(check, pieces[i], error);
    return ok;
}

static void take_samples(void *context) {
    Check *check = context;
    check->samples = samples_take(&check->arena, check->trial);
}

// Whether a launch builds on what the last one left.
static bool accumulates(const Request *request) {
    for (int i = 0; i < request->buffer_count; i++)
        if (request->buffers[i].read && request->buffers[i].written)
            return true;
    for (const Move *move = request->moves; move < request->moves + request->move_count; move++)
        for (int i = 0; i < move->graph->store_count; i++)
            if (move->graph->stores[i].combine == COMBINE_ADD)
                return true;
    return false;
}

bool verify_output(Trial *trial, const Instance *instance, bool whole, Error *error) {
    const Request *request = trial->request;
    if (accumulates(request)) { // the expected output is that of one launch
        trial_reset(trial);
        trial_launch(trial, instance);
    }
    Check check = {.trial = trial};
    bool ok = !whole || arena_run(&check.arena, take_samples, &check, error);
    for (int i = 0; ok && i < request->buffer_count; i++) {
        size_t total = trial->tried[i].memory.bytes + 2 * (size_t)TRIAL_MARGIN;
        if (request->buffers[i].written)
            ok = whole || total <= (size_t)WINDOWS * WINDOW_BYTES ? compare_whole(&check, i, total, error)
                                                                  : compare_windows(&check, i, total, error);
    }
    arena_free(&check.arena);
    return ok;
}
