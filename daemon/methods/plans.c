#include "daemon/methods/plans.h"

#include "daemon/methods/tuned.h"
#include "daemon/workers/tasks.h"

enum { MOST_PLANS = 64 };

static void relay(Call *call, const Outcome *outcome) {
    if (!outcome->error) {
        Bytes *out = call_begin_reply(call);
        call_append_members(out, outcome->fields);
        bytes_append_text(out, "}\n");
        call_end(call);
    } else if (tuned_give_up(call, outcome->error)) {
        call->method->handle(call);
    } else {
        call_fail(call, outcome->error);
    }
}

void plans_source(Call *call) {
    if (!call->request)
        call_parse_request(call, plans_source);
    else if (call_flag(call, "index_function"))
        tasks_ask(call, TASK_INDEX_FUNCTION, "", relay);
    else
        tasks_ask(call, TASK_SOURCE, tuned_choose(call), relay);
}

void plans_explain(Call *call) {
    if (!call->request)
        call_parse_request(call, plans_explain);
    else
        tasks_ask(call, TASK_EXPLAIN, tuned_choose(call), relay);
}

void plans_list(Call *call) {
    int64_t most = call_integer(call, "most", 1);
    if (most < 1 || most > MOST_PLANS)
        call_refuse(call, ERROR_INVALID_ARGUMENT, "most", "must be from 1 to %d", MOST_PLANS);
    else if (!call->request)
        call_parse_request(call, plans_list);
    else
        tasks_ask(call, TASK_PLANS, "", relay);
}

static json_t *write_tuning(Call *call, Error *error) {
    Tuning tuning = {call->request, call->wish.target.id, call->wish.device, call->wish.plan,
                     .refused_by = ""};
    return cache_put_tuning(call->daemon->cache, &tuning, error) ? json_object() : NULL;
}

static void after_check(Call *call, const Outcome *outcome) {
    if (outcome->error)
        call_fail(call, outcome->error);
    else
        call_answer_on(&call->daemon->writer, call, write_tuning);
}

void plans_record(Call *call) {
    if (call->wish.target_assumed || !*call->wish.device)
        call_refuse(call, ERROR_INVALID_ARGUMENT, call->wish.target_assumed ? "target" : "device",
                    "is required");
    else if (!call->request)
        call_parse_request(call, plans_record);
    else if (*call->wish.plan)
        tasks_ask(call, TASK_SOURCE, call->wish.plan, after_check);
    else
        after_check(call, &(Outcome){0});
}
