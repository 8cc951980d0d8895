// The toolchains that clients have sent (see protocol/wire/toolchain.h), each for one vendor, and what is
// known of their compilers. They belong to the event loop's thread.
#ifndef WEFT_DAEMON_BASE_TOOLCHAINS_H
#define WEFT_DAEMON_BASE_TOOLCHAINS_H

#include "cache/bytes.h"
#include "jit/compiler/info.h"
#include "protocol/wire/toolchain.h"

#include <sys/queue.h>
#include <sys/types.h>

typedef struct Toolchain {
    TAILQ_ENTRY(Toolchain) link;
    Vendor vendor;
    Bytes description;  // as it was sent
    char **environment; // for its workers
    size_t users;
    bool inherits; // some of its settings are the daemon's, and not the client's
    // What the workers have found out.
    bool known, present;
    CompilerInfo info;  // if present
    Error why_not;      // otherwise
    struct Task *probe; // that is finding out now
} Toolchain;

typedef struct {
    TAILQ_HEAD(ToolchainList, Toolchain) sent; // the most recently used first
    size_t count;
    Toolchain *own[VENDOR_COUNT];
    bool is_operators; // the daemon's environment was chosen for it, and is not just its first client's
} Toolchains;

void toolchains_init(Toolchains *toolchains, bool is_operators);

// Each result counts as one more user, until toolchain_release().
Toolchain *toolchains_own(Toolchains *toolchains, Vendor vendor);
Toolchain *toolchains_find(Toolchains *toolchains, Vendor vendor, const char *description, size_t size);
Toolchain *toolchain_share(Toolchain *toolchain);
void toolchain_release(Toolchain *toolchain); // which may be NULL

// For a client that sends none, when `toolchain` is the daemon's own and fails because of a variable that it
// had from its first client: the one in that process's environment. Otherwise NULL.
Toolchain *toolchains_instead_of(Toolchains *toolchains, const Toolchain *toolchain, pid_t client);

#endif
