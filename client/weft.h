// libweft: ask for a kernel that moves data from one layout to another, and launch it on your own stream.
//
//     weft_error error;
//     weft_kernel *kernel;
//     if (weft_compile("{\"src\": {\"dtype\": \"f16\", \"shape\": [4096, 1024],"
//                      "  \"chain\": [{\"op\": \"permute\", \"order\": [1, 0]}]}}", NULL, &kernel, &error))
//         ... error.path, error.message ...
//     weft_buffer buffers[] = {{src, bytes}, {dst, bytes}};
//     weft_launch(kernel, buffers, 2, NULL, 0, stream, 0, &error);
//     ... once the stream has finished ...
//     weft_kernel_free(kernel);
//
// What holds everywhere:
// - A function that can fail returns WEFT_OK, which is 0, or a code. On failure it fills in `error` (which
//   may be NULL) and sets any handle that it was to return to NULL. On success it leaves `error` alone.
// - Arguments are borrowed for the call, and never kept.
// - The library needs no set-up, starts no thread but for WEFT_TIERS, and never prints, exits or raises
//   SIGPIPE. It may be used on both sides of a fork(), though GPU runtimes themselves do not survive one.
// - Later releases only add: functions, enumerators, flags, and fields at the end of weft_options and of the
//   *_info structs, which is why the library allocates those.
#ifndef WEFT_H
#define WEFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_API __attribute__((visibility("default")))

// The release of the library in use, as "0.1.0". The text is static. Any thread.
WEFT_API const char *weft_version(void);

// ---- Errors ----

typedef enum weft_status {
    WEFT_OK = 0,
    WEFT_INVALID_REQUEST = 1,  // the request, or the values given for its variables, breaks a rule
    WEFT_INVALID_ARGUMENT = 2, // the call is misused: a null, short, misaligned or overlapping buffer
    WEFT_UNKNOWN_TARGET = 3,
    WEFT_NO_COMPILER = 4,
    WEFT_COMPILE_FAILED = 5,
    WEFT_NOT_CACHED = 6, // a miss under WEFT_CACHE_ONLY
    WEFT_NO_DAEMON = 7,  // none answers, and none could or may be started
    WEFT_PROTOCOL = 8,   // the daemon's answer makes no sense to this library
    WEFT_TIMEOUT = 9,
    WEFT_BUSY = 10,      // the daemon's queue is full
    WEFT_NO_DEVICE = 11, // no such GPU, or no runtime for it
    WEFT_DEVICE = 12,    // the GPU runtime refused a call
    WEFT_OUT_OF_MEMORY = 13,
    WEFT_ACCESS = 14, // the socket or its folder belongs to someone else
    WEFT_IO = 15,
    WEFT_INTERNAL = 16,
    WEFT_CANCELLED = 17 // by the options' `cancelled`
} weft_status;

// Plain data that the caller owns. Both texts are terminated UTF-8.
typedef struct weft_error {
    weft_status status;
    char path[128];     // the field at fault, as "src.chain[1].lengths"; or empty
    char message[1024]; // "3 x 3 is 9, but dimension 1 has length 8"
} weft_error;

// "invalid_request" and so on, as on the wire. The text is static. Any thread.
WEFT_API const char *weft_status_name(weft_status status);

// ---- Options ----

enum { WEFT_CURRENT_DEVICE = -1 };

enum {
    WEFT_CACHE_ONLY = 1 << 0,   // a miss is WEFT_NOT_CACHED, and nothing is compiled
    WEFT_NO_AUTOSTART = 1 << 1, // never start a daemon, as with WEFT_AUTOSTART=0
    WEFT_TIERS = 1 << 2         // make tiers in the background for the launches that keep coming; see below
};

