// What a layout says of its views.
#include "tests/client/fixture.h"
#include "tests/reference/random.h"
#include "tests/reference/reference.h"

#include <stdlib.h>

static weft_layout *parse(const char *json) {
    weft_layout *layout;
    weft_error error;
    ASSERT_OK(weft_layout_parse(json, &layout, &error), error);
    return layout;
}

Test(view, facts_follow_the_numbers) {
    static const struct {
        const char *shape, *step;
        bool is_linear, is_valid_everywhere, has_variables;
    } CASES[] = {
        {"[4, 6]", JSON({"op" : "flip", "dim" : 0}), true, true, false},
        {"[4, 6]", JSON({"op" : "merge", "dims" : [ 0, 1 ]}), true, true, false},
        {"[4, 6]", JSON({"op" : "merge", "dims" : [ 1, 0 ]}), false, true, false},
        {"[1, 6]", JSON({"op" : "merge", "dims" : [ 1, 0 ]}), true, true, false},
        {"[\"N\", \"N\", 6]", JSON({"op" : "merge", "dims" : [ 0, 1, 2 ]}), true, true, true},
        {"[4, 6]", JSON({"op" : "pad", "dim" : 1, "multiple" : 3}), true, true, false},
        {"[4, 6]", JSON({"op" : "pad", "dim" : 1, "multiple" : 4}), true, false, false},
        {"[4, 6]", JSON({"op" : "pad", "dim" : 1, "left" : "N", "mode" : "edge"}), false, true, true},
        {"[6]",
         JSON({"op" : "embed", "dim" : 0, "lengths" : [ 2, 3 ], "coefficients" : [ 3, 1 ], "mask" : true}),
         true, true, false},
        {"[6]",
         JSON({"op" : "embed", "dim" : 0, "lengths" : [ 2, 4 ], "coefficients" : [ 3, 1 ], "mask" : true}),
         true, false, false},
        {"[4, 4]", JSON({"op" : "xor", "dims" : [ 0, 1 ]}), false, true, false},
        {"[4]", JSON({"op" : "gather", "dim" : 0, "table" : "t", "length" : 3}), false, false, false},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        weft_layout *layout = parse(text_of(
            "{\"vars\": {\"N\": {\"max\": 9}}, \"src\": {\"dtype\": \"u8\", \"shape\": %s, \"chain\": [%s]}}",
            CASES[i].shape, CASES[i].step));
        const weft_view_info *view = weft_view_at(layout, 0);
        cr_assert(view->is_linear == CASES[i].is_linear &&
                      view->is_valid_everywhere == CASES[i].is_valid_everywhere &&
                      view->has_variables == CASES[i].has_variables,
                  "%s %s", CASES[i].shape, CASES[i].step);
        weft_layout_free(layout);
    }
}

// In a linear view, every step along a dimension between two valid indices is the same.
static void check_facts(const weft_view_info *info, const ReferenceView *view, uint64_t seed) {
    int64_t apart = 1;
    for (int dim = view->rank - 1; dim >= 0 && view->elements; apart *= view->shape[dim--]) {
        int64_t stride = INT64_MIN, here, next;
        for (int64_t flat = 0; flat < view->elements; flat++) {
            bool is_valid = reference_locate(view, flat, &here);
            if (!is_valid && info->is_valid_everywhere)
                cr_assert_fail("seed %lu: invalid at %ld", seed, flat);
            if (!is_valid || flat / apart % view->shape[dim] + 1 == view->shape[dim] ||
                !reference_locate(view, flat + apart, &next))
                continue;
            if (info->is_linear && stride != INT64_MIN && next - here != stride)
                cr_assert_fail("seed %lu: not linear at %ld", seed, flat);
            stride = next - here;
        }
    }
}

Test(view, facts_hold_of_random_chains) {
    int linear = 0, valid = 0;
    enum { CASES = 1500 };
    for (uint64_t seed = 0; seed < CASES; seed++) {
        RandomRequest random = random_request(seed, 300);
        char *json = json_dumps(random.request, 0);
        weft_layout *layout = parse(json);
        Reference *job = reference_open(random.request, random.values);
        reference_fill(job, seed);
        const weft_view_info *info = weft_view_at(layout, 0);
        check_facts(info, job->moves->src.buffer ? &job->moves->src : &job->moves->dst, seed);
        linear += info->is_linear;
        valid += info->is_valid_everywhere;
        reference_close(job);
        weft_layout_free(layout);
        free(json);
        random_request_free(random);
    }
    cr_assert(linear > CASES / 10 && valid > CASES / 10);
}

Test(view, a_destination_follows_a_column_major_source) {
    static const struct {
        const char *src, *dst;
        int64_t elements[2]; // at [1, 2] of the 3 x 4 views
        bool assumes_row_major[2];
    } CASES[] = {
        {"", "", {6, 6}, {true, true}},
        {", \"column_major\": true", "", {7, 7}, {false, false}},
        {", \"column_major\": false", "", {6, 6}, {false, false}},
        {", \"column_major\": true", "\"column_major\": false", {7, 6}, {false, false}},
        {", \"column_major\": true, \"strides\": [1, 10]", "", {21, 7}, {false, false}},
        {", \"strides\": [1, 10]", "", {21, 6}, {false, true}},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        weft_layout *layout =
            parse(text_of("{\"src\": {\"dtype\": \"u8\", \"shape\": [3, 4]%s}, \"dst\": {%s}}", CASES[i].src,
                          CASES[i].dst));
        for (int view = 0; view < 2; view++) {
            int64_t element;
            cr_assert(!weft_view_locate(layout, view, NULL, 0, NULL, (int64_t[]){1, 2}, &element, NULL));
            cr_assert_eq(element, CASES[i].elements[view], "case %zu", i);
            cr_assert_eq(weft_view_at(layout, view)->assumes_row_major, CASES[i].assumes_row_major[view]);
        }
        weft_layout_free(layout);
    }
}
