file(GLOB sources CONFIGURE_DEPENDS *.c)
weft_suite(protocol SOURCES ${sources} LIBRARIES weft_jit weft_reference weft_test_support)

weft_suite(protocol_memory SOURCES memory/memory_test.c LIBRARIES weft_jit)
target_link_options(test_protocol_memory PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free)

weft_pytest(schema)