// Start from WEFT_OPTIONS_INIT. A NULL pointer to options means the same.
typedef struct weft_options {
    uint32_t size;      // sizeof(weft_options), by which the library knows the fields that the caller has
    uint32_t flags;     // WEFT_CACHE_ONLY, WEFT_NO_AUTOSTART, WEFT_TIERS
    int32_t device;     // the runtime's number for a GPU, or WEFT_CURRENT_DEVICE: the calling thread's
    int32_t timeout_ms; // for the whole call; 0 for two minutes, negative for no limit
    // NULL: the device's own target, or "host" on a machine with no GPU. "hip" or "cuda": the device's own
    // target under that runtime, or WEFT_NO_DEVICE. Otherwise a target id: "gfx942:xnack-", "sm_90", "host".
    const char *target;
    const char *plan;     // NULL for the planner's or the tuned choice; "plain"; or a plan that weft printed
    const char *plan_for; // plan as for this target id; NULL for the target itself
    const char *socket;   // NULL for $WEFT_SOCKET, or the per-user default
    // The weftd to start when none answers. NULL: the one installed with the library, else the one beside
    // the program, else the first in $PATH.
    const char *daemon;
    // Folders of Python packages, with colons between them, whose wheels may hold the compiler if the program
    // has loaded no runtime that it belongs to. NULL for $WEFT_PYTHON_PATH.
    const char *packages;
    // NULL, or asked after each signal and twenty times a second while a call waits for the daemon, on the
    // thread that waits. If it returns true, the call fails with WEFT_CANCELLED.
    bool (*cancelled)(void);
} weft_options;

#define WEFT_OPTIONS_INIT \
    { sizeof(weft_options), 0, WEFT_CURRENT_DEVICE, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL }

// ---- Building a request without formatting JSON ----
//
// A request is a tree of nodes whose fields are those of docs/requests.md, so these few calls cover every
// field, present and future:
//
//     weft_request *request = weft_request_new();
//     weft_node *root = weft_request_root(request), *src = weft_child(root, "src");
//     weft_set_int(weft_child(weft_child(root, "vars"), "T"), "max", 65536);
//     weft_set_string(src, "dtype", "bf16");
//     weft_append_string(src, "shape", "T");
//     weft_append_int(src, "shape", 4096);
//     weft_node *split = weft_transform(src, "rearrange");
//     weft_set_string(split, "pattern", "t (h d) -> h t d");
//     weft_set_int(weft_child(split, "lengths"), "h", 32);
//
// No call needs checking: each accepts a NULL request or node and then does nothing, and the first failure
// is kept for weft_request_json() or weft_compile_request() to report. Nodes belong to their request and die
// with it. A request and its nodes may be used by one thread at a time.

typedef struct weft_request weft_request;
typedef struct weft_node weft_node;

// The caller frees the result, which is NULL if memory ran out.
WEFT_API weft_request *weft_request_new(void);
WEFT_API void weft_request_free(weft_request *request);
WEFT_API weft_node *weft_request_root(weft_request *request);

// The object in `field`, made if it is not there yet: "src", "dst", "scale", "vars", a variable.
WEFT_API weft_node *weft_child(weft_node *node, const char *field);
// A new object at the end of the list in `field`: "moves".
WEFT_API weft_node *weft_append_child(weft_node *node, const char *field);
// A new transform at the end of a view's chain.
WEFT_API weft_node *weft_transform(weft_node *view, const char *op);

// For a formula, whose move is the root or an entry of "moves": a view by its name, made if it is not there
// yet, and one more statement. An axis is weft_set_int(weft_child(move, "axes"), "i", 128).
WEFT_API weft_node *weft_formula_view(weft_node *move, const char *name, const char *dtype);
WEFT_API void weft_formula_statement(weft_node *move, const char *text);

// These replace what `field` held. A variable's name is a string; infinities and NaN are floats.
WEFT_API void weft_set_int(weft_node *node, const char *field, int64_t value);
WEFT_API void weft_set_float(weft_node *node, const char *field, double value);
WEFT_API void weft_set_bool(weft_node *node, const char *field, bool value);
WEFT_API void weft_set_string(weft_node *node, const char *field, const char *value);
WEFT_API void weft_set_ints(weft_node *node, const char *field, const int64_t *values, size_t count);

// These lengthen the list in `field`, for lists that mix numbers and variables.
WEFT_API void weft_append_int(weft_node *node, const char *field, int64_t value);
WEFT_API void weft_append_string(weft_node *node, const char *field, const char *value);

// The request as one line of JSON, for any function below. The text belongs to the request, and lasts until
// the next call of this function or of weft_compile_request() on it.
WEFT_API weft_status weft_request_json(weft_request *request, const char **json, weft_error *error);

// ---- Layouts: what a request needs and means, with no daemon and no GPU ----
//
// A layout never changes, so any number of threads may query it at once. What they return lasts as long
// as the layout.

