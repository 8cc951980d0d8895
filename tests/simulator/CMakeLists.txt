if(ROCM7_ABSENCE)
  add_test(NAME simulator COMMAND echo "[SKIP] simulator: ${ROCM7_ABSENCE}")
  set_tests_properties(simulator PROPERTIES SKIP_REGULAR_EXPRESSION SKIP)
  return()
endif()

# The simulator comes before HIP among the libraries, which serves as preloading it would.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(test_simulator ${sources} ../conversion/inputs.c)
set_target_properties(test_simulator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(test_simulator PRIVATE weft_simulator rocm7_hip client_fixture test_toolchain weft_reference)
target_compile_definitions(test_simulator PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
rocm7_copy(test_simulator test_simulator)
add_dependencies(rocm7_test_simulator rocm7_weftd)
add_test(NAME simulator COMMAND ${ROCM7_PROGRAMS}/test_simulator)
set_tests_properties(simulator PROPERTIES COST 100)

weft_pytest(simulator_programs)
