// weftd: the daemon, or with WORKER_FLAG one of its workers.
#include "daemon/base/process.h"
#include "daemon/daemon.h"
#include "daemon/workers/worker.h"
#include "protocol/wire/release.h"
#include "protocol/wire/wire.h"

#include <sodium.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static int complain(const Error *error, int status) {
    fprintf(stderr, "weftd: %s%s%s\n", error->path, *error->path ? ": " : "", error->message);
    return status;
}

// A daemon with no log still serves.
static void open_log(const char *socket) {
    char path[PATH_MAX];
    Error error;
    snprintf(path, sizeof path, "%s.log", socket);
    if (!log_to_file(path, &error))
        log_to_file("/dev/null", &error);
}

static int serve(Daemon *daemon) {
    const Options *options = &daemon->options;
    Error error;
    log_set_level(options->log_level);
    if (!listener_prepare(options->socket, &error) || (options->autostart && !process_detach(&error)))
        return complain(&error, EXIT_FAILURE);
    if (!listener_open(&daemon->listener, options->socket, &error))
        return options->autostart && error.code == ERROR_BUSY ? EXIT_SUCCESS : complain(&error, EXIT_FAILURE);
    if (options->autostart)
        open_log(options->socket);
    if (!daemon_open(daemon, &error)) {
        listener_withdraw(&daemon->listener);
        return complain(&error, *error.path ? EXIT_USAGE : EXIT_FAILURE);
    }
    if (options->autostart)
        process_announce();
    daemon_run(daemon);
    return EXIT_SUCCESS;
}

int main(int count, char **arguments) {
    static Daemon daemon;
    Error error;
    if (sodium_init() < 0) {
        fputs("weftd: cannot start libsodium\n", stderr);
        return EXIT_FAILURE;
    }
    if (count == 3 && strcmp(arguments[1], WORKER_FLAG) == 0)
        return worker_main(arguments[2]);
    process_prepare(arguments);
    if (!options_parse(count, arguments, &daemon.options, &error))
        return complain(&error, error.code == ERROR_INVALID_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE);
    if (daemon.options.help)
        options_print_help(stdout);
    else if (daemon.options.version)
        printf("weftd %s (protocol %d, generator %s)\n", WEFT_RELEASE, WIRE_VERSION, JIT_GENERATOR);
    else
        return serve(&daemon);
    return EXIT_SUCCESS;
}
