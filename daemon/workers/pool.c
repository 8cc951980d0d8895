#include "daemon/workers/pool.h"

#include "daemon/base/libraries.h"
#include "daemon/workers/worker.h"
#include "protocol/base/json_text.h"
#include "protocol/wire/paths.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    IDLE_MS = 300000,
    SPARE_WORKERS =
        4, // idle ones past the limit, or clients with different toolchains would start one at every turn
    WATCH_MS = 250,
    MOST_GROWTH = 256 << 20, // of a worker's memory since it last loaded a compiler
    LEAST_DISK_ROOM = 16 << 20,
    READ_SIZE = 64 << 10,
};

struct Worker {
    TAILQ_ENTRY(Worker) link;
    Pool *pool;
    char *folder;
    uv_process_t process;
    uv_pipe_t pipe;
    uv_timer_t timer;
    int open_handles;
    bool reserved, retired, exited, outdated, hung;
    Toolchain *toolchain;
    bool has_compiled;
    size_t baseline; // of its memory; 0 until its next reply
    uint64_t idle_since, waited_ms;
    char death[48];
    Bytes in;
    json_t *header; // of the reply that is coming in
    WorkerDone *done;
    void *context;
};

struct Pool {
    uv_loop_t *loop;
    const Options *options;
    Libraries libraries;
    char *folder;                           // holds the workers' own
    TAILQ_HEAD(WorkerList, Worker) workers; // the most recently released first
    size_t running, reserved;               // `running` does not count the retired
    void (*vacancy)(void *context);
    void *context;
};

Pool *pool_new(uv_loop_t *loop, const Options *options, void (*vacancy)(void *context), void *context) {
    Pool *pool = NEW(Pool);
    *pool = (Pool){.loop = loop, .options = options, .vacancy = vacancy, .context = context};
    TAILQ_INIT(&pool->workers);
    libraries_keep(&pool->libraries);
    // Beside the socket, under its lock: so whatever a dead daemon left there can go.
    pool->folder = must(asprintf(&pool->folder, "%s.work", options->socket) < 0 ? NULL : pool->folder);
    worker_remove_folder(pool->folder);
    return pool;
}

static bool is_short_of_room(const char *folder) {
    struct statvfs disk;
    return statvfs(folder, &disk) != 0 || disk.f_bavail * disk.f_frsize < LEAST_DISK_ROOM;
}

static char *make_folder_in(const char *parent) {
    char *path;
    path = must(asprintf(&path, "%s/" WORKER_FOLDER "XXXXXX", parent) < 0 ? NULL : path);
    if (mkdtemp(path))
        return path;
    free(path);
    return NULL;
}

// The compilers write files, so on a full disk they work in memory.
static char *make_folder(const Pool *pool, Error *error) {
    bool usable = paths_private_folder(pool->folder, error);
    char *path = !usable || is_short_of_room(pool->folder) ? make_folder_in("/dev/shm") : NULL;
    if (!path && usable && !(path = make_folder_in(pool->folder)))
        fail(error, ERROR_IO, NULL, "cannot make a folder in %s: %s", pool->folder, strerror(errno));
    return path;
}

static void unreserve(Worker *worker) {
    worker->pool->reserved -= worker->reserved;
    worker->reserved = false;
}

// The rest follows in on_worker_exit().
static void retire(Worker *worker) {
    if (worker->retired)
        return;
    worker->retired = true;
    worker->pool->running--;
    if (worker->process.pid > 0)
        kill(-worker->process.pid, SIGKILL);
}

static void on_handle_closed(uv_handle_t *handle) {
    Worker *worker = handle->data;
    if (--worker->open_handles)
        return;
    bytes_free(&worker->in);
    json_decref(worker->header);
    toolchain_release(worker->toolchain);
    free(worker->folder);
    free(worker);
}

static void discard(Worker *worker) {
    unreserve(worker);
    TAILQ_REMOVE(&worker->pool->workers, worker, link);
    worker_remove_folder(worker->folder);
    uv_close((uv_handle_t *)&worker->process, on_handle_closed);
    uv_close((uv_handle_t *)&worker->pipe, on_handle_closed);
    uv_close((uv_handle_t *)&worker->timer, on_handle_closed);
}

static void finish(Worker *worker, const WorkerResult *result) {
    Pool *pool = worker->pool;
    WorkerDone *done = worker->done;
    worker->done = NULL;
    uv_timer_stop(&worker->timer);
    pool_release(worker);
    done(worker->context, result);
    pool->vacancy(pool->context);
}

static void report_death(uv_timer_t *timer) {
    Worker *worker = timer->data;
    WorkerResult result = {.worth_retrying = !worker->hung};
    if (worker->hung)
        fail(&result.error, ERROR_TIMEOUT, NULL,
             "the worker did not finish within %g s and was killed (see --compile-timeout)",
             (double)worker->pool->options->compile_timeout_ms / 1000);
    else
        fail(&result.error, ERROR_COMPILE_FAILED, NULL, "the worker died (%s)", worker->death);
    log_warning("worker %d: %s", worker->process.pid, result.error.message);
    finish(worker, &result);
}

