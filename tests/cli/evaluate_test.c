// The host's witness for `weft bench`: what it claims to know of an output, and that it claims no more.
#include "client/cli/measure/samples.h"
#include "tests/client/fixture.h"

#include <math.h>

static const float X[] = {1, 2, 3, 1e-3F};

typedef struct {
    Trial trial;
    Samples samples;
} Witness;

static void take(void *context) {
    Witness *witness = context;
    witness->samples = samples_take(&witness->trial.arena, &witness->trial);
}

// What the host makes of the scalar `y`, which starts as 0, given the vector X as `x`. Its range is NaN if
// nothing is known.
static Sample sample_of(const char *dtype, const char *formula) {
    static char zeros[8];
    weft_layout *layout;
    Error error;
    cr_assert(
        layout_parse(
            text_of("{\"axes\": {\"i\": 4}, \"formula\": \"%s\", \"views\": {\"x\": {\"dtype\": \"f32\", "
                    "\"shape\": [4]}, \"y\": {\"dtype\": \"%s\", \"shape\": []}}}",
                    formula, dtype),
            &layout, &error),
        "%s", error.message);
    Witness witness = {
        .trial = {.request = &layout->request,
                  .contents = {{(char *)X, .bytes = sizeof X}, {zeros, .bytes = sizeof zeros}}}};
    cr_assert(layout_evaluate(layout, NULL, 0, &witness.trial.results, &error) &&
              arena_run(&witness.trial.arena, take, &witness, &error) && witness.samples.count <= 1);
    Sample sample = witness.samples.count ? witness.samples.items[0] : (Sample){.low = NAN, .high = NAN};
    trial_free(&witness.trial);
    weft_layout_free(layout);
    return sample;
}

static void expect_range(const char *dtype, const char *formula, double value, double most_width) {
    Sample sample = sample_of(dtype, formula);
    cr_expect(sample.low <= value && value <= sample.high && sample.high - sample.low <= most_width &&
                  (sample.high > sample.low) == (most_width > 0),
              "%s: %.9g to %.9g", formula, sample.low, sample.high);
}

Test(evaluate, exact_arithmetic_is_known_exactly) {
    expect_range("f32", "y = max_over(x[i] * i, i) + x[4]", 6, 0);
    expect_range("i32", "y += i32(x[i]) << i", 17, 0);
    expect_range("f32", "if i != 2: y max= x[i]", 2, 0);
    expect_range("f16", "y += trunc(x[i])", 6, 0);
}

Test(evaluate, leeway_gives_a_narrow_range) {
    expect_range("f32", "y = sum_over(x[i], i)", 6.001, 1e-5);
    expect_range("f32", "y = 1 / (1 + exp(-x[1]))", 1 / (1 + exp(-2)), 1e-5);
    expect_range("f32", "y = abs(tanh(x[0] - 1))", 0, 1e-6);
    expect_range("f16", "y += x[i]", 6.001, 0.05);
    expect_range("i8", "y = 4 * exp(x[0] - 1)", 3.5, 1);
    expect_range("bf16", "y = where(exp(x[0]) > 2, rsqrt(x[1] * 2), 9)", 0.5, 0);
}

Test(evaluate, what_leeway_could_change_at_will_is_not_known) {
    static const char *const FORMULAS[] = {
        "y = 1 / log(x[0])",         "y = where(exp(x[0] - 1) < 1, 1, 2)",
        "y = x[i32(exp(x[0] - 1))]", "y = bits(rsqrt(x[0]))",
        "y = bits(sqrt(-x[0]))",     "if exp(x[0] - 1) == 1: y = 1",
    };
    for (size_t i = 0; i < sizeof FORMULAS / sizeof *FORMULAS; i++) {
        Sample sample = sample_of("f32", FORMULAS[i]);
        cr_expect(!sample.is_exact && isnan(sample.low), "%s: %g", FORMULAS[i], sample.low);
    }
}
