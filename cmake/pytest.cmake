# weft_pytest(NAME) hands the current folder to pytest. A sanitized build leaves these suites out: its code
# can be loaded only into a sanitized program, which Python is not.
if(TARGET weft_python)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util as u; assert all(map(u.find_spec, ['pytest', 'torch', 'einops', 'numpy', 'ml_dtypes', 'gguf', 'safetensors']))"
    RESULT_VARIABLE lacks_python_tools ERROR_QUIET)
endif()

function(weft_pytest name)
  if(WEFT_SANITIZE)
    return()
  elseif(NOT TARGET weft_python OR lacks_python_tools)
    add_test(NAME ${name} COMMAND echo "[SKIP] ${name}: it needs the Python tools that scripts/test installs")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION SKIP)
  else()
    add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES COST 100 # slow suites start first
      ENVIRONMENT "WEFT_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python")
  endif()
endfunction()
