# Gives a project that has enabled Fortran the target weft::fortran: the module, built by its own compiler.
function(weft_add_fortran source)
  if(NOT CMAKE_Fortran_COMPILER_LOADED OR TARGET weft_fortran)
    return()
  endif()
  set(modules ${CMAKE_CURRENT_BINARY_DIR}/weft_fortran)
  file(MAKE_DIRECTORY ${modules})
  add_library(weft_fortran STATIC EXCLUDE_FROM_ALL ${source})
  set_target_properties(weft_fortran PROPERTIES Fortran_MODULE_DIRECTORY ${modules} POSITION_INDEPENDENT_CODE ON
                        COMPILE_OPTIONS "") # the folder's are for C
  target_include_directories(weft_fortran INTERFACE ${modules})
  target_link_libraries(weft_fortran PUBLIC weft::weft)
  add_library(weft::fortran ALIAS weft_fortran)
endfunction()
