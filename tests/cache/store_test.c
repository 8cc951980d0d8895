// The store against a model of least-recently-used order, with entries of very different sizes.
#include "cache/audit.h"
#include "cache/trap.h"
#include "tests/support/support.h"

#include <criterion/criterion.h>
#include <lmdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { LIMIT = 2 << 20, NAMES = 600, STEPS = 4000 };

static void refuse_notice(const char *format, ...) {
    cr_assert_fail("%s", format);
}

// Every third entry shares its code with the one before.
static Entry entry_number(int n) {
    int code_number = n % 3 == 2 ? n - 1 : n;
    size_t size = code_number % 50 == 0 ? 200000 : 100 + (size_t)code_number * 7919 % 20000;
    Entry entry = {0};
    memcpy(memset(bytes_extend(&entry.code, size), 7, size), &code_number, sizeof code_number);
    char code[KEY_TEXT_SIZE], request[16];
    Key code_key = key_of_bytes(entry.code.data, size);
    key_to_text(&code_key, code);
    snprintf(request, sizeof request, "%d", n);
    record_encode(&(Record){request, "host", "g", "", "", "c", "0", "", "0", "{}", code}, &entry.encoded);
    REQUIRE(entry_decode(&entry));
    Key half = request_key(request);
    entry.key = record_key(&half, &entry.record);
    return entry;
}

Test(store, it_evicts_in_order_of_use_and_never_runs_out_of_room) {
    static Entry entries[NAMES];
    static int last_use[NAMES]; // 0 if it is not stored
    Error error;
    CacheStore *store = store_new(&(DbOptions){scratch_path(""), LIMIT, false, refuse_notice});
    cr_assert_not_null(store);
    for (int n = 0; n < NAMES; n++)
        entries[n] = entry_number(n);
    unsigned seed = 1;
    for (int step = 1; step <= STEPS; step++) {
        int n = rand_r(&seed) % (step % 2 ? NAMES : NAMES / 10);
        if (last_use[n])
            store_touch(store, &entries[n].key);
        else
            cr_assert(store_put(store, &entries[n], ORIGIN_COMPILED, &error), "%s", error.message);
        last_use[n] = step;
        int newest_gone = 0, oldest_kept = step;
        for (int i = 0; i < NAMES; i++) {
            bool kept = last_use[i] && store_use(store, &entries[i].key, &(EntryUse){0});
            newest_gone = !kept && last_use[i] > newest_gone ? last_use[i] : newest_gone;
            oldest_kept = kept && last_use[i] < oldest_kept ? last_use[i] : oldest_kept;
            last_use[i] *= kept;
        }
        cr_assert_lt(newest_gone, oldest_kept, "at step %d", step);
    }
    struct stat file;
    StoreStats stats = {0};
    AuditCounts counts = {0};
    store_add_stats(store, &stats);
    audit_verify(store, &counts);
    cr_assert(stat(scratch_path("data.mdb"), &file) == 0 && file.st_size <= LIMIT);
    cr_assert(stats.evictions > 1000 && counts.checked == stats.entries && counts.damaged == 0);
    store_close(store);
}

typedef struct {
    CacheStore *writer;
    int commits, runs, next;
    size_t seen;
} Race;

static void commit_some(Race *race) {
    Error error;
    for (int i = 0; i < race->commits; i++) {
        Entry entry = entry_number(++race->next);
        cr_assert(store_put(race->writer, &entry, ORIGIN_COMPILED, &error), "%s", error.message);
        entry_free(&entry);
    }
}

// The first time, another writer commits in the middle of it.
static void read_slowly(Txn *txn, void *context) {
    Race *race = context;
    if (race->runs++ == 0)
        commit_some(race);
    race->seen = txn_count(txn, TABLE_RECORD);
}

Test(store, a_read_is_repeated_once_its_pages_may_have_been_reused) {
    DbOptions options = {scratch_path(""), LIMIT, false, refuse_notice};
    Race race = {.writer = store_new(&options)};
    Db *reader = db_new(&options);
    Error error;
    trap_install(NULL, false);
    cr_assert(store_prepare(race.writer, &error));
    db_refresh(reader);
    for (race.commits = 0; race.commits < 8; race.commits++) {
        int before = race.next;
        race.runs = 0;
        cr_assert(db_read(reader, read_slowly, &race) && !db_is_suspect(reader));
        cr_assert_eq(race.runs, race.commits < 2 ? 1 : 2);
        cr_assert_eq(race.seen, (size_t)(race.commits < 2 ? before : race.next));
    }
    db_free(reader);
    store_close(race.writer);
}

// The linker sends the store's calls of two functions through these.
static Race *after_each_get, *before_next_table;

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
__typeof__(mdb_get) __real_mdb_get, __wrap_mdb_get;
__typeof__(mdb_dbi_open) __real_mdb_dbi_open, __wrap_mdb_dbi_open;

int __wrap_mdb_get(MDB_txn *txn, MDB_dbi dbi, MDB_val *key, MDB_val *data) {
    int status = __real_mdb_get(txn, dbi, key, data);
    Race *race = after_each_get;
    after_each_get = NULL;
    if (race)
        commit_some(race);
    after_each_get = race;
    return status;
}

int __wrap_mdb_dbi_open(MDB_txn *txn, const char *name, unsigned flags, MDB_dbi *dbi) {
    Race *race = before_next_table;
    before_next_table = NULL;
    if (race)
        commit_some(race);
    return __real_mdb_dbi_open(txn, name, flags, dbi);
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

// As when another daemon prunes: two of its commits take less time than copying a large code object.
Test(store, a_large_item_is_served_beside_a_writer_that_never_rests) {
    DbOptions options = {scratch_path(""), 8 * LIMIT, false, refuse_notice};
    Race race = {.writer = store_new(&options), .commits = 2};
    CacheStore *reader = store_new(&options);
    Entry large = entry_number(0);
    Bytes code = {0};
    Error error;
    trap_install(NULL, false);
    cr_assert(store_put(race.writer, &large, ORIGIN_COMPILED, &error) && store_prepare(reader, &error));
    after_each_get = &race;
    cr_assert(store_get(reader, TABLE_CODE, &large.code_key, &code));
    after_each_get = NULL;
    cr_assert(code.size == large.code.size && memcmp(code.data, large.code.data, code.size) == 0);
    bytes_free(&code);
    entry_free(&large);
    store_close(reader);
    store_close(race.writer);
}

Test(store, a_reader_that_is_overtaken_as_it_opens_the_file_sees_no_damage) {
    DbOptions options = {scratch_path(""), LIMIT, false, refuse_notice};
    Race race = {.writer = store_new(&options)};
    Error error;
    trap_install(NULL, false);
    cr_assert(store_prepare(race.writer, &error));
    for (race.commits = 1; race.commits < 10; race.commits++) {
        Db *reader = db_new(&options);
        before_next_table = &race;
        race.runs = 1;
        db_refresh(reader);
        cr_assert(!db_is_suspect(reader) && db_read(reader, read_slowly, &race), "%d commits", race.commits);
        cr_assert_eq(race.seen, (size_t)race.next);
        db_free(reader);
    }
    store_close(race.writer);
}
