#include "client/cli/pipeline.h"

#include "client/status.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_THREADS = 256 };

struct Pipeline {
    PipelineStep *step;
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t progress;
    int count, begun, first_undone, thread_count;
    pthread_t threads[MOST_THREADS];
    bool done[];
};

static void *take_steps(void *context) {
    Pipeline *pipeline = context;
    pthread_mutex_lock(&pipeline->lock);
    while (pipeline->begun < pipeline->count) {
        int number = pipeline->begun++;
        pthread_mutex_unlock(&pipeline->lock);
        pipeline->step(pipeline->context, number);
        pthread_mutex_lock(&pipeline->lock);
        pipeline->done[number] = true;
        while (pipeline->first_undone < pipeline->count && pipeline->done[pipeline->first_undone])
            pipeline->first_undone++;
        pthread_cond_signal(&pipeline->progress);
    }
    pthread_mutex_unlock(&pipeline->lock);
    return NULL;
}

bool pipeline_start(const weft_options *options, int count, PipelineStep *step, void *context,
                    Pipeline **result, Error *error) {
    *result = NULL;
    WireMessage hello;
    if (!service_call(options, &(Query){.method = "hello"}, &hello, error))
        return false;
    // Two for each worker, so that its next job is queued before it needs one.
    json_int_t wanted = 2 * json_integer_value(json_object_get(hello.json, "workers"));
    wanted = wanted < 1 ? 1 : wanted > MOST_THREADS ? MOST_THREADS : wanted;
    wire_message_free(&hello);
    Pipeline *pipeline = calloc(1, sizeof *pipeline + (size_t)count);
    if (!pipeline)
        return status_no_memory(error);
    pipeline->step = step;
    pipeline->context = context;
    pipeline->count = count;
    pthread_mutex_init(&pipeline->lock, NULL);
    pthread_cond_init(&pipeline->progress, NULL);
    while (pipeline->thread_count < wanted && pipeline->thread_count < count &&
           pthread_create(&pipeline->threads[pipeline->thread_count], NULL, take_steps, pipeline) == 0)
        pipeline->thread_count++;
    if (pipeline->thread_count == 0)
        take_steps(pipeline);
    *result = pipeline;
    return true;
}

void pipeline_await(Pipeline *pipeline, int number) {
    pthread_mutex_lock(&pipeline->lock);
    while (pipeline->first_undone <= number)
        pthread_cond_wait(&pipeline->progress, &pipeline->lock);
    pthread_mutex_unlock(&pipeline->lock);
}

void pipeline_finish(Pipeline *pipeline) {
    if (!pipeline)
        return;
    pthread_mutex_lock(&pipeline->lock);
    pipeline->begun = pipeline->count;
    pthread_mutex_unlock(&pipeline->lock);
    for (int i = 0; i < pipeline->thread_count; i++)
        pthread_join(pipeline->threads[i], NULL);
    pthread_cond_destroy(&pipeline->progress);
    pthread_mutex_destroy(&pipeline->lock);
    free(pipeline);
}
