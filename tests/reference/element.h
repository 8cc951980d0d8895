// The reference's element types and conversions. They go by searching and by long double, which holds every
// value of every type exactly, rather than by the bit tricks that the product uses.
#ifndef WEFT_TESTS_REFERENCE_ELEMENT_H
#define WEFT_TESTS_REFERENCE_ELEMENT_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *name;
    int size;  // in bytes; 1 for a packed type, whose element is then in a byte's low bits
    char kind; // 'f', 'i', 'u', 'b' or 'c'
    int mantissa_bits;
    int bias, largest_code; // for the floats that C lacks
    int bits;
} ElementType;

enum { ELEMENT_TYPE_COUNT = 19, ELEMENT_REAL_TYPE_COUNT = 17 }; // the complex ones come last
extern const ElementType ELEMENT_TYPES[ELEMENT_TYPE_COUNT];

// The packed types, and f8e8m0.
enum { ELEMENT_NARROW_TYPE_COUNT = 7 };
extern const ElementType ELEMENT_NARROW_TYPES[ELEMENT_NARROW_TYPE_COUNT];

const ElementType *element_find(const char *name); // or NULL
const ElementType *element_type(const char *name); // or abort

// Between one element, on its own, and its place in a buffer.
void element_fetch(const ElementType *type, const void *buffer, int64_t offset, void *element);
void element_place(const ElementType *type, void *buffer, int64_t offset, const void *element);

// Of a complex type, the real part.
long double element_load(const ElementType *type, const void *element);

// How a number reaches an integer type.
typedef enum { ELEMENT_WRAPS, ELEMENT_TRUNCATES, ELEMENT_ROUNDS } ElementRule;

void element_store(const ElementType *type, void *element, long double number, ElementRule rule);

// Adds as an atomic addition does.
void element_add(const ElementType *type, void *sum, const void *term);

#endif
