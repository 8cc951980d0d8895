// hipRTC and NVRTC: finding them, their identities, and what they make of targets.
#include "tests/compiler/toolchain.h"

#include <criterion/criterion.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern const char DEVICE_PLATFORM[];

// Uses all of platform.hip.
static const char *source(void) {
    static char text[16 << 10];
    snprintf(text, sizeof text, "%s%s", DEVICE_PLATFORM,
             "WEFT_KERNEL(256, 4) weft_move(u32 *out, u32 a, u64 b) {\n"
             "    WEFT_SHARED(tile, 256);\n"
             "    tile[thread_index()] = permute_bytes(a, block_index(), 0x5140);\n"
             "    barrier();\n"
             "    expect_aligned(out, 4);\n"
             "    out[thread_index()] = mul_high(a, tile[a]) + mul_high(b, (u64)block_index());\n"
             "}\n");
    return text;
}

static Elf64_Ehdr header_for(Compiler *compiler, const char *id) {
    CodeObject code = toolchain_compile(compiler, id, source());
    CodeObject again = toolchain_compile(compiler, id, source());
    cr_expect(code.size == again.size && memcmp(code.bytes, again.bytes, code.size) == 0,
              "two compiles for %s differ", id);
    Elf64_Ehdr header;
    cr_assert(code.size > sizeof header && memcmp(code.bytes, ELFMAG, SELFMAG) == 0);
    memcpy(&header, code.bytes, sizeof header);
    free(code.bytes), free(again.bytes);
    return header;
}

// The processor is in the low byte. Above it are two bits each for xnack and sramecc: 1 any, 2 off, 3 on.
static void expect_flags(Compiler *compiler, const char *id, unsigned flags) {
    Elf64_Ehdr header = header_for(compiler, id);
    cr_expect_eq(header.e_machine, EM_AMDGPU);
    cr_expect_eq(header.e_flags, flags, "%s has flags %#x", id, header.e_flags);
}

static void expect_unknown(Compiler *compiler, const char *id, const char *phrase) {
    Target target = toolchain_target(id);
    CodeObject code;
    Error error;
    cr_assert_not(compiler_compile(compiler, &target, source(), &code.bytes, &code.size, &error));
    cr_expect_eq(error.code, ERROR_UNKNOWN_TARGET);
    cr_expect(strstr(error.message, id) && strstr(error.message, phrase), "%s", error.message);
}

static void expect_common_targets(Compiler *compiler) {
    expect_unknown(compiler, "gfx9999", "the installed ROCm");
    expect_unknown(compiler, "gfx1030:xnack+", "no such feature");
    expect_flags(compiler, "gfx906", 0x52f);
    expect_flags(compiler, "gfx908", 0x530);
    expect_flags(compiler, "gfx90a", 0x53f);
    expect_flags(compiler, "gfx90a:xnack+", 0x73f);
    expect_flags(compiler, "gfx90a:xnack-", 0x63f);
    expect_flags(compiler, "gfx90a:xnack-:sramecc+", 0xe3f);
    expect_flags(compiler, "gfx1030", 0x036);
}

Test(hiprtc, elf_flags_match_the_target) {
    Compiler *compiler = toolchain_open(TOOLCHAIN_ROCM);
    expect_common_targets(compiler);
    compiler_close(compiler);
}

Test(hiprtc, elf_flags_match_the_target_with_rocm6) {
    Compiler *compiler = toolchain_open(TOOLCHAIN_ROCM6);
    expect_common_targets(compiler);
    expect_flags(compiler, "gfx942:sramecc+:xnack-", 0xe4c);
    expect_flags(compiler, "gfx1100", 0x041);
    expect_flags(compiler, "gfx1201", 0x04e);
    cr_expect_geq(compiler_info(compiler)->oldest_runtime, 6000);
    compiler_close(compiler);
}

Test(hiprtc, elf_flags_match_the_target_with_rocm7) {
    Compiler *compiler = toolchain_open(TOOLCHAIN_ROCM7);
    fprintf(stderr, "[USING] %s\n", compiler_info(compiler)->name);
    expect_common_targets(compiler);
    expect_flags(compiler, "gfx942:sramecc+:xnack-", 0xe4c);
    expect_flags(compiler, "gfx950", 0x54f);
    expect_flags(compiler, "gfx1151", 0x04a);
    cr_expect_eq(header_for(compiler, "gfx1250").e_flags & 0xff, 0x49);
    compiler_close(compiler);
}

Test(hiprtc, code_from_rocm7_loads_on_every_rocm6) {
    enum { ABI_OF_VERSION_5 = 3 };
    Compiler *compiler = toolchain_open(TOOLCHAIN_ROCM7);
    cr_expect_eq(header_for(compiler, "gfx942").e_ident[EI_ABIVERSION], ABI_OF_VERSION_5);
    cr_expect_eq(compiler_info(compiler)->oldest_runtime, 6000);
    compiler_close(compiler);
}