static void on_worker_exit(uv_process_t *process, int64_t status, int signal) {
    Worker *worker = process->data;
    if (signal)
        snprintf(worker->death, sizeof worker->death, "%s", strsignal(signal));
    else
        snprintf(worker->death, sizeof worker->death, "exit status %d", (int)status);
    retire(worker); // for its children
    worker->exited = true;
    if (worker->done)
        report_death(&worker->timer);
    else if (!worker->reserved)
        discard(worker);
}

static uint64_t watch_ms(const Pool *pool) {
    return pool->options->compile_timeout_ms < WATCH_MS ? pool->options->compile_timeout_ms : WATCH_MS;
}

// It counts the timer's beats rather than the time, so a pause of the daemon or of its whole job is one beat.
// A hang is reported at once, since a process that is stuck in the kernel may take long to die.
static void on_watch(uv_timer_t *timer) {
    Worker *worker = timer->data;
    struct pollfd reply = {.fd = -1, .events = POLLIN};
    uv_fileno((uv_handle_t *)&worker->pipe, &reply.fd);
    worker->waited_ms += watch_ms(worker->pool);
    if (worker->waited_ms < worker->pool->options->compile_timeout_ms ||
        (!worker->retired && poll(&reply, 1, 0) == 1))
        return;
    worker->hung = true;
    retire(worker);
    report_death(timer);
}

static void take_reply(Worker *worker, size_t data_size) {
    Bytes data = worker->in;
    WireMessage reply = {worker->header, data.data, data_size};
    worker->in = (Bytes){0};
    worker->header = NULL;
    size_t resident = (size_t)json_integer_value(json_object_get(reply.json, "resident"));
    worker->baseline = worker->baseline ? worker->baseline : resident;
    WorkerResult result = {.reply = &reply};
    // Whatever it says, a failure may come of a folder that has filled up or been cleaned away.
    result.worth_retrying =
        !json_is_true(json_object_get(reply.json, "ok")) && is_short_of_room(worker->folder);
    if (result.worth_retrying || resident > worker->baseline + MOST_GROWTH)
        retire(worker);
    finish(worker, &result);
    json_decref(reply.json);
    bytes_free(&data);
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)handle, (void)suggested;
    static char space[READ_SIZE];
    *buffer = uv_buf_init(space, sizeof space);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *buffer) {
    Worker *worker = pipe->data;
    if (size < 0 || (size > 0 && !worker->done)) {
        uv_read_stop(pipe);
        retire(worker);
        return;
    }
    bytes_append(&worker->in, buffer->base, (size_t)size);
    const char *end = worker->header ? NULL : memchr(worker->in.data, '\n', worker->in.size);
    Error error;
    if (end) {
        json_text_load(worker->in.data, (size_t)(end - worker->in.data), ERROR_INTERNAL, &worker->header,
                       NULL, &error);
        bytes_drop_front(&worker->in, (size_t)(end - worker->in.data) + 1);
    }
    size_t data_size = 0;
    if ((end && !worker->header) || !wire_data_size(worker->header, WIRE_MAX_REPLY, &data_size, &error))
        retire(worker);
    else if (worker->header && worker->in.size >= data_size)
        take_reply(worker, data_size);
}

