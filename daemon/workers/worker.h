// A worker is weftd run again with WORKER_FLAG and a folder of its own. It does all that is slow or may
// crash: the proofs, the plans and the compiles.
//
// On WORKER_FD it reads one order at a time, in the framing of wire.h, with the canonical request as its
// data:
//   {"task": ..., "target": ..., "plan": ..., "plan_for": ..., "name": ..., "most": ...}
// The reply has `ok` or `error`, `resident` (its memory in bytes), and `compiler` if the task used one. Its
// data is a packed Entry after TASK_COMPILE, and otherwise a JSON object with the fields for the client.
#ifndef WEFT_DAEMON_WORKERS_WORKER_H
#define WEFT_DAEMON_WORKERS_WORKER_H

#include "jit/compiler/compiler.h"

#include <jansson.h>

#define WORKER_FLAG "--be-a-worker"
#define WORKER_FOLDER "weft-worker-" // how the folder's name begins

enum { WORKER_FD = 3 };

typedef enum {
    TASK_OPEN, // only the compiler, to learn its identity
    TASK_COMPILE,
    TASK_SOURCE,
    TASK_INDEX_FUNCTION,
    TASK_EXPLAIN,
    TASK_PLANS,
} TaskKind;

int worker_main(const char *folder);

// {"name": ..., "identity": ..., "oldest_runtime": ...}
json_t *worker_describe_compiler(const CompilerInfo *info);

// Removes a worker's folder and all that is in it.
void worker_remove_folder(const char *folder);

#endif
