// The simulator must be able to fail. Each kernel here has a fault, and runs in a child that must end with
// the simulator's status and name the fault.
#include "jit/jit.h"
#include "protocol/request/parse.h"
#include "tests/compiler/toolchain.h"
#include "tests/simulator/device/simulator.h"
#include "tests/simulator/gpu.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern const char DEVICE_PLATFORM[];

typedef struct {
    const char *source;
    unsigned grid, block;
    size_t bytes; // of each of its two buffers
} Kernel;

static bool launch(CodeObject code, const Kernel *kernel) {
    void *buffers[2], *arguments[] = {&buffers[0], &buffers[1]};
    hipModule_t module;
    hipFunction_t function;
    return !hipMalloc(&buffers[0], kernel->bytes) && !hipMalloc(&buffers[1], kernel->bytes) &&
           !hipModuleLoadData(&module, code.bytes) && !hipModuleGetFunction(&function, module, "weft_move") &&
           !hipModuleLaunchKernel(function, kernel->grid, 1, 1, kernel->block, 1, 1, 0, NULL, arguments,
                                  NULL) &&
           !hipDeviceSynchronize();
}

// With no `fault`, the kernel must run to its end.
static void expect_run(Kernel kernel, const char *fault) {
    static Compiler *compiler;
    compiler = compiler ? compiler : toolchain_open(TOOLCHAIN_ROCM7);
    CodeObject code = toolchain_compile(compiler, "gfx942", kernel.source);
    const char *log = scratch_path("fault");
    pid_t child = fork();
    if (child == 0)
        _exit(dup2(fileno(fopen(log, "w")), STDERR_FILENO) < 0 || !launch(code, &kernel));
    cr_expect_eq(child_wait(child), fault ? SIMULATOR_FAULT : 0, "for %s: %s", fault, file_read(log, NULL));
    cr_expect(!fault || strstr(file_read(log, NULL), fault), "not %s, but: %s", fault, file_read(log, NULL));
    free(code.bytes);
}

// The best plan that goes through shared memory, whether or not the planner would choose it.
static const char *staged_plan(const char *text) {
    enum { MOST_PLANS = 64 };
    Arena arena = {0};
    Request request;
    Error error;
    const char **plans = NULL, *found = NULL;
    int count = 0;
    JitOptions options = {.plan_for = toolchain_target("gfx942")};
    cr_assert(request_from_json(&arena, json_loads(text, 0, NULL), &request, &error) &&
                  jit_plans(&arena, &request, &options, MOST_PLANS, &plans, &count, &error),
              "%s", error.message);
    for (int i = 0; i < count && !found; i++)
        if (strncmp(plans[i], "tile", strlen("tile")) == 0)
            found = text_of("%s", plans[i]);
    cr_assert_not_null(found, "no plan is staged");
    arena_free(&arena);
    return found;
}

// Runs weft's own kernel as it is, and then with `part` replaced all through its body.
static void expect_mutation_to_fail(const char *text, const char *plan, const char *part, const char *other,
                                    const char *fault) {
    Arena arena = {0};
    Request request;
    JitKernel made;
    Error error;
    JitOptions options = {.plan_for = toolchain_target("gfx942"), .plan = plan};
    cr_assert(request_from_json(&arena, json_loads(text, 0, NULL), &request, &error) &&
                  jit_generate(&arena, &request, &options, &made, &error),
              "%s", error.message);
    int64_t grid = 0, bytes = 0;
    cr_assert(program_is_const(request.program, made.launch.grid, &grid) &&
              program_is_const(request.program, request.buffers[0].bytes, &bytes));
    Kernel kernel = {made.source, (unsigned)grid, (unsigned)made.launch.block, (size_t)bytes};
    expect_run(kernel, NULL);

    const char *at = strstr(made.source, " weft_move(");
    cr_assert(at && strstr(at, part), "the kernel has no %s", part);
    while ((at = strstr(at, part))) {
        int before = (int)(at - kernel.source);
        kernel.source = text_of("%.*s%s%s", before, kernel.source, other, at + strlen(part));
        at = kernel.source + before + strlen(other);
    }
    expect_run(kernel, fault);
    arena_free(&arena);
}

Test(strictness, a_transpose_without_its_barrier_fails) {
    static const char TRANSPOSE_F16[] = "{\"src\": {\"dtype\": \"f16\", \"shape\": [131, 263],"
                                        " \"chain\": [{\"op\": \"permute\", \"order\": [1, 0]}]}}";
    expect_mutation_to_fail(TRANSPOSE_F16, staged_plan(TRANSPOSE_F16), "barrier();", "", "nothing wrote");
}

Test(strictness, a_copy_without_its_bounds_check_fails) {
    expect_mutation_to_fail("{\"src\": {\"dtype\": \"u8\", \"shape\": [1023]}}", "plain", "if (",
                            "if (true || ", "outside a buffer: 1 bytes at offset 1023 of 1023");
}

Test(strictness, each_kind_of_fault_is_named) {
    static const struct {
        const char *body, *fault;
    } CASES[] = {
        {"s[t] = t; barrier(); q[t] = s[127 - t];", NULL},
        {"s[t] = t; barrier(); q[t] = s[128 - t + p[0]];", "outside LDS"},
        {"if (t) s[t] = t; barrier(); q[t] = s[127 - t] + 1;", "a store of what nothing wrote"},
        {"if (t) s[t] = t; barrier(); q[t] = p[s[127 - t] & 1];", "an address from what nothing wrote"},
        {"s[t] = t; q[t] = s[t % 64 + p[0]];", "a race in LDS: wave 0 wrote"},
        {"s[t] = t; barrier(); q[t] = s[127 - t]; s[t + p[0]] = 0; barrier(); p[t] = s[0];", "a race in LDS"},
        {"q[t] = p[t - 1];", "an access outside"},
        {"q[t + 1] = 0;", "4 bytes at offset 512 of 512"},
        {"q[t] = __builtin_amdgcn_s_memtime();", "an unknown instruction"},
        {"asm volatile(\"v_add_f32 %0, %0, %0 mul:2\" : \"+v\"(q[t]));", "an unknown instruction"},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        const char *source =
            text_of("%sWEFT_KERNEL(128, 1) weft_move(u32 *p, u32 *q) {\n"
                    "WEFT_SHARED(bytes, 512); u32 *s = (u32 *)bytes; int t = thread_index();\n%s }",
                    DEVICE_PLATFORM, CASES[i].body);
        expect_run((Kernel){source, 1, 128, 512}, CASES[i].fault);
    }
}
