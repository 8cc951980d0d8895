# For the host, as hpc_NAME. All but one need MPI.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
add_executable(hpc_structs structs.c)
target_link_libraries(hpc_structs PRIVATE weft)

pkg_search_module(MPI QUIET IMPORTED_TARGET mpi-c ompi-c mpich)
if(MPI_FOUND)
  foreach(name pencil halo indexed)
    add_executable(hpc_${name} ${name}.c)
    target_link_libraries(hpc_${name} PRIVATE weft PkgConfig::MPI)
  endforeach()
endif()
