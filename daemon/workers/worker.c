#include "daemon/workers/worker.h"

#include "cache/record.h"
#include "daemon/base/libraries.h"
#include "daemon/base/process.h"
#include "jit/jit.h"
#include "protocol/base/json_text.h"
#include "protocol/request/parse.h"
#include "protocol/wire/release.h"
#include "protocol/wire/wire.h"

#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

enum { ARENA_LIMIT = 1 << 30, REMOVAL_TRIES = 50 };

typedef struct {
    TaskKind kind;
    const char *request_text, *plan, *plan_for, *name;
    int most;
    Target target;
    JitOptions options;
    Arena arena;
    Request request;
    Compiler *compiler;
    Bytes result;
} Order;

static void append_json(Bytes *out, json_t *json) {
    char *text = must(json_text_write(must(json), 0));
    bytes_append_text(out, text);
    free(text);
    json_decref(json);
}

// Appends `facts`, which it takes over, with what is known of the kernel added.
static bool describe(Order *order, const JitKernel *kernel, json_t *facts, Bytes *out, Error *error) {
    const char *launch;
    if (!launch_to_json(&order->arena, &kernel->launch, &launch, error)) {
        json_decref(facts);
        return false;
    }
    json_object_update_new(facts,
                           json_pack("{s:s, s:s, s:s, s:{s:s#, s:i, s:i, s:i}}", "target", order->target.id,
                                     "generator", JIT_GENERATOR, "plan", kernel->plan, "schedule", "kind",
                                     kernel->plan, (int)strspn(kernel->plan, "abcdefghijklmnopqrstuvwxyz"),
                                     "widest_load", kernel->widest_load, "widest_store", kernel->widest_store,
                                     "shared_bytes", kernel->shared_bytes));
    append_json(out, facts);
    bytes_cut(out, out->size - 1);
    bytes_append_text(out, ",\"launch\":");
    bytes_append_text(out, launch);
    bytes_append_text(out, "}");
    return true;
}

json_t *worker_describe_compiler(const CompilerInfo *info) {
    return must(json_pack("{s:o, s:s, s:i}", "name", wire_string(info->name), "identity", info->identity,
                          "oldest_runtime", info->oldest_runtime));
}

static void pack(Order *order, const char *facts, const void *code, size_t code_size) {
    const CompilerInfo *info = compiler_info(order->compiler);
    char runtime[16], code_name[KEY_TEXT_SIZE];
    Key code_key = key_of_bytes(code, code_size);
    key_to_text(&code_key, code_name);
    snprintf(runtime, sizeof runtime, "%d", info->oldest_runtime);
    Record record = {.request = order->request_text,
                     .target = order->target.id,
                     .generator = JIT_GENERATOR,
                     .plan_asked = order->plan,
                     .plan_for = order->plan_for,
                     .compiler = info->identity,
                     .oldest_runtime = runtime,
                     .name = order->name,
                     .release = WEFT_RELEASE,
                     .facts = facts,
                     .code = code_name};
    Bytes encoded = {0};
    record_encode(&record, &encoded);
    entry_pack(&encoded, code, code_size, &order->result);
    bytes_free(&encoded);
}

static bool compile(Order *order, Error *error) {
    JitKernel kernel;
    void *code;
    size_t code_size;
    if (!jit_generate(&order->arena, &order->request, &order->options, &kernel, error) ||
        !compiler_compile(order->compiler, &order->target, kernel.source, &code, &code_size, error))
        return false;
    Bytes facts = {0};
    json_t *compiler = worker_describe_compiler(compiler_info(order->compiler));
    bool described = describe(order, &kernel, json_pack("{s:o}", "compiler", compiler), &facts, error);
    if (described)
        pack(order, facts.data, code, code_size);
    bytes_free(&facts);
    free(code);
    return described;
}

static bool give_source(Order *order, Error *error) {
    JitKernel kernel;
    return jit_generate(&order->arena, &order->request, &order->options, &kernel, error) &&
           describe(order, &kernel, json_pack("{s:o}", "source", wire_string(kernel.source)), &order->result,
                    error);
}

static bool give_text(Order *order, Error *error) {
    const char *text;
    bool explains = order->kind == TASK_EXPLAIN;
    if (explains ? !jit_explain(&order->arena, &order->request, &order->options, &text, error)
                 : !jit_index_function(&order->arena, &order->request, &text, error))
        return false;
    append_json(&order->result, json_pack("{s:o}", explains ? "text" : "source", wire_string(text)));
    return true;
}

static bool give_plans(Order *order, Error *error) {
    const char **plans;
    int count;
    if (!jit_plans(&order->arena, &order->request, &order->options, order->most, &plans, &count, error))
        return false;
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_string(plans[i]));
    append_json(&order->result, json_pack("{s:o}", "plans", list));
    return true;
}

