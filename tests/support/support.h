// What tests and benchmarks with real processes need: a scratch folder, texts, files, waiting and children.
// It does not use Criterion. When something goes wrong it says what, and aborts.
#ifndef WEFT_TESTS_SUPPORT_SUPPORT_H
#define WEFT_TESTS_SUPPORT_SUPPORT_H

#include "protocol/wire/wire.h"

#include <poll.h>
#include <sys/types.h>

enum { PATIENCE_MS = 120000 }; // only ever reached by a failure, however loaded the machine is

_Noreturn void give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define REQUIRE(condition) \
    ((condition) ? (void)0 : give_up("%s:%d: not so: %s", __FILE__, __LINE__, #condition))

#define WAIT_UNTIL(condition)                                                       \
    for (int64_t until_ = wire_now() + PATIENCE_MS; !(condition); poll(NULL, 0, 2)) \
        if (wire_now() > until_)                                                    \
    give_up("%s:%d: waited in vain until %s", __FILE__, __LINE__, #condition)

// The texts that the functions below return are freed when the process ends.
char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

// A path in this process's own temporary folder, which is removed however the process ends.
char *scratch_path(const char *name);

// "" if there is no such file. `size` may be NULL.
char *file_read(const char *path, size_t *size);
void file_write(const char *path, const void *data, size_t size);
bool file_exists(const char *path);

// How many lines of a file hold `part`.
int file_count_lines(const char *path, const char *part);

// The number in a variable, else `usual`: for counts that a longer run raises.
int count_from(const char *variable, int usual);

// Starts a program, found by PATH, that dies with the calling thread. Its output is appended to `log`.
pid_t child_start(const char *const *arguments, const char *log);

// Its exit status, or 128 plus the signal that ended it.
int child_wait(pid_t pid);

// Whether any process, a child or not, is running under this id.
bool process_is_alive(pid_t pid);

// A field of /proc/PID/status, such as "RssAnon", in bytes.
int64_t process_memory(pid_t pid, const char *field);

// Fills `children` and returns how many there are.
int process_children(pid_t pid, pid_t *children, int most);

#endif
