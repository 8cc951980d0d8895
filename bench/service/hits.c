// The time of a hit. The client does the least that it can, the same for the daemon as for the bare server:
// it writes a line, and reads as many bytes as the reply is known to have. Rivals take turns in short blocks.
#include "bench/service/bench.h"
#include "cache/cache.h"
#include "protocol/request/parse.h"
#include "protocol/request/request.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BLOCK = 200, BLOCKS = 250, FEW = 100, MANY = 100000, FIRST_N = 100000, LARGEST_REPLY = 1 << 18 };

// N has six digits from FIRST_N on, so every call has the same length.
typedef struct {
    int fd;
    size_t reply_size;
    const char *target;
} Line;

static char reply[LARGEST_REPLY];

static size_t write_call(const Line *line, int n, char *call, size_t size) {
    return (size_t)snprintf(call, size, COMPILE_TRANSPOSE_N "\n", line->target, FIRST_N + n);
}

static double exchange(const Line *line, int n) {
    char call[512];
    size_t size = write_call(line, n, call, sizeof call), filled = 0;
    double start = now_us();
    REQUIRE(write(line->fd, call, size) == (ssize_t)size);
    while (filled < line->reply_size) {
        ssize_t got = read(line->fd, reply + filled, sizeof reply - filled);
        REQUIRE(got > 0);
        filled += (size_t)got;
    }
    double time = now_us() - start;
    REQUIRE(filled == line->reply_size && memmem(reply, 200, "\"cached\":true", 13));
    return time;
}

// Leaves a hit's reply in `reply`.
static Line open_line(const Service *service, const char *target) {
    Peer peer = peer_connect(service);
    peer_ok(&peer, COMPILE_TRANSPOSE_N, target, FIRST_N);
    Line line = {.fd = dup(peer.fd), .target = target};
    size_t code_size = peer.reply.data_size;
    peer_send(&peer, COMPILE_TRANSPOSE_N, target, FIRST_N);
    peer_close(&peer);
    REQUIRE(fcntl(line.fd, F_SETFL, 0) == 0);
    while (recv(line.fd, reply + line.reply_size, 1, 0) == 1 && reply[line.reply_size++] != '\n') {
    }
    REQUIRE(recv(line.fd, reply + line.reply_size, code_size, MSG_WAITALL) == (ssize_t)code_size);
    line.reply_size += code_size;
    return line;
}

// Another process that blocks in read(), and answers with the bytes now in `reply`.
static Line open_bare_line(Line like) {
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    if (fork() == 0) {
        char call[512];
        close(ends[0]);
        while (read(ends[1], call, sizeof call) > 0 && write(ends[1], reply, like.reply_size) > 0) {
        }
        _exit(0);
    }
    close(ends[1]);
    like.fd = ends[0];
    return like;
}

static void time_block(const Line *line, int among, Samples *samples) {
    static unsigned seed = 1;
    for (int i = 0; i < BLOCK; i++)
        samples_add(samples, exchange(line, rand_r(&seed) % among));
}

static double report(const char *what, Samples *samples) {
    double median = samples_median(samples);
    printf("  %-44s median %7.1f us, 99th percentile %7.1f us\n", what, median,
           samples_quantile(samples, 0.99));
    bytes_free(&samples->values);
    return median;
}

void bench_hit(const char *target) {
    Service service = service_new("hit");
    service_start(&service, NO_FLAGS);
    Line line = open_line(&service, target), bare = open_bare_line(line);
    Samples hits = {0}, exchanges = {0};
    for (int block = 0; block < BLOCKS; block++) {
        time_block(&line, 1, &hits);
        time_block(&bare, 1, &exchanges);
    }
    double hit = report(text_of("hit (%zu bytes)", line.reply_size), &hits);
    printf("  ratio of medians %.2f\n", hit / report("bare exchange", &exchanges));
    close(bare.fd);
    close(line.fd);
    service_stop(&service);
}

static void refuse_notice(const char *format, ...) {
    give_up("%s", format);
}

