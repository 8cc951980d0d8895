// With no AMD GPU to time them on, the workloads' code objects are read for all that is known to be slow or
// wrong. WEFT_TEST_REQUESTS names other files of requests to read instead, separated by colons.
#include "protocol/request/file.h"
#include "protocol/request/parse.h"
#include "tests/amd/machine_code.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const char DEVICE_PLATFORM[], DEVICE_VECTOR[], DEVICE_CONVERT[], DEVICE_ARITHMETIC[], DEVICE_REDUCE[];

static const Processor GFX90A = {"gfx90a", TOOLCHAIN_ROCM, 64, 4, 512, 8, 64};
static const Processor GFX942 = {"gfx942", TOOLCHAIN_ROCM6, 64, 4, 512, 8, 64};
static const Processor GFX1100 = {"gfx1100", TOOLCHAIN_ROCM6, 32, 2, 1536, 24, 64};
static const Processor GFX1201 = {"gfx1201", TOOLCHAIN_ROCM6, 32, 2, 1536, 24, 64};
static const Processor NEW_GFX90A = {"gfx90a", TOOLCHAIN_ROCM7, 64, 4, 512, 8, 64};
static const Processor GFX950 = {"gfx950", TOOLCHAIN_ROCM7, 64, 4, 512, 8, 160};
static const Processor GFX1151 = {"gfx1151", TOOLCHAIN_ROCM7, 32, 2, 1536, 24, 64};
static const Processor GFX1250 = {"gfx1250", TOOLCHAIN_ROCM7, 32, 4, 1024, 16, 320};

static const char REQUESTS[] =
    SOURCE_DIR "/bench/workloads/requests.jsonl:" SOURCE_DIR "/tests/amd/requests.jsonl";

static void inspect_request(Compiler *compiler, const Processor *processor, const json_t *json) {
    Arena arena = {0};
    Request request;
    JitKernel kernel;
    JitOptions options = {.plan_for = toolchain_target(processor->id)};
    Error error;
    cr_assert(request_from_json(&arena, json, &request, &error) &&
                  jit_generate(&arena, &request, &options, &kernel, &error),
              "%s: %s", error.path, error.message);
    bool divides = false;
    for (int i = 0; i < request.move_count; i++)
        divides |= request.moves[i].scale_divides;

    CodeObject code = toolchain_compile(compiler, processor->id, kernel.source);
    char *flaws = machine_code_flaws(code, processor, &kernel, divides);
    cr_expect_str_empty(flaws, "%s for %s (%s):\n%s", request.name ? request.name : "a request",
                        processor->id, kernel.plan, flaws);
    free(flaws);
    free(code.bytes);
    arena_free(&arena);
}

static void inspect_file(Compiler *compiler, const Processor *processor, const char *path) {
    RequestFile file;
    Error error;
    cr_assert(request_file_open(path, &file, &error), "%s", error.message);
    int count = 0;
    for (RequestEntry entry; request_file_next(&file, &entry); count++) {
        cr_assert_not_null(entry.json, "%s:%d: %s", path, entry.line, entry.error.message);
        inspect_request(compiler, processor, entry.json);
        json_decref(entry.json);
    }
    cr_expect_gt(count, 0, "%s is empty", path);
    request_file_close(&file);
}

static void inspect_all(const Processor *processor) {
    Compiler *compiler = toolchain_open(processor->toolchain);
    const char *chosen = getenv("WEFT_TEST_REQUESTS");
    char *paths = strdup(chosen ? chosen : REQUESTS), *rest = NULL;
    for (char *path = strtok_r(paths, ":", &rest); path; path = strtok_r(NULL, ":", &rest))
        inspect_file(compiler, processor, path);
    free(paths);
    compiler_close(compiler);
}

Test(machine_code, gfx90a) {
    inspect_all(&GFX90A);
}

Test(machine_code, gfx942) {
    inspect_all(&GFX942);
}

Test(machine_code, gfx1100) {
    inspect_all(&GFX1100);
}

Test(machine_code, gfx1201) {
    inspect_all(&GFX1201);
}

Test(machine_code, gfx950_with_rocm7) {
    inspect_all(&GFX950);
}

Test(machine_code, gfx1151_with_rocm7) {
    inspect_all(&GFX1151);
}

