// Which moves ask ahead for the sectors that they write in part.
#include "tests/jit/runner.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

// Into columns [begin, begin + width) of rows of 80: planned for many rows, and run on a few.
static bool prefetches(int begin, int width) {
    char request[512];
    snprintf(request, sizeof request,
             "{'vars': {'N': {'max': 1000000}}, 'src': {'dtype': 'f32', 'shape': ['N', %d]}, 'dst': "
             "{'shape': ['N', 80],"
             " 'chain': [{'op': 'slice', 'dim': 1, 'begin': %d, 'end': %d}]}}",
             width, begin, begin + width);
    Trial trial;
    trial_open_text(&trial, request, "{'N': 301}", "sm_90", NULL);
    trial_run(&trial, 1);
    bool does = strstr(trial.kernel.source, "prefetch(out");
    trial_close(&trial);
    return does;
}

Test(gaps, only_rows_that_end_inside_a_sector_are_read_ahead) {
    cr_expect(prefetches(2, 65));
    cr_expect_not(prefetches(8, 64));
}