// /proc/self/exe is this very program even after an upgrade has replaced its file, so a worker's generator is
// always the daemon's.
static int spawn(Worker *worker) {
    char *arguments[] = {"weftd", WORKER_FLAG, worker->folder, NULL};
    uv_stdio_container_t channels[WORKER_FD + 1 + MOST_LIBRARIES] = {
        [STDERR_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [WORKER_FD] = {.flags = UV_CREATE_PIPE | UV_READABLE_PIPE | UV_WRITABLE_PIPE,
                       .data.stream = (uv_stream_t *)&worker->pipe},
    };
    int lost[MOST_LIBRARIES], lost_count = libraries_lost(&worker->pool->libraries, lost);
    for (int i = 0; i < lost_count; i++)
        channels[WORKER_FD + 1 + i] = (uv_stdio_container_t){.flags = UV_INHERIT_FD, .data.fd = lost[i]};
    char **environment = worker->toolchain->environment;
    char **preloading = lost_count ? libraries_preload(environment, WORKER_FD + 1, lost_count) : NULL;
    uv_process_options_t options = {.file = "/proc/self/exe",
                                    .args = arguments,
                                    .env = preloading ? preloading : environment,
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio = channels,
                                    .stdio_count = WORKER_FD + 1 + lost_count,
                                    .exit_cb = on_worker_exit};
    int status = uv_spawn(worker->pool->loop, &worker->process, &options);
    free(preloading);
    return status ? status : uv_read_start((uv_stream_t *)&worker->pipe, lend_buffer, on_read);
}

static Worker *start_worker(Pool *pool, Toolchain *toolchain, Error *error) {
    char *folder = make_folder(pool, error);
    if (!folder)
        return NULL;
    Worker *worker = NEW(Worker);
    *worker =
        (Worker){.pool = pool, .toolchain = toolchain_share(toolchain), .folder = folder, .open_handles = 3};
    uv_pipe_init(pool->loop, &worker->pipe, false);
    uv_timer_init(pool->loop, &worker->timer);
    worker->process.data = worker->pipe.data = worker->timer.data = worker;
    TAILQ_INSERT_TAIL(&pool->workers, worker, link);
    int status = spawn(worker);
    if (status) {
        fail(error, ERROR_IO, NULL, "cannot start a worker: %s", uv_strerror(status));
        discard(worker);
        return NULL;
    }
    pool->running++;
    log_at(LOG_DEBUG, "started worker %d", worker->process.pid);
    return worker;
}

bool pool_has_room(const Pool *pool) {
    return pool->reserved < pool->options->workers;
}

static bool is_idle(const Worker *worker) {
    return !worker->reserved && !worker->retired;
}

Worker *pool_reserve(Pool *pool, Toolchain *toolchain, bool compiles, Error *error) {
    Worker *worker = TAILQ_FIRST(&pool->workers);
    while (worker && (!is_idle(worker) || (compiles && worker->toolchain != toolchain)))
        worker = TAILQ_NEXT(worker, link);
    if (!worker && !(worker = start_worker(pool, toolchain, error)))
        return NULL;
    if (compiles && !worker->has_compiled)
        worker->baseline = 0;
    worker->has_compiled |= compiles;
    worker->reserved = true;
    pool->reserved++;
    return worker;
}

static size_t count_with(const Pool *pool, const Toolchain *toolchain) {
    size_t count = 0;
    for (const Worker *worker = TAILQ_FIRST(&pool->workers); worker; worker = TAILQ_NEXT(worker, link))
        count += !worker->retired && worker->toolchain == toolchain;
    return count;
}

static void retire_surplus(Pool *pool) {
    Worker *worker = TAILQ_LAST(&pool->workers, WorkerList);
    for (; worker && pool->running > pool->options->workers + SPARE_WORKERS;
         worker = TAILQ_PREV(worker, WorkerList, link))
        if (is_idle(worker))
            retire(worker);
}

void pool_release(Worker *worker) {
    Pool *pool = worker->pool;
    unreserve(worker);
    worker->idle_since = uv_now(pool->loop);
    TAILQ_REMOVE(&pool->workers, worker, link);
    TAILQ_INSERT_HEAD(&pool->workers, worker, link);
    if (worker->outdated || count_with(pool, worker->toolchain) > pool->options->workers)
        retire(worker);
    retire_surplus(pool);
    if (worker->exited)
        discard(worker);
}

typedef struct {
    uv_write_t request;
    Bytes bytes;
} PipeWrite;

static void on_written(uv_write_t *request, int status) {
    (void)status; // a worker that cannot be written to is dying, and that is reported
    PipeWrite *write = (PipeWrite *)request;
    bytes_free(&write->bytes);
    free(write);
}

void pool_run(Worker *worker, const json_t *order, const char *data, WorkerDone *done, void *context) {
    worker->done = done;
    worker->context = context;
    if (worker->exited) { // while it was reserved
        uv_timer_start(&worker->timer, report_death, 0, 0);
        return;
    }
    worker->waited_ms = 0;
    uv_timer_start(&worker->timer, on_watch, watch_ms(worker->pool), watch_ms(worker->pool));
    PipeWrite *write = NEW(PipeWrite);
    char *line = must(json_text_write(order, 0));
    bytes_append_text(&write->bytes, line);
    bytes_append_text(&write->bytes, "\n");
    bytes_append_text(&write->bytes, data);
    free(line);
    uv_buf_t buffer = uv_buf_init(write->bytes.data, (unsigned)write->bytes.size);
    if (uv_write(&write->request, (uv_stream_t *)&worker->pipe, &buffer, 1, on_written) != 0)
        on_written(&write->request, 0);
}

void pool_renew(Pool *pool, const Toolchain *toolchain) {
    for (Worker *worker = TAILQ_FIRST(&pool->workers); worker; worker = TAILQ_NEXT(worker, link)) {
        worker->outdated |= worker->toolchain == toolchain;
        if (worker->outdated && !worker->reserved)
            retire(worker);
    }
}

void pool_count(const Pool *pool, size_t *running, size_t *busy) {
    *running = pool->running;
    *busy = pool->reserved;
}

void pool_tend(Pool *pool) {
    for (Worker *worker = TAILQ_FIRST(&pool->workers); worker; worker = TAILQ_NEXT(worker, link))
        if (worker != TAILQ_FIRST(&pool->workers) && !worker->reserved &&
            uv_now(pool->loop) - worker->idle_since > IDLE_MS)
            retire(worker);
}

void pool_close(Pool *pool) {
    for (Worker *worker = TAILQ_FIRST(&pool->workers); worker; worker = TAILQ_NEXT(worker, link))
        retire(worker);
    for (Worker *worker = TAILQ_FIRST(&pool->workers); worker; worker = TAILQ_NEXT(worker, link)) {
        if (!worker->exited && !worker->hung)
            waitpid(worker->process.pid, NULL, 0);
        worker_remove_folder(worker->folder);
    }
    worker_remove_folder(pool->folder);
    libraries_close(&pool->libraries);
}
