# The benchmarks that are written in C. They land in the build folder's bench/.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(bench_compile compile/main.c)
target_link_libraries(bench_compile PRIVATE weft_jit weft_compiler)

add_executable(bench_launch launch/launch.c)
target_link_libraries(bench_launch PRIVATE weft_commands)

add_executable(bench_permute permute/permute.c)
target_link_libraries(bench_permute PRIVATE weft_commands)

file(GLOB service_sources CONFIGURE_DEPENDS service/*.c)
add_executable(bench_service ${service_sources})
target_link_libraries(bench_service PRIVATE weft_test_support weft_test_redis weft_cache)
target_compile_definitions(bench_service PRIVATE WORKLOADS="${CMAKE_CURRENT_SOURCE_DIR}/workloads")

add_executable(bench_model model/main.c model/routes.c model/spreads.c)
target_link_libraries(bench_model PRIVATE weft_jit)
