#include "client/toolchain.h"

#include "client/runtime/runtime.h"
#include "client/status.h"

#include <dirent.h>
#include <fnmatch.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Where AMD's, NVIDIA's and PyTorch's wheels put the libraries.
static const char *const WHEEL_FOLDERS[VENDOR_COUNT][4] = {
    [VENDOR_AMD] = {"_rocm_sdk_core/lib", "torch/lib"},
    [VENDOR_NVIDIA] = {"nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "torch/lib"},
};

// Before CUDA 13, each of NVIDIA's libraries has a wheel and a folder of its own.
#define FROM_CUDA_RUNTIME "../../cuda_nvrtc/lib"

// PyTorch's older wheels put a hash into the name.
#define HASHED_NVRTC "libnvrtc-[0-9a-f][0-9a-f]*.so*"

typedef struct {
    const char *const *files;
    int oldest, newest; // the major versions that will do
    char *path;         // of PATH_MAX bytes
} Hunt;

// 0 if the name has none.
static int major_of(const char *file) {
    const char *suffix = strstr(file, ".so.");
    return suffix ? (int)strtol(suffix + 4, NULL, 10) : 0;
}

static bool try_file(const Hunt *hunt, const char *folder, const char *file) {
    return snprintf(hunt->path, PATH_MAX, "%s/%s", folder, file) < PATH_MAX && access(hunt->path, F_OK) == 0;
}

// A name with no version comes last, since it may be a link to any.
static bool try_folder(const Hunt *hunt, const char *folder) {
    for (const char *const *file = hunt->files; *file; file++)
        if (major_of(*file) >= hunt->oldest && major_of(*file) <= hunt->newest &&
            try_file(hunt, folder, *file))
            return true;
    return try_file(hunt, folder, hunt->files[0]);
}

static bool try_hashed(const Hunt *hunt, const char *folder) {
    DIR *listing = opendir(folder);
    bool found = false;
    for (const struct dirent *entry; listing && !found && (entry = readdir(listing));)
        found = fnmatch(HASHED_NVRTC, entry->d_name, 0) == 0 && try_file(hunt, folder, entry->d_name);
    if (listing)
        closedir(listing);
    return found;
}

static bool try_packages(const Hunt *hunt, Vendor vendor, const char *packages) {
    for (const char *entry = packages; entry && *entry; entry += *entry == ':') {
        int length = (int)strcspn(entry, ":");
        for (const char *const *inner = WHEEL_FOLDERS[vendor]; length && *inner; inner++) {
            char folder[PATH_MAX];
            if (snprintf(folder, sizeof folder, "%.*s/%s", length, entry, *inner) < PATH_MAX &&
                access(folder, F_OK) == 0 && try_folder(hunt, folder))
                return true;
        }
        entry += length;
    }
    return false;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool try_beside(Hunt hunt, Vendor vendor, const char *runtime, const char *file) {
    char folder[PATH_MAX + sizeof FROM_CUDA_RUNTIME];
    int length = snprintf(folder, PATH_MAX, "%.*s", (int)(file - runtime - 1), runtime);
    if (major_of(file))
        hunt.oldest = hunt.newest = major_of(file);
    if (length >= PATH_MAX || try_folder(&hunt, folder))
        return length < PATH_MAX;
    if (vendor == VENDOR_AMD) // early in ROCm 5, the runtime is the compiler
        return try_file(&hunt, folder, file);
    if (!starts_with(file, "libcudart.so") && try_hashed(&hunt, folder))
        return true;
    snprintf(folder + length, sizeof folder - (size_t)length, "/" FROM_CUDA_RUNTIME);
    return try_folder(&hunt, folder);
}

typedef struct {
    Hunt hunt;
    Vendor vendor;
    bool skips_first, found;
} LibrarySurvey;

// An NVRTC that the program has loaded ends the survey. Until then the first runtime with one beside it
// holds.
static int survey_library(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    LibrarySurvey *survey = context;
    const char *path = library->dlpi_name, *slash = strrchr(path, '/'), *file = slash ? slash + 1 : "";
    if (survey->vendor == VENDOR_NVIDIA && starts_with(file, "libnvrtc") &&
        (starts_with(file, "libnvrtc.so") || fnmatch(HASHED_NVRTC, file, 0) == 0)) {
        snprintf(survey->hunt.path, PATH_MAX, "%s", path);
        return survey->found = true;
    }
    if (survey->found || !starts_with(file, survey->vendor == VENDOR_AMD ? "libamdhip64" : "libcudart"))
        return 0;
    survey->found = !survey->skips_first && try_beside(survey->hunt, survey->vendor, path, file);
    survey->skips_first = false;
    return survey->found && survey->vendor == VENDOR_AMD;
}

static bool find_library(const ToolchainNeed *need, char path[PATH_MAX]) {
    Hunt hunt = {toolchain_libraries(need->vendor), 1, need->runtime ? need->runtime / 1000 : INT_MAX, path};
    LibrarySurvey survey = {hunt, need->vendor,
                            .skips_first = need->vendor == VENDOR_AMD && runtime_hip_is_idle()};
    dl_iterate_phdr(survey_library, &survey);
    return survey.found || try_packages(&hunt, need->vendor,
                                        need->packages ? need->packages : secure_getenv(PACKAGES_VARIABLE));
}

bool toolchain_packaged_runtime(char path[PATH_MAX]) {
    static const char *const FILES[] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", NULL};
    return try_packages(&(Hunt){FILES, 1, INT_MAX, path}, VENDOR_AMD, secure_getenv(PACKAGES_VARIABLE));
}

enum { FIRST_CAPACITY = 512 };

typedef struct {
    char *text;
    size_t size, capacity;
    bool failed;
} Description;

// The toolchain goes with every call, so this grows in few steps.
static void append_text(Description *description, const char *text, size_t size) {
    if (description->size + size >= description->capacity) {
        size_t capacity = 2 * (description->size + size) + FIRST_CAPACITY;
        char *longer = realloc(description->text, capacity);
        description->failed |= !longer;
        if (!longer)
            return;
        description->text = longer;
        description->capacity = capacity;
    }
    memcpy(description->text + description->size, text, size);
    description->size += size;
}

// The daemon works in another folder.
static void append_working_folder(Description *description) {
    char here[PATH_MAX];
    if (!getcwd(here, sizeof here))
        return;
    append_text(description, here, strlen(here));
    append_text(description, "/", 1);
}

// Appends as much of a search path as must change, and returns the rest. An empty entry stays: it is nearly
// always a stray colon, and would make another toolchain of each working folder.
static const char *anchor_entries(Description *description, const char *list) {
    const char *rest = list;
    for (const char *entry = list; *entry; entry += *entry == ':') {
        if (*entry != '/' && *entry != ':') {
            append_text(description, rest, (size_t)(entry - rest));
            append_working_folder(description);
            rest = entry;
        }
        entry = strchrnul(entry, ':');
    }
    return rest;
}

static void append(Description *description, const char *name, SettingKind kind, const char *value) {
    append_text(description, name, strlen(name));
    append_text(description, "=", 1);
    if (kind == SETTING_SEARCH)
        value = anchor_entries(description, value);
    else if (kind <= SETTING_PLACE && toolchain_is_relative(value))
        append_working_folder(description);
    append_text(description, value, strlen(value) + 1);
}

static void append_stamp(Description *description, const char *path) {
    struct stat file;
    char stamp[64];
    if (stat(path, &file) != 0)
        return;
    snprintf(stamp, sizeof stamp, "%lx-%lx-%lx", (long)file.st_ino, (long)file.st_mtim.tv_sec,
             (long)file.st_mtim.tv_nsec);
    append(description, TOOLCHAIN_STAMP, SETTING_OTHER, stamp);
}

bool toolchain_describe(const ToolchainNeed *need, char **text, size_t *size, Error *error) {
    Description description = {0};
    const char *compiler = NULL;
    for (const Setting *setting = TOOLCHAIN_SETTINGS; setting->name; setting++) {
        const char *value = setting->vendors & 1U << need->vendor ? secure_getenv(setting->name) : NULL;
        if (!value || !*value)
            continue;
        append(&description, setting->name, setting->kind, value);
        compiler = setting->kind == SETTING_COMPILER ? value : compiler;
    }
    char found[PATH_MAX];
    if (!compiler && need->vendor != VENDOR_HOST && find_library(need, found))
        append(&description, TOOLCHAIN_FOUND, SETTING_PLACE, compiler = found);
    if (compiler)
        append_stamp(&description, compiler);
    *text = description.text;
    *size = description.size;
    return !description.failed || status_no_memory(error);
}
