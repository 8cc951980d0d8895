// A toolchain is the part of a process's environment that decides which compiler it gets, and how that
// behaves. A client sends its own with each call that may compile, and the daemon runs workers with it.
#ifndef WEFT_PROTOCOL_WIRE_TOOLCHAIN_H
#define WEFT_PROTOCOL_WIRE_TOOLCHAIN_H

#include "protocol/wire/target.h"

// The client adds these two: the library that goes with its runtime, and a text that changes whenever the
// compiler's file is replaced.
#define TOOLCHAIN_FOUND "WEFT_FOUND_COMPILER"
#define TOOLCHAIN_STAMP "WEFT_COMPILER_STAMP"

// In the error about a compiler that was never named and is nowhere, as opposed to one that is broken.
#define TOOLCHAIN_ABSENT " is not installed"

enum { TOOLCHAIN_MAX_SIZE = 100 << 10 };

typedef enum {
    SETTING_COMPILER, // the compiler's own file; one for each vendor
    SETTING_PLACE,    // a path that says which installation to use
    SETTING_SEARCH,   // a list of folders
    SETTING_OTHER,
} SettingKind;

typedef struct {
    const char *name;
    SettingKind kind;
    unsigned vendors; // a bit for each
} Setting;

extern const Setting TOOLCHAIN_SETTINGS[]; // ends with a NULL name

// The setting that "NAME=value" gives a value to, or NULL.
const Setting *toolchain_setting(const char *entry);

// Whether a compiler's or an installation's path depends on the working folder. A bare name is for the loader
// or PATH to find, unless it is a file there.
bool toolchain_is_relative(const char *path);

// The file names under which a vendor's compiler is installed, the best first. It ends with NULL.
const char *const *toolchain_libraries(Vendor vendor);

// For each vendor, a target that all its compilers know.
extern const char *const TOOLCHAIN_SAMPLE_TARGETS[VENDOR_COUNT];

extern const char *const VENDOR_NAMES[VENDOR_COUNT + 1]; // ends with NULL

#endif
