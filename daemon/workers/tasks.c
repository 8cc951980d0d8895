#include "daemon/workers/tasks.h"

#include "daemon/workers/pool.h"

#include <search.h>
#include <string.h>

enum { MOST_ATTEMPTS = 2, FIRST_POLL_MS = 20, LONGEST_POLL_MS = 500, USUAL_PLAN_COUNT = 8 };

static const uint64_t BACKGROUND_TURN = UINT64_MAX;

typedef struct Task {
    Key key; // first, for the tree of compiles
    TAILQ_ENTRY(Task) link;
    Daemon *daemon;
    TaskKind kind;
    Toolchain *toolchain;
    char *plan;
    Call *first_waiter, *last_waiter; // the first gives the task its request and its wish
    uint64_t turn, started, waiting_since, poll_ms;
    int attempts;
    bool in_tree, is_queued, shuns_remote, from_remote;
    Worker *worker;                 // reserved while the lease is being asked for
    uv_timer_t *timer;              // between looks at the remote
    RemoteQuery query, broad_query; // the second is for the bare processor
    bool may_look_broadly;
    Entry entry;
} Task;

typedef struct Tasks {
    TAILQ_HEAD(TaskQueue, Task) queue; // in order of turn
    size_t queued;
    uint64_t turn;  // of the task that was taken last
    void *compiles; // a tree, by key
    bool dispatching;
} Tasks;

Tasks *tasks_new(void) {
    Tasks *tasks = NEW(Tasks);
    TAILQ_INIT(&tasks->queue);
    return tasks;
}

size_t tasks_queued(const Daemon *daemon) {
    return daemon->tasks->queued;
}

static void free_handle(uv_handle_t *handle) {
    free(handle);
}

static void finish(Task *task, Outcome outcome) {
    Daemon *daemon = task->daemon;
    if (task->in_tree)
        tdelete(task, &daemon->tasks->compiles, key_compare);
    if (task->kind == TASK_OPEN)
        task->toolchain->probe = NULL;
    if (task->in_tree && daemon->remote)
        remote_release(daemon->remote, &task->key);
    for (Call *call = task->first_waiter, *next; call; call = next) {
        next = call->next_waiter;
        call->resume(call, &outcome);
    }
    if (task->timer)
        uv_close((uv_handle_t *)task->timer, free_handle);
    entry_free(&task->entry);
    toolchain_release(task->toolchain);
    free(task->plan);
    free(task);
}

static void store_entry(void *context) {
    const Task *task = context;
    cache_put(task->daemon->cache, &task->entry, task->from_remote ? ORIGIN_REMOTE : ORIGIN_COMPILED);
}

static void after_store(void *context) {
    Task *task = context;
    task->daemon->sync_due = true;
    finish(task, (Outcome){.entry = &task->entry, .from_remote = task->from_remote});
}

// The reply waits for the commit, which waits for no disk. So what a client has seen outlives a kill.
static void store(Task *task) {
    serial_add(&task->daemon->writer, store_entry, after_store, task);
}

static void insert(Task *task) {
    Tasks *tasks = task->daemon->tasks;
    Task *before = TAILQ_LAST(&tasks->queue, TaskQueue);
    while (before && before->turn > task->turn)
        before = TAILQ_PREV(before, TaskQueue, link);
    if (before)
        TAILQ_INSERT_AFTER(&tasks->queue, before, task, link);
    else
        TAILQ_INSERT_HEAD(&tasks->queue, task, link);
    task->is_queued = true;
    tasks->queued++;
}

static void withdraw(Tasks *tasks, Task *task) {
    TAILQ_REMOVE(&tasks->queue, task, link);
    task->is_queued = false;
    tasks->queued--;
}

static void enqueue(Task *task) {
    insert(task);
    tasks_dispatch(task->daemon);
}

