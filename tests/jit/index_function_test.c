// The functions that `weft source --index-function` prints, compiled as C, against the plain interpreter.
#include "tests/jit/runner.h"
#include "tests/reference/random.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CASES = 40, WALKS = 40, MOVES = 30 };

typedef int Locate(const long long *index, const long long *values, void *const *buffers, long long *offset);

// Starts at `index` and makes each of MOVES steps, storing each offset, or -1 where it is invalid.
typedef void Walk(const long long *index, const long long (*steps)[MAX_RANK], const long long *values,
                  void *const *buffers, long long *offsets);

typedef struct {
    Trial trial;
    const char *functions, *source;
    Locate *locate;
    Walk *walk;
    int rank;
    long long shape[MAX_RANK], values[MAX_VARIABLES];
    void *buffers[MAX_BUFFERS];
} Sample;

static const char *indices(Arena *arena, const char *array, int rank) {
    Text text = {.arena = arena};
    for (int dim = 0; dim < rank; dim++)
        text_printf(&text, ", %s[%d]", array, dim);
    return text.data ? text.data : "";
}

static const char *variables_and_tables(Arena *arena, const Request *request, const View *view) {
    Text text = {.arena = arena};
    for (int i = 0; i < request->program->variable_count; i++)
        if (!request->program->variables[i].is_float)
            text_printf(&text, ", v[%d]", i);
    for (int buffer = 0; buffer < request->buffer_count; buffer++) {
        bool is_read = false;
        for (int i = 0; i < view->transform_count; i++)
            is_read |= view->chain[i].op == OP_GATHER && view->chain[i].gather.table == buffer;
        if (is_read)
            text_printf(&text, ", b[%d]", buffer);
    }
    return text.data ? text.data : "";
}

// Adds a Locate and a Walk for the first move's first view, whatever its rank and tables.
static void wrap(void *context) {
    Sample *sample = context;
    Arena *arena = &sample->trial.arena;
    const Request *request = &sample->trial.request;
    const Move *move = request->moves;
    const View *view = move->is_fill ? &move->dst : &move->src;
    const char *index = indices(arena, "i", view->shape.rank),
               *rest = variables_and_tables(arena, request, view);
    sample->source = arena_printf(
        arena,
        "%s\n#define OF(name) weft_%s%s_##name\n"
        "int locate(const long long *i, const long long *v, void *const *b, long long *offset) {\n"
        "    (void)i, (void)v, (void)b;\n    return OF(index)(%s);\n"
        "}\n"
        "void walk(const long long *i, const long long (*d)[%d], const long long *v, void *const *b, long "
        "long *out) {\n"
        "    (void)i, (void)d, (void)v, (void)b;\n    OF(view) view = OF(prepare)(%s);\n"
        "    OF(coordinate) at = OF(at)(&view%s);\n"
        "    for (int k = 0; k < %d; k++) {\n"
        "        OF(step) step = OF(step_by)(&view%s);\n"
        "        OF(move)(&view, &at, &step);\n"
        "        out[k] = at.valid ? at.offset : -1;\n"
        "    }\n"
        "}\n",
        sample->functions, request->move_count > 1 ? "move0_" : "", move->is_fill ? "dst" : "src",
        arena_printf(arena, "%s%s, offset", index, rest) + 2, MAX_RANK, *rest ? rest + 2 : "", index, MOVES,
        indices(arena, "d[k]", view->shape.rank));
}

static void compile_as_c(Sample *sample) {
    Error error;
    cr_assert(jit_index_function(&sample->trial.arena, &sample->trial.request, &sample->functions, &error),
              "%s", error.message);
    trial_call(&sample->trial, wrap, sample);
    char path[64], command[200];
    // Open for good: each needs its own path.
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), memfd_create("functions", 0));
    snprintf(command, sizeof command,
             "cc -std=c99 -shared -fPIC -nostdlib -Wall -Wextra -Wpedantic -Werror -x c - -o %s", path);
    FILE *compiler = popen(command, "w");
    cr_assert(compiler && fputs(sample->source, compiler) >= 0 && pclose(compiler) == 0, "%s",
              json_dumps(sample->trial.json, 0));
    void *library = dlopen(path, RTLD_NOW);
    cr_assert_not_null(library, "%s", dlerror());
    sample->locate = (Locate *)dlsym(library, "locate");
    sample->walk = (Walk *)dlsym(library, "walk");
    const Program *program = sample->trial.request.program;
    for (int i = 0; i < program->variable_count; i++)
        sample->values[i] =
            json_integer_value(json_object_get(sample->trial.values, program->variables[i].name));
}

