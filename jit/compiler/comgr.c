#include "jit/compiler/comgr.h"

#include "jit/compiler/identity.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COMGR "libamd_comgr.so"

static bool is_in(const char *folder, int length, const char *name, char path[PATH_MAX]) {
    return snprintf(path, PATH_MAX, "%.*s/%s", length, folder, name) < PATH_MAX && access(path, F_OK) == 0;
}

// In the folders that the loader would search on hipRTC's behalf, which include its own run path.
static bool is_on_search_path(const Rtc *hiprtc, const char *name, char path[PATH_MAX]) {
    Dl_serinfo size, *folders = NULL;
    bool found = false;
    if (dlinfo(hiprtc->library, RTLD_DI_SERINFOSIZE, &size) == 0 && (folders = malloc(size.dls_size))) {
        *folders = size;
        unsigned count = dlinfo(hiprtc->library, RTLD_DI_SERINFO, folders) == 0 ? folders->dls_cnt : 0;
        const Dl_serpath *folder = folders->dls_serpath;
        for (unsigned i = 0; i < count && !found; i++)
            found = is_in(folder[i].dls_name, (int)strlen(folder[i].dls_name), name, path);
    }
    free(folders);
    return found;
}

bool comgr_preload(const Rtc *hiprtc, Error *error) {
    const char *wanted = identity_find_text(basename(hiprtc->path), COMGR ".");
    if (!wanted || identity_find_library(COMGR)) // later releases are linked to it
        return true;
    // PyTorch's wheel drops the version from the file's name. The loader still knows it by the one within.
    char path[PATH_MAX];
    int folder_length = (int)(basename(hiprtc->path) - hiprtc->path) - 1;
    bool found = is_in(hiprtc->path, folder_length, wanted, path) ||
                 is_in(hiprtc->path, folder_length, COMGR, path) || is_on_search_path(hiprtc, wanted, path);
    const char *file = found ? path : wanted;
    if (!dlopen(file, RTLD_LAZY | RTLD_LOCAL))
        return fail(error, ERROR_NO_COMPILER, NULL, "%s needs %s, which cannot be loaded: %s", hiprtc->path,
                    file, dlerror());
    return dlopen(wanted, RTLD_LAZY | RTLD_NOLOAD) ||
           fail(error, ERROR_NO_COMPILER, NULL, "%s needs %s, and %s is another version", hiprtc->path,
                wanted, file);
}
