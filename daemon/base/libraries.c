#include "daemon/base/libraries.h"

#include "cache/bytes.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD"
#define DESCRIPTORS "/proc/self/fd/"

static int keep_one(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    Libraries *libraries = context;
    int file = *library->dlpi_name == '/' ? open(library->dlpi_name, O_RDONLY | O_CLOEXEC) : -1;
    if (file >= 0) {
        libraries->paths[libraries->count] = library->dlpi_name;
        libraries->files[libraries->count++] = file;
    }
    return libraries->count == MOST_LIBRARIES;
}

void libraries_keep(Libraries *libraries) {
    libraries->count = 0;
    dl_iterate_phdr(keep_one, libraries);
}

void libraries_close(Libraries *libraries) {
    while (libraries->count)
        close(libraries->files[--libraries->count]);
}

int libraries_lost(const Libraries *libraries, int files[MOST_LIBRARIES]) {
    int count = 0;
    for (int i = 0; i < libraries->count; i++)
        if (access(libraries->paths[i], R_OK) != 0)
            files[count++] = libraries->files[i];
    return count;
}

char **libraries_preload(char *const *environment, int first, int count) {
    const char *own = getenv(PRELOAD);
    size_t entries = 0, kept = 0;
    while (environment[entries])
        entries++;
    size_t room = sizeof PRELOAD "=" + (own ? strlen(own) : 0) + (size_t)count * sizeof ":" DESCRIPTORS "999";
    char **copy = must(calloc(1, (entries + 2) * sizeof *copy + room)), *entry = (char *)(copy + entries + 2);
    size_t used = (size_t)snprintf(entry, room, PRELOAD "=%s", own ? own : "");
    for (int i = 0; i < count; i++)
        used += (size_t)snprintf(entry + used, room - used, ":" DESCRIPTORS "%d", first + i);
    for (size_t i = 0; i < entries; i++)
        if (strncmp(environment[i], PRELOAD "=", strlen(PRELOAD "=")) != 0)
            copy[kept++] = environment[i];
    copy[kept] = entry;
    return copy;
}

void libraries_end_preload(void) {
    const char *list = getenv(PRELOAD), *added = list ? strstr(list, ":" DESCRIPTORS) : NULL;
    if (!added)
        return;
    char *own = must(strndup(list, (size_t)(added - list)));
    setenv(PRELOAD, own, 1);
    free(own);
}
