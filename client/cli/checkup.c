#include "client/cli/checkup.h"

#include "client/runtime/driver.h"
#include "protocol/wire/release.h"
#include "protocol/wire/toolchain.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#define REMEDY "Run `weft stop`, or set WEFT_SOCKET to have a daemon of your own"

static void print_line(const char *subject, const char *prefix, const char *format, va_list arguments) {
    char text[2 * sizeof(Error)];
    vsnprintf(text, sizeof text, format, arguments);
    printf("%-18s %s", subject, prefix);
    report_text(stdout, text, 0);
    putchar('\n');
}

void checkup_say(const char *subject, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(subject, "", format, arguments);
    va_end(arguments);
}

void checkup_fail(Checkup *checkup, const char *subject, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(subject, "FAILED: ", format, arguments);
    va_end(arguments);
    checkup->failures++;
}

static void say_variable(const char *name) {
    if (getenv(name))
        checkup_say("environment", "%s=%s", name, getenv(name));
}

void checkup_machine(void) {
    static const char *const OTHERS[] = {
        "WEFT_AUTOSTART",      "HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK",
        "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",     "CUDA_VISIBLE_DEVICES"};
    checkup_say("weft", RELEASE_PREFIX "%s", JIT_GENERATOR);
    struct utsname system;
    if (uname(&system) == 0)
        checkup_say("system", "%s %s %s", system.sysname, system.release, system.machine);
    for (const Setting *setting = TOOLCHAIN_SETTINGS; setting->name; setting++)
        if (strcmp(setting->name, "PATH") != 0)
            say_variable(setting->name);
    for (size_t i = 0; i < sizeof OTHERS / sizeof *OTHERS; i++)
        say_variable(OTHERS[i]);
}

static bool is_same_place(const char *first, const char *second) {
    struct stat a, b;
    return strcmp(first, second) == 0 ||
           (stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_ino == b.st_ino && a.st_dev == b.st_dev);
}

// A daemon keeps the options that it started with. The remote's address is not repeated: it may hold a
// password.
static void compare_options(Checkup *checkup, const json_t *hello) {
    static const struct {
        const char *variable, *field;
    } OPTIONS[] = {{"WEFT_CACHE_DIR", "cache_dir"}, {"WEFT_BASE", "base"}, {"WEFT_REMOTE", "remote"}};
    char usual[PATH_MAX];
    if (json_is_true(json_object_get(hello, "autostarted")) && !getenv("WEFT_CACHE_DIR") &&
        paths_cache(usual, &(Error){0}) && !is_same_place(usual, text_in(hello, "cache_dir")))
        checkup_fail(checkup, "daemon",
                     "this client's cache is %s, but another client started the daemon with %s. " REMEDY,
                     usual, text_in(hello, "cache_dir"));
    for (size_t i = 0; i < sizeof OPTIONS / sizeof *OPTIONS; i++) {
        const char *wanted = getenv(OPTIONS[i].variable), *actual = text_in(hello, OPTIONS[i].field);
        if (wanted && *wanted && json_object_get(hello, OPTIONS[i].field) && !is_same_place(wanted, actual))
            checkup_fail(checkup, "daemon", "%s is set here, but the daemon was started with %s. " REMEDY,
                         OPTIONS[i].variable, *actual ? actual : "none");
    }
}

void checkup_cache(Checkup *checkup) {
    Error error;
    WireMessage reply;
    if (!service_call(checkup->options, &(Query){.method = "stats"}, &reply, &error)) {
        checkup_fail(checkup, "cache", "%s", error.message);
        return;
    }
    const json_t *stats = json_object_get(reply.json, "stats");
    const char *note = text_in(stats, "cache_note"), *size = getenv("WEFT_CACHE_SIZE");
    checkup_say("cache", "%lld entries, %lld bytes, in %s", number_in(stats, "entries"),
                number_in(stats, "bytes"), text_in(stats, "cache_dir"));
    if (json_is_false(json_object_get(stats, "cache_writable")))
        checkup_fail(checkup, "cache", "%s. Mend that, or set WEFT_CACHE_DIR and run `weft stop`",
                     *note ? note : "there is no folder, so kernels are kept in memory");
    else if (*note)
        checkup_say("cache", "%s", note);
    double bytes;
    if (size && *size &&
        (!flag_amount(size, AMOUNT_BYTES, 0, 0x1p62, &bytes) ||
         (long long)bytes != number_in(stats, "cache_size")))
        checkup_fail(checkup, "cache",
                     "WEFT_CACHE_SIZE is %s here, but the daemon's is %lld bytes. Run `weft stop`", size,
                     number_in(stats, "cache_size"));
    if (json_is_false(json_object_get(stats, "remote_connected")) && number_in(stats, "remote_errors"))
        checkup_fail(checkup, "remote",
                     "it is not connected, so this node compiles for itself. The daemon's log says why");
    wire_message_free(&reply);
}

