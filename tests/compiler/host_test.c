// The host target must behave as a GPU would, and must show the faults that a GPU may hide.
#include "tests/compiler/toolchain.h"

#include <criterion/criterion.h>
#include <fenv.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern const char DEVICE_PLATFORM[];

enum { THREADS = 256, BLOCKS = 9 };

static HostModuleLaunch *load(const char *kernel) {
    char *source = NULL;
    cr_assert(asprintf(&source, "%s%s", DEVICE_PLATFORM, kernel) > 0);
    Compiler *compiler = toolchain_open(TOOLCHAIN_HOST);
    HostModuleLaunch *launch = toolchain_load(compiler, source);
    compiler_close(compiler);
    free(source);
    return launch;
}

// Reverses each block's indices three times through shared memory. `skip` leaves out one kind of barrier.
static const char REVERSE[] =
    "WEFT_KERNEL(256, 1) weft_move(i32 *out, i32 skip) {\n"
    "    WEFT_SHARED(bytes, 1024);\n"
    "    i32 *tile = (i32 *)bytes, t = thread_index(), x = block_index() * 256 + t;\n"
    "    for (int round = 0; round < 3; round++) {\n"
    "        tile[t] = x;\n"
    "        if (skip != 1) barrier();\n"
    "        x = tile[255 - t];\n"
    "        if (skip != 2) barrier();\n"
    "    }\n"
    "    out[block_index() * 256 + t] = x;\n"
    "}\n";

static bool reverses(HostModuleLaunch *launch, int32_t skip) {
    int32_t out[BLOCKS * THREADS];
    struct {
        int32_t *out, skip;
    } arguments = {out, skip};
    bool right = launch(BLOCKS, THREADS, &arguments) == NULL;
    for (int i = 0; right && i < BLOCKS * THREADS; i++)
        right = out[i] == (i ^ (THREADS - 1));
    return right;
}

static void expect_barriers_to_matter(void) {
    HostModuleLaunch *launch = load(REVERSE);
    cr_expect(reverses(launch, 0));
    cr_expect_not(reverses(launch, 1), "a read before the write went unnoticed");
    cr_expect_not(reverses(launch, 2), "a write before the read went unnoticed");
}

Test(host, a_missing_barrier_shows) {
    expect_barriers_to_matter();
}

#ifndef __SANITIZE_ADDRESS__ // ASan does not fully support swapcontext
Test(host, the_fibers_for_other_cpus_work_too) {
    setenv("WEFT_HOST_FLAGS", "-DPORTABLE_FIBERS", 1);
    expect_barriers_to_matter();
}
#endif

static void *reverse_often(void *launch) {
    for (int i = 0; i < 10; i++)
        if (!reverses((HostModuleLaunch *)launch, 0))
            return NULL;
    return launch;
}

Test(host, launches_may_overlap) {
    HostModuleLaunch *launch = load(REVERSE);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, reverse_often, (void *)launch), 0);
    for (int i = 0; i < 4; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        cr_expect_not_null(result);
    }
}

Test(host, faults_are_reported_and_the_next_launch_is_clean) {
    HostModuleLaunch *launch = load("WEFT_KERNEL(256, 1) weft_move(i32 fault) {\n"
                                    "    i32 t = thread_index();\n"
                                    "    if (fault == 1 && t == 77) return;\n"
                                    "    if (fault == 2 && t % 2) barrier();\n"
                                    "    else barrier();\n"
                                    "    expect_aligned((u8 *)64 + (fault == 3 && t == 5 ? 8 : 16), 16);\n"
                                    "}\n");
    static const char *const FAULTS[] = {NULL, "ended without reaching", "different ones", "misaligned"};
    for (int32_t fault = 1; fault <= 3; fault++) {
        const char *text = launch(BLOCKS, THREADS, &fault);
        cr_expect(text && strstr(text, FAULTS[fault]), "fault %d gave %s", fault, text ? text : "nothing");
        cr_expect_null(launch(BLOCKS, THREADS, &(int32_t){0}));
    }
    cr_expect_not_null(launch(1, 2 * THREADS, &(int32_t){0}), "a block past the launch bounds");
}

// Sums over each wave, and passes the sum on through shared memory. `fault` breaks a step.
Test(host, lanes_exchange_as_strictly_as_threads_meet_at_barriers) {
    HostModuleLaunch *launch =
        load("extern \"C\" u32 host_exchange(u32 word, int bit);\n"
             "WEFT_KERNEL(256, 1) weft_move(i32 *out, i32 fault) {\n"
             "    WEFT_SHARED(bytes, 1024);\n"
             "    i32 *tile = (i32 *)bytes, t = thread_index(), x = t;\n"
             "    for (int bit = 1; bit < 32; bit *= 2)\n"
             "        if (fault != 1 || t != 77) x += host_exchange(x, fault == 2 && t == 9 ? 1 : bit);\n"
             "    tile[t] = x;\n"
             "    if (fault == 3) host_exchange(x, 1);\n"
             "    else barrier();\n"
             "    out[block_index() * 256 + t] = tile[255 - t];\n"
             "}\n");
    static const char *const FAULTS[] = {NULL, "did not reach", "different ones", NULL};
    for (int32_t fault = 0; fault <= 3; fault++) {
        int32_t out[BLOCKS * THREADS] = {0};
        struct {
            int32_t *out, fault;
        } arguments = {out, fault};
        const char *text = launch(BLOCKS, THREADS, &arguments);
        bool is_right = true;
        for (int i = 0; i < BLOCKS * THREADS; i++)
            is_right &= out[i] == 1024 * ((THREADS - 1 - i % THREADS) / 32) + 496;
        cr_expect(FAULTS[fault] ? text && strstr(text, FAULTS[fault]) : !text, "fault %d gave %s", fault,
                  text ? text : "nothing");
        cr_expect_eq(is_right, fault == 0, "fault %d", fault);
    }
}

