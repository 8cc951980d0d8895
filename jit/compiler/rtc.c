#include "jit/compiler/rtc.h"

#include "protocol/wire/toolchain.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool rtc_symbol(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

static bool bind(const Rtc *rtc, const char *prefix, const char *stem, const char *suffix, void *function) {
    char name[64];
    snprintf(name, sizeof name, "%s%s%s", prefix, stem, suffix);
    return rtc_symbol(rtc->library, name, function);
}

// On failure, `why` holds the reason.
static bool try_library(Rtc *rtc, const RtcSearch *search, const char *path, Error *why) {
    *rtc = (Rtc){.title = search->title, .library = dlopen(path, RTLD_LAZY | RTLD_LOCAL)};
    if (!rtc->library)
        return fail(why, ERROR_NO_COMPILER, NULL, "%s", dlerror());
    char getter[32];
    snprintf(getter, sizeof getter, "Get%s", search->output);
    struct link_map *map = NULL;
    if (bind(rtc, search->prefix, "CreateProgram", "", &rtc->create) &&
        bind(rtc, search->prefix, "CompileProgram", "", &rtc->compile) &&
        bind(rtc, search->prefix, "GetProgramLog", "Size", &rtc->log_size) &&
        bind(rtc, search->prefix, "GetProgramLog", "", &rtc->log) &&
        bind(rtc, search->prefix, getter, "Size", &rtc->code_size) &&
        bind(rtc, search->prefix, getter, "", &rtc->code) &&
        bind(rtc, search->prefix, "DestroyProgram", "", &rtc->destroy) &&
        dlinfo(rtc->library, RTLD_DI_LINKMAP, &map) == 0) {
        rtc->path = map->l_name;
        return true;
    }
    dlclose(rtc->library); // or the loader would give it for the next of its name
    return fail(why, ERROR_NO_COMPILER, NULL, "%s lacks the functions of %s", path, search->title);
}

// Keeps in `broken` why a file that exists did not load.
static bool try_root(Rtc *rtc, const RtcSearch *search, const char *root, Error *broken) {
    for (const char *const *file = toolchain_libraries(search->vendor); *file; file++) {
        for (int wide = 0; wide < 2; wide++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s/%s/%s", root, wide ? "lib64" : "lib", *file);
            if (access(path, F_OK) == 0 && try_library(rtc, search, path, broken))
                return true;
        }
    }
    return false;
}

bool rtc_load(Rtc *rtc, const RtcSearch *search, Error *error) {
    Error broken = {0}, absent;
    const char *chosen = compiler_setting(search->variable);
    if (chosen)
        return try_library(rtc, search, chosen, &broken) ||
               fail(error, ERROR_NO_COMPILER, NULL, "cannot load %s from %s=%s: %s", search->title,
                    search->variable, chosen, broken.message);

    // A client in a container may have found one that is not there for the daemon, and a runtime may be no
    // compiler. But one that is there and broken is not passed over in silence.
    const char *found = compiler_setting(TOOLCHAIN_FOUND);
    if (found && access(found, F_OK) == 0) {
        if (try_library(rtc, search, found, &broken))
            return true;
        if (!rtc->library)
            return fail(error, ERROR_NO_COMPILER, NULL,
                        "cannot load this program's own %s: %s. To use another, set %s", search->title,
                        broken.message, search->variable);
    }

    char places[256] = "";
    for (const char *const *root = search->roots; *root; root++) {
        const char *folder = **root == '$' ? compiler_setting(*root + 1) : *root;
        if (folder && try_root(rtc, search, folder, &broken))
            return true;
        snprintf(places + strlen(places), sizeof places - strlen(places), "%s, ", *root);
    }
    for (const char *const *file = toolchain_libraries(search->vendor); *file; file++) {
        if (try_library(rtc, search, *file, &absent))
            return true;
        if (!broken.code && strncmp(absent.message, *file, strlen(*file)) != 0) // what it needs is missing
            broken = absent;
    }
    if (broken.code)
        return fail(error, ERROR_NO_COMPILER, NULL, "cannot load %s: %s. Mend that, or set %s to another",
                    search->title, broken.message, search->variable);
    return fail(error, ERROR_NO_COMPILER, NULL,
                "%s" TOOLCHAIN_ABSENT
                ": there is no %s beside the program's runtime, among its Python packages, in %sor on the "
                "library path. %s, or set %s to its path",
                search->title, toolchain_libraries(search->vendor)[0], places, search->remedy,
                search->variable);
}

static bool explain(const Rtc *rtc, void *program, Error *error) {
    size_t size = 0;
    char *log = rtc->log_size(program, &size) == 0 ? calloc(size + 1, 1) : NULL;
    compiler_rejected(rtc->title, log && size && rtc->log(program, log) == 0 ? log : "", error);
    free(log);
    return false;
}

static bool take_code(const Rtc *rtc, void *program, CodeObject *code, Error *error) {
    if (rtc->code_size(program, &code->size) != 0 || code->size == 0)
        return explain(rtc, program, error);
    code->bytes = malloc(code->size);
    if (!code->bytes)
        return fail(error, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    if (rtc->code(program, code->bytes) == 0)
        return true;
    free(code->bytes);
    return explain(rtc, program, error);
}

bool rtc_compile(const Rtc *rtc, const char *source, const char *const *options, const char *empty_header,
                 CodeObject *code, Error *error) {
    const char *blank = "\n";
    void *program = NULL;
    int count = 0;
    while (options[count])
        count++;
    int status = empty_header ? rtc->create(&program, source, "weft.hip", 1, &blank, &empty_header)
                              : rtc->create(&program, source, "weft.hip", 0, NULL, NULL);
    if (status != 0)
        return fail(error, ERROR_COMPILE_FAILED, NULL, "%s cannot start a program (error %d)", rtc->title,
                    status);
    bool ok = rtc->compile(program, count, options) == 0 ? take_code(rtc, program, code, error)
                                                         : explain(rtc, program, error);
    rtc->destroy(&program);
    return ok;
}
