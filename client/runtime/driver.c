#include "client/runtime/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A node is a CPU or a GPU. A container is denied the files of the GPUs that it was not given.
bool driver_amd_gpu(DriverGpu *gpu) {
    for (int node = 0;; node++) {
        char line[128];
        snprintf(line, sizeof line, "/sys/devices/virtual/kfd/kfd/topology/nodes/%d/properties", node);
        FILE *file = fopen(line, "re");
        if (!file && errno != EPERM)
            return false;
        long version = 0;
        for (char *value; file && fgets(line, sizeof line, file) && (value = strchr(line, ' '));) {
            *value++ = '\0';
            if (strcmp(line, "gfx_target_version") == 0)
                version = strtol(value, NULL, 10);
            if (strcmp(line, "drm_render_minor") == 0)
                gpu->render_node = (int)strtol(value, NULL, 10);
        }
        if (file)
            fclose(file);
        snprintf(gpu->processor, sizeof gpu->processor, "gfx%d%x%x", (int)(version / 10000),
                 (int)(version / 100 % 100), (int)(version % 100));
        if (version)
            return true;
    }
}

bool driver_has_nvidia_gpu(void) {
    return access("/dev/nvidiactl", F_OK) == 0;
}

static bool can_open(const char *device, char *text, size_t size) {
    int fd = open(device, O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
    else if (errno == ENOENT)
        snprintf(text, size, "there is no %s: load the amdgpu driver, or give the container that device",
                 device);
    else
        snprintf(text, size, "this user cannot open %s (%m): join the group that owns it", device);
    return fd >= 0;
}

void driver_explain_amd(char *text, size_t size) {
    static const char *const HIDERS[] = {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                         "CUDA_VISIBLE_DEVICES"};
    DriverGpu gpu = {0};
    char render_node[32];
    if (!can_open("/dev/kfd", text, size))
        return;
    if (!driver_amd_gpu(&gpu)) {
        snprintf(text, size, "the amdgpu driver reports none either");
        return;
    }
    snprintf(render_node, sizeof render_node, "/dev/dri/renderD%d", gpu.render_node);
    if (!can_open(render_node, text, size))
        return;
    const char *hider = NULL;
    for (size_t i = 0; i < sizeof HIDERS / sizeof *HIDERS; i++)
        hider = getenv(HIDERS[i]) ? HIDERS[i] : hider;
    snprintf(text, size, "the driver has a %s, which %s%sthis ROCm does not support: use a ROCm that does",
             gpu.processor, hider ? hider : "", hider ? " hides, or " : "");
}