// A compiler can be installed, upgraded or removed under a running daemon, and only a new worker sees that.
static void learn_compiler(Task *task, const json_t *reply, const Error *error) {
    Toolchain *toolchain = task->toolchain;
    CompilerInfo info = {0};
    const char *name, *identity;
    bool was_present = toolchain->present;
    if (json_unpack(json_object_get(reply, "compiler"), "{s:s, s:s, s:i}", "name", &name, "identity",
                    &identity, "oldest_runtime", &info.oldest_runtime) == 0) {
        snprintf(info.name, sizeof info.name, "%s", name);
        snprintf(info.identity, sizeof info.identity, "%s", identity);
        if (was_present && strcmp(info.identity, toolchain->info.identity) == 0)
            return;
        log_at(LOG_INFO, "a client's compiler is %s%s", was_present ? "now " : "", info.name);
        toolchain->present = true;
    } else if (error && (task->kind == TASK_OPEN || error->code == ERROR_NO_COMPILER)) {
        if (strcmp(error->message, toolchain->why_not.message) != 0)
            log_warning("%s", error->message);
        toolchain->present = false;
        toolchain->why_not = *error;
    } else {
        return;
    }
    toolchain->known = true;
    toolchain->info = info;
    if (was_present || !toolchain->present)
        pool_renew(task->daemon->pool, toolchain);
}

static void fail_task(Task *task, const Error *error) {
    bool is_users = error->code == ERROR_INVALID_REQUEST || error->code == ERROR_INVALID_ARGUMENT ||
                    error->code == ERROR_UNKNOWN_TARGET;
    if (task->kind == TASK_COMPILE && !is_users) {
        task->daemon->counters.failures++;
        log_at(LOG_ERROR, "a compile for %s failed: %s", task->first_waiter->wish.target.id, error->message);
    }
    finish(task, (Outcome){.error = error});
}

static void take_compiled(Task *task, const WireMessage *reply) {
    Daemon *daemon = task->daemon;
    Error error;
    if (!entry_unpack(reply->data, reply->data_size, &task->entry) || !entry_is_consistent(&task->entry)) {
        fail(&error, ERROR_INTERNAL, NULL, "a worker's result is garbled");
        fail_task(task, &error);
        return;
    }
    double ms = (double)(uv_hrtime() - task->started) / 1e6;
    Counters *counters = &daemon->counters;
    counters->recent_ms[counters->compiles++ % RECENT_COMPILES] = ms;
    counters->compile_ms += ms;
    log_at(LOG_DEBUG, "compiled \"%s\" for %s in %.1f ms", task->entry.record.name, task->entry.record.target,
           ms);
    if (daemon->remote)
        remote_put(daemon->remote, &task->entry);
    store(task);
}

static void on_worker_done(void *context, const WorkerResult *result) {
    Task *task = context;
    Error error = result->error;
    bool ok = result->reply && wire_reply_ok(result->reply->json, &error);
    task->daemon->counters.worker_failures += !result->reply;
    if (result->worth_retrying && ++task->attempts < MOST_ATTEMPTS) {
        task->shuns_remote = true; // it may hold the lease itself
        enqueue(task);
        return;
    }
    if (!result->reply && task->kind == TASK_OPEN)
        fail(&error, error.code, NULL, "while the compiler was being loaded, %s", error.message);
    learn_compiler(task, result->reply ? result->reply->json : NULL, ok ? NULL : &error);
    if (!ok)
        fail_task(task, &error);
    else if (task->kind == TASK_COMPILE)
        take_compiled(task, result->reply);
    else
        finish(task, (Outcome){.fields = result->reply->data});
}

static void run(Task *task, Worker *worker) {
    const Call *call = task->first_waiter;
    bool probes = task->kind == TASK_OPEN;
    const char *request = probes ? "" : call->request;
    json_t *order = must(json_pack(
        "{s:i, s:s, s:s, s:s, s:s, s:I, s:I}", "task", task->kind, "target",
        probes ? TOOLCHAIN_SAMPLE_TARGETS[task->toolchain->vendor] : call->wish.target.id, "plan", task->plan,
        "plan_for", probes ? "" : call->wish.plan_for, "name", probes ? "" : call->name, "most",
        (json_int_t)call_integer(call, "most", USUAL_PLAN_COUNT), "data_size", (json_int_t)strlen(request)));
    task->started = uv_hrtime();
    pool_run(worker, order, request, on_worker_done, task);
    json_decref(order);
}

