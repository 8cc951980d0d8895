#include "tests/daemon/kit.h"

#include <linux/capability.h>
#include <sys/prctl.h>

enum { WINDOW = 64, PIECE = 100000 };

Rig rig_start(const char *name, const char *const *flags) {
    if (!getenv("STAND_IN_FOLDER"))
        stand_in_use();
    Rig rig = {.service = service_new(name)};
    rig_resume(&rig, flags);
    return rig;
}

void rig_resume(Rig *rig, const char *const *flags) {
    service_start(&rig->service, flags);
    rig->peer = peer_connect(&rig->service);
}

void rig_resume_under(Rig *rig, const char *command) {
    Service *service = &rig->service;
    service->pid = child_start(FLAGS("sh", "-c", text_of("%s; exec \"$0\" \"$@\"", command), service->program,
                                     "--socket", service->socket, "--cache-dir", service->cache),
                               service->log);
    WAIT_UNTIL(service_answers(service));
    rig->peer = peer_connect(service);
}

void rig_stop(Rig *rig) {
    peer_close(&rig->peer);
    service_stop(&rig->service);
}

void rig_kill(Rig *rig) {
    service_kill(&rig->service);
    peer_close(&rig->peer);
}

int64_t rig_stat(const Rig *rig, const char *name) {
    return service_stat(&rig->service, name);
}

int rig_logged(const Rig *rig, const char *part) {
    return file_count_lines(rig->service.log, part);
}

void lose_compiler(void) {
    stand_in_use();
    setenv("WEFT_NVRTC", scratch_path("no-such-library.so"), 1);
}

uint64_t kernel_print(const Peer *peer) {
    char *launch = json_dumps(json_object_get(peer->reply.json, "launch"), JSON_SORT_KEYS);
    REQUIRE(launch && peer->reply.data_size);
    Key code = key_of_bytes(peer->reply.data, peer->reply.data_size),
        text = key_of_bytes(launch, strlen(launch));
    free(launch);
    return bytes_read_number(code.bytes, 8) ^ bytes_read_number(text.bytes, 8);
}

bool compile_n(Peer *peer, int n) {
    peer_ok(peer, COMPILE_N, n, n);
    return peer_number(peer, "cached");
}

bool has_kernel(Rig *rig, int n) {
    peer_call(&rig->peer, "{'method':'compile','cache_only':true," KERNEL_N "}", n);
    return !rig->peer.error.code;
}

int compile_range(Peer *peer, int first, int last, uint64_t *prints) {
    int cached = 0;
    for (int sent = first, received = first; received <= last; received++) {
        for (; sent <= last && sent < received + WINDOW; sent++)
            peer_send(peer, COMPILE_N, sent, sent);
        peer_receive(peer);
        if (peer->error.code)
            give_up("%s", peer->error.message);
        int64_t n = peer_number(peer, "id");
        REQUIRE(!prints || !prints[n] || prints[n] == kernel_print(peer));
        if (prints)
            prints[n] = kernel_print(peer);
        cached += (int)peer_number(peer, "cached");
    }
    return cached;
}

void read_bundle(Peer *peer, const char *path) {
    Bytes bundle = {0};
    do {
        peer_ok(peer, "{'method':'export_read'}");
        bytes_append(&bundle, peer->reply.data, peer->reply.data_size);
    } while (!peer_number(peer, "done"));
    file_write(path, bundle.data, bundle.size);
    bytes_free(&bundle);
}

void export_all(Peer *peer, const char *path) {
    peer_ok(peer, "{'method':'export_begin'}");
    read_bundle(peer, path);
}

void import_bytes(Peer *peer, const char *bytes, size_t size) {
    for (size_t done = 0; done < size; done += PIECE) {
        size_t piece = size - done < PIECE ? size - done : PIECE;
        peer_send(peer, "{'method':'import_write','data_size':%zu}", piece);
        peer_send_bytes(peer, bytes + done, piece);
        peer_receive(peer);
        if (peer->error.code)
            return;
    }
    peer_call(peer, "{'method':'import_commit'}");
}

void import_file(Peer *peer, const char *path) {
    size_t size;
    const char *bytes = file_read(path, &size);
    import_bytes(peer, bytes, size);
}

void shell(const char *command) {
    const char *log = scratch_path("shell.log");
    if (child_wait(child_start(FLAGS("sh", "-c", command), log)) != 0)
        give_up("%s: %s", command, file_read(log, NULL));
}

uint64_t draw(uint64_t *state, uint64_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 24) % bound;
}

void obey_permissions(void) {
    if (geteuid() == 0 && prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) != 0)
        SKIP("root cannot give up its right to write anywhere");
}
