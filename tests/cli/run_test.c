// `weft run`, as a user calls it: real files and a real daemon.
#include "client/cli/gpu.h"
#include "client/cli/npy.h"
#include "tests/client/fixture.h"

#include <signal.h>
#include <string.h>

TestSuite(run, FIXTURE);

static void write_letters_request(void) {
    fixture_write(
        "r.json", JSON({
            "vars" : {"N" : {"max" : 9}},
            "src" :
                {"dtype" : "u8", "shape" : [ 2, "N" ], "chain" : [ {"op" : "permute", "order" : [ 1, 0 ]} ]}
        }));
    fixture_write("in", "abcdef");
}

Test(run, moves_raw_and_npy_files) {
    write_letters_request();
    const Shell *shell =
        fixture_expect("weft run r.json --target host --var N=3 --in src=in --out dst=-", 0, "adbecf");
    cr_assert_str_empty(shell->err);

    fixture_write("old", "0123456789");
    fixture_expect("chmod 640 old; ln -s old link; weft run r.json --target=host --var N=2 --in src=in --in "
                   "dst=old --out dst=link --misalign 3"
                   " && cat old && stat -c %a old",
                   0, "acbd456789640");

    fixture_expect("weft run r.json --target host --var N=3.0 --in src=in --out dst=once.npy && "
                   "weft run r.json --target host --var N=3 --in src=once.npy --out dst=-",
                   0, "aedcbf");
    size_t size;
    const char *file = file_read("once.npy", &size);
    Npy npy;
    Error error;
    cr_assert(npy_parse(file, size, &npy, &error) && npy.rank == 2 && npy.shape[0] == 3 && npy.shape[1] == 2);

    fixture_write("f16.json", JSON({"src" : {"dtype" : "f16", "shape" : [3]}}));
    fixture_expect("weft run f16.json --in src=once.npy", 2,
                   "src: once.npy: it holds NumPy's 'u1', but the buffer is f16");
}

Test(run, misuse_is_named_and_touches_no_output) {
    static const char *const CASES[][2] = {
        {"--in src=in", "vars.N: "},
        {"--var N=10 --in src=in", "vars.N: "},
        {"--var N=x --in src=in", "vars.N: "},
        {"--var N=3 --var M=1 --in src=in", "no variable `M`"},
        {"--var N=3", "src: the buffer is read, so it needs --in src=FILE"},
        {"--var N=4 --in src=in", "src: in has 6 bytes of data, but the buffer needs 8"},
        {"--var N=3 --in src=absent", "src: cannot read absent"},
        {"--var N=3 --in source=in", "no buffer `source`"},
        {"--var N=3 --in src=in --in src=in", "given twice"},
        {"--var N=3 --in src=in --out src=./out", "two buffers would be written to ./out"},
        {"--var N=3 --in src=in --misalign -1", "--misalign: expected a whole number"},
        {"--var N=3 --in src=in --target gfx", "gfx"},
        {"--var N=3 --in src=in --graph", "--graph is not an option"},
        {"--var N=3 --in", "--in: needs a value"},
    };
    write_letters_request();
    fixture_write("out", "precious");
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++)
        fixture_expect(text_of("weft run r.json --out dst=out %s", CASES[i][0]), 2, CASES[i][1]);
    cr_assert_str_eq(file_read("out", NULL), "precious");
    fixture_expect("weft run r.json --var N=3 --in src=in --out dst=new --out src=./new", 2, "two buffers");
    fixture_expect("weft run r.json --target host --var N=3 --in src=in --out dst=/dev/full", 1,
                   "cannot write /dev/full");
}

Test(run, goes_through_each_runtime) {
    write_letters_request();
    fixture_use_stand_in("rocm7", "gfx90a");
    fixture_expect("weft run r.json --device 1 --var N=3 --in src=in --out dst=-", 0, "adbecf");
    cr_assert_eq(file_count_lines("calls", "launch of 1 on 1, own stream"), 1);
    fixture_use_stand_in("cuda", "sm_90");
    fixture_expect("weft run r.json --target sm_90 --var N=3 --in src=in --out dst=-", 0, "adbecf");
    fixture_write("1000.json", JSON({"src" : {"dtype" : "u8", "shape" : [1000]}}));
    fixture_expect("STAND_IN_FAULT=corrupt weft run 1000.json --target sm_90 --in src=/bin/sh", 1,
                   "dst: the kernel wrote after the buffer");
}

Test(host_memory, faults_past_its_end, .signal = SIGSEGV) {
    void *memory;
    cr_assert_eq(HOST_CALLS.allocate(&memory, 48), 0);
    memset(memory, 1, 48);
    signal(SIGSEGV, SIG_DFL);
    ((volatile char *)memory)[48] = 1;
}

Test(run, npy_files_keep_their_meaning_for_a_column_major_view) {
    write_letters_request();
    fixture_write("f.json", JSON({"src" : {"dtype" : "u8", "shape" : [ 3, 2 ], "column_major" : true}}));
    // The array [[a, d], [b, e], [c, f]], stored by rows, is read into columns.
    fixture_expect("weft run r.json --target host --var N=3 --in src=in --out dst=rows.npy && "
                   "weft run f.json --target host --in src=rows.npy --out dst=-",
                   0, "abcdef");
    fixture_expect("weft run f.json --target host --in src=rows.npy --out dst=columns.npy && "
                   "weft run f.json --target host --in src=columns.npy --out dst=-",
                   0, "abcdef");
    fixture_expect("tail -c +11 columns.npy", 0, "'fortran_order': True, 'shape': (3, 2, )");
}
