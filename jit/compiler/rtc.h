// hipRTC is modelled on NVRTC: the same calls under another prefix. This finds either library and runs one
// compile through it. A library stays loaded, since LLVM does not survive dlclose.
#ifndef WEFT_JIT_COMPILER_RTC_H
#define WEFT_JIT_COMPILER_RTC_H

#include "jit/compiler/backend.h"

// Where to look. The library that the client has found comes before the roots, which end with NULL.
typedef struct {
    const char *title;    // "hipRTC"
    const char *prefix;   // of its functions
    const char *output;   // the getters are Get<output> and Get<output>Size
    const char *variable; // holds the library's path; then nothing else is tried
    const char *roots[4]; // prefixes of installations; "$NAME" is a variable
    Vendor vendor;        // whose libraries are tried in each root's lib and lib64, and then by the loader
    const char *remedy;   // if there is none
} RtcSearch;

typedef struct {
    const char *title;
    void *library;
    const char *path; // as the loader found it
    int (*create)(void **program, const char *source, const char *name, int header_count,
                  const char *const *headers, const char *const *header_names);
    int (*compile)(void *program, int option_count, const char *const *options);
    int (*log_size)(void *program, size_t *size);
    int (*log)(void *program, char *log);
    int (*code_size)(void *program, size_t *size);
    int (*code)(void *program, char *code);
    int (*destroy)(void **program);
} Rtc;

bool rtc_load(Rtc *rtc, const RtcSearch *search, Error *error);

// Stores the address of a library's function in the pointer at `function`. False if there is none.
bool rtc_symbol(void *library, const char *name, void *function);

// `options` ends with NULL. `empty_header`, unless NULL, names a header that is supplied as empty.
bool rtc_compile(const Rtc *rtc, const char *source, const char *const *options, const char *empty_header,
                 CodeObject *code, Error *error);

#endif
