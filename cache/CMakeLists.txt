# Only some distributions give LMDB a file for pkg-config.
find_path(LMDB_INCLUDE_DIR lmdb.h REQUIRED)
find_library(LMDB_LIBRARY lmdb REQUIRED)
pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(weft_cache STATIC ${sources})
target_include_directories(weft_cache SYSTEM PRIVATE ${LMDB_INCLUDE_DIR})
target_link_libraries(weft_cache PUBLIC weft_protocol PkgConfig::SODIUM PkgConfig::LIBUV Threads::Threads
                      PRIVATE ${LMDB_LIBRARY} PkgConfig::HIREDIS)
