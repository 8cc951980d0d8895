// What a fuzz target defines, and how it complains.
#ifndef WEFT_TESTS_FUZZ_H
#define WEFT_TESTS_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define INSIST(condition, detail)                                                                \
    do {                                                                                         \
        if (!(condition)) {                                                                      \
            fprintf(stderr, "%s:%d: not %s: %.4000s\n", __FILE__, __LINE__, #condition, detail); \
            abort();                                                                             \
        }                                                                                        \
    } while (0)

#endif
