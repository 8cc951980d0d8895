// The validator against the reference interpreter, on random requests.
#include "protocol/element/number.h"
#include "protocol/request/locate.h"
#include "protocol/request/parse.h"
#include "tests/protocol/convert.h"
#include "tests/protocol/helpers.h"
#include "tests/reference/random.h"
#include "tests/reference/reference.h"

#include <string.h>

static void compare_view(const Checked *checked, const void *const *tables, const View *view,
                         const ReferenceView *wanted, const json_t *request) {
    bool same = view->shape.rank == wanted->rank;
    for (int dim = 0; same && dim < wanted->rank; dim++)
        same = checked->results[view->shape.lengths[dim]] == wanted->shape[dim];
    for (int64_t flat = 0; same && flat < wanted->elements; flat++) {
        int64_t index[MAX_RANK], ours = -1, theirs = -1;
        for (int64_t dim = wanted->rank - 1, rest = flat; dim >= 0; rest /= wanted->shape[dim--])
            index[dim] = rest % wanted->shape[dim];
        same = view_locate(&checked->request, view, checked->results, tables, index, &ours) ==
                   reference_locate(wanted, flat, &theirs) &&
               ours == theirs;
    }
    if (!same)
        cr_assert_fail("%s differs in %s", view->path, show(request));
}

static void compare_request(const json_t *request, const json_t *values, const Reference *job) {
    Checked checked;
    if (!compile_request(&checked, request) || !launch_request(&checked, values))
        cr_assert_fail("%s: %s in %s", checked.error.path, checked.error.message, show(request));
    const void *tables[MAX_BUFFERS];
    bool same = checked.request.buffer_count == job->buffer_count;
    for (int i = 0; same && i < job->buffer_count; i++) {
        const Buffer *ours = &checked.request.buffers[i];
        const ReferenceBuffer *theirs = &job->buffers[i];
        tables[i] = theirs->data;
        same = strcmp(ours->name, theirs->name) == 0 &&
               strcmp(DTYPES[ours->dtype].name, theirs->type->name) == 0 &&
               checked.results[ours->bytes] == (int64_t)theirs->bytes && ours->read == theirs->read &&
               ours->written == theirs->written && ours->is_table == theirs->is_table;
    }
    if (!same)
        cr_assert_fail("the buffers differ in %s", show(request));
    for (int i = 0; i < job->move_count; i++) {
        const Move *move = &checked.request.moves[i];
        compare_view(&checked, tables, &move->dst, &job->moves[i].dst, request);
        if (!move->is_fill)
            compare_view(&checked, tables, &move->src, &job->moves[i].src, request);
        if (move->scale_kind == SCALE_VIEW)
            compare_view(&checked, tables, &move->scale, &job->moves[i].scale, request);
    }
    arena_free(&checked.arena);
}

Test(random, shapes_buffers_and_offsets_match_the_reference) {
    for (uint64_t seed = 0; seed < 3000; seed++) {
        RandomRequest random = random_request(seed, 500);
        Reference *job = reference_open(random.request, random.values);
        reference_fill(job, seed);
        compare_request(random.request, random.values, job);
        reference_close(job);
        random_request_free(random);
    }
}

// These are too large to search, so each needs a proof or a guard.
Test(random, large_requests_are_accepted) {
    for (uint64_t seed = 0; seed < 4000; seed++) {
        RandomRequest random = random_request(seed, INT64_C(1) << 32);
        const char *verdict = verdict_of(random.request, random.values);
        if (strcmp(verdict, "ok") != 0)
            cr_assert_fail("seed %d: %s in %s", (int)seed, verdict, show(random.request));
        random_request_free(random);
    }
}

// Carries a request out with view_locate() and move_convert().
static void run_on_host(const Checked *checked, const Move *move, char *const *data) {
    const Request *request = &checked->request;
    const void *const *tables = (const void *const *)data;
    const int64_t *results = checked->results;
    int64_t index[MAX_RANK] = {0}, from, to, at;
    for (int dim = 0; dim >= 0;) {
        if (view_locate(request, &move->dst, results, tables, index, &to)) {
            int64_t element[2] = {results[move->value_bits], 0};
            const void *scale = move->scale_kind == SCALE_NUMBER ? &results[move->scale_bits] : NULL;
            if (move->scale_kind == SCALE_VIEW &&
                view_locate(request, &move->scale, results, tables, index, &at))
                scale = data[move->scale.buffer] + at * DTYPES[move->scale_dtype].size;
            if (!move->is_fill && view_locate(request, &move->src, results, tables, index, &from))
                move_convert(move, data[move->src.buffer] + from * DTYPES[move->src.dtype].size, scale,
                             element);
            int size = DTYPES[move->dst.dtype].size;
            memcpy(data[move->dst.buffer] + to * size, element, (size_t)size);
        }
        for (dim = move->dst.shape.rank - 1;
             dim >= 0 && ++index[dim] >= results[move->dst.shape.lengths[dim]];)
            index[dim--] = 0;
    }
}

