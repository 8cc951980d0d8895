file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(weft_daemon STATIC ${sources})
target_link_libraries(weft_daemon PUBLIC weft_cache weft_jit weft_compiler)

add_executable(weftd main.c)
target_link_libraries(weftd PRIVATE weft_daemon)
