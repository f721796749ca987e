# Writes the files of src/admin/console into a C table. Included, it adds that step to the build;
# the step runs this file again as a script.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  file(GLOB files CONFIGURE_DEPENDS src/admin/console/*.*)
  set(table ${PROJECT_BINARY_DIR}/console_files.c)
  add_custom_command(OUTPUT ${table}
                     COMMAND ${CMAKE_COMMAND} -DTABLE=${table} -P ${CMAKE_CURRENT_LIST_FILE}
                     DEPENDS ${files} ${CMAKE_CURRENT_LIST_FILE}
                     COMMENT "Embedding the console")
  target_sources(kvseal_core PRIVATE ${table})
  return()
endif()

set(type.css "text/css; charset=utf-8")
set(type.html "text/html; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

file(GLOB files ${CMAKE_CURRENT_LIST_DIR}/../src/admin/console/*.*)
foreach(file ${files})
  get_filename_component(name ${file} NAME)
  get_filename_component(suffix ${file} LAST_EXT)
  if(NOT DEFINED type${suffix})
    continue() # an editor's backup, say
  endif()
  string(MAKE_C_IDENTIFIER ${name} array)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND arrays "static const uint8_t ${array}[] = {${bytes}};\n")
  string(APPEND rows "    {\"${name}\", \"${type${suffix}}\", ${array}, sizeof ${array}},\n")
endforeach()
file(WRITE ${TABLE} "#include \"admin/console.h\"\n${arrays}"
                    "const console_file console_files[] = {\n${rows}    {0}};\n")
