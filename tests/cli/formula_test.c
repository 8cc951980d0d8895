// Formulas, packed types, records and parts through each command, with a real daemon.
#include "client/cli/npy.h"
#include "tests/client/fixture.h"

#include <string.h>

TestSuite(formula, FIXTURE);

// JSON with ' for ".
static void write_json(const char *path, const char *text) {
    char copy[8192];
    cr_assert_lt(snprintf(copy, sizeof copy, "%s", text), (int)sizeof copy);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    fixture_write(path, copy);
}

// Each layer's first two letters change places, and its third is the first in capitals.
#define LAYERS                                                                                  \
    "{'vars': {'L': {'max': 9}}, 'axes': {'l': 'L', 'i': 2}, 'views': {"                        \
    "'old': {'dtype': 'u8', 'shape': [2], 'parts': 'L'}, 'new': {'dtype': 'u8', 'shape': [3], " \
    "'parts': 'L'}}, 'formula': ['new[l, i] = old[l, 1 - i]', 'new[l, 2] = old[l, 0] - 32']}"

static Npy read_npy(const char *path) {
    size_t size;
    const char *file = file_read(path, &size);
    Npy npy;
    Error error;
    cr_assert(npy_parse(file, size, &npy, &error), "%s", error.message);
    return npy;
}

Test(formula, run_takes_parts_as_one_file_of_equal_pieces) {
    write_json("r.json", LAYERS);
    fixture_write("old", "ab-cd-ef-");
    fixture_write("new", "0123456789ab");
#define RUN "weft run r.json --target host --in old=old "
    fixture_expect(RUN "--var L=3 --out new=-", 0, "baAdcCfeE");
    fixture_expect(RUN "--var L=3 --in new=new --out new=- --misalign 1", 0, "baA3dcC7feEb");
    fixture_expect(RUN "--var L=3 --out new=new.npy && " RUN "--var L=0 --out new=none", 0, "");
    Npy npy = read_npy("new.npy");
    cr_assert(npy.rank == 2 && npy.shape[0] == 3 && npy.shape[1] == 3);
    fixture_expect(RUN "--var L=4", 2, "old: old has 9 bytes, which do not make 4 equal parts");
    fixture_expect(RUN "--var L=9", 2, "old: old has 9 bytes of data, but the buffer needs 18");
}

Test(formula, run_takes_packed_types_and_records_as_bytes) {
    write_json(
        "r.json",
        "{'tables': {'codes': [[1, 4, 2, 4], [3, 4, 4, 4]]}, 'request': {'axes': {'n': 2, 'i': 4}, 'views': {"
        "'codes': {'dtype': 'uint4', 'shape': [2, 4]}, 'flipped': {'dtype': 'uint4', 'shape': [2, 4]},"
        "'head': {'buffer': 'blocks', 'dtype': 'u16', 'shape': [2], 'strides': [2]},"
        "'tail': {'buffer': 'blocks', 'dtype': 'uint4', 'shape': [2, 4], 'strides': [8, 1], 'offset': 4}},"
        "'formula': ['head[n] = 0x3A30 + n', 'tail[n, i] = codes[n, i]', 'flipped[n, i] = codes[1 - n, "
        "i]']}}");
    fixture_expect("weft run r.json --target host --out blocks=- --out flipped=flipped.npy --misalign 1", 0,
                   "0:AB1:CD");
    Npy npy = read_npy("flipped.npy");
    cr_assert(npy.kind == 'u' && npy.rank == 2 && npy.shape[0] == 2 && npy.shape[1] == 2);
    fixture_write("odd", "123456789"); // a record need not end with its widest type
    fixture_expect("weft run r.json --target host --in codes=flipped.npy --in blocks=odd --out blocks=-", 0,
                   "0:CD1:AB9");
    fixture_expect("sed s/u1/V1/ flipped.npy >wide.npy; weft run r.json --target host --in codes=wide.npy", 2,
                   "the buffer is uint4: pack it 2 to a byte");
    fixture_expect("sed 's/3, 4, 4/3, 16, 4/' r.json | weft run - --target host", 2,
                   "codes: entry 5 of its table is not a number that uint4 can hold");
    fixture_expect("sed 's/{\"codes\": \\[/{\"code\": [/' r.json | weft run - --target host", 2,
                   "tables: the request has no buffer `code`");
}

