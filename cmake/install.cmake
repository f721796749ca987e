# What `make install` installs. The .deb takes the component `server`; the wheel has its own library.
file(GLOB manual_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/deploy/manual/*.c)
add_executable(write_manual ${manual_sources})
target_link_libraries(write_manual PRIVATE kvseal_core)

set(manual ${PROJECT_BINARY_DIR}/manual)
add_custom_command(
  OUTPUT ${manual}/kvseal.1 ${manual}/kvseal.bash ${manual}/_kvseal ${manual}/kvseal.fish
  COMMAND ${CMAKE_COMMAND} -E make_directory ${manual}
  COMMAND write_manual ${manual}
  DEPENDS write_manual
  COMMENT "Writing the man page and the completions")
if(NOT KVSEAL_SANITIZE)
  add_custom_target(manual ALL DEPENDS ${manual}/kvseal.1)
else()
  set_target_properties(write_manual PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)
install(TARGETS kvseal DESTINATION bin)
install(FILES ${manual}/kvseal.1 DESTINATION share/man/man1)
install(FILES ${manual}/kvseal.bash DESTINATION share/bash-completion/completions RENAME kvseal)
install(FILES ${manual}/_kvseal DESTINATION share/zsh/site-functions)
install(FILES ${manual}/kvseal.fish DESTINATION share/fish/vendor_completions.d)
install(FILES README.md SECURITY.md DESTINATION share/doc/kvseal)
install(DIRECTORY docs DESTINATION share/doc/kvseal)
install(FILES deploy/systemd/kvseal.yaml deploy/systemd/gpu.conf
        DESTINATION share/doc/kvseal/examples)

# The prefix is chosen when installing, so the unit is written then, apart from other installs.
install(CODE "set(unit_template \"${PROJECT_SOURCE_DIR}/deploy/systemd/kvseal.service.in\")")
install(CODE [[
  set(unit ${CMAKE_INSTALL_PREFIX}/lib/systemd/system/kvseal.service)
  configure_file(${unit_template} "$ENV{DESTDIR}${unit}" @ONLY NO_SOURCE_PERMISSIONS)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${unit})
]])

install(TARGETS libkvseal DESTINATION lib COMPONENT library)
install(FILES include/kvseal.h DESTINATION include COMPONENT library)
install(FILES LICENSE DESTINATION share/doc/kvseal COMPONENT library)
