// The `host` target: one device, whose code objects are shared objects that run a kernel on the CPU.
#include "client/runtime/runtime.h"

#include "protocol/wire/host_module.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool host_is_loaded(void) {
    return true;
}

static bool host_open(Error *error) {
    (void)error;
    return true;
}

static bool host_current_device(int *number, Error *error) {
    (void)error;
    *number = 0;
    return true;
}

static bool host_describe(int number, Device *device, Error *error) {
    if (number != 0)
        return fail(error, ERROR_NO_DEVICE, NULL, "there is no device %d: the host target has only 0",
                    number);
    *device = (Device){.runtime = &HOST_RUNTIME, .model = "host"};
    return target_parse("host", &device->target, error);
}

static uintptr_t host_current(void) {
    return 1;
}

static bool host_acquire(int device, Context *context, Error *error) {
    (void)error;
    *context = (Context){.id = host_current(), .device = device};
    return true;
}

static void host_release(const Context *context) {
    (void)context;
}

static bool host_make_current(uintptr_t id, Error *error) {
    (void)id;
    return host_open(error);
}

static bool write_all(int file, const char *bytes, size_t size) {
    while (size > 0) {
        ssize_t written = write(file, bytes, size);
        if (written < 0 && errno != EINTR)
            return false;
        bytes += written > 0 ? written : 0;
        size -= written > 0 ? (size_t)written : 0;
    }
    return true;
}

// dlopen answers a path that it has seen with the module that it loaded then, and descriptor numbers recur.
// So the path spells out the file's inode number, which no other live module has, in "/" and "./".
static void *open_under_new_name(int file, ino_t inode) {
    char path[32 + 2 * 64] = "/proc/self/fd/";
    size_t size = strlen(path);
    for (; inode; inode >>= 1) {
        if (inode & 1)
            path[size++] = '.';
        path[size++] = '/';
    }
    snprintf(path + size, sizeof path - size, "%d", file);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void host_unload(const Module *module) {
    dlclose(module->handle);
}

static bool host_load(const void *code, size_t size, const char *entry, Module *module, Error *error) {
    (void)entry;
    struct stat status;
    int file = memfd_create("weft-kernel", MFD_CLOEXEC);
    if (file < 0 || !write_all(file, code, size) || fstat(file, &status) != 0) {
        fail(error, ERROR_IO, NULL, "cannot hold the kernel in a memory file: %m");
        if (file >= 0)
            close(file);
        return false;
    }
    module->handle = open_under_new_name(file, status.st_ino);
    close(file);
    module->function = module->handle ? dlsym(module->handle, HOST_MODULE_ENTRY) : NULL;
    if (module->function)
        return true;
    fail(error, ERROR_DEVICE, NULL, "cannot load the kernel: %s", dlerror());
    if (module->handle)
        host_unload(module);
    return false;
}

static bool host_launch(const Module *module, const Dispatch *dispatch, Error *error) {
    HostModuleLaunch *launch = (HostModuleLaunch *)module->function;
    const char *fault = launch(dispatch->grid, dispatch->block, dispatch->arguments);
    return !fault || fail(error, ERROR_DEVICE, NULL, "the kernel failed: %s", fault);
}

const Runtime HOST_RUNTIME = {
    .name = "host",
    .is_loaded = host_is_loaded,
    .open = host_open,
    .current_device = host_current_device,
    .describe = host_describe,
    .acquire = host_acquire,
    .release = host_release,
    .current = host_current,
    .make_current = host_make_current,
    .load = host_load,
    .unload = host_unload,
    .launch = host_launch,
};
