#include "tests/client/fixture.h"

#include "protocol/wire/paths.h"
#include "tests/support/service.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static Service service;

void fixture_setup(void) {
    service = service_new("weft");
    service_export(&service);
    cr_assert_eq(chdir(scratch_path("weft")), 0);
    setenv("STAND_IN_LOG", scratch_path("weft/calls"), 1);
    unsetenv("WEFT_AUTOSTART");
}

void fixture_teardown(void) {
    service_export(&service);
    fixture_shell("weft stop");
}

void fixture_assert_error(weft_status got, const weft_error *error, weft_status status, const char *path,
                          const char *words) {
    cr_assert_neq(got, WEFT_OK, "expected an error with `%s`", words);
    cr_assert(got == status && error->status == status && strcmp(error->path, path) == 0 &&
                  strstr(error->message, words),
              "expected %s at `%s` with `%s`, but got %s at `%s`: %s", weft_status_name(status), path, words,
              weft_status_name(got), error->path, error->message);
}

bool fixture_transposes(const weft_kernel *kernel, int device, int rows, void *stream) {
    enum { COLUMNS = 40, ROOM = 100 * COLUMNS };
    int32_t src[ROOM], dst[ROOM];
    for (int i = 0; i < ROOM; i++) {
        src[i] = i;
        dst[i] = -1;
    }
    const weft_buffer buffers[] = {{src, sizeof src}, {dst, sizeof dst}};
    bool is_right =
        weft_launch_on(kernel, device, buffers, 2, &(weft_value){rows}, 1, stream, 0, NULL) == WEFT_OK;
    for (int i = 0; i < ROOM; i++)
        is_right = is_right && dst[i] == (i < rows * COLUMNS ? i % rows * COLUMNS + i / rows : -1);
    return is_right;
}

weft_options fixture_on_host(void) {
    weft_options options = WEFT_OPTIONS_INIT;
    options.target = "host";
    return options;
}

weft_kernel *fixture_compile(const char *json) {
    weft_options options = fixture_on_host();
    weft_kernel *kernel;
    weft_error error;
    ASSERT_OK(weft_compile(json, &options, &kernel, &error), error);
    return kernel;
}

int64_t fixture_count(const char *counter) {
    return service_stat(&service, counter);
}

pid_t fixture_daemon(void) {
    int fd = -1;
    pid_t pid = 0;
    Error error;
    cr_assert(paths_connect(service.socket, WIRE_NEVER, &fd, &error) && paths_check_peer(fd, &pid, &error));
    close(fd);
    return pid;
}

const Shell *fixture_shell(const char *command) {
    static Shell shell;
    int status =
        system(text_of("PATH='" BUILD_DIR "/bin':$PATH; { %s\n} >shell.out 2>shell.err </dev/null", command));
    shell = (Shell){WIFEXITED(status) ? WEXITSTATUS(status) : -1, file_read("shell.out", NULL),
                    file_read("shell.err", NULL)};
    return &shell;
}

const Shell *fixture_expect(const char *command, int status, const char *words) {
    const Shell *shell = fixture_shell(command);
    cr_assert(shell->status == status && strstr(status ? shell->err : shell->out, words),
              "`%s` should exit %d with `%s`, but exited %d:\n%.2000s\n%.2000s", command, status, words,
              shell->status, shell->out, shell->err);
    return shell;
}

void fixture_write(const char *path, const char *text) {
    file_write(path, text, strlen(text));
}

const char *fixture_use_stand_in(const char *name, const char *target) {
    const char *root = text_of(BUILD_DIR "/tests/stand_in/%s", name);
    glob_t found;
    if (glob(text_of("%s/lib/lib*", root), 0, NULL, &found) != 0)
        SKIP("its stand-in is built only where the runtime's headers are installed");
    const char *library = text_of("%s", found.gl_pathv[0]);
    globfree(&found);
    fixture_write("probe.json", JSON({"dst" : {"dtype" : "u8", "shape" : [1]}, "value" : 0}));
    if (fixture_shell(text_of("weft compile probe.json --target %s", target))->status != 0)
        SKIP("there is no compiler for the stand-in's GPU");
    fixture_expect("weft cache prune --max-size 0", 0, " removed");
    setenv("ROCM_PATH", root, 1);
    setenv("LD_LIBRARY_PATH", text_of("%s/lib", root), 1);
    return library;
}