typedef struct weft_layout weft_layout;

// A variable's value: `i` for an int variable, `f` for a float one. Functions take one for each variable, in
// the order of their declaration in "vars"; `values` may be NULL if there are none.
typedef union weft_value {
    int64_t i;
    double f;
} weft_value;

// A pointer, and the bytes that may be used from it on.
typedef struct weft_buffer {
    void *data;
    size_t bytes; // WEFT_UNKNOWN_SIZE waives the check that it is long enough
} weft_buffer;

// The same from a const pointer, for a buffer that is only read.
static inline weft_buffer weft_source(const void *data, size_t bytes) {
    union {
        const void *given;
        void *kept;
    } pointer = {data};
    weft_buffer buffer = {pointer.kept, bytes};
    return buffer;
}

#define WEFT_UNKNOWN_SIZE SIZE_MAX
enum { WEFT_MAX_RANK = 64 };

typedef struct weft_buffer_info {
    const char *name;
    const char *dtype; // the short name: "f16"; of a record, the widest
    int element_bytes; // 1 for a packed type
    int alignment;     // that its pointer must have
    bool read, written;
    bool is_table;    // of a `gather`
    int element_bits; // below 8 for a packed type
    bool is_record;   // its views differ in type
    bool has_parts;   // it is an array of addresses in device memory; see weft_buffer_parts()
} weft_buffer_info;

typedef struct weft_variable_info {
    const char *name;
    int64_t min, max, multiple; // of an int variable
    bool is_float;
} weft_variable_info;

typedef struct weft_view_info {
    const char *path;  // "src", "moves[1].dst", "views.x"
    int buffer;        // the number of its buffer
    int rank;          // after the chain
    const char *dtype; // whose elements its offsets count
    // These two hold for all values of the variables. A chain whose steps only cancel out may be denied them.
    bool is_linear;           // where it is valid, its element is a constant plus a multiple of each index
    bool is_valid_everywhere; // it has no padding, mask or table
    bool has_variables;       // its shape, its elements or its validity may depend on a variable
    bool assumes_row_major;   // it has several dimensions, and nothing says in which order they lie
} weft_view_info;

// Parses and validates `json`, which is terminated UTF-8. Only compiling finds clashes between writes. The
// caller frees *layout. Any thread.
WEFT_API weft_status weft_layout_parse(const char *json, weft_layout **layout, weft_error *error);
// No other call on the layout may be running. NULL is ignored.
WEFT_API void weft_layout_free(weft_layout *layout);

// Buffers are numbered in order of first use: in each move src, scale and dst, or a formula's views in the
// byte order of their names, each followed by its tables. Views are numbered likewise. A number out of range
// gives NULL, and an unknown name -1.
WEFT_API int weft_buffer_count(const weft_layout *layout);
WEFT_API int weft_buffer_find(const weft_layout *layout, const char *name);
WEFT_API const weft_buffer_info *weft_buffer_at(const weft_layout *layout, int buffer);

WEFT_API int weft_variable_count(const weft_layout *layout);
WEFT_API int weft_variable_find(const weft_layout *layout, const char *name);
WEFT_API const weft_variable_info *weft_variable_at(const weft_layout *layout, int variable);

WEFT_API int weft_view_count(const weft_layout *layout);
WEFT_API int weft_view_find(const weft_layout *layout, const char *path);
WEFT_API const weft_view_info *weft_view_at(const weft_layout *layout, int view);

// The next five first check `values` against the request's rules, as a launch does.

// The bytes that a buffer must hold.
WEFT_API weft_status weft_buffer_bytes(const weft_layout *layout, int buffer, const weft_value *values,
                                       size_t value_count, size_t *bytes, weft_error *error);

// How many parts a buffer has, and the bytes that each must hold. Each part's address must be a multiple of
// WEFT_PART_ALIGNMENT, and a written part may overlap nothing: a launch cannot check any of that.
enum { WEFT_PART_ALIGNMENT = 16 };
WEFT_API weft_status weft_buffer_parts(const weft_layout *layout, int buffer, const weft_value *values,
                                       size_t value_count, size_t *parts, size_t *part_bytes,
                                       weft_error *error);

// A view's lengths after its chain. `shape` has room for the view's rank.
WEFT_API weft_status weft_view_shape(const weft_layout *layout, int view, const weft_value *values,
                                     size_t value_count, int64_t *shape, weft_error *error);

