weft_suite(cache SOURCES format_test.c store_test.c LIBRARIES weft_cache weft_test_support)
target_include_directories(test_cache SYSTEM PRIVATE ${LMDB_INCLUDE_DIR})
target_link_options(test_cache PRIVATE LINKER:--wrap=mdb_get,--wrap=mdb_dbi_open)
