# The ROCm 7 that scripts/test installs needs its own, newer C library. So each program that loads it is a copy,
# in rocm7/ of the build folder, that names that library's loader.
set(WEFT_ROCM7 "" CACHE PATH "The prefix of ROCm 7 as scripts/test installs it, for the tests and the simulated GPU")
find_program(PATCHELF patchelf)
if(NOT WEFT_ROCM7 OR NOT PATCHELF)
  set(ROCM7_ABSENCE "it needs patchelf, and the ROCm 7 that scripts/test installs on x86-64 from Debian's archive")
elseif(WEFT_SANITIZE)
  set(ROCM7_ABSENCE "ROCm 7 runs only in the build without sanitizers")
endif()
set(ROCM7_LIBRARIES ${WEFT_ROCM7}/lib/x86_64-linux-gnu)
set(ROCM7_PROGRAMS ${PROJECT_BINARY_DIR}/rocm7)

# rocm7_copy(TARGET NAME) makes the copy, as the target rocm7_NAME.
function(rocm7_copy target name)
  add_custom_command(
    OUTPUT ${ROCM7_PROGRAMS}/${name}
    COMMAND ${CMAKE_COMMAND} -E rm -f ${ROCM7_PROGRAMS}/${name} # it may be running
    COMMAND ${PATCHELF} --set-interpreter ${ROCM7_LIBRARIES}/ld-linux-x86-64.so.2 --force-rpath
      --set-rpath ${ROCM7_LIBRARIES}:${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
      --output ${ROCM7_PROGRAMS}/${name} $<TARGET_FILE:${target}>
    DEPENDS ${target} VERBATIM)
  add_custom_target(rocm7_${name} ALL DEPENDS ${ROCM7_PROGRAMS}/${name})
endfunction()

if(NOT ROCM7_ABSENCE)
  add_subdirectory(tests/simulator/device)
endif()
