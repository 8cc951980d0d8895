// Files of requests as people save them: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark; any line
// ends; one object, an array of objects, or JSON Lines, with blank lines and pretty-printing anywhere.
//
//     for (RequestEntry entry; request_file_next(&file, &entry);) {
//         if (entry.json) use(entry.json); else report(file.name, entry.line, &entry.error);
//         json_decref(entry.json);
//     }
#ifndef WEFT_PROTOCOL_REQUEST_FILE_H
#define WEFT_PROTOCOL_REQUEST_FILE_H

#include "protocol/request/parse.h"

typedef struct {
    const char *name; // for messages; not copied
    char *text;       // as UTF-8
    size_t size, position;
    int line, column;
    int array_line; // where the array that is being read opened, or 0
    int unbalanced; // entries so far whose brackets did not balance
} RequestFile;

typedef struct {
    json_t *json; // an object, not yet validated, which the caller releases; NULL if the entry is bad
    int line;     // from 1: where the entry starts, or where its fault is
    Error error;  // if it is bad: the cause, without the file's name or the line
} RequestEntry;

// Reads the whole file; "-" is standard input. An error's message names the file. A file that cannot be read
// is ERROR_INVALID_ARGUMENT, and one that is not text ERROR_INVALID_REQUEST. After a failure nothing is open.
bool request_file_open(const char *path, RequestFile *file, Error *error);

// The same from bytes in memory, which are copied.
bool request_file_open_bytes(const char *name, const void *bytes, size_t size, RequestFile *file,
                             Error *error);

// False at the end. A bad entry is reported once, and reading goes on with the next.
bool request_file_next(RequestFile *file, RequestEntry *entry);

void request_file_close(RequestFile *file);

// For a file that must hold exactly one request. An error's message starts with "FILE:LINE: " or "FILE: ".
bool request_file_read_one(const char *path, json_t **json, Error *error);

#endif
