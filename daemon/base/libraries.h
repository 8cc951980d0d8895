// A worker is this program run again, so it needs the libraries that this one loaded. Those in a wheel go
// when their virtual environment is removed or upgraded, while the daemon still serves others. So it keeps
// them open.
#ifndef WEFT_DAEMON_BASE_LIBRARIES_H
#define WEFT_DAEMON_BASE_LIBRARIES_H

enum { MOST_LIBRARIES = 32 };

typedef struct {
    int count;
    const char *paths[MOST_LIBRARIES];
    int files[MOST_LIBRARIES];
} Libraries;

void libraries_keep(Libraries *libraries);
void libraries_close(Libraries *libraries);

// Gives how many are no longer at their paths, and their descriptors.
int libraries_lost(const Libraries *libraries, int files[MOST_LIBRARIES]);

// An environment that makes the loader take `count` libraries from the descriptors `first` and on. It borrows
// the entries of `environment`, and one free() releases it.
char **libraries_preload(char *const *environment, int first, int count);

// In the worker: the programs that it starts have no such descriptors.
void libraries_end_preload(void);

#endif
