// Fails the Nth allocation, for every N, ours and jansson's alike. Each failure must be reported as one, and
// must leave nothing allocated. The linker sends malloc() and its kin here.
#include "jit/clash/clash.h"
#include "protocol/launch/launch.h"
#include "protocol/request/file.h"
#include "protocol/request/parse.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
void *__real_realloc(void *old, size_t size);
void __real_free(void *memory);
void *__wrap_realloc(void *old, size_t size);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void __wrap_free(void *memory);

static long until_failure = -1, live;

void *__wrap_realloc(void *old, size_t size) {
    if (until_failure-- == 0) {
        errno = ENOMEM;
        return NULL;
    }
    live += !old;
    return __real_realloc(old, size);
}

void *__wrap_malloc(size_t size) {
    return __wrap_realloc(NULL, size);
}

void *__wrap_calloc(size_t count, size_t size) {
    void *memory = __wrap_malloc(count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void __wrap_free(void *memory) {
    live -= memory != NULL;
    __real_free(memory);
}
// NOLINTEND(bugprone-reserved-identifier)

static void check_clashes(void *context) {
    Request *request = context;
    clash_check(request->program->arena, request);
}

// Takes a file's request all the way to a binding, and copies that out.
static bool whole_path(Arena *arena, char *binding, size_t size, Error *error) {
    json_t *json = NULL, *described = NULL, *values = NULL;
    const char *canonical, *text, *bound, *given = "{\"T\": 8, \"scale_of_the_first_move\": \"0.5\"}";
    Request request;
    Launch launch;
    bool ok =
        request_file_read_one(SOURCE_DIR "/tests/protocol/memory/request.json", &json, error) &&
        request_canonical(arena, json, &canonical, error) &&
        request_from_text(arena, canonical, strlen(canonical), &request, error) &&
        arena_run(arena, check_clashes, &request, error) &&
        launch_to_json(arena,
                       &(Launch){"entry", request.program, request.buffer_count, 1, request.buffers,
                                 &(Scalar){request.moves[0].scale_bits, 4}, 64, request.buffers[0].bytes},
                       &text, error) &&
        request_load_json(text, strlen(text), &described, error) &&
        launch_from_json(arena, described, &launch, error) &&
        request_load_json(given, strlen(given), &values, error) &&
        launch_bind(arena, &launch, values, &bound, error);
    if (ok)
        snprintf(binding, size, "%s %s %s", canonical, text, bound);
    json_decref(json);
    json_decref(described);
    json_decref(values);
    arena_free(arena);
    return ok;
}

Test(memory, every_failed_allocation_is_an_error_and_no_leak) {
    json_set_alloc_funcs(__wrap_malloc, __wrap_free);
    static char wanted[1 << 14], got[1 << 14];
    Error error;
    cr_assert(whole_path(&(Arena){0}, wanted, sizeof wanted, &error), "%s: %s", error.path, error.message);
    long n = 0;
    for (bool failed = true; failed; n++) {
        long before = live;
        until_failure = n;
        bool ok = whole_path(&(Arena){0}, got, sizeof got, &error);
        failed = until_failure < 0;
        until_failure = -1;
        if (live != before || (ok ? strcmp(got, wanted) != 0 : error.code != ERROR_OUT_OF_MEMORY))
            cr_assert_fail("allocation %ld: %ld leaked: %s", n, live - before, ok ? got : error.message);
    }
    cr_assert_gt(n, 500);
}
