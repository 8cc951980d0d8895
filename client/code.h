// A code object as the daemon sent it, checked against the request that it answers, and not yet on any
// device.
#ifndef WEFT_CLIENT_CODE_H
#define WEFT_CLIENT_CODE_H

#include "client/layout.h"
#include "client/service.h"
#include "protocol/launch/launch.h"

// A launch at some values, all but its pointers.
typedef struct {
    unsigned grid;  // 0 if there is nothing to write
    int64_t *bytes; // for each buffer
    char *arguments;
} Binding;

typedef struct {
    Arena arena;
    void *image;
    size_t size;
    const char *key, *plan;
    bool cached, tuned;
    Launch launch;
    int *offsets;   // of the kernel's parameters, and then the size of them all
    int *variables; // for each variable of the launch's program, its number in the layout
    Binding fixed;  // of a request with no variables
} Code;

// `json` is the text that `layout` was parsed from. Any thread.
bool code_fetch(const weft_options *options, const Device *device, const char *json,
                const weft_layout *layout, Code **code, Error *error);

// Has the daemon compile without sending the code. With `wait` the reply comes after the compile.
bool code_prefetch(const weft_options *options, const Device *device, const char *json, bool wait,
                   bool *cached, Error *error);

// The source, or another text, of the code that would be fetched. The caller frees it.
bool code_describe(const weft_options *options, const Device *device, const char *json, weft_text_kind kind,
                   char **text, Error *error);

// Checks `values` and fills in `binding`, whose arrays the caller provides. It allocates nothing.
bool code_bind(const Code *code, const weft_value *values, Binding *binding, Error *error);

void code_free(Code *code);

#endif
