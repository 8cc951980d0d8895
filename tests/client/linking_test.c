// What the libraries show to a linker, and the header to other compilers.
#include "tests/client/fixture.h"

TestSuite(linking, FIXTURE);

// The names that weft.h declares, against those that a library defines.
#define ASSERT_EXPORTS(nm)                                                                                \
    fixture_expect("grep WEFT_API '" SOURCE_DIR                                                           \
                   "/client/weft.h' | grep -o 'weft_[a-z_]*(' | tr -d '(' | sort >declared && " nm        \
                   " --defined-only | awk 'NF == 3 && $2 != \"A\" { sub(/@.*/, \"\", $3); print $3 }' | " \
                   "sort | diff declared - && cat declared",                                              \
                   0, "weft_launch\n")

Test(linking, the_shared_library_exports_the_header_and_links_little) {
    ASSERT_EXPORTS("nm -D '" BUILD_DIR "/lib/libweft.so'");
    fixture_expect(
        "readelf -d '" BUILD_DIR
        "/lib/libweft.so' >dynamic && ! grep -E 'lmdb|libuv|hip|cuda|nvrtc|sodium' dynamic && cat dynamic",
        0, "[libweft.so.0]");
}

Test(linking, the_static_library_has_no_other_global_name) {
    ASSERT_EXPORTS("nm -g '" BUILD_DIR "/lib/libweft.a'");
}

Test(linking, the_header_is_strict_c99_and_cxx11) {
    fixture_write("use.c",
                  "#include <weft.h>\nint main(void) { const weft_options o = WEFT_OPTIONS_INIT; return "
                  "weft_prefetch(weft_source(&o, 1).bytes ? \"\" : NULL, &o, NULL); }\n");
#define STRICT \
    " -Wall -Wextra -Wpedantic -Wcast-qual -Werror -I'" BUILD_DIR "/include' -c use.c && nm -u use.o"
    fixture_expect("cc -std=c99" STRICT, 0, " weft_prefetch\n");
    fixture_expect("c++ -std=c++11 -x c++" STRICT, 0, " weft_prefetch\n");
}
