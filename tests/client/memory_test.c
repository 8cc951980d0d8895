// Fails the Nth allocation, for every N. The linker routes the library's allocations here, and jansson is
// told to.
#include "tests/client/fixture.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
void *__real_malloc(size_t size), *__real_realloc(void *memory, size_t size), __real_free(void *memory);
void *__wrap_malloc(size_t size), *__wrap_calloc(size_t count, size_t size),
    *__wrap_realloc(void *memory, size_t size), __wrap_free(void *memory);
char *__wrap_strdup(const char *text);

static long made, doomed, live;

static bool may_allocate(void) {
    if (++made == doomed)
        errno = ENOMEM;
    return made != doomed;
}

void *__wrap_malloc(size_t size) {
    void *memory = may_allocate() ? __real_malloc(size) : NULL;
    live += memory != NULL;
    return memory;
}

void *__wrap_calloc(size_t count, size_t size) {
    void *memory = __wrap_malloc(count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void *__wrap_realloc(void *memory, size_t size) {
    return !memory ? __wrap_malloc(size) : may_allocate() ? __real_realloc(memory, size) : NULL;
}

char *__wrap_strdup(const char *text) {
    char *copy = __wrap_malloc(strlen(text) + 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

void __wrap_free(void *memory) {
    live -= memory != NULL;
    __real_free(memory);
}
// NOLINTEND(bugprone-reserved-identifier)

TestSuite(memory, FIXTURE);

typedef weft_status Attempt(weft_error *error);

static void fail_each_allocation(Attempt *attempt) {
    json_set_alloc_funcs(malloc, free);
    weft_error error;
    ASSERT_OK(attempt(&error), error); // which starts the daemon, and fills its cache
    for (long number = 1;; number++) {
        long before = live;
        made = 0;
        doomed = number;
        weft_status status = attempt(&error);
        doomed = 0;
        cr_assert_eq(live, before, "failing allocation %ld leaks", number);
        cr_assert(status == WEFT_OK || status == WEFT_OUT_OF_MEMORY, "failing allocation %ld gives %s: %s",
                  number, weft_status_name(status), error.message);
        if (made < number) {
            cr_assert(status == WEFT_OK && number > 1);
            return;
        }
    }
}

static weft_status build_compile_and_launch(weft_error *error) {
    weft_request *request = weft_request_new();
    weft_node *root = weft_request_root(request), *src = weft_child(root, "src");
    weft_set_int(weft_child(weft_child(root, "vars"), "a_name_longer_than_a_small_buffer"), "max", 100);
    weft_set_string(src, "dtype", "i32");
    weft_append_string(src, "shape", "a_name_longer_than_a_small_buffer");
    weft_append_int(src, "shape", 40);
    weft_set_ints(weft_transform(src, "permute"), "order", (int64_t[]){1, 0}, 2);
    weft_options options = fixture_on_host();
    weft_kernel *kernel;
    weft_status status = weft_compile_request(request, &options, &kernel, error);
    weft_request_free(request);
    size_t bytes;
    status = status ? status
                    : weft_buffer_bytes(weft_kernel_layout(kernel), 0, &(weft_value){3}, 1, &bytes, error);
    long before = made;
    bool is_right = status || fixture_transposes(kernel, WEFT_CURRENT_DEVICE, 21, NULL);
    cr_assert(is_right && made == before, "the launch is wrong, or allocates");
    weft_kernel_free(kernel);
    return status;
}

Test(memory, compiling) {
    fail_each_allocation(build_compile_and_launch);
    cr_assert_eq(fixture_count("compiles"), 1, "a failure changed the request");
}

static weft_status prefetch_and_describe(weft_error *error) {
    static char first[1 << 16];
    weft_options options = fixture_on_host();
    options.plan = "plain";
    char *text = NULL;
    weft_status status = weft_prefetch(TRANSPOSE, &options, error);
    status = status ? status : weft_text(TRANSPOSE, WEFT_TEXT_SOURCE, &options, &text, error);
    if (text && !*first)
        snprintf(first, sizeof first, "%s", text);
    cr_assert(status || (text && strcmp(text, first) == 0), "a failure changed the text");
    weft_text_free(text);
    return status;
}

Test(memory, asking) {
    fail_each_allocation(prefetch_and_describe);
}

static weft_status compile_a_permutation(weft_error *error) {
    weft_options options = fixture_on_host();
    weft_kernel *kernel;
    weft_status status = weft_compile_permute(&(weft_tensor){"f32", 0, NULL, NULL, NULL}, &(weft_tensor){0},
                                              WEFT_WITH_BETA, &options, &kernel, error);
    cr_assert_eq(status == WEFT_OK, kernel != NULL);
    weft_kernel_free(kernel);
    return status;
}

Test(memory, permuting) {
    fail_each_allocation(compile_a_permutation);
}

static weft_status start_a_daemon(weft_error *error) {
    weft_options options = fixture_on_host();
    options.daemon = "./missing";
    weft_status status = weft_prefetch(JSON({"src" : {"dtype" : "u8", "shape" : []}}), &options, error);
    return status == WEFT_NO_DAEMON ? WEFT_OK : status;
}

Test(memory, starting_a_daemon) {
    fail_each_allocation(start_a_daemon);
}
