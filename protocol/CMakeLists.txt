file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(weft_protocol STATIC ${sources})
target_link_libraries(weft_protocol PUBLIC PkgConfig::JANSSON m)