static void on_remote_answer(void *context, RemoteAnswer answer, Entry *entry);

static void look_in_remote(Task *task, bool claim) {
    task->query.claim = claim;
    remote_get(task->daemon->remote, &task->query, on_remote_answer, task);
    task->query.again = true;
}

static void on_broad_answer(void *task, RemoteAnswer answer, Entry *entry) {
    on_remote_answer(task, answer == REMOTE_PENDING ? REMOTE_ABSENT : answer, entry);
}

static void on_poll_due(uv_timer_t *timer) {
    look_in_remote(timer->data, false);
}

// False if it has waited long enough for other nodes.
static bool wait_for_holder(Task *task) {
    uv_loop_t *loop = &task->daemon->loop;
    if (!task->timer) {
        uv_timer_init(loop, task->timer = NEW(uv_timer_t));
        task->timer->data = task;
        task->waiting_since = uv_now(loop);
        task->poll_ms = FIRST_POLL_MS;
    }
    if (uv_now(loop) - task->waiting_since >= task->daemon->options.remote_wait_ms)
        return false;
    uv_timer_start(task->timer, on_poll_due, task->poll_ms, 0);
    task->poll_ms = task->poll_ms * 3 / 2 < LONGEST_POLL_MS ? task->poll_ms * 3 / 2 : LONGEST_POLL_MS;
    return true;
}

static void on_remote_answer(void *context, RemoteAnswer answer, Entry *entry) {
    Task *task = context;
    if (answer == REMOTE_ABSENT && task->may_look_broadly) {
        task->may_look_broadly = false;
        remote_get(task->daemon->remote, &task->broad_query, on_broad_answer, task);
        return;
    }
    task->may_look_broadly = false;
    Daemon *daemon = task->daemon;
    Worker *worker = task->worker;
    task->worker = NULL;
    if (answer == REMOTE_FOUND) {
        task->entry = *entry;
        task->from_remote = true;
        store(task);
    } else if (!task->in_tree) {
        finish(task, (Outcome){0});
    } else if (answer != REMOTE_PENDING || !wait_for_holder(task)) {
        task->shuns_remote = answer != REMOTE_ABSENT;
        if (worker)
            run(task, worker);
        else
            enqueue(task);
        return;
    }
    if (worker) {
        pool_release(worker);
        tasks_dispatch(daemon);
    }
}

static bool is_wanted(const Task *task) {
    const Call *call = task->first_waiter;
    while (call && !call_is_wanted(call))
        call = call->next_waiter;
    return call;
}

static void start(Task *task) {
    Daemon *daemon = task->daemon;
    Error error;
    if (task->kind != TASK_OPEN && !is_wanted(task)) {
        fail(&error, ERROR_BUSY, NULL, "no one waits for it any more");
        finish(task, (Outcome){.error = &error});
        return;
    }
    Worker *worker = pool_reserve(daemon->pool, task->toolchain, task->kind <= TASK_COMPILE, &error);
    if (!worker) {
        learn_compiler(task, NULL, &error);
        fail_task(task, &error);
    } else if (task->kind == TASK_COMPILE && daemon->remote && !task->shuns_remote) {
        task->worker = worker;
        look_in_remote(task, true);
    } else {
        run(task, worker);
    }
}

// A probe starts even if all the workers are busy, because hits wait for it.
void tasks_dispatch(void *context) {
    Daemon *daemon = context;
    Tasks *tasks = daemon->tasks;
    if (tasks->dispatching)
        return;
    tasks->dispatching = true;
    for (Task *task; (task = TAILQ_FIRST(&tasks->queue));) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE to the head
        if (task->kind != TASK_OPEN && !pool_has_room(daemon->pool))
            break;
        withdraw(tasks, task);
        if (task->turn != BACKGROUND_TURN && task->turn > tasks->turn)
            tasks->turn = task->turn;
        start(task);
    }
    tasks->dispatching = false;
}

