weft_pytest(compatibility)

# Never built here. It tells editors and clang-tidy how the program is compiled.
add_library(compatibility_program OBJECT EXCLUDE_FROM_ALL program.c)
target_include_directories(compatibility_program PRIVATE 0.1.0)
