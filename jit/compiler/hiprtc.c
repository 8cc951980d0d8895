// AMD code objects through hipRTC, which needs no GPU.
//
// Parsing hipRTC's built-in header is most of a compile, and weft's source needs none of it. Releases differ
// in how the header can be left out, so opening tries each way on a probe. hipRTC crashes on a target that it
// does not know, so the code object manager (comgr) beneath it is asked first.
#include "jit/compiler/hiprtc.h"

#include "jit/compiler/comgr.h"
#include "jit/compiler/identity.h"

#include <dlfcn.h>
#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const RtcSearch SEARCH = {
    .title = "hipRTC",
    .prefix = "hiprtc",
    .output = "Code",
    .variable = "WEFT_HIPRTC",
    .roots = {"$ROCM_PATH", "/opt/rocm"},
    .vendor = VENDOR_AMD,
    .remedy = "Install ROCm, or PyTorch for ROCm",
};

// A way to call hipRTC.
typedef struct {
    const char *options[8];
    const char *empty_header;
    bool has_header;
} Way;

// Without -fuse-cuid=none, a symbol's name holds a hash of a temporary path. Lifetime markers only slow the
// compile down, since every variable ends in a register.
#define LEAN "-nogpulib", "-fuse-cuid=none", "-Xclang", "-disable-lifetime-markers"

// The best first. Early releases run the whole optimizer twice, so the first run can go.
static const Way WAYS[] = {
    {.options = {LEAN, "--hiprtc-no-builtin-header"}},
    {.options = {LEAN, "-Xclang", "-disable-llvm-passes"}, .empty_header = "hiprtc_runtime.h"},
    {.options = {"-nogpulib", "-fuse-cuid=none"}, .empty_header = "hiprtc_runtime.h"},
    {.options = {"-fuse-cuid=none"}, .has_header = true},
    {.has_header = true},
};

// The source is vectorized already.
static const char *const OPTIONS[] = {
    "-O3", "-std=c++17", "-ffp-contract=off", "-fno-vectorize", "-fno-slp-vectorize", "-w", NULL};

// From gfx10 on. The first keeps a block on one compute unit instead of a pair, as the table of chips
// assumes. The second is for those who append -mwavefrontsize64: on gfx10 and gfx11 the halves of such a wave
// cannot exchange words, so a reduction must still treat them as two waves.
static const char *const RDNA_OPTIONS[] = {"-mcumode", "-D__AMDGCN_WAVEFRONT_SIZE=32", NULL};

// With these instructions LLVM 22 narrows a * b to bf16 as a * b + 0, and so turns -0 into +0.
static const char *const GFX125_OPTIONS[] = {"-Xclang", "-target-feature", "-Xclang", "-fma-mix-bf16-insts",
                                             NULL};

// Version 6 adds only generic targets, and needs a runtime of 6.3. Version 5 loads on every 6.x and 7.x.
static const char VERSION_5_OPTION[] = "-mcode-object-version=5";
enum { ABI_OF_VERSION_4 = 2, ABI_OF_VERSION_5 = 3 };

// The first line clashes with the built-in header, which proves that a way has left it out. The rest links
// only if the optimizer has run and has summed the loop.
static const char FAST_PROBE[] = "typedef char dim3;\n"
                                 "__attribute__((device, visibility(\"hidden\"))) void unoptimized();\n"
                                 "extern \"C\" __attribute__((global)) void probe(int *p) {\n"
                                 "    int sum = 0;\n"
                                 "    for (int i = 0; i < 100; i++) sum += i;\n"
                                 "    if (sum != 4950) unoptimized();\n"
                                 "    p[__builtin_amdgcn_workitem_id_x()] = sum;\n"
                                 "}\n";
static const char PLAIN_PROBE[] = "extern \"C\" __global__ void probe(int *p) { p[threadIdx.x] = 1; }\n";

typedef struct {
    uint64_t handle;
} ComgrAction;

typedef struct {
    Compiler base;
    Rtc rtc;
    const Way *way;
    bool asks_for_version_5;
    int (*create_action)(ComgrAction *action);
    int (*set_isa_name)(ComgrAction action, const char *name);
    int (*destroy_action)(ComgrAction action);
} Hiprtc;

static const char **append(const char **end, const char *const *options) {
    while (*options)
        *end++ = *options++;
    return end;
}

static bool run(const Hiprtc *hip, const char *id, const char *source, CodeObject *code, Error *error) {
    char architecture[96];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", id);
    const char *options[24] = {architecture};
    const char **end = append(append(options + 1, OPTIONS), hip->way->options);
    if (hip->asks_for_version_5)
        *end++ = VERSION_5_OPTION;
    if (strncmp(id, "gfx1", 4) == 0)
        end = append(end, RDNA_OPTIONS);
    if (strncmp(id, "gfx125", 6) == 0)
        append(end, GFX125_OPTIONS);
    return rtc_compile(&hip->rtc, source, options, hip->way->empty_header, code, error);
}

static int abi_of(const CodeObject *code) {
    return code->size > EI_ABIVERSION ? ((const unsigned char *)code->bytes)[EI_ABIVERSION] : 0;
}

static bool run_probe(const Hiprtc *hip, CodeObject *probe, Error *error) {
    return run(hip, "gfx90a", hip->way->has_header ? PLAIN_PROBE : FAST_PROBE, probe, error);
}

// A compiler that no longer makes version 5 keeps its own.
static void choose_version(Hiprtc *hip, CodeObject *probe) {
    CodeObject older;
    hip->asks_for_version_5 = abi_of(probe) > ABI_OF_VERSION_5;
    hip->asks_for_version_5 = hip->asks_for_version_5 && run_probe(hip, &older, &(Error){0});
    if (hip->asks_for_version_5) {
        free(probe->bytes);
        *probe = older;
    }
}

