// weftd's options. Each has a flag and a variable (--cache-size, WEFT_CACHE_SIZE), so that they also reach a
// daemon that a client starts.
#ifndef WEFT_DAEMON_BASE_OPTIONS_H
#define WEFT_DAEMON_BASE_OPTIONS_H

#include "cache/remote.h"
#include "daemon/base/log.h"

#include <stdio.h>

typedef struct {
    const char *socket, *cache_dir, *base; // absolute; the last two may be NULL
    uint64_t cache_size, workers, compile_timeout_ms, idle_exit_ms, remote_wait_ms;
    LogLevel log_level;
    bool any_generator, autostart, help, version;
    RemoteOptions remote; // its `url` is NULL if there is none
    const char *secret_file, *password_file;
} Options;

// The texts live as long as the process.
bool options_parse(int count, char **arguments, Options *options, Error *error);
void options_print_help(FILE *out);

// One for each core that this process may run on, within reason. It is for `workers` if that is 0.
uint64_t options_usual_workers(void);

// Whether an entry of the environment holds one of the remote's secrets.
bool options_is_secret(const char *entry);

// `path` from the root, in memory that the caller frees.
char *options_absolute(const char *path);

#endif
