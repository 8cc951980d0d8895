file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/jit/compiler/[^/]*$")
add_library(weft_jit STATIC ${sources})
target_link_libraries(weft_jit PUBLIC weft_protocol)

# device/vector.hip becomes DEVICE_VECTOR, and so on.
file(GLOB_RECURSE device_files CONFIGURE_DEPENDS device/*.hip)
foreach(file ${device_files})
  get_filename_component(name ${file} NAME_WE)
  string(TOUPPER DEVICE_${name} symbol)
  weft_embed(weft_jit ${symbol} ${file})
endforeach()

include(../cmake/fingerprint.cmake)
weft_generator_files(generator_files ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS)
list(TRANSFORM generator_files PREPEND ${PROJECT_SOURCE_DIR}/)
# The list is a dependency too, so that removing a file makes a new hash.
file(CONFIGURE OUTPUT generator_files.txt CONTENT "${generator_files}")
add_custom_command(
  OUTPUT generator.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=generator.c -P ${PROJECT_SOURCE_DIR}/cmake/fingerprint.cmake
  DEPENDS ${generator_files} ${CMAKE_CURRENT_BINARY_DIR}/generator_files.txt ../cmake/fingerprint.cmake
  VERBATIM)
# A library of its own, since clients have the hash too: it tells them which daemon is theirs.
add_library(weft_generator STATIC generator.c)
target_link_libraries(weft_jit PUBLIC weft_generator)

add_subdirectory(compiler)
