// Inside the reference: views, and the elements that they reach.
#ifndef WEFT_TESTS_REFERENCE_VIEW_H
#define WEFT_TESTS_REFERENCE_VIEW_H

#include "tests/reference/reference.h"

// `name` is the buffer's by default. A copy's destination takes its defaults from `like`. `scatters` is
// whether it may be stored to, so that its tables must not repeat.
void reference_read_view(Reference *job, const json_t *json, const char *name, const ReferenceView *like,
                         bool scatters, ReferenceView *view);

// An integer, a variable or a derived number.
int64_t reference_integer(const Reference *job, const json_t *json);

// Any number, a special name or a variable; 0 if absent.
long double reference_number(const Reference *job, const json_t *json);

// Reads an element as it was before the request, and writes one.
void reference_load(const Reference *job, const ReferenceView *view, int64_t offset, void *element);
void reference_store(Reference *job, const ReferenceView *view, int64_t offset, const void *element,
                     bool is_computed);

// Each of `words` has a space on either side.
bool reference_is_among(const char *word, const char *words);

const char *reference_word(const json_t *object, const char *key, const char *fallback);

// calloc() that does not return NULL.
void *reference_allocate(size_t count, size_t size) __attribute__((returns_nonnull));

#endif
