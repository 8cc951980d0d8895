file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(weft_simulator SHARED ${sources})
target_compile_options(weft_simulator PRIVATE -O2 -ffp-contract=off)
target_compile_definitions(weft_simulator PRIVATE TOPOLOGIES="${CMAKE_CURRENT_BINARY_DIR}/topology")
target_link_libraries(weft_simulator PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)

# Debian's <linux/kfd_ioctl.h> includes a header that Debian does not ship, and wants only these types of it.
file(CONFIGURE OUTPUT include/drm/drm.h CONTENT "#include <linux/types.h>\n")
target_include_directories(weft_simulator SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)

include(topology.cmake)
write_topology(${CMAKE_CURRENT_BINARY_DIR}/topology/gfx942 90402 29857 64)
write_topology(${CMAKE_CURRENT_BINARY_DIR}/topology/gfx950 90500 30112 160)

file(READ simulate.in script)
string(CONFIGURE "${script}" script @ONLY)
file(GENERATE OUTPUT ${ROCM7_PROGRAMS}/simulate CONTENT "${script}"
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS simulate.in)

rocm7_copy(weft_cli weft)
rocm7_copy(weftd weftd)

# The C examples, against this ROCm's own header. Its library's needs are met only by its own loader.
add_library(rocm7_hip INTERFACE)
target_include_directories(rocm7_hip SYSTEM INTERFACE ${WEFT_ROCM7}/include)
target_compile_definitions(rocm7_hip INTERFACE __HIP_PLATFORM_AMD__)
target_link_libraries(rocm7_hip INTERFACE ${ROCM7_LIBRARIES}/libamdhip64.so.7)
target_link_options(rocm7_hip INTERFACE LINKER:--allow-shlib-undefined)
foreach(name own_stream paged_kv_graph)
  add_executable(simulated_${name} ${PROJECT_SOURCE_DIR}/examples/c/${name}.c)
  set_target_properties(simulated_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${ROCM7_PROGRAMS})
  target_link_libraries(simulated_${name} PRIVATE weft rocm7_hip)
endforeach()
