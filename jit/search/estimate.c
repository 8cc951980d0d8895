// Guesses what traffic.c would count, without building a route: thousands of plans are sifted this way.
#include "jit/schedule/staging.h"
#include "jit/search/count.h"
#include "protocol/base/integers.h"

#include <math.h>

// The cache lines that one load of a direct plan touches. Lanes lie an item apart, along the run and then the
// rows.
static double lines_in_a_load(const Plan *plan) {
    const Nest *nest = plan->job->nest;
    double lanes[MAX_RANK], gaps[MAX_RANK], left = plan->job->chip->wave, item = plan->width,
                                            depth = plan->depth;
    for (int i = 0; i < plan->run_axes + nest->rank; i++) {
        int k = i < plan->run_axes ? i : nest->order[SIDE_SRC][i - plan->run_axes];
        if (i >= plan->run_axes && k < plan->run_axes)
            continue;
        double *own = k < plan->run_axes ? &item : &depth, taken = smaller(*own, plan->extent[k]);
        *own /= taken;
        lanes[k] = smaller(left, plan->extent[k] / taken);
        gaps[k] = taken * (double)nest->axes[k].stride[SIDE_SRC];
        left /= lanes[k];
    }
    double line = (double)plan->job->chip->line_bytes / job_element_size(plan->job, SIDE_SRC), span = 0,
           stretches = 1;
    for (int i = 0; i < nest->rank; i++) {
        int k = nest->order[SIDE_SRC][i];
        if (gaps[k] < span + line)
            span += (lanes[k] - 1) * gaps[k];
        else
            stretches *= lanes[k];
    }
    return smaller(stretches * ceil((span + 1) / line), plan->job->chip->wave);
}

// How many of an item's elements one load fetches.
static double elements_in_a_load(const Plan *plan, const Geometry *geometry) {
    const Job *job = plan->job;
    int size = job_element_size(job, plan->staged ? SIDE_DST : SIDE_SRC);
    int64_t neighbours = 1;
    for (int k = 0; k < plan->run_axes && job->nest->axes[k].stride[SIDE_SRC] == neighbours; k++)
        neighbours *= k == plan->run_axes - 1 ? plan->run_length : plan->extent[k];
    double aligned = plan->staged && !plan->covering
                         ? plan->load_width
                         : geometry->src.alignment / job_element_size(job, SIDE_SRC);
    if (plan->edges != EDGES_WHOLE)
        aligned = smaller(aligned, geometry->row_alignment / job_element_size(job, SIDE_DST));
    return larger(smaller(smaller((double)gcd(neighbours, plan->width) * plan->depth, aligned),
                          (double)VECTOR_BYTES / size),
                  1);
}

// How many divisions it takes to find an element of an item from its place in the run.
static double digits_in_an_element(const Plan *plan) {
    int digits = 0;
    for (int64_t k = 0, inner = 1; k < plan->run_axes - 1; k++) {
        inner *= plan->extent[k];
        digits += plan->edges != EDGES_WHOLE || (inner % plan->width != 0 && plan->width % inner != 0);
    }
    return digits;
}

static void guess_load_phase(const Plan *plan, const Geometry *geometry, Traffic *traffic) {
    const Job *job = plan->job;
    Staging staging;
    staging_init(&staging, plan);
    double steps = ceil((double)staging.rows * staging.row_vectors / plan->threads);
    double bytes = plan->load_width * job_element_size(job, SIDE_SRC), wave_bytes = job->chip->wave * bytes;
    double words = steps * ceil(bytes / 4), most_words = job->batch_words;
    double each_step =
        4 + 4.0 * staging.row_axis_count + (plan->covering ? 6 : 0) + 0.5 * job->nest->complexity;
    traffic->shared_bytes = staging.elements * job_element_size(job, SIDE_DST);
    traffic->round_trips = ceil(words / most_words);
    traffic->words = words / traffic->round_trips;
    traffic->instructions += steps * each_step;
    traffic->code += steps / traffic->round_trips * (each_step + 2) + (plan->covering ? each_step + 30 : 0);
    traffic->bank_cycles += steps * ceil(wave_bytes / (job->chip->banks * job->chip->bank_bytes));
    double lines = wave_bytes / job->chip->line_bytes;
    double stretches = larger(
        wave_bytes / smaller(geometry->src.bytes, staging.row_length * job_element_size(job, SIDE_SRC)), 1);
    traffic->lines[SIDE_SRC] =
        steps * larger(lines + stretches * (1 - smaller(geometry->src.alignment / job->chip->line_bytes, 1)),
                       stretches);
}

Traffic traffic_guess(const Plan *plan, const Geometry *geometry) {
    const Job *job = plan->job;
    const Chip *chip = job->chip;
    double elements = plan->width * plan->depth, size = job_element_size(job, SIDE_DST);
    double steps = ceil(plan_rows(plan) * (double)plan->run_length / elements / plan->threads);
    double loads = job_reads(job) ? elements / elements_in_a_load(plan, geometry) : 0;
    double each_step = 4 + 2 * plan->depth + loads * (2 + 3 * digits_in_an_element(plan)) +
                       (loads > elements * size / 4 ? loads : 0);
    each_step += 2.0 * (plan->run_axes - 1) + (plan->edges == EDGES_WHOLE ? 0 : 6);
    Traffic traffic = {.instructions = 20 + 2.0 * job->nest->rank + steps * each_step};
    double copies = !job->any_pointer ? steps
                    : plan->staged    ? 1
                                      : smaller(steps, larger(job->batch_words / larger(loads, 1), 1));
    traffic.code = 20 + each_step * copies + (plan->edges != EDGES_WHOLE && plan->width > 1 ? 50 : 0);
    traffic.sectors[SIDE_DST] =
        chip->wave * steps * elements * size / smaller(chip->sector_bytes, geometry->dst.bytes);
    if (plan->edges != EDGES_WHOLE && plan->width > 1) {
        double edge_steps = ceil((double)plan_rows(plan) * plan->width / plan->threads);
        traffic.instructions += 2 * edge_steps * (14 + 4.0 * plan->run_axes) /
                                (plan->edges == EDGES_SHIFTED ? geometry->tiles_along_run : 1);
    }
    if (plan->staged) {
        traffic.bank_cycles = larger(1.5 * steps * loads,
                                     chip->wave * steps * elements * size / (chip->banks * chip->bank_bytes));
        guess_load_phase(plan, geometry, &traffic);
    } else if (loads > 0) {
        double words = steps * larger(loads, elements * job_element_size(job, SIDE_SRC) / 4);
        traffic.round_trips = smaller(ceil(words / job->batch_words), steps);
        traffic.words = words / traffic.round_trips;
        traffic.lines[SIDE_SRC] = steps * loads * lines_in_a_load(plan);
    }
    return traffic;
}
