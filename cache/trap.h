// LMDB trusts its file. If that is damaged, or is overwritten while it is being read, a call can end in
// SIGSEGV, SIGBUS or a failed assertion. A read changes no memory, so it is simply abandoned. A write may
// have overrun the heap first, so the process starts over. A signal from another process is never trapped.
#ifndef WEFT_CACHE_TRAP_H
#define WEFT_CACHE_TRAP_H

#include "cache/folder.h"

// Once in a process. `restart` is called in the signal handler; if it returns, the process dies as usual.
// One crash in a write is no evidence against the file, since an operator may have been copying over it. So
// that is set aside only with `has_crashed`: this process is the restart after one that left it in place.
void trap_install(void (*restart)(bool is_set_aside), bool has_crashed);

// False if `read` was abandoned.
bool trap_read(void (*read)(void *context), void *context);

// Abandons this thread's read, if it is in one.
void trap_spring(void);

// Until the next call, a crash in this thread counts as one in a write to the locked folder. NULL for none.
void trap_writes(const FolderLock *lock);

#endif
