// What follows from a job and a plan by arithmetic alone.
#include "jit/schedule/plan.h"

#include "protocol/base/integers.h"

bool job_reads(const Job *job) {
    return !expr_is(job->nest->access[SIDE_SRC].valid, 0);
}

int job_element_size(const Job *job, Side side) {
    const View *view = move_view(job->nest->move, side);
    return DTYPES[(view ? view : &job->nest->move->dst)->dtype].size;
}

int job_widest(const Job *job, Side side) {
    const Move *move = job->nest->move;
    // A complex pointer may sit halfway between two aligned elements, which no skew can mend.
    if (job->any_pointer && (side == SIDE_SCALE || DTYPES[move->dst.dtype].kind == KIND_COMPLEX))
        return 1;
    return side == SIDE_DST && move->add ? 1 : VECTOR_BYTES / job_element_size(job, side);
}

Expr *job_skew(const Job *job, Side side) {
    if (!job->any_pointer || job_widest(job, side) == 1)
        return expr_const(job->nest->pool, 0);
    int bytes = side == SIDE_DST ? (int)max64(job->chip->sector_bytes, VECTOR_BYTES) : VECTOR_BYTES;
    return expr_index(job->nest->pool, side == SIDE_DST ? INDEX_DST_SKEW : INDEX_SRC_SKEW,
                      bytes / job_element_size(job, side));
}

int64_t job_row_alignment(const Job *job, Side side, int axes) {
    return job->any_pointer ? 1 : nest_row_alignment(job->nest, side, axes);
}

int plan_sector(const Plan *plan) {
    const Job *job = plan->job;
    return (int)max64(job->chip->sector_bytes / job_element_size(job, SIDE_DST), plan->width);
}

int plan_shift(const Plan *plan) {
    const Job *job = plan->job;
    if (plan->edges != EDGES_SHIFTED)
        return 0;
    int sector = plan_sector(plan);
    return sector - (int)gcd(sector, job_row_alignment(job, SIDE_DST, plan->run_axes));
}

int plan_load_extent(const Plan *plan, int axis) {
    int extent = plan->extent[axis];
    if (axis != plan->run_axes - 1)
        return extent;
    return extent + (int)ceil_div(plan_shift(plan), plan->run_length / extent);
}

static int64_t order_key(const Plan *plan, int axis) {
    const Job *job = plan->job;
    const int64_t *stride = job->nest->axes[axis].stride;
    if (plan->order == ORDER_DST)
        return axis;
    int64_t step = plan->order == ORDER_SRC ? stride[SIDE_SRC] : min64(stride[SIDE_SRC], stride[SIDE_DST]);
    return saturating_product(step, plan->extent[axis]);
}

int plan_tile_order(const Plan *plan, int *axes) {
    int64_t keys[MAX_RANK];
    int count = 0;
    for (int k = plan->run_axes - 1; k < plan->job->nest->rank; k++) {
        keys[k] = order_key(plan, k);
        int place = count++;
        for (; place > 0 && keys[axes[place - 1]] > keys[k]; place--)
            axes[place] = axes[place - 1];
        axes[place] = k;
    }
    return count;
}

int plan_rows(const Plan *plan) {
    const Job *job = plan->job;
    int rows = 1;
    for (int k = plan->run_axes; k < job->nest->rank; k++)
        rows *= plan->extent[k];
    return rows;
}

const char *plan_schedule(const Plan *plan) {
    if (plan->staged)
        return "tile";
    return plan->depth > 1 ? "registers" : "direct";
}

const char *plan_text(const Plan *plan) {
    const Job *job = plan->job;
    static const char *const EDGES[] = {"", " peeled", " shifted"}, *const ORDERS[] = {"dst", "src",
                                                                                       "nearest"};
    Text text = {.arena = job->nest->pool->arena};
    text_printf(&text, "%s%s run=%d/%d", plan_schedule(plan), job->nest->label, plan->run_length,
                plan->run_axes);
    const char *separator = " rows=";
    for (int k = plan->run_axes; k < job->nest->rank; k++)
        if (plan->extent[k] > 1) {
            text_printf(&text, "%s%d:%d", separator, k, plan->extent[k]);
            separator = ",";
        }
    text_printf(&text, " item=%dx%d%s", plan->width, plan->depth, EDGES[plan->edges]);
    if (plan->staged)
        text_printf(&text, " %s=%d", plan->covering ? "cover" : "load", plan->load_width);
    text_printf(&text, " order=%s threads=%d", ORDERS[plan->order], plan->threads);
    return text.data;
}