static void compare_outputs(const json_t *request, RandomRequest random, uint64_t seed) {
    Reference *wanted = reference_open(random.request, random.values);
    Reference *got = reference_open(random.request, random.values);
    reference_fill(wanted, seed);
    reference_fill(got, seed);
    reference_run(wanted);
    char *data[MAX_BUFFERS] = {0};
    for (int i = 0; i < got->buffer_count; i++)
        data[i] = got->buffers[i].data;
    Checked checked;
    if (!compile_request(&checked, request) || !launch_request(&checked, random.values))
        cr_assert_fail("%s: %s in %s", checked.error.path, checked.error.message, show(request));
    for (int i = 0; i < checked.request.move_count; i++) {
        const Move *move = &checked.request.moves[i];
        run_on_host(&checked, move, data);
    }
    for (int i = 0; i < got->buffer_count; i++)
        if (!got->buffers[i].in_sum && reference_compare(wanted, got->buffers[i].name, data[i]))
            cr_assert_fail("%s in %s", wanted->fault, show(request));
    arena_free(&checked.arena);
    reference_close(wanted);
    reference_close(got);
}

Test(random, the_canonical_text_is_stable_and_gives_the_reference_output) {
    for (uint64_t seed = 5000; seed < 7500; seed++) {
        RandomRequest random = random_request(seed, 300);
        Arena arena = {0};
        Error error;
        const char *once = "", *twice = "";
        request_canonical(&arena, random.request, &once, &error);
        json_t *canonical = json_loads(once, JSON_REJECT_DUPLICATES, NULL);
        if (!request_canonical(&arena, canonical, &twice, &error) || strcmp(once, twice) != 0)
            cr_assert_fail("%s became %s, then %s", show(random.request), once, twice);
        compare_outputs(canonical, random, seed);
        json_decref(canonical);
        arena_free(&arena);
        random_request_free(random);
    }
}

Test(random, every_transform_and_variable_field_is_generated) {
    static const char *const OPS[] = {"pass_through", "permute", "pad",      "left_pad",     "right_pad",
                                      "embed",        "merge",   "unmerge",  "freeze",       "insert",
                                      "vectorize",    "slice",   "modulo",   "xor",          "flip",
                                      "roll",         "gather",  "fragment", "conv_bwd_data"};
    static const char *const FIELDS[] = {
        "shape\":[",     "strides\":[", "lengths\":[", "coefficients\":[", "offset\":",
        "length\":",     "left\":",     "right\":",    "begin\":",         "end\":",
        "index\":",      "shift\":",    "\"value\":",  "pad_value\":",     "scale\":",
        "step\":",       "size\":",     "modulus\":",  "tilde_begin\":[",  "tilde_slice\":[",
        "dot_slice\":[", "ratio\":[",   "k0\":",       "\"m\":",           "k1\":"};
    enum { OP_COUNT = sizeof OPS / sizeof *OPS, FIELD_COUNT = sizeof FIELDS / sizeof *FIELDS };
    bool op_seen[2][OP_COUNT] = {0}, field_seen[FIELD_COUNT] = {0};
    char wanted[64];
    for (uint64_t seed = 0; seed < 1500; seed++) {
        RandomRequest random = random_request(seed, 5000);
        for (int side = 0; side < 2 && json_object_get(random.request, "src"); side++) {
            const char *text = show(json_object_get(random.request, side ? "dst" : "src"));
            for (int i = 0; i < OP_COUNT; i++) {
                snprintf(wanted, sizeof wanted, "\"op\":\"%s\"", OPS[i]);
                op_seen[side][i] |= strstr(text, wanted) != NULL;
            }
        }
        const char *text = show(random.request);
        for (int i = 0; i < FIELD_COUNT; i++) {
            snprintf(wanted, sizeof wanted, "%s\"V", FIELDS[i]);
            field_seen[i] |= strstr(text, wanted) != NULL;
        }
        random_request_free(random);
    }
    for (int i = 0; i < OP_COUNT; i++)
        cr_expect(op_seen[0][i] && op_seen[1][i], "%s", OPS[i]);
    for (int i = 0; i < FIELD_COUNT; i++)
        cr_expect(field_seen[i], "%s", FIELDS[i]);
}
