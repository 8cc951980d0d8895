# What `cmake --install` puts where, the files by which other builds find it, and the Debian package.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS weft_cli weftd)
install(TARGETS weft weft_static EXPORT weft INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES client/weft.h client/fortran/weft.f90 TYPE INCLUDE)
install(FILES README.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)
install(CODE "
  set(source [[${PROJECT_SOURCE_DIR}]])
  get_filename_component(docdir [[${CMAKE_INSTALL_DOCDIR}]] ABSOLUTE BASE_DIR \"\${CMAKE_INSTALL_PREFIX}/\")")
install(SCRIPT cmake/install_linked.cmake)

# find_package(weft) gives weft::weft, weft::static and weft::fortran. Releases only add, so any later one will do.
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
set_target_properties(weft_static PROPERTIES EXPORT_NAME static)
install(EXPORT weft NAMESPACE weft:: FILE weftTargets.cmake DESTINATION ${config_dir})
install(FILES cmake/weftConfig.cmake cmake/fortran.cmake DESTINATION ${config_dir})
write_basic_package_version_file(weftConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/weftConfigVersion.cmake DESTINATION ${config_dir})

# These two name the prefix, which `cmake --install --prefix` and CPack choose only when they install.
install(CODE "
  set(version ${PROJECT_VERSION})
  set(description [[${PROJECT_DESCRIPTION}]])
  get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
  get_filename_component(bindir [[${CMAKE_INSTALL_BINDIR}]] ABSOLUTE BASE_DIR \"\${prefix}\")
  get_filename_component(libdir [[${CMAKE_INSTALL_LIBDIR}]] ABSOLUTE BASE_DIR \"\${prefix}\")
  get_filename_component(includedir [[${CMAKE_INSTALL_INCLUDEDIR}]] ABSOLUTE BASE_DIR \"\${prefix}\")
  foreach(file weft.pc weftd.service)
    configure_file(\"${CMAKE_CURRENT_LIST_DIR}/\${file}.in\" \"${PROJECT_BINARY_DIR}/\${file}\" @ONLY)
  endforeach()")
install(FILES ${PROJECT_BINARY_DIR}/weft.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${PROJECT_BINARY_DIR}/weftd.service DESTINATION ${CMAKE_INSTALL_DATADIR}/systemd/user)

set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_PACKAGE_CONTACT "the weft authors")
set(CPACK_PACKAGE_DESCRIPTION "The daemon, the command line, and the client library with its header.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# The compilers are loaded at run time, and a node that is fed from a bundle needs none.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++, libjansson-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libamdhip64-dev, hipcc")
include(CPack)
