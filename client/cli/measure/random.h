// Repeatable random numbers for a benchmark's data.
#ifndef WEFT_CLIENT_CLI_MEASURE_RANDOM_H
#define WEFT_CLIENT_CLI_MEASURE_RANDOM_H

#include <stdint.h>

// The next of a sequence of well-mixed numbers: SplitMix64 (Steele, Lea and Flood).
static inline uint64_t random_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

#endif