Test(nvrtc, makes_cubins) {
    Compiler *compiler = toolchain_open(TOOLCHAIN_NVRTC);
    expect_unknown(compiler, "sm_999", "the installed CUDA");
    cr_expect_eq(header_for(compiler, "sm_80").e_machine, EM_CUDA);
    cr_expect_neq(header_for(compiler, "sm_80").e_flags, header_for(compiler, "sm_90").e_flags);
    compiler_close(compiler);
}

// A source that uses the built-in header must fail, or every compile is paying for that header.
static void expect_no_header(Toolchain toolchain) {
    char folder[] = "/tmp/weft-test-XXXXXX";
    Error error;
    cr_assert(mkdtemp(folder) && compiler_isolate(folder, &error));
    Compiler *compiler = toolchain_open(toolchain);
    Target target = toolchain_target("gfx90a");
    CodeObject code;
    cr_expect_not(compiler_compile(compiler, &target, "dim3 shape;", &code.bytes, &code.size, &error));
    cr_expect(error.code == ERROR_COMPILE_FAILED && strstr(error.message, "dim3"), "%s", error.message);
    cr_expect_eq(rmdir(folder), 0, "files were left in %s", folder);
    compiler_close(compiler);
}

Test(hiprtc, leaves_out_the_header_and_leaves_no_files) {
    expect_no_header(TOOLCHAIN_ROCM);
}

Test(hiprtc, leaves_out_the_header_and_leaves_no_files_with_rocm6) {
    compiler_close(toolchain_open(TOOLCHAIN_ROCM6)); // skips before a folder is made
    expect_no_header(TOOLCHAIN_ROCM6);
}

Test(hiprtc, leaves_out_the_header_and_leaves_no_files_with_rocm7) {
    compiler_close(toolchain_open(TOOLCHAIN_ROCM7));
    expect_no_header(TOOLCHAIN_ROCM7);
}

// From a process of its own, since a library reads its environment once.
static CompilerInfo info_with(const char *name, const char *value) {
    CompilerInfo info = {0};
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        Compiler *compiler;
        Error error;
        setenv(name, value, 1);
        _exit(!compiler_open(VENDOR_AMD, &compiler, &error) ||
              write(ends[1], compiler_info(compiler), sizeof info) < 0);
    }
    close(ends[1]);
    cr_assert_eq(read(ends[0], &info, sizeof info), sizeof info, "no compiler with %s=%s", name, value);
    close(ends[0]);
    waitpid(child, NULL, 0);
    return info;
}

Test(hiprtc, identity_follows_only_what_changes_the_output) {
    CompilerInfo plain = info_with("UNRELATED", "1"), same = info_with("UNRELATED", "2");
    CompilerInfo appended = info_with("HIPRTC_COMPILE_OPTIONS_APPEND", "-DUNUSED");
    cr_expect_str_eq(plain.identity, same.identity);
    cr_expect_str_neq(plain.identity, appended.identity);
}

Test(hiprtc, identity_differs_between_releases) {
    CompilerInfo system = info_with("UNRELATED", "1");
    Compiler *compiler = toolchain_open(TOOLCHAIN_ROCM6);
    CompilerInfo first = *compiler_info(compiler), again = info_with("UNRELATED", "2");
    compiler_close(compiler);
    cr_expect_str_eq(first.identity, again.identity);
    cr_expect_eq(strcmp(first.name, system.name) == 0, strcmp(first.identity, system.identity) == 0);
}

Test(compiler, a_chosen_compiler_that_is_unusable_is_an_error) {
    static const struct {
        Vendor vendor;
        const char *variable, *value;
    } CASES[] = {
        {VENDOR_AMD, "WEFT_HIPRTC", "/nowhere/libhiprtc.so"},
        {VENDOR_AMD, "WEFT_HIPRTC", "libm.so.6"},
        {VENDOR_NVIDIA, "WEFT_NVRTC", "/nowhere/libnvrtc.so"},
        {VENDOR_HOST, "WEFT_HOST_CXX", "/nowhere/c++"},
        {VENDOR_HOST, "WEFT_HOST_CXX", "false"},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        Compiler *compiler;
        Error error;
        setenv(CASES[i].variable, CASES[i].value, 1);
        cr_assert_not(compiler_open(CASES[i].vendor, &compiler, &error));
        cr_expect_eq(error.code, ERROR_NO_COMPILER);
        cr_expect(strstr(error.message, CASES[i].value), "%s", error.message);
    }
}

Test(compiler, isolation_keeps_relative_paths_and_refuses_a_missing_folder) {
    Error error;
    cr_assert(chdir("/usr") == 0 && setenv("WEFT_HOST_CXX", "bin/c++", 1) == 0);
    cr_assert_not(compiler_isolate("/nowhere", &error));
    cr_expect(error.code == ERROR_IO && strstr(error.message, "/nowhere"));
    cr_expect_str_eq(getenv("WEFT_HOST_CXX"), "/usr/bin/c++");
}
