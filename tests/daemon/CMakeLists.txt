# The same daemon with another generator's hash, as an older release would have.
add_executable(weftd_older ${PROJECT_SOURCE_DIR}/daemon/main.c older_generator.c)
target_link_libraries(weftd_older PRIVATE weft_daemon)
set_target_properties(weftd_older PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(pretend_nfs MODULE pretend_nfs.c)
add_library(meddler MODULE meddler.c)
target_include_directories(meddler SYSTEM PRIVATE ${LMDB_INCLUDE_DIR})
target_link_libraries(meddler PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(meddler PRIVATE -fno-sanitize=all) # the shell that it runs loads it too
target_link_options(meddler PRIVATE -fno-sanitize=all)
set_target_properties(pretend_nfs meddler PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(test_daemon_kit STATIC kit.c)
target_link_libraries(test_daemon_kit PUBLIC weft_test_support weft_cache PkgConfig::CRITERION)
add_dependencies(test_daemon_kit weftd_older pretend_nfs meddler)

weft_suite(daemon
  SOURCES calls_test.c keys_test.c plans_test.c workers_test.c clients_test.c lifecycle_test.c
  LIBRARIES test_daemon_kit)
weft_suite(storage SOURCES storage_test.c damage_test.c bundles_test.c LIBRARIES test_daemon_kit)
weft_suite(sharing SOURCES sharing_test.c operator_test.c LIBRARIES test_daemon_kit)
weft_suite(remote SOURCES remote_test.c LIBRARIES test_daemon_kit weft_test_redis)