Test(machine_code, gfx1250_with_rocm7) {
    inspect_all(&GFX1250);
}

// The sums are among these.
Test(machine_code, gfx90a_with_rocm7) {
    Compiler *compiler = toolchain_open(NEW_GFX90A.toolchain);
    inspect_file(compiler, &NEW_GFX90A, SOURCE_DIR "/tests/amd/requests.jsonl");
    compiler_close(compiler);
}

// ds_bpermute spans 64 lanes on gfx942, but only 32 on gfx1100, even in a wave of 64.
Test(machine_code, rdna_joins_the_halves_of_a_wave_of_64_in_shared_memory) {
    setenv("HIPRTC_COMPILE_OPTIONS_APPEND", "-mwavefrontsize64", 1);
    Compiler *compiler = toolchain_open(TOOLCHAIN_ROCM6);
    char *source = NULL;
    cr_assert(asprintf(&source,
                       "%s%s%s%s%sWEFT_KERNEL(64, 1) weft_move(float (*p)[1]) { WEFT_SHARED(s, 8);"
                       "if (__builtin_amdgcn_wavefrontsize() == 64)"
                       "reduce<Sum, 63, 64>(p[thread_index()], thread_index(), s); }",
                       DEVICE_PLATFORM, DEVICE_VECTOR, DEVICE_CONVERT, DEVICE_ARITHMETIC, DEVICE_REDUCE) > 0);
    static const char *const JOINS[][2] = {{"gfx942", "ds_bpermute"}, {"gfx1100", "ds_load"}};
    for (size_t i = 0; i < sizeof JOINS / sizeof *JOINS; i++) {
        CodeObject code = toolchain_compile(compiler, JOINS[i][0], source);
        char *assembly = disassemble(code, JOINS[i][0]);
        cr_expect_not_null(strstr(assembly, JOINS[i][1]), "%s has no %s", JOINS[i][0], JOINS[i][1]);
        free(assembly), free(code.bytes);
    }
    free(source);
    compiler_close(compiler);
}

// Each of these kernels has a flaw that the checks must find.
static void expect_flaws_to_be_found(const Processor *processor) {
    static const struct {
        const char *parameters, *body, *flaw;
    } CASES[] = {
        {"u32 *p, u32 n", "p[t] = t / n;", "a division"},
        {"u64 *p, u32 n", "p[t] /= p[n];", "a division"},
        {"u32 *p, u32 n", "volatile u32 a[99]; a[t] = 1; p[t] = a[n];", "private_segment"},
        {"u32 *p, u32 n", "WEFT_SHARED(s, 64); p[t] = *(p[n] ? (u32 *)s + t : p + n);", "generic address"},
        {"u32 *p, u32 n", "WEFT_SHARED(s, 60000); s[n] = t; p[t] = s[t];", "too few waves"},
        {"u32 *p, u32 n", "p[t] = p[n];", "no 16-byte store"},
        {"u32 *p, u64 n", "p[t] = n;", "argument 1 is 8 bytes"},
        {"u32 *p", "p[t] = 0;", "1 arguments"},
    };
    const JitKernel kernel = {
        .launch = {.buffer_count = 1, .scalar_count = 1, .scalars = &(Scalar){.size = 4}, .block = 128},
        .plan = "",
        .widest_store = 16,
    };
    Compiler *compiler = toolchain_open(processor->toolchain);
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        char *source = NULL;
        cr_assert(asprintf(&source, "%sWEFT_KERNEL(128, 1) weft_move(%s) { u32 t = thread_index(); %s }",
                           DEVICE_PLATFORM, CASES[i].parameters, CASES[i].body) > 0);
        CodeObject code = toolchain_compile(compiler, processor->id, source);
        char *flaws = machine_code_flaws(code, processor, &kernel, false);
        cr_expect(strstr(flaws, CASES[i].flaw), "%s shows only:\n%s", CASES[i].body, flaws);
        free(flaws), free(code.bytes), free(source);
    }
    compiler_close(compiler);
}

Test(machine_code, flaws_are_found_on_cdna) {
    expect_flaws_to_be_found(&GFX90A);
}

Test(machine_code, flaws_are_found_on_rdna) {
    expect_flaws_to_be_found(&GFX1201);
}

Test(machine_code, flaws_are_found_with_rocm7) {
    expect_flaws_to_be_found(&GFX950);
}