// The element of its buffer that a view has at `index` (one entry for each dimension), or -1 where the view
// is invalid, as in padding. `tables` is NULL for a view with no `gather`. Otherwise it has an entry for each
// buffer, of which only this view's tables are read, and those must be in host memory.
WEFT_API weft_status weft_view_locate(const weft_layout *layout, int view, const weft_value *values,
                                      size_t value_count, const weft_buffer *tables, const int64_t *index,
                                      int64_t *element, weft_error *error);

// The same for a view with parts, whose `element` is within `part`. Both are -1 where the view is invalid.
WEFT_API weft_status weft_view_locate_part(const weft_layout *layout, int view, const weft_value *values,
                                           size_t value_count, const weft_buffer *tables,
                                           const int64_t *index, int64_t *part, int64_t *element,
                                           weft_error *error);

// ---- Kernels ----

typedef struct weft_kernel weft_kernel;

// Of the code on the device that the kernel was first made for.
typedef struct weft_kernel_info {
    const char *target; // the full target id
    const char *key;    // in the cache
    const char *plan;   // one line
    int device;         // 0 on "host"
    bool cached;        // the daemon did not have to compile it
} weft_kernel_info;

// Gets the code for a request from the daemon, starting one if none answers, and loads it on the device. It
// blocks for as long as that takes; keep the kernel rather than asking again. The caller frees *kernel, which
// needs the daemon no more. Any thread; the thread's current device is left as it was.
WEFT_API weft_status weft_compile(const char *json, const weft_options *options, weft_kernel **kernel,
                                  weft_error *error);
WEFT_API weft_status weft_compile_request(weft_request *request, const weft_options *options,
                                          weft_kernel **kernel, weft_error *error);

// Has the daemon compile a request in the background, so that a later weft_compile() is a hit. It returns
// once the daemon has the request. A target id needs no GPU here. Any thread.
WEFT_API weft_status weft_prefetch(const char *json, const weft_options *options, weft_error *error);

// Makes the kernel launchable on one more GPU of the same runtime, which may be of another model. This is
// where code is fetched and loaded, so that a launch never has to. It does nothing if the kernel is there
// already. Any thread, also while others launch the kernel.
WEFT_API weft_status weft_kernel_load(weft_kernel *kernel, int device, weft_error *error);

// Unloads the kernel from every device. Its launches must have finished, graphs that captured it must not be
// run again, and no other call on it may be running. It does not wait for a tier's compile. NULL is ignored.
WEFT_API void weft_kernel_free(weft_kernel *kernel);

// Both results belong to the kernel and last as long as it does. Any thread.
WEFT_API const weft_layout *weft_kernel_layout(const weft_kernel *kernel);
WEFT_API const weft_kernel_info *weft_kernel_about(const weft_kernel *kernel);

enum { WEFT_ALLOW_OVERLAP = 1 << 0 }; // a written buffer may overlap another that is read

// Checks the values and the buffers (null, alignment, size, overlap), and queues the kernel on `stream`: a
// hipStream_t, cudaStream_t or CUstream of the calling thread's current device, or NULL for the default
// stream. A CUDA thread with no current context launches on the kernel's first device. If a check fails,
// nothing runs. On "host", `stream` is ignored and the work is done on return.
//
// A launch makes no socket call, allocation, module load or synchronisation, so it may be captured in a
// graph, which freezes the pointers and values. The two arrays may be reused at once; the memory that they
// point to must last until the stream has run the kernel. Any number of threads may launch one kernel.
WEFT_API weft_status weft_launch(const weft_kernel *kernel, const weft_buffer *buffers, size_t buffer_count,
                                 const weft_value *values, size_t value_count, void *stream, uint32_t flags,
                                 weft_error *error);

// The same on a given device, whichever is current; that is left as it was.
WEFT_API weft_status weft_launch_on(const weft_kernel *kernel, int device, const weft_buffer *buffers,
                                    size_t buffer_count, const weft_value *values, size_t value_count,
                                    void *stream, uint32_t flags, weft_error *error);