// Each of a connection's tasks comes one turn after its last, and none before the present one.
static uint64_t next_turn(Call *call) {
    Connection *connection = call->connection;
    uint64_t present = call->daemon->tasks->turn;
    if (!connection)
        return BACKGROUND_TURN;
    return connection->turn = (connection->turn > present ? connection->turn : present) + 1;
}

static void add_waiter(Task *task, Call *call, Resume *resume) {
    call->resume = resume;
    call->next_waiter = NULL;
    *(task->first_waiter ? &task->last_waiter->next_waiter : &task->first_waiter) = call;
    task->last_waiter = call;
}

static Task *new_task(Call *call, TaskKind kind, const char *plan, Resume *resume) {
    Task *task = NEW(Task);
    *task = (Task){.daemon = call->daemon,
                   .kind = kind,
                   .toolchain = toolchain_share(call->toolchain),
                   .plan = must(strdup(plan))};
    add_waiter(task, call, resume);
    return task;
}

void tasks_probe(Call *call, Resume *resume) {
    Toolchain *toolchain = call->toolchain;
    if (toolchain->probe)
        add_waiter(toolchain->probe, call, resume);
    else
        enqueue(toolchain->probe = new_task(call, TASK_OPEN, "", resume));
}

static RemoteQuery query_for(const Call *call, Record wanted, const char *target) {
    wanted.target = target;
    RemoteQuery query = {.family = record_family(&call->request_key, &wanted),
                         .key = record_key(&call->request_key, &wanted),
                         .any_compiler = !*wanted.compiler};
    snprintf(query.compiler, sizeof query.compiler, "%s", wanted.compiler);
    return query;
}

static Task *new_compile(Call *call, const Record *wanted, Resume *resume) {
    const Target *target = &call->wish.target;
    Task *task = new_task(call, TASK_COMPILE, wanted->plan_asked, resume);
    task->query = query_for(call, *wanted, target->id);
    task->key = task->query.key;
    task->may_look_broadly = strcmp(target->id, target->processor) != 0 && !call_wants_exact_target(call);
    if (task->may_look_broadly)
        task->broad_query = query_for(call, *wanted, target->processor);
    return task;
}

static void join(Task *task, Call *call, Resume *resume) {
    add_waiter(task, call, resume);
    uint64_t turn = next_turn(call);
    if (turn >= task->turn)
        return;
    task->turn = turn;
    if (task->is_queued) {
        withdraw(task->daemon->tasks, task);
        insert(task);
    }
}

void tasks_compile(Call *call, const Record *wanted, Resume *resume) {
    Daemon *daemon = call->daemon;
    Key key = record_key(&call->request_key, wanted);
    Task **running = tfind(&key, &daemon->tasks->compiles, key_compare);
    if (running) {
        join(*running, call, resume);
        return;
    }
    Task *task = new_compile(call, wanted, resume);
    must(tsearch(task, &daemon->tasks->compiles, key_compare));
    task->in_tree = true;
    task->turn = next_turn(call);
    task->shuns_remote = call->progress.recompiles;
    if (daemon->remote && !task->shuns_remote)
        look_in_remote(task, false);
    else
        enqueue(task);
}

void tasks_fetch(Call *call, const Record *wanted, Resume *resume) {
    Task *task = new_compile(call, wanted, resume);
    task->query.runtime = task->broad_query.runtime = call->wish.runtime;
    look_in_remote(task, false);
}

void tasks_ask(Call *call, TaskKind kind, const char *plan, Resume *resume) {
    Task *task = new_task(call, kind, plan, resume);
    task->turn = next_turn(call);
    enqueue(task);
}
