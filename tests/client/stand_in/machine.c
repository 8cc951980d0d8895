#include "tests/client/stand_in/machine.h"

#include "client/kernel.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Thread_local int machine_device = -1;

typedef struct {
    int device;
    weft_kernel *twin; // on the host
} Loaded;

// A launch, or with no kernel a copy.
typedef struct {
    const Loaded *kernel;
    unsigned grid, block;
    void *to;
    const void *from;
    size_t size;
    char arguments[256];
} Work;

typedef struct {
    int count;
    Work work[256];
} Recording;

typedef struct {
    int device;
    Recording *capture;
} Stream;

static _Thread_local bool is_capturing;
static _Thread_local double clock_ms;

void machine_log(const char *format, ...) {
    const char *path = getenv("STAND_IN_LOG");
    FILE *log = path ? fopen(path, "ae") : NULL;
    if (!log)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(log, format, arguments);
    va_end(arguments);
    fputc('\n', log);
    fclose(log);
}

bool machine_has_fault(const char *name) {
    const char *fault = getenv("STAND_IN_FAULT");
    return fault && strcmp(fault, name) == 0;
}

// For calls that need a current device, and that a capture forbids.
static int check_ready(void) {
    return machine_device < 0 ? INVALID_CONTEXT : is_capturing ? NOT_WHILE_CAPTURING : 0;
}

static int hand_out(void *handle, const void *object) {
    memcpy(handle, &object, sizeof object);
    return object ? 0 : UNKNOWN_FAILURE;
}

// The image's size is unknown, so it is read no further than its first difference.
static bool is_image(const char *image, const WireMessage *reply) {
    size_t same = 0;
    while (same < reply->data_size && image[same] == ((const char *)reply->data)[same])
        same++;
    return same == reply->data_size;
}

// An entry does not say how its plan was asked for.
typedef enum { AS_DEFAULT, AS_PLAIN, BY_TEXT, NAMINGS } Naming;

// The host's build of a cache entry, if the entry is this image.
static weft_kernel *twin_of(const json_t *entry, Naming naming, const void *image) {
    weft_options options = WEFT_OPTIONS_INIT;
    options.plan = naming == AS_PLAIN ? "plain" : json_string_value(json_object_get(entry, "plan"));
    options.plan_for = json_string_value(json_object_get(entry, "target"));
    char *request = json_dumps(json_object_get(entry, "request"), JSON_COMPACT);
    Error error;
    WireMessage reply = {0};
    weft_kernel *twin = NULL;
    json_t *fields = json_pack("{ss ss? sb}", "target", options.plan_for, "plan",
                               naming == AS_DEFAULT ? NULL : options.plan, "cache_only", true);
    options.target = "host";
    Device device = {0};
    if (target_parse(options.plan_for, &device.target, &error) &&
        service_ask_compiler(&options, &device, "compile", fields, request, &reply, &error) &&
        is_image(image, &reply)) {
        if (naming == AS_DEFAULT) // which need not be this entry's
            options.plan = json_string_value(json_object_get(reply.json, "plan"));
        weft_compile(request, &options, &twin, NULL);
    }
    wire_message_free(&reply);
    free(request);
    return twin;
}

static weft_kernel *find_twin(const void *image) {
    const weft_options options = WEFT_OPTIONS_INIT;
    const char *target = MACHINE_TARGETS[machine_device];
    Error error;
    WireMessage reply;
    weft_kernel *twin = NULL;
    service_ask(&options, "cache_list", json_pack("{sb}", "requests", true), NULL, &reply, &error);
    const json_t *entries = json_object_get(reply.json, "entries");
    for (size_t i = 0; !twin && i < NAMINGS * json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i / NAMINGS);
        if (strcmp(json_string_value(json_object_get(entry, "target")), target) == 0)
            twin = twin_of(entry, i % NAMINGS, image);
    }
    wire_message_free(&reply);
    return twin;
}

int machine_load(void *module, const void *image) {
    machine_log("load on %d", machine_device);
    if (check_ready())
        return check_ready();
    weft_kernel *twin = machine_has_fault("load") ? NULL : find_twin(image);
    Loaded *loaded = twin ? malloc(sizeof *loaded) : NULL;
    if (!loaded)
        return INVALID_IMAGE;
    *loaded = (Loaded){machine_device, twin};
    return hand_out(module, loaded);
}

int machine_function(void *function, void *module, const char *name) {
    const Loaded *loaded = module;
    machine_log("function on %d", machine_device);
    if (loaded->device != machine_device)
        abort(); // as HIP does
    return strcmp(name, loaded->twin->first->code->launch.entry) == 0 ? hand_out(function, module)
                                                                      : NOT_FOUND;
}

int machine_unload(void *module) {
    Loaded *loaded = module;
    machine_log("unload of %d on %d", loaded->device, machine_device);
    weft_kernel_free(loaded->twin);
    free(loaded);
    return 0;
}