Test(host, shared_memory_is_aligned_garbage_in_every_block) {
    HostModuleLaunch *launch = load("WEFT_KERNEL(1, 1) weft_move(u8 *out) {\n"
                                    "    WEFT_SHARED(first, 3);\n"
                                    "    WEFT_SHARED(second, 5);\n"
                                    "    expect_aligned(second, 16);\n"
                                    "    first[0] = 0;\n"
                                    "    out[block_index()] = second[0];\n"
                                    "    second[0] = 0;\n"
                                    "}\n");
    uint8_t out[BLOCKS] = {0}, *pointer = out;
    cr_assert_null(launch(BLOCKS, 1, &pointer));
    cr_expect_null(memchr(out, 0, sizeof out));
}

Test(host, parameters_lie_at_their_natural_alignment) {
    enum { PAIRS = 255 }; // with the pointer, nearly 4096 bytes
    char *kernel = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&kernel, &size);
    fputs("WEFT_KERNEL(1, 1) weft_move(i64 *out", text);
    for (int i = 0; i < PAIRS; i++)
        fprintf(text, ", i32 a%d, i64 b%d", i, i);
    fputs(") {", text);
    for (int i = 0; i < PAIRS; i++)
        fprintf(text, "out[%d] = b%d - a%d;\n", i, i, i);
    fputs("}", text);
    fclose(text);

    int64_t out[PAIRS];
    struct {
        int64_t *out;
        struct {
            int32_t a;
            int64_t b;
        } pairs[PAIRS];
    } arguments = {.out = out};
    for (int i = 0; i < PAIRS; i++)
        arguments.pairs[i].a = -i, arguments.pairs[i].b = (int64_t)i << 40;
    cr_assert_null(load(kernel)(1, 1, &arguments));
    for (int i = 0; i < PAIRS; i++)
        cr_assert_eq(out[i], ((int64_t)i << 40) + i);
    free(kernel);
}

Test(host, the_integer_helpers_are_exact) {
    uint64_t out[3], *pointer = out;
    cr_assert_null(load("WEFT_KERNEL(1, 1) weft_move(u64 *out) {\n"
                        "    out[0] = mul_high(~0u, ~0u), out[1] = mul_high(~0ull, ~0ull);\n"
                        "    out[2] = permute_bytes(0x33221100, 0xff665544, 0x7250);\n"
                        "}\n")(1, 1, &pointer));
    cr_expect_eq(out[0], UINT32_MAX - 1);
    cr_expect_eq(out[1], UINT64_MAX - 1);
    cr_expect_eq(out[2], 0xff225500);
}

Test(host, the_callers_rounding_mode_does_not_reach_the_kernel) {
    HostModuleLaunch *launch = load("WEFT_KERNEL(1, 1) weft_move(float *out, i32 x) { *out = x; }");
    float out = 0;
    struct {
        float *out;
        int32_t x;
    } arguments = {&out, (1 << 24) + 1};
    fesetround(FE_UPWARD);
    cr_assert_null(launch(1, 1, &arguments));
    cr_expect_eq(fegetround(), FE_UPWARD);
    cr_expect_eq((int32_t)out, 1 << 24);
}

Test(host, compiles_are_reproducible_and_leave_no_files) {
    char folder[] = "/tmp/weft-test-XXXXXX", *source = NULL;
    Error error;
    cr_assert(mkdtemp(folder) && compiler_isolate(folder, &error));
    cr_assert(asprintf(&source, "%s%s", DEVICE_PLATFORM, REVERSE) > 0);
    Compiler *compiler = toolchain_open(TOOLCHAIN_HOST);
    CodeObject a = toolchain_compile(compiler, "host", source),
               b = toolchain_compile(compiler, "host", source);
    cr_expect(a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0);
    free(a.bytes), free(b.bytes), free(source);

    Target target = toolchain_target("host");
    cr_assert_not(compiler_compile(compiler, &target, "int x = mistake;", &a.bytes, &a.size, &error));
    cr_expect(error.code == ERROR_COMPILE_FAILED && strstr(error.message, "mistake"), "%s", error.message);
    cr_expect_eq(rmdir(folder), 0);
    compiler_close(compiler);
}

Test(host, flags_are_part_of_the_identity) {
    Compiler *first = toolchain_open(TOOLCHAIN_HOST), *same = toolchain_open(TOOLCHAIN_HOST);
    setenv("WEFT_HOST_FLAGS", "-DUNUSED", 1);
    Compiler *other = toolchain_open(TOOLCHAIN_HOST);
    cr_expect_str_eq(compiler_info(first)->identity, compiler_info(same)->identity);
    cr_expect_str_neq(compiler_info(first)->identity, compiler_info(other)->identity);
    compiler_close(first), compiler_close(same), compiler_close(other);
}