static void put_variant(Cache *cache, const Entry *model, int n) {
    char text[256], code_name[KEY_TEXT_SIZE];
    Arena arena = {0};
    Error error;
    Record record = model->record;
    snprintf(text, sizeof text, TRANSPOSE_N, FIRST_N + n);
    json_t *json = json_loads(text, 0, NULL);
    REQUIRE(request_canonical(&arena, json, &record.request, &error));
    Entry entry = {0};
    bytes_append(&entry.code, model->code.data, model->code.size);
    memcpy(entry.code.data, &n, sizeof n);
    Key code_key = key_of_bytes(entry.code.data, entry.code.size), request = request_key(record.request);
    key_to_text(&code_key, code_name);
    record.code = code_name;
    record_encode(&record, &entry.encoded);
    entry.key = record_key(&request, &record);
    REQUIRE(entry_decode(&entry));
    cache_put(cache, &entry, ORIGIN_COMPILED);
    entry_free(&entry);
    json_decref(json);
    arena_free(&arena);
}

// So many real compiles would take hours. One is real, and the rest are copies under other requests' keys,
// each with its code made distinct.
static Line start_with_entries(Service *service, const char *target, int count) {
    service_start(service, NO_FLAGS);
    close(open_line(service, target).fd);
    service_stop(service);
    Error error;
    Entry model;
    CacheCursor cursor = {.table = TABLE_RECORD};
    Cache *cache = cache_open(&(CacheOptions){service->cache, NULL, (size_t)8 << 30, refuse_notice}, &error);
    REQUIRE(cache && cache_next(cache, &cursor) && cache_get_record(cache, &cursor.key, &model) &&
            cache_get_code(cache, &model));
    for (int n = 1; n < count; n++)
        put_variant(cache, &model, n);
    entry_free(&model);
    cache_close(cache);
    service_start(service, FLAGS("--cache-size", "8G"));
    REQUIRE(service_stat(service, "entries") == count);
    return open_line(service, target);
}

void bench_entries(const char *target) {
    Service small = service_new("few"), large = service_new("many");
    Line few = start_with_entries(&small, target, FEW), many = start_with_entries(&large, target, MANY);
    Samples first = {0}, among_few = {0}, among_many = {0}, all_over = {0};
    for (int n = 0; n < MANY; n++)
        samples_add(&first, exchange(&many, n));
    for (int block = 0; block < BLOCKS; block++) {
        time_block(&few, FEW, &among_few);
        time_block(&many, FEW, &among_many);
        time_block(&many, MANY, &all_over);
    }
    double base = report("100 entries", &among_few);
    double same = report("100,000 entries, asking for the same 100", &among_many);
    double any = report("100,000 entries, asking for any", &all_over);
    report("100,000 entries, each one's first hit", &first);
    printf("  ratios of medians %.2f and %.2f; the daemon's own memory is %.1f MiB\n", same / base,
           any / base, (double)process_memory(large.pid, "RssAnon") / 0x1p20);
    close(few.fd);
    close(many.fd);
    service_stop(&small);
    service_stop(&large);
}

void bench_busy(const char *target) {
    enum { QUEUED = 2000, SECONDS = 10 };
    Service service = service_new("busy");
    service_start(&service, NO_FLAGS);
    Line line = open_line(&service, target);
    Peer peer = peer_connect(&service);
    Samples compiles = {0}, hits = {0};
    for (int n = 1; n <= 21; n++) {
        double start = now_us();
        peer_ok(&peer, COMPILE_TRANSPOSE_N, target, 1000 + n);
        samples_add(&compiles, now_us() - start);
    }
    for (int n = 0; n < QUEUED; n++)
        peer_ok(&peer, "{'method':'prefetch','target':'%s','request':" TRANSPOSE_N "}", target, 2000 + n);
    // With pauses, as clients call: each hit must win a core back from a compiler.
    for (double end = now_us() + SECONDS * 1e6; now_us() < end; usleep(1000))
        samples_add(&hits, exchange(&line, 0));
    peer_ok(&peer, "{'method':'hello'}");
    REQUIRE(service_stat(&service, "queue_depth") > 0);
    double slowest = samples_quantile(&hits, 0.99), compile = report("compile, on an idle daemon", &compiles);
    report(text_of("hit, with all %d workers busy", (int)peer_number(&peer, "workers")), &hits);
    printf("  the hits' 99th percentile is %.3f of a compile\n", slowest / compile);
    close(line.fd);
    peer_close(&peer);
    service_stop(&service);
}
