// What libweft needs of a GPU runtime. HIP and the CUDA driver are found with dlopen, so that one build runs
// on any machine; `host` runs the same kernels on the CPU.
#ifndef WEFT_CLIENT_RUNTIME_RUNTIME_H
#define WEFT_CLIENT_RUNTIME_RUNTIME_H

#include "protocol/wire/target.h"

#include <stddef.h>
#include <stdint.h>

typedef struct Runtime Runtime;

typedef struct {
    const Runtime *runtime;
    int number;
    Target target;
    char model[256];
    int version; // of the runtime, as 1000 * major + minor
} Device;

// Where modules live and launches go: a CUcontext, or a HIP device's number plus one. Never 0.
typedef struct {
    uintptr_t id;
    int device;
    bool retained; // a primary context of which we hold a reference
} Context;

typedef struct {
    void *handle, *function;
} Module;

typedef struct {
    unsigned grid, block;
    void *stream;
    char *arguments; // the packed parameter block
    int count;
    const int *offsets; // of each parameter, and then the size of them all
} Dispatch;

// Nothing but open() and is_loaded() may be called until open() has succeeded.
struct Runtime {
    const char *name;
    bool (*is_loaded)(void);    // by anyone in this process
    bool (*open)(Error *error); // ERROR_NO_DEVICE if there is no library, or it finds no GPU
    bool (*current_device)(int *number, Error *error);
    bool (*describe)(int number, Device *device, Error *error);

    bool (*acquire)(int device, Context *context, Error *error);
    void (*release)(const Context *context);
    uintptr_t (*current)(void); // the calling thread's context, or 0
    bool (*make_current)(uintptr_t id, Error *error);

    // These work in the current context. `code` must outlive the module.
    bool (*load)(const void *code, size_t size, const char *entry, Module *module, Error *error);
    void (*unload)(const Module *module);
    bool (*launch)(const Module *module, const Dispatch *dispatch, Error *error);

    // Keeps the calling thread's calls from spoiling a graph that another thread is capturing. May be NULL.
    void (*ignore_captures)(void);

    // For the command line, which needs more of the library than libweft does. NULL on `host`.
    void *(*library)(void);
    // Turns the status of a call into an error, unless it is 0.
    bool (*check)(int status, const char *call, Error *error);
};

extern const Runtime CUDA_RUNTIME, HIP_RUNTIME, HOST_RUNTIME;

// The device that weft_options' `target` and `device` select. Its target is its own, whatever id was given.
bool runtime_find_device(const char *target, int number, Device *device, Error *error);

// Whether `target` leaves the target id to the device: it is NULL, or a runtime's name.
bool runtime_chooses_target(const char *target);

// Makes a context current, and afterwards puts back what was.
bool runtime_enter(const Runtime *runtime, const Context *context, uintptr_t *previous, Error *error);
void runtime_leave(const Runtime *runtime, const Context *context, uintptr_t previous);

// A function to look up, and the offset of its pointer in a struct.
typedef struct {
    const char *name;
    size_t offset;
} Symbol;

// `symbols` ends with a NULL name.
bool runtime_resolve(void *library, const Symbol *symbols, void *functions, Error *error);

// Stores a copy of `functions` in *shared unless another thread was first. There is no lock, which a fork()
// could leave held, and a failure is not remembered, as the program may load its runtime later.
bool runtime_publish(_Atomic(const void *) *shared, const void *functions, size_t size, Error *error);

// Whether libweft itself loaded the HIP runtime, and that found no GPU. Then it is not the program's runtime.
bool runtime_hip_is_idle(void);

// The path of a loaded library whose file name starts with `prefix`. False if there is none.
bool runtime_find_loaded(const char *prefix, char *path, size_t size);

#endif
