// Choosing and claiming the folder that holds the cache's file.
#ifndef WEFT_CACHE_FOLDER_H
#define WEFT_CACHE_FOLDER_H

#include "protocol/wire/paths.h"

// Whether `path`, or its nearest parent that exists, is on a network file system, where LMDB is not safe.
bool folder_is_on_network(const char *path);

// Creates a private folder on this node that stands in for `wanted`, the same one each time.
bool folder_local_stand_in(const char *wanted, char path[PATH_MAX], Error *error);

// Creates the folder if need be, checks its owner and its format, and locks it until `*lock` is closed.
bool folder_claim(const char *path, int *lock, bool *writable, Error *error);

#endif
