# gemmery_add_plugin(<name> [SOURCES <file>...] [TABLES <file>...] [LIBRARIES <target>...] [DIRECTORY <dir>])
#
# Adds the target gemmery_plugin_<name>, which leaves gemmery_<name>.so and its tables in DIRECTORY, by default the
# project's build directory. Without SOURCES it only copies the tables.
function(gemmery_add_plugin name)
  cmake_parse_arguments(arg "" DIRECTORY "SOURCES;TABLES;LIBRARIES" ${ARGN})
  if(NOT arg_DIRECTORY)
    set(arg_DIRECTORY ${PROJECT_BINARY_DIR})
  endif()

  set(copies)
  foreach(table ${arg_TABLES})
    cmake_path(ABSOLUTE_PATH table)
    cmake_path(GET table FILENAME file)
    add_custom_command(OUTPUT ${arg_DIRECTORY}/${file} DEPENDS ${table} VERBATIM
      COMMAND ${CMAKE_COMMAND} -E copy ${table} ${arg_DIRECTORY}/${file})
    list(APPEND copies ${arg_DIRECTORY}/${file})
  endforeach()

  set(target gemmery_plugin_${name})
  if(NOT arg_SOURCES)
    add_custom_target(${target} ALL DEPENDS ${copies})
    return()
  endif()
  add_library(${target} MODULE ${arg_SOURCES} ${copies})
  target_link_libraries(${target} PRIVATE gemmery::sdk ${arg_LIBRARIES})
  # With an RPATH, the plugin also finds Gemmery's libraries wherever its host found them.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME gemmery_${name} LIBRARY_OUTPUT_DIRECTORY $<1:${arg_DIRECTORY}>)
endfunction()
