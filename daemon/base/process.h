// The daemon as a process: leaving the client that started it, and starting over after LMDB has crashed.
#ifndef WEFT_DAEMON_BASE_PROCESS_H
#define WEFT_DAEMON_BASE_PROCESS_H

#include "protocol/base/error.h"

// Sets signals, limits and the umask, whatever was inherited. `arguments` are those to start over with.
void process_prepare(char **arguments);

// Returns in a child that has a session of its own, all the job's cores, and only standard error of the
// caller's descriptors. The parent exits: with 0 after process_announce(), and otherwise as the child does.
bool process_detach(Error *error);

// Lets the parent go, and sends standard error to the log from now on.
void process_announce(void);

// From now on a crash in LMDB ends the process: the daemon was stopping anyway.
void process_stay_down(void);

// Closes every descriptor from `first` up.
void process_close_from(int first);

#endif
