// The first part of `weft doctor`: what this client's environment asks for, against what will serve it.
#ifndef WEFT_CLIENT_CLI_CHECKUP_H
#define WEFT_CLIENT_CLI_CHECKUP_H

#include "client/cli/command.h"

typedef struct {
    const weft_options *options;
    int failures;
    bool knows_compilers;      // there is a daemon, and it takes this client's toolchain
    Device gpus[VENDOR_COUNT]; // the first of each vendor; its `runtime` is NULL if there is none
} Checkup;

void checkup_say(const char *subject, const char *format, ...) __attribute__((format(printf, 2, 3)));
void checkup_fail(Checkup *checkup, const char *subject, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// In this order. checkup_daemon() returns whether one answers.
void checkup_machine(void);
bool checkup_daemon(Checkup *checkup);
void checkup_gpus(Checkup *checkup);
void checkup_compilers(Checkup *checkup);
void checkup_cache(Checkup *checkup);

#endif
