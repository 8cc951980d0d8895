#include "cache/trap.h"

#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <unistd.h>

static const int FATAL[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
enum { FATAL_COUNT = sizeof FATAL / sizeof *FATAL };

static struct sigaction previous[FATAL_COUNT];
static void (*restart_process)(bool is_set_aside);
static bool blames_file;
static _Thread_local sigjmp_buf *volatile reading;
static _Thread_local const FolderLock *volatile writing;

void trap_spring(void) {
    if (reading)
        siglongjmp(*reading, 1);
}

static void on_fatal_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    bool is_fault = info->si_code > 0;
    if (is_fault)
        trap_spring();
    if ((is_fault || info->si_pid == getpid()) && writing && (!blames_file || folder_set_aside(writing)))
        restart_process(blames_file);
    for (int i = 0; i < FATAL_COUNT; i++)
        if (FATAL[i] == number)
            sigaction(number, &previous[i], NULL);
    raise(number);
}

void trap_install(void (*restart)(bool is_set_aside), bool has_crashed) {
    restart_process = restart;
    blames_file = has_crashed;
    // With SA_NODEFER a jump out of the handler leaves no signal blocked, so a read need not save the mask.
    struct sigaction action = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_SIGINFO | SA_NODEFER};
    for (int i = 0; i < FATAL_COUNT; i++)
        sigaction(FATAL[i], &action, &previous[i]);
}

bool trap_read(void (*read)(void *context), void *context) {
    sigjmp_buf escape, *outer = reading;
    if (sigsetjmp(escape, 0)) {
        reading = outer;
        return false;
    }
    reading = &escape;
    read(context);
    reading = outer;
    return true;
}

void trap_writes(const FolderLock *lock) {
    writing = lock;
}