// ---- Permutations: B = alpha * permute(A) + beta * B, with no request to write ----
//
//     weft_tensor a = {"f32", 3, extents, NULL, NULL}, b = {NULL, 0, NULL, NULL, (int32_t[]){2, 0, 1}};
//     weft_compile_permute(&a, &b, WEFT_COLUMN_MAJOR, NULL, &kernel, &error);
//     weft_permute(kernel, 1, A, 0, B, stream, &error);

// Each array has an entry for each mode. B has all of A's modes, and repeats A along any others.
typedef struct weft_tensor {
    const char *dtype;      // as in a request. For B, NULL means A's
    int rank;               // for B, 0 means A's
    const int64_t *extents; // for B, NULL means those that its modes have in A
    const int64_t *strides; // in elements, and not negative. NULL means packed, in the flags' order
    const int32_t *modes;   // distinct labels, such as 'n', 'c', 'h', 'w'. NULL means 0, 1, 2 and so on
} weft_tensor;

enum {
    WEFT_ROW_MAJOR = 1 << 8,    // a packed tensor's last mode is its fastest
    WEFT_COLUMN_MAJOR = 1 << 9, // its first is, as in hipTensor, cuTENSOR, cuTT and Fortran
    WEFT_WITH_ALPHA = 1 << 10,  // alpha may be other than 1. Types must be real or complex
    WEFT_WITH_BETA = 1 << 11,   // so may it, and beta other than 0
    WEFT_CONJUGATE = 1 << 12,   // A is conjugated, if it is complex
    WEFT_IN_PLACE = 1 << 13,    // A and B are one tensor, of which two modes of equal extent are exchanged
    WEFT_INTERLEAVED = 1 << 14 // their spans may overlap, as two blocks of a matrix do. They share no element
};

// As weft_compile(). The kernel's buffers are "A" and "B". The rank is at most 32 with a beta, and where
// a complex B is more than a copy.
WEFT_API weft_status weft_compile_permute(const weft_tensor *a, const weft_tensor *b, uint32_t flags,
                                          const weft_options *options, weft_kernel **kernel,
                                          weft_error *error);

// As weft_launch(), for such a kernel. With a beta of 0, B is not read.
WEFT_API weft_status weft_permute(const weft_kernel *kernel, double alpha, const void *a, double beta,
                                  void *b, void *stream, weft_error *error);
// The same with complex factors: the real part, and then the imaginary one.
WEFT_API weft_status weft_permute_complex(const weft_kernel *kernel, const double alpha[2], const void *a,
                                          const double beta[2], void *b, void *stream, weft_error *error);

// ---- Tiers ----
//
// A tier is more code for a kernel, planned for particular values and for pointers that are misaligned in a
// particular way. A launch that a tier fits takes it. A kernel holds at most 32 on each device, until it is
// freed. With WEFT_TIERS, launches count themselves and one thread of the library makes tiers for the hot
// ones; they still never wait. WEFT_TIERS=0 in the environment turns that flag off.

// Makes the tier for a launch with these arguments, on each device that the kernel is loaded on, and blocks
// until it is there. Only the pointers' low bits are looked at; give no buffers for aligned ones. Any thread,
// also while others launch the kernel.
WEFT_API weft_status weft_kernel_specialize(weft_kernel *kernel, const weft_buffer *buffers,
                                            size_t buffer_count, const weft_value *values, size_t value_count,
                                            weft_error *error);

// How many tiers the kernel has, over all devices. Any thread.
WEFT_API int weft_kernel_tier_count(const weft_kernel *kernel);

// Returns once the background has made the tiers that it was asked for, or has failed to: for use between a
// warm-up and capturing a graph or measuring. Any thread.
WEFT_API void weft_wait_for_tiers(void);

// ---- Text about a request ----

typedef enum weft_text_kind {
    WEFT_TEXT_SOURCE = 0,        // the kernel's HIP source
    WEFT_TEXT_EXPLANATION = 1,   // shapes, index expressions, the schedule and its reasons
    WEFT_TEXT_INDEX_FUNCTION = 2 // each view's offset and validity as a device function
} weft_text_kind;

// Asks the daemon; nothing is compiled, and a target id needs no GPU. The caller releases *text with
// weft_text_free(). Any thread.
WEFT_API weft_status weft_text(const char *json, weft_text_kind kind, const weft_options *options,
                               char **text, weft_error *error);
WEFT_API void weft_text_free(char *text);

#ifdef __cplusplus
}
#endif

#endif
