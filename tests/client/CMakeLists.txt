add_subdirectory(stand_in)

add_library(client_fixture STATIC fixture.c)
target_link_libraries(client_fixture PUBLIC weft_client weft_test_support PkgConfig::CRITERION Threads::Threads)
target_compile_definitions(client_fixture PRIVATE BUILD_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(client_fixture weftd weft_cli stand_ins)

# A program's plug-in that has the static library inside it.
add_library(plug_in MODULE plug_in.c)
target_link_libraries(plug_in PRIVATE weft_static)
target_compile_definitions(plug_in PRIVATE BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_options(plug_in PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(plug_in PROPERTIES C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

weft_suite(client
  SOURCES request_test.c launch_test.c tiers_test.c service_test.c runtime_test.c linking_test.c
          permute_test.c view_test.c
  LIBRARIES client_fixture weft_reference)
add_dependencies(test_client weft weft_static plug_in)

weft_suite(client_memory SOURCES memory_test.c LIBRARIES client_fixture)
target_link_options(test_client_memory PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=free)
