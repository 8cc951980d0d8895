// The socket, and the lock beside it that decides which daemon has it. The kernel lets go of the lock when
// its holder dies, so no kind of death leaves anything that the next daemon must wait for.
#ifndef WEFT_DAEMON_SERVER_LISTENER_H
#define WEFT_DAEMON_SERVER_LISTENER_H

#include "protocol/base/error.h"

#include <sys/stat.h>

typedef struct {
    const char *path;
    int fd, lock;
    struct stat file;
} Listener;

// Checks the path, and creates its folder.
bool listener_prepare(const char *path, Error *error);

// Waits while another daemon is starting or stopping. ERROR_BUSY means that one answers.
bool listener_open(Listener *listener, const char *path, Error *error);

// Whether the path still leads to this socket.
bool listener_is_reachable(const Listener *listener);

// Removes the socket's file, so that no one else connects.
void listener_withdraw(const Listener *listener);

void listener_close(Listener *listener);

#endif
