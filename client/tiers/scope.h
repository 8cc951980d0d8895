// A scope is the launches that a tier is made for: some of the variables' values, and perhaps where the
// pointers lie. A tier's code is that of the same request with its declarations narrowed to the scope.
#ifndef WEFT_CLIENT_TIERS_SCOPE_H
#define WEFT_CLIENT_TIERS_SCOPE_H

#include "client/layout.h"

typedef struct {
    int64_t low, high;
    int64_t multiple; // a power of two
} Interval;

typedef struct {
    bool is_exact;                  // one value for each variable, and one skew for each buffer
    Interval values[MAX_VARIABLES]; // in the order of declaration; a float variable's is unused
    uint8_t skews[MAX_BUFFERS];
} Scope;

// The bytes that a buffer lies past a multiple of SKEW_PERIOD; 0 if any vector may be used at it as it is.
static inline int scope_skew(const weft_layout *layout, const weft_buffer *buffers, int buffer) {
    enum { WIDEST_VECTOR = 16 };
    uintptr_t address = (uintptr_t)buffers[buffer].data;
    return address % WIDEST_VECTOR && !layout->buffers[buffer].is_table ? (int)(address % SKEW_PERIOD) : 0;
}

// `buffers` may be NULL, for aligned ones.
void scope_of_launch(const weft_layout *layout, const weft_buffer *buffers, const weft_value *values,
                     Scope *scope);
bool scope_holds(const Scope *scope, const weft_layout *layout, const weft_buffer *buffers,
                 const weft_value *values);
bool scope_equals(const Scope *a, const Scope *b, const weft_layout *layout);

// Whether the scope says anything that the request does not.
bool scope_narrows(const Scope *scope, const weft_layout *layout);

// The text of the tier's request, which the caller frees. `json` is what `layout` was parsed from.
bool scope_request(const Scope *scope, const weft_layout *layout, const char *json, char **narrowed,
                   Error *error);

#endif
