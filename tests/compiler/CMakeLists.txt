add_library(test_toolchain STATIC toolchain.c)
target_link_libraries(test_toolchain PUBLIC weft_compiler weft_jit PkgConfig::CRITERION)
target_compile_definitions(test_toolchain PRIVATE ROCM7_ABSENCE="${ROCM7_ABSENCE}")

weft_suite(compiler ROCM7
  SOURCES target_test.c host_test.c gpu_test.c
  LIBRARIES test_toolchain Threads::Threads)
