weft_suite(cache SOURCES format_test.c store_test.c LIBRARIES weft_cache weft_test_support)
