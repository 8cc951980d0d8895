file(GLOB sources CONFIGURE_DEPENDS *.c)
    weft_suite(jit SOURCES ${sources} LIBRARIES test_toolchain weft_reference weft_test_support)
target_link_options(test_jit PRIVATE -Wl,--wrap=malloc)
