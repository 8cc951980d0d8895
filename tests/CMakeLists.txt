pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

# weft_suite(NAME [ROCM7] SOURCES ... LIBRARIES ...) builds one Criterion program and hands it to ctest. With
# ROCM7, the tests that have "rocm7" in their names run in a copy that can load it.
function(weft_suite name)
  cmake_parse_arguments(suite "ROCM7" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(test_${name} ${suite_SOURCES})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE ${suite_LIBRARIES} PkgConfig::CRITERION)
  target_compile_definitions(test_${name} PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}")
  if(suite_ROCM7 AND NOT ROCM7_ABSENCE)
    rocm7_copy(test_${name} test_${name})
    add_test(NAME ${name} COMMAND test_${name} --filter "!(*rocm7*)")
    add_test(NAME ${name}_rocm7 COMMAND ${ROCM7_PROGRAMS}/test_${name} --filter "*rocm7*")
  else()
    add_test(NAME ${name} COMMAND test_${name})
  endif()
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
