// What the daemon's suites share. Most use the stand-in compiler, and kernel number N: a copy of N bytes.
#ifndef WEFT_TESTS_DAEMON_KIT_H
#define WEFT_TESTS_DAEMON_KIT_H

#include "cache/item.h"
#include "tests/support/peer.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define REQUEST_N "{'src':{'dtype':'u8','shape':[%d]}}"
#define KERNEL_N "'target':'sm_90','request':" REQUEST_N
#define COMPILE_N "{'id':%d,'method':'compile'," KERNEL_N "}"
#define TRANSPOSE "{'src':{'dtype':'f16','shape':[512,256],'chain':[{'op':'permute','order':[1,0]}]}}"
#define OLDER_WEFTD BUILD_DIR "/tests/weftd_older"

// A running daemon with the stand-in compiler, and a connection to it.
typedef struct {
    Service service;
    Peer peer;
} Rig;

Rig rig_start(const char *name, const char *const *flags);
void rig_resume(Rig *rig, const char *const *flags);  // after rig_stop() or rig_kill()
void rig_resume_under(Rig *rig, const char *command); // a shell command, such as ulimit
void rig_stop(Rig *rig);
void rig_kill(Rig *rig);
int64_t rig_stat(const Rig *rig, const char *name);
int rig_logged(const Rig *rig, const char *part); // how many lines have it

// Until stand_in_use(), new daemons find no compiler for NVIDIA targets.
void lose_compiler(void);

// A hash of the last reply's code and launch description.
uint64_t kernel_print(const Peer *peer);

// Asks for kernel N, and returns whether it was cached.
bool compile_n(Peer *peer, int n);

// Whether kernel N is cached. It is not compiled.
bool has_kernel(Rig *rig, int n);

// Asks for kernels `first` to `last`, pipelined. Checks each against prints[N] if that is set, and otherwise
// sets it; `prints` may be NULL. Returns how many were cached.
int compile_range(Peer *peer, int first, int last, uint64_t *prints);

// The last reply must be this error, with `part` in its message.
#define ASSERT_ERROR(peer, wanted, part)                                                           \
    cr_assert((peer)->error.code == (wanted) && strstr((peer)->error.message, part), "got %s: %s", \
              error_code_name((peer)->error.code), (peer)->error.message)

// Finishes an export that has been begun. The last reply has the counts.
void read_bundle(Peer *peer, const char *path);
void export_all(Peer *peer, const char *path);

// The last reply is the verdict.
void import_bytes(Peer *peer, const char *bytes, size_t size);
void import_file(Peer *peer, const char *path);

// Runs a shell command, which must succeed.
void shell(const char *command);

// Seeded, from 0 to `bound` - 1.
uint64_t draw(uint64_t *state, uint64_t bound);

// Drops root's right to ignore permissions, for this process's children too.
void obey_permissions(void);

// Criterion shows a skip only when it is verbose.
#define SKIP(why)                                                              \
    do {                                                                       \
        fprintf(stderr, "[SKIP] %s: %s\n", criterion_current_test->name, why); \
        cr_skip_test("%s", why);                                               \
    } while (0)

#endif
