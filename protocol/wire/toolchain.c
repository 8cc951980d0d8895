#include "protocol/wire/toolchain.h"

#include <string.h>
#include <unistd.h>

enum { HOST = 1 << VENDOR_HOST, AMD = 1 << VENDOR_AMD, NVIDIA = 1 << VENDOR_NVIDIA };

const Setting TOOLCHAIN_SETTINGS[] = {
    {"WEFT_HOST_CXX", SETTING_COMPILER, HOST},
    {"WEFT_HIPRTC", SETTING_COMPILER, AMD},
    {"WEFT_NVRTC", SETTING_COMPILER, NVIDIA},
    {TOOLCHAIN_FOUND, SETTING_PLACE, AMD | NVIDIA},
    {"ROCM_PATH", SETTING_PLACE, AMD},
    {"CUDA_HOME", SETTING_PLACE, NVIDIA},
    {"CUDA_PATH", SETTING_PLACE, NVIDIA},
    {"PATH", SETTING_SEARCH, HOST},
    {"LD_LIBRARY_PATH", SETTING_SEARCH, HOST | AMD | NVIDIA},
    {"WEFT_HOST_FLAGS", SETTING_OTHER, HOST},
    {"GCC_EXEC_PREFIX", SETTING_OTHER, HOST},
    {"COMPILER_PATH", SETTING_OTHER, HOST},
    {"LIBRARY_PATH", SETTING_OTHER, HOST},
    {"CCC_OVERRIDE_OPTIONS", SETTING_OTHER, HOST | AMD},
    {"HIP_PATH", SETTING_OTHER, AMD},
    {"LLVM_PATH", SETTING_OTHER, AMD},
    {"HIP_DEVICE_LIB_PATH", SETTING_OTHER, AMD},
    {"HIPRTC_COMPILE_OPTIONS_APPEND", SETTING_OTHER, AMD},
    {"HIPRTC_LINK_OPTIONS_APPEND", SETTING_OTHER, AMD},
    {"HIPRTC_USE_RUNTIME_UNBUNDLER", SETTING_OTHER, AMD},
    {"AMD_COMGR_DRIVER_OPTIONS_APPEND", SETTING_OTHER, AMD},
    {"NVRTC_APPEND_FLAGS", SETTING_OTHER, NVIDIA},
    {"NV_NVVM_VERSION", SETTING_OTHER, NVIDIA},
    {TOOLCHAIN_STAMP, SETTING_OTHER, HOST | AMD | NVIDIA},
    {0},
};

const char *const VENDOR_NAMES[] = {
    [VENDOR_HOST] = "host", [VENDOR_AMD] = "amd", [VENDOR_NVIDIA] = "nvidia", NULL};

const char *const TOOLCHAIN_SAMPLE_TARGETS[] = {
    [VENDOR_HOST] = "host", [VENDOR_AMD] = "gfx90a", [VENDOR_NVIDIA] = "sm_80"};

const Setting *toolchain_setting(const char *entry) {
    size_t length = strcspn(entry, "=");
    for (const Setting *setting = TOOLCHAIN_SETTINGS; entry[length] && setting->name; setting++)
        if (strncmp(entry, setting->name, length) == 0 && !setting->name[length])
            return setting;
    return NULL;
}

bool toolchain_is_relative(const char *path) {
    return *path != '/' && (strchr(path, '/') || access(path, F_OK) == 0);
}

const char *const *toolchain_libraries(Vendor vendor) {
    static const char *const FILES[VENDOR_COUNT][8] = {
        // Early in ROCm 5, hipRTC is part of the runtime's library.
        [VENDOR_AMD] = {"libhiprtc.so", "libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so.5",
                        "libamdhip64.so.5", "libamdhip64.so"},
        [VENDOR_NVIDIA] = {"libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"},
    };
    return FILES[vendor];
}
