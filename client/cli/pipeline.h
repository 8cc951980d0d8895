// Numbered steps, taken in order by a few threads, so that the daemon's workers all have something to compile
// while the command deals with the results one by one.
#ifndef WEFT_CLIENT_CLI_PIPELINE_H
#define WEFT_CLIENT_CLI_PIPELINE_H

#include "client/service.h"

typedef struct Pipeline Pipeline;
typedef void PipelineStep(void *context, int number);

// Asks the daemon how many workers it has, starting it if need be.
bool pipeline_start(const weft_options *options, int count, PipelineStep *step, void *context,
                    Pipeline **pipeline, Error *error);

// Returns once the step with this number, and all before it, are done.
void pipeline_await(Pipeline *pipeline, int number);

// Drops the steps that have not begun, waits for the others, and frees the pipeline. NULL is ignored.
void pipeline_finish(Pipeline *pipeline);

#endif