Test(formula, is_warmed_bundled_and_listed) {
    write_json("r.json", LAYERS);
    fixture_expect("weft warm r.json --target host", 0, "1 compiled");
    fixture_expect("weft cache export kernels.weft && weft cache ls --requests >listed.jsonl && "
                   "weft cache prune --max-size 0 && ! weft compile r.json --target host --cache-only && "
                   "weft cache import kernels.weft && weft warm listed.jsonl --target host",
                   0, "0 compiled, 1 already cached");
    fixture_expect("weft compile r.json --target host --cache-only --json", 0, "\"parts\": true");
}

static void assert_bytes(const char *name, int bytes) {
    const char *start = text_of("{\"name\": \"%s\", \"bytes\": %d,", name, bytes);
    cr_assert_eq(file_count_lines("shell.out", start), 1, "no line has %s:\n%s", start,
                 file_read("shell.out", NULL));
}

#define SCATTER                                                                                          \
    "'request': {'axes': {'t': 4, 'k': 8}, 'views': {'x': {'dtype': 'f16', 'shape': [4, 8]},"            \
    "'slots': {'dtype': 'i32', 'shape': [4]}, 'cache': {'dtype': 'int4', 'shape': [2, 8], 'parts': 5}}," \
    "'formula': 'cache[slots[t] // 2, slots[t] % 2, k] = 7 * x[t, k] / max_over(abs(x[t, k]), k)'}}\n"

Test(formula, bench_counts_what_is_touched) {
    write_json("jobs.jsonl", "{'name': 'made_up', " SCATTER
                             "{'name': 'given', 'tables': {'slots': [9, -1, 0, 10]}, " SCATTER
                             "{'name': 'triangle', 'axes': {'i': 10, 'j': 10}, 'views': {'a': {'dtype': "
                             "'f32', 'shape': [10, 10]}},"
                             "'formula': 'if j <= i: a[i, j] = 2 * a[i, j]'}\n");
    fixture_expect("weft bench jobs.jsonl --target host --json --plan plain --misalign 1", 0, "");
    assert_bytes("made_up", 4 * 4 + 4 * 8 * 2 + 4 * 8 / 2);
    assert_bytes("given", 4 * 4 + 2 * 8 * 2 + 2 * 8 / 2); // two rows have nowhere to go, so are not needed
    assert_bytes("triangle", 2 * 55 * 4);
    write_json("repeats.json", "{'tables': {'slots': [1, 2, 3, 1]}, " SCATTER);
    fixture_expect("weft bench repeats.json --target host --plan plain", 2,
                   "cache: with these tables an element is stored twice");
}

// Its output has leeway, from the sum and from rsqrt, and is too large for the host to work all of it out.
#define NORM                                                                                \
    "{'axes': {'t': 300, 'k': 256}, 'views': {'x': {'dtype': 'bf16', 'shape': [300, 256]}," \
    "'y': {'dtype': 'f32', 'shape': [300, 256]}},"                                          \
    "'formula': 'y[t, k] = x[t, k] * rsqrt(sum_over(x[t, k] * x[t, k], k) / 256)'}"

Test(formula, bench_and_tune_check_an_output_with_leeway) {
    fixture_use_stand_in("cuda", "sm_90");
    write_json("job.json", NORM);
    fixture_expect("weft tune job.json --target cuda --plans 2", 0, " us");
    fixture_expect("STAND_IN_FAULT=idle weft bench job.json --target cuda", 1, "but the plain kernel gives");
    fixture_expect("STAND_IN_FAULT=dead weft bench job.json --target cuda", 1, "but the host gives");
}
