add_library(weft_compiler STATIC backend.c comgr.c compiler.c identity.c hiprtc.c nvrtc.c rtc.c host.c)
target_link_libraries(weft_compiler PUBLIC weft_protocol PkgConfig::SODIUM ${CMAKE_DL_LIBS})
weft_embed(weft_compiler HOST_RUNTIME_SOURCE host/runtime.hip)
weft_embed(weft_compiler HOST_ENTRY_SOURCE host/entry.hip)
