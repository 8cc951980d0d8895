// Variables in the fields that shape a transform: one request, at values that give quite different views.
#include "tests/jit/runner.h"

#include <criterion/criterion.h>

static void check_values(const char *request, const char *const *values) {
    for (uint64_t seed = 0; values[seed]; seed++) {
        Trial trial;
        trial_open_text(&trial, request, values[seed], "host", NULL);
        trial_run(&trial, seed);
        trial_close(&trial);
    }
}

Test(variable_fields, one_request_serves_every_convolution) {
    check_values(
        "{'vars': {'H': {'max': 224}, 'K': {'max': 2048}, 'B': {'max': 7}, 'P': {'max': 224}, "
        "'Y': {'max': 7}, 'R': {'min': -4, 'max': 4}, 'K0': {'max': 99999}, 'M': {'max': 999999}, "
        "'K1': {'max': 8}}, 'src': {'dtype': 'f16', 'shape': [2, 'H', 'H', 'K'], 'chain': [{'op': "
        "'conv_bwd_data', 'dims': [0, 1, 2, 3], 'tilde_begin': ['B', 'B'], 'tilde_slice': ['P', 'P'], "
        "'dot_slice': ['Y', 'Y'], 'ratio': ['R', 'R'], 'k0': 'K0', 'm': 'M', 'k1': 'K1'}]}}",
        (const char *const[]){
            "{'H': 7, 'K': 16, 'B': 1, 'P': 7, 'Y': 3, 'R': -1, 'K0': 18, 'M': 128, 'K1': 8}",
            "{'H': 9, 'K': 5, 'B': 0, 'P': 11, 'Y': 2, 'R': -2, 'K0': 7, 'M': 240, 'K1': 3}",
            "{'H': 4, 'K': 8, 'B': 0, 'P': 4, 'Y': 0, 'R': 1, 'K0': 2, 'M': 32, 'K1': 4}", NULL});
}

Test(variable_fields, a_size_a_step_and_a_modulus) {
    check_values(
        "{'vars': {'V': {'max': 64}, 'S': {'max': 9223372036854775807}, 'M': {'max': 9}}, 'src': {"
        "'dtype': 'i16', 'shape': [24, 31, 9], 'chain': [{'op': 'vectorize', 'dim': 0, 'size': 'V'}, "
        "{'op': 'slice', 'dim': 1, 'begin': 2, 'step': 'S'}, "
        "{'op': 'modulo', 'dim': 2, 'length': 40, 'modulus': 'M'}]}}",
        (const char *const[]){"{'V': 1, 'S': 1, 'M': 9}", "{'V': 8, 'S': 7, 'M': 4}",
                              "{'V': 24, 'S': 9223372036854775807, 'M': 1}", NULL});
}