static bool choose_way(Hiprtc *hip, CodeObject *probe, Error *error) {
    for (size_t i = 0; i < sizeof WAYS / sizeof *WAYS; i++) {
        hip->way = &WAYS[i];
        if (run_probe(hip, probe, error)) {
            choose_version(hip, probe);
            return true;
        }
    }
    const char *comgr = identity_find_library("libamd_comgr");
    return fail(error, ERROR_NO_COMPILER, NULL, "%s does not work with %s, which may be of another ROCm: %s",
                hip->rtc.path, comgr ? comgr : "its libamd_comgr", error->message);
}

// hipRTC has loaded its own comgr by now.
static bool bind_comgr(Hiprtc *hip, Error *error) {
    const char *path = identity_find_library("libamd_comgr");
    void *comgr = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    return (comgr && rtc_symbol(comgr, "amd_comgr_create_action_info", &hip->create_action) &&
            rtc_symbol(comgr, "amd_comgr_action_info_set_isa_name", &hip->set_isa_name) &&
            rtc_symbol(comgr, "amd_comgr_destroy_action_info", &hip->destroy_action)) ||
           fail(error, ERROR_NO_COMPILER, NULL, "%s works without libamd_comgr, which weft needs",
                hip->rtc.path);
}

// hiprtcVersion() says 9.0 in every release, so the version is read from the file's name.
static void describe(Hiprtc *hip) {
    char real[PATH_MAX], version[32] = "";
    const char *suffix = realpath(hip->rtc.path, real) ? strstr(strrchr(real, '/'), ".so.") : NULL;
    if (suffix) {
        size_t length = strcspn(suffix += 4, ".");
        length += suffix[length] ? 1 + strcspn(suffix + length + 1, ".") : 0;
        snprintf(version, sizeof version, " %.*s", (int)length, suffix);
    }
    snprintf(hip->base.info.name, sizeof hip->base.info.name, "hipRTC%.12s (%.350s)", version, hip->rtc.path);
}

// The first release that is known to load each version of code object.
static int oldest_runtime(const CodeObject *probe) {
    int abi = abi_of(probe);
    return abi <= ABI_OF_VERSION_4 ? 0 : abi == ABI_OF_VERSION_5 ? 6000 : 6003;
}

static bool identify(Hiprtc *hip, const CodeObject *probe, Error *error) {
    static const char *const VARIABLES[] = {
        "HIPRTC_COMPILE_OPTIONS_APPEND",   "HIPRTC_LINK_OPTIONS_APPEND", "HIPRTC_USE_RUNTIME_UNBUNDLER",
        "AMD_COMGR_DRIVER_OPTIONS_APPEND", "CCC_OVERRIDE_OPTIONS",       NULL};
    // These only say where headers and device libraries are.
    static const char *const PLACES[] = {"ROCM_PATH", "HIP_PATH", "LLVM_PATH", "HIP_DEVICE_LIB_PATH", NULL};
    Identity identity;
    if (!identity_begin(&identity, error))
        return false;
    identity_add_libraries(&identity, (const char *const[]){basename(hip->rtc.path), "libamd_comgr",
                                                            "libLLVM", "libclang-cpp", "liblld", NULL});
    identity_add_options(&identity, OPTIONS);
    identity_add_options(&identity, hip->way->options);
    identity_add_options(&identity, RDNA_OPTIONS);
    identity_add_options(&identity, GFX125_OPTIONS);
    identity_add_environment(&identity, VARIABLES);
    if (hip->way->has_header)
        identity_add_environment(&identity, PLACES);
    identity_add(&identity, "probe", probe->bytes, probe->size);
    identity_end(&identity, &hip->base.info);
    return true;
}

static bool open_hiprtc(Compiler *compiler, Error *error) {
    Hiprtc *hip = (Hiprtc *)compiler;
    CodeObject probe;
    if (!rtc_load(&hip->rtc, &SEARCH, error) || !comgr_preload(&hip->rtc, error) ||
        !choose_way(hip, &probe, error))
        return false;
    describe(hip);
    compiler->info.oldest_runtime = oldest_runtime(&probe);
    bool ok = bind_comgr(hip, error) && identify(hip, &probe, error);
    free(probe.bytes);
    return ok;
}

static bool knows(const Hiprtc *hip, const char *id) {
    char isa[96];
    snprintf(isa, sizeof isa, "amdgcn-amd-amdhsa--%s", id);
    ComgrAction action;
    if (hip->create_action(&action) != 0)
        return false;
    bool known = hip->set_isa_name(action, isa) == 0;
    hip->destroy_action(action);
    return known;
}

static bool compile_hiprtc(Compiler *compiler, const Target *target, const char *source, CodeObject *code,
                           Error *error) {
    const Hiprtc *hip = (const Hiprtc *)compiler;
    if (knows(hip, target->id))
        return run(hip, target->id, source, code, error);
    if (knows(hip, target->processor))
        return fail(error, ERROR_UNKNOWN_TARGET, "target",
                    "unknown target %s: to this ROCm, %s, %s has no such feature", target->id,
                    compiler->info.name, target->processor);
    return fail(error, ERROR_UNKNOWN_TARGET, "target",
                "unknown target %s: the installed ROCm, %s, does not know it. If it is a newer GPU, set "
                "WEFT_HIPRTC to a newer ROCm's library",
                target->id, compiler->info.name);
}

const Rtc *hiprtc_library(const Compiler *compiler) {
    return &((const Hiprtc *)compiler)->rtc;
}

const Backend HIPRTC_BACKEND = {sizeof(Hiprtc), open_hiprtc, compile_hiprtc, NULL};
