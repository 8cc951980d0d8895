weft_suite(amd ROCM7 SOURCES disassembly.c machine_code.c machine_code_test.c LIBRARIES test_toolchain)
