weft_suite(conversion ROCM7 SOURCES inputs.c conversion_test.c LIBRARIES test_toolchain weft_reference)