static int perform(Work work) {
    clock_ms += 1;
    if (!work.kernel) {
        memcpy(work.to, work.from, work.size);
        return 0;
    }
    const weft_kernel *twin = work.kernel->twin;
    bool is_plain = strcmp(twin->options.plan, "plain") == 0;
    const char *slow = getenv("STAND_IN_SLOW_PLAN");
    clock_ms += slow && strcmp(slow, twin->options.plan) == 0;
    if (machine_has_fault("dead") || (!is_plain && machine_has_fault("idle")))
        return 0;
    Error error;
    if (!HOST_RUNTIME.launch(&twin->first->module,
                             &(Dispatch){work.grid, work.block, .arguments = work.arguments}, &error))
        return LAUNCH_FAILED;
    if (!is_plain && machine_has_fault("corrupt")) {
        char *output;
        memcpy(&output, work.arguments + twin->first->code->offsets[weft_buffer_find(twin->layout, "dst")],
               sizeof output);
        output[1000] = (char)(output[1000] + 1);
    }
    return 0;
}

static int submit(const Work *work, Stream *stream) {
    if (machine_device < 0)
        return INVALID_CONTEXT;
    if (stream && stream->device != machine_device)
        return INVALID_HANDLE;
    if (!stream || !stream->capture)
        return is_capturing ? NOT_WHILE_CAPTURING : perform(*work);
    if (stream->capture->count == sizeof stream->capture->work / sizeof(Work))
        return UNKNOWN_FAILURE;
    stream->capture->work[stream->capture->count++] = *work;
    return 0;
}

int machine_launch(void *function, const unsigned grid[3], const unsigned block[3], void *stream,
                   void **parameters, const void *packed, size_t size) {
    Work work = {function, grid[0], block[0], .size = 0};
    const Code *code = work.kernel->twin->first->code;
    int count = code->launch.buffer_count + code->launch.scalar_count;
    machine_log("launch of %d on %d, %s stream", work.kernel->device, machine_device,
                stream ? "own" : "default");
    if (work.kernel->device != machine_device)
        return INVALID_HANDLE;
    if (!grid[0] || grid[1] * grid[2] * block[1] * block[2] != 1 || !parameters == !packed ||
        (packed && size != (size_t)code->offsets[count]) ||
        (size_t)code->offsets[count] > sizeof work.arguments)
        return INVALID_VALUE;
    if (packed)
        memcpy(work.arguments, packed, size);
    for (int i = 0; parameters && i < count; i++) {
        int scalar = i - code->launch.buffer_count;
        memcpy(work.arguments + code->offsets[i], parameters[i],
               scalar < 0 ? sizeof(void *) : (size_t)code->launch.scalars[scalar].size);
    }
    return submit(&work, stream);
}

int machine_allocate(void *memory, size_t size) {
    enum { ALIGNMENT = 256 };
    if (check_ready() || size == 0)
        return size ? check_ready() : INVALID_VALUE;
    return hand_out(memory, aligned_alloc(ALIGNMENT, (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT));
}

int machine_free(void *memory) {
    free(memory);
    return check_ready();
}

int machine_copy(void *to, const void *from, size_t size, void *stream) {
    return submit(&(Work){.to = to, .from = from, .size = size}, stream);
}

int machine_set(void *to, unsigned char byte, size_t size, void *stream) {
    memset(to, byte, size);
    return machine_stream_wait(stream);
}

int machine_stream_create(void *stream) {
    Stream *created = check_ready() ? NULL : calloc(1, sizeof *created);
    if (created)
        created->device = machine_device;
    return hand_out(stream, created);
}

int machine_stream_wait(void *stream) {
    return stream && ((Stream *)stream)->device != machine_device ? INVALID_HANDLE : check_ready();
}

int machine_event_record(void *event, void *stream) {
    *(double *)event = clock_ms;
    return machine_stream_wait(stream);
}

int machine_event_elapsed(float *milliseconds, const void *start, const void *end) {
    *milliseconds = (float)(*(const double *)end - *(const double *)start);
    return 0;
}

bool machine_is_capturing(const void *stream) {
    return stream && ((const Stream *)stream)->capture;
}

int machine_capture_begin(void *stream) {
    machine_log("begin capture");
    if (!stream || check_ready())
        return NOT_WHILE_CAPTURING;
    is_capturing = true;
    return hand_out(&((Stream *)stream)->capture, calloc(1, sizeof(Recording)));
}

int machine_capture_end(void *stream, void *graph) {
    machine_log("end capture");
    Recording *captured = ((Stream *)stream)->capture;
    ((Stream *)stream)->capture = NULL;
    is_capturing = false;
    return hand_out(graph, captured);
}

int machine_graph_copy(void *copy, const void *graph) {
    Recording *created = malloc(sizeof *created);
    return hand_out(copy, created ? memcpy(created, graph, sizeof *created) : NULL);
}

int machine_graph_launch(const void *graph, void *stream) {
    machine_log("replay");
    const Recording *replay = graph;
    int status = 0;
    for (int i = 0; !status && i < replay->count; i++)
        status = submit(&replay->work[i], stream);
    return status;
}
