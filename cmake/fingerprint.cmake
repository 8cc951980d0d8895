# The generator's hash. Cache keys hold it, so that no one has to remember to raise a version.
#
# weft_generator_files() lists every file below jit/ and protocol/. Run as a script, with ROOT and OUTPUT, this
# writes a C file that defines JIT_GENERATOR as a hash of their names and contents.
function(weft_generator_files result root)
  file(GLOB_RECURSE files ${ARGN} RELATIVE ${root} ${root}/jit/* ${root}/protocol/*)
  list(FILTER files EXCLUDE REGEX "(/\\.|~$)") # what editors leave
  list(SORT files)
  set(${result} ${files} PARENT_SCOPE)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  weft_generator_files(files ${ROOT})
  foreach(file ${files})
    file(SHA256 ${ROOT}/${file} hash)
    string(APPEND hashes "${hash} ${file}\n")
  endforeach()
  string(SHA256 hash "${hashes}")
  string(SUBSTRING ${hash} 0 16 hash)
  file(WRITE ${OUTPUT} "const char JIT_GENERATOR[] = \"${hash}\";\n")
endif()
