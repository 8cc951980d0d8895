file(GLOB sources CONFIGURE_DEPENDS *.c)
weft_suite(formula SOURCES ${sources} ../jit/launcher.c LIBRARIES test_toolchain weft_reference weft_test_support)


weft_pytest(formula_examples)