bool checkup_daemon(Checkup *checkup) {
    Error error;
    Channel channel;
    WireMessage reply;
    bool connected = service_connect(checkup->options, &channel, &error);
    bool answered = connected && service_exchange(&channel, &(Query){.method = "hello"}, &reply, &error);
    if (connected)
        channel_close(&channel);
    checkup_say("socket", "%s%s", channel.path,
                channel.is_beside ? ", since another release has the usual one" : "");
    if (!answered) {
        checkup_fail(checkup, "daemon", "%s", error.message);
        return false;
    }
    const json_t *hello = reply.json;
    checkup_say("daemon", "%s+%s, pid %lld, %lld workers, protocol %lld", text_in(hello, "release"),
                text_in(hello, "generator"), number_in(hello, "pid"), number_in(hello, "workers"),
                number_in(hello, "protocol"));
    if (channel.takes_any_release)
        checkup_fail(checkup, "daemon", "it is of another release, so its kernels are not this one's%s. %s",
                     channel.omits_toolchain ? ", nor its compilers this client's" : "",
                     channel.is_beside
                         ? "Install this release's weftd with the library, or first on PATH"
                         : "Restart it from this release, or let this client start its own (WEFT_AUTOSTART)");
    compare_options(checkup, hello);
    wire_message_free(&reply);
    checkup->knows_compilers = !channel.omits_toolchain;
    return true;
}

// Returns how many there are, and leaves in `error` why there are no more.
static int list_gpus(Checkup *checkup, const Runtime *runtime, Error *error) {
    Device device;
    int count = 0;
    for (; runtime_find_device(runtime->name, count, &device, error); count++) {
        char subject[32];
        snprintf(subject, sizeof subject, "%s device %d", runtime->name, count);
        checkup_say(subject, "%s, runtime %d.%d, %s", device.target.id, device.version / 1000,
                    device.version % 1000, device.model);
        if (count == 0)
            checkup->gpus[device.target.vendor] = device;
    }
    return count;
}

// A GPU that no runtime reaches is no trouble beside one that works: it may only drive the screen.
void checkup_gpus(Checkup *checkup) {
    Error amd, nvidia;
    DriverGpu gpu;
    int amd_count = list_gpus(checkup, &HIP_RUNTIME, &amd),
        nvidia_count = list_gpus(checkup, &CUDA_RUNTIME, &nvidia);
    const char *target = checkup->options->target;
    bool lacks_gpu = amd_count + nvidia_count == 0 && !(target && strcmp(target, "host") == 0);
    if (amd.code != ERROR_NO_DEVICE)
        checkup_fail(checkup, "hip device", "%s", amd.message);
    else if (lacks_gpu && driver_amd_gpu(&gpu))
        checkup_fail(checkup, "hip device", "there is a %s that cannot be used: %s%s", gpu.processor,
                     amd.message, HIP_RUNTIME.is_loaded() ? "" : ". Install ROCm, or set ROCM_PATH");
    else if (amd_count == 0)
        checkup_say("hip device", "none: %s", amd.message);
    if (nvidia.code != ERROR_NO_DEVICE)
        checkup_fail(checkup, "cuda device", "%s", nvidia.message);
    else if (lacks_gpu && driver_has_nvidia_gpu())
        checkup_fail(
            checkup, "cuda device", "there is an NVIDIA GPU that cannot be used: %s. %s", nvidia.message,
            CUDA_RUNTIME.is_loaded() ? "Check CUDA_VISIBLE_DEVICES, and that libcuda.so.1 is not a stub"
                                     : "Install the driver's libraries, or give them to the container");
    else if (nvidia_count == 0)
        checkup_say("cuda device", "none: %s", nvidia.message);
}

// It is compiled afresh, by a new worker, so that neither the cache nor a loaded library hides a fault.
static bool compile_sample(const Checkup *checkup, const Device *device, Error *error) {
    static const char SAMPLE[] =
        "{\"name\": \"doctor\", \"dst\": {\"dtype\": \"f8e4m3\"}, \"src\": {\"dtype\": \"bf16\","
        " \"shape\": [256, 128], \"chain\": [{\"op\": \"permute\", \"order\": [1, 0]}]}}";
    WireMessage reply;
    json_t *fields =
        json_pack("{ss si sb}", "target", device->target.id, "runtime", device->version, "recompile", true);
    bool ok = service_ask_compiler(checkup->options, device, "compile", fields, SAMPLE, &reply, error);
    wire_message_free(&reply);
    return ok;
}

static void check_compiler(Checkup *checkup, Vendor vendor) {
    char subject[32];
    Error error;
    WireMessage reply;
    Device device = checkup->gpus[vendor];
    snprintf(subject, sizeof subject, "compiler, %s", VENDOR_NAMES[vendor]);
    if (!device.runtime)
        target_parse(TOOLCHAIN_SAMPLE_TARGETS[vendor], &device.target, &error);
    if (!service_ask_compiler(checkup->options, &device, "compilers",
                              json_pack("{ss}", "target", device.target.id), NULL, &reply, &error)) {
        checkup_fail(checkup, subject, "%s", error.message);
        return;
    }
    const json_t *compiler = json_array_get(json_object_get(reply.json, "compilers"), 0);
    const char *name = text_in(compiler, "name");
    const char *whose = json_is_true(json_object_get(compiler, "daemons_choice"))
                            ? ", chosen by the daemon's environment"
                            : "";
    bool is_present = wire_reply_ok(compiler, &error);
    if (!is_present && !device.runtime && strstr(error.message, TOOLCHAIN_ABSENT))
        checkup_say(subject, "none: %s", error.message);
    else if (!is_present)
        checkup_fail(checkup, subject, "%s%s", error.message, whose);
    else if (compile_sample(checkup, &device, &error))
        checkup_say(subject, "%s%s, compiles for %s", name, whose, device.target.id);
    else
        checkup_fail(checkup, subject, "%s%s: %s", name, whose, error.message);
    wire_message_free(&reply);
}

void checkup_compilers(Checkup *checkup) {
    for (int vendor = 0; checkup->knows_compilers && vendor < VENDOR_COUNT; vendor++)
        check_compiler(checkup, (Vendor)vendor);
}