static bool read_order(const WireMessage *message, Order *order, Error *error) {
    int task;
    const char *target;
    if (json_unpack(message->json, "{s:i, s:s, s:s, s:s, s:s, s:i}", "task", &task, "target", &target, "plan",
                    &order->plan, "plan_for", &order->plan_for, "name", &order->name, "most",
                    &order->most) != 0)
        return fail(error, ERROR_INTERNAL, NULL, "a worker cannot read its order");
    order->kind = (TaskKind)task;
    order->request_text = message->data;
    order->options.plan = *order->plan ? order->plan : NULL;
    return target_parse(target, &order->target, error) &&
           target_parse(*order->plan_for ? order->plan_for : target, &order->options.plan_for, error);
}

// Not request_from_text(): written out in full, a request may be longer than a client's may be.
static bool read_request(Order *order, Error *error) {
    json_t *json;
    bool valid = json_text_load(order->request_text, strlen(order->request_text), ERROR_INTERNAL, &json, NULL,
                                error) &&
                 request_from_json(&order->arena, json, &order->request, error);
    json_decref(json);
    return valid;
}

static bool carry_out(Order *order, Compiler **compilers, Error *error) {
    if (order->kind == TASK_OPEN || order->kind == TASK_COMPILE) {
        Compiler **compiler = &compilers[order->target.vendor];
        if (!*compiler && !compiler_open(order->target.vendor, compiler, error))
            return false;
        order->compiler = *compiler;
    }
    switch (order->kind) {
    case TASK_OPEN: return true;
    case TASK_COMPILE: return read_request(order, error) && compile(order, error);
    case TASK_SOURCE: return read_request(order, error) && give_source(order, error);
    case TASK_PLANS: return read_request(order, error) && give_plans(order, error);
    default: return read_request(order, error) && give_text(order, error);
    }
}

// `trouble`, unless it is NULL, is the answer to every order.
static bool answer(const WireMessage *message, Compiler **compilers, const Error *trouble) {
    Order order = {.arena = {.limit = ARENA_LIMIT}};
    Error error;
    bool ok = !trouble && read_order(message, &order, &error) && carry_out(&order, compilers, &error);
    size_t resident = 0;
    uv_resident_set_memory(&resident);
    json_t *reply = must(json_pack("{s:b, s:I, s:I}", "ok", ok, "resident", (json_int_t)resident, "data_size",
                                   (json_int_t)order.result.size));
    if (!ok)
        json_object_set_new(reply, "error", wire_error_to_json(trouble ? trouble : &error));
    if (order.compiler)
        json_object_set_new(reply, "compiler", worker_describe_compiler(compiler_info(order.compiler)));
    bool sent = wire_send_json(WORKER_FD, reply, order.result.data, order.result.size, WIRE_NEVER, &error);
    json_decref(reply);
    bytes_free(&order.result);
    arena_free(&order.arena);
    return sent;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

// A compiler that is dying may still add a file.
void worker_remove_folder(const char *folder) {
    for (int tries = 0; tries < REMOVAL_TRIES && access(folder, F_OK) == 0; tries++)
        nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

// The end of the daemon, however it came, closes the socket. This thread sees that even while the other is
// stuck in a compiler, and takes down the whole process group.
static void *outlive_no_daemon(void *folder) {
    struct pollfd hangup = {.fd = WORKER_FD, .events = POLLRDHUP};
    while (poll(&hangup, 1, -1) != 1) {
    }
    signal(SIGTERM, SIG_IGN);
    kill(-getpid(), SIGTERM);
    worker_remove_folder(folder);
    kill(-getpid(), SIGKILL);
    _exit(0);
}

int worker_main(const char *folder) {
    static Compiler *compilers[VENDOR_COUNT];
    struct stat channel;
    if (fstat(WORKER_FD, &channel) != 0 || !S_ISSOCK(channel.st_mode) || !strstr(folder, "/" WORKER_FOLDER)) {
        fputs("weftd: " WORKER_FLAG " is for the daemon's own use\n", stderr);
        return 2;
    }
    prctl(PR_SET_NAME, "weftd-worker");
    prctl(PR_SET_PDEATHSIG, SIGCONT); // so that even a stopped worker notices
    fcntl(WORKER_FD, F_SETFD, FD_CLOEXEC);
    process_close_from(WORKER_FD + 1);
    libraries_end_preload();
    Error trouble, error;
    bool isolated = compiler_isolate(folder, &trouble);
    pthread_t watcher;
    if (pthread_create(&watcher, NULL, outlive_no_daemon, (void *)folder) != 0)
        return 1;
    WireBuffer buffer = {0};
    WireMessage message;
    for (bool going = true; going && wire_receive(WORKER_FD, &buffer, WIRE_NEVER, &message, &error);) {
        going = answer(&message, compilers, isolated ? NULL : &trouble);
        wire_message_free(&message);
    }
    shutdown(WORKER_FD, SHUT_RDWR);
    pthread_join(watcher, NULL);
    return 0;
}
