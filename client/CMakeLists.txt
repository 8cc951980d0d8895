# The library's parts with their inner names, for the command line and the tests.
file(GLOB sources CONFIGURE_DEPENDS *.c runtime/*.c tiers/*.c)
add_library(weft_client_objects OBJECT ${sources})
target_link_libraries(weft_client_objects PUBLIC weft_protocol weft_generator)
set(objects $<TARGET_OBJECTS:weft_client_objects>)
add_library(weft_client STATIC ${objects})
target_link_libraries(weft_client PUBLIC weft_protocol weft_generator ${CMAKE_DL_LIBS} Threads::Threads)

# A folder with weft.h alone, so that programs write <weft.h> here as they do once it is installed.
configure_file(weft.h ${PROJECT_BINARY_DIR}/include/weft.h COPYONLY)

add_library(weft SHARED ${objects})
target_link_libraries(weft PRIVATE weft_protocol weft_generator ${CMAKE_DL_LIBS} Threads::Threads)
target_link_options(weft PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/weft.map LINKER:-Bsymbolic-functions)
set_target_properties(weft PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/weft.map)
target_include_directories(weft INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)

# libweft.a is one object in which only the weft_ names are global, so that inner ones such as `fail` cannot
# collide with a program's.
add_custom_command(
  OUTPUT libweft.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o libweft.o ${objects} $<TARGET_FILE:weft_protocol> $<TARGET_FILE:weft_generator>
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=weft_* libweft.o
  DEPENDS weft_client_objects ${objects} weft_protocol weft_generator
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(weft_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/libweft.o)
set_target_properties(weft_static PROPERTIES OUTPUT_NAME weft LINKER_LANGUAGE C)
target_link_libraries(weft_static INTERFACE ${JANSSON_LINK_LIBRARIES} m ${CMAKE_DL_LIBS} pthread)
target_include_directories(weft_static INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)

# The commands are a library too, so that tests and benchmarks can use their parts.
file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c cli/measure/*.c)
list(FILTER command_sources EXCLUDE REGEX "/main\\.c$")
add_library(weft_commands STATIC ${command_sources})
target_link_libraries(weft_commands PUBLIC weft_client Threads::Threads)
weft_embed(weft_commands SELF_TEST_CONFORMANCE cli/self_test/conformance.jsonl)
weft_embed(weft_commands SELF_TEST_BANDWIDTH cli/self_test/bandwidth.jsonl)

add_executable(weft_cli cli/main.c)
target_link_libraries(weft_cli PRIVATE weft_commands)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft)
