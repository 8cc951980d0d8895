// The daemon's log: one line an event, with the time and a level. Any thread may write to it. Control
// characters are escaped, so no text from a client can forge a line or drive a terminal.
#ifndef WEFT_DAEMON_BASE_LOG_H
#define WEFT_DAEMON_BASE_LOG_H

#include "protocol/base/error.h"

typedef enum { LOG_ERROR, LOG_WARNING, LOG_INFO, LOG_DEBUG } LogLevel;

extern const char *const LOG_LEVEL_NAMES[]; // ends with NULL

void log_set_level(LogLevel level);

// Until this is called, the log goes to standard error.
bool log_to_file(const char *path, Error *error);
int log_descriptor(void);

// Moves a log file that has grown large to PATH.1.
void log_rotate(void);

void log_at(LogLevel level, const char *format, ...) __attribute__((format(printf, 2, 3)));
void log_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
