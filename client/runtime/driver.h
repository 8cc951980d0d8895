// What the kernel's drivers say of the GPUs. It explains why a runtime finds none.
#ifndef WEFT_CLIENT_RUNTIME_DRIVER_H
#define WEFT_CLIENT_RUNTIME_DRIVER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char processor[32]; // "gfx942"
    int render_node;
} DriverGpu;

// The first, if there is any.
bool driver_amd_gpu(DriverGpu *gpu);
bool driver_has_nvidia_gpu(void);

// Why HIP finds no GPU, and what to do, as a sentence.
void driver_explain_amd(char *text, size_t size);

#endif