static void check_every_index(const Sample *sample, const ReferenceView *view, uint64_t seed) {
    long long index[MAX_RANK] = {0}, offset;
    for (int64_t flat = 0, expected; flat < view->elements; flat++) {
        bool is_valid = reference_locate(view, flat, &expected);
        if (sample->locate(index, sample->values, sample->buffers, &offset) != is_valid ||
            (is_valid && offset != expected))
            cr_assert_fail("seed %lu, element %ld", seed, flat);
        for (int dim = view->rank - 1; dim >= 0 && ++index[dim] == view->shape[dim]; dim--)
            index[dim] = 0;
    }
}

static long long below(uint64_t *state, long long limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (long long)(((unsigned __int128)*state * (uint64_t)limit) >> 64);
}

// Steps go to a neighbour, anywhere in the shape, or now and then far outside it.
static void check_walk(const Sample *sample, uint64_t *state) {
    long long places[MOVES + 1][MAX_RANK], steps[MOVES][MAX_RANK], offsets[MOVES], offset;
    bool is_inside[MOVES + 1];
    for (int k = 0; k <= MOVES; k++) {
        long long kind = k ? below(state, 8) : 1;
        is_inside[k] = true;
        for (int dim = 0; dim < sample->rank; dim++) {
            long long length = sample->shape[dim], *place = &places[k][dim];
            *place = kind < 1   ? below(state, 9 * length) - 4 * length
                     : kind < 5 ? below(state, length)
                                : places[k - 1][dim] + below(state, 3) - 1;
            is_inside[k] &= *place >= 0 && *place < length;
            if (k)
                steps[k - 1][dim] = *place - places[k - 1][dim];
        }
    }
    sample->walk(places[0], steps, sample->values, sample->buffers, offsets);
    for (int k = 1; k <= MOVES; k++)
        if (is_inside[k] &&
            offsets[k - 1] !=
                (sample->locate(places[k], sample->values, sample->buffers, &offset) ? offset : -1))
            cr_assert_fail("after %d moves in %s with %s", k, json_dumps(sample->trial.json, 0),
                           json_dumps(sample->trial.values, 0));
}

static void check_walks(Sample *sample, const ReferenceView *view, uint64_t seed) {
    sample->rank = view->rank;
    for (int dim = 0; dim < view->rank; dim++)
        sample->shape[dim] = view->shape[dim];
    for (int i = 0; i < WALKS && view->elements; i++)
        check_walk(sample, &seed);
}

Test(index_function, agrees_with_the_interpreter_and_with_random_walks) {
    for (uint64_t seed = 0; seed < (uint64_t)CASES * (uint64_t)trial_scale(); seed++) {
        RandomRequest random = random_request(seed, 5000);
        Sample sample = {0};
        trial_open(&sample.trial, random.request, random.values, "host", "plain");
        compile_as_c(&sample);
        Reference *job = reference_open(random.request, random.values);
        reference_fill(job, seed);
        for (int i = 0; i < job->buffer_count; i++)
            sample.buffers[i] = job->buffers[i].data;
        const ReferenceView *view = job->moves->src.buffer ? &job->moves->src : &job->moves->dst;
        check_every_index(&sample, view, seed);
        check_walks(&sample, view, seed);
        reference_close(job);
        trial_close(&sample.trial);
        random_request_free(random);
    }
}

// Digits of digits, whose carries ripple, in views too large to fill.
Test(index_function, coordinates_carry_in_32_and_64_bits) {
    static const char *const LIMITS[] = {"40", "4000000000"};
    static const char *const VALUES[][2] = {
        {"{'A': 1, 'B': 39, 'C': 7}", "{'A': 40, 'B': 32, 'C': 1}"},
        {"{'A': 3999999999, 'B': 3, 'C': 65537}", "{'A': 7, 'B': 2147483648, 'C': 641}"}};
    for (int i = 0; i < 4; i++) {
        char request[800];
        snprintf(request, sizeof request,
                 "{'vars': {'A': {'max': %1$s}, 'B': {'max': %1$s}, 'C': {'max': %1$s}},"
                 " 'src': {'dtype': 'u8', 'shape': ['A', 'B', 'C', 5], 'chain': ["
                 "  {'op': 'pad', 'dim': 1, 'left': 2, 'right': 1}, {'op': 'merge', 'dims': [3, 1, 0]},"
                 "  {'op': 'roll', 'dim': 0, 'shift': -3}, {'op': 'flip', 'dim': 1}, {'op': 'merge', 'dims': "
                 "[0, 1]}]}}",
                 LIMITS[i / 2]);
        Sample sample = {0};
        trial_open_text(&sample.trial, request, VALUES[i / 2][i % 2], "host", "plain");
        compile_as_c(&sample);
        cr_assert(strstr(sample.functions, "carry2"));
        cr_assert_eq(strstr(sample.functions, "    long long offset;") != NULL, i >= 2);
        Reference *job = reference_open(sample.trial.json, sample.trial.values);
        check_walks(&sample, &job->moves->src, (uint64_t)i);
        reference_close(job);
        trial_close(&sample.trial);
    }
}
