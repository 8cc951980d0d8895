include(${CMAKE_CURRENT_LIST_DIR}/weftTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/fortran.cmake)
get_target_property(weft_include_dir weft::weft INTERFACE_INCLUDE_DIRECTORIES)
weft_add_fortran(${weft_include_dir}/weft.f90)
