cmake_minimum_required(VERSION 3.20)
project(kvseal VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

option(KVSEAL_SANITIZE "Build with ASan and UBSan" OFF)
option(KVSEAL_FUZZ "Build the libFuzzer targets (needs clang)" OFF)

if(KVSEAL_SANITIZE OR KVSEAL_FUZZ)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
else()
  add_compile_options(-fstack-protector-strong -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
  add_link_options(-pie -Wl,-z,relro,-z,now)
endif()
if(KVSEAL_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET
                  libuv openssl>=3.0 jansson yaml-0.1 sqlite3 libpq libcurl libpcre2-8)
# Not by pkg-config, whose flags for it would change how all our files are compiled.
find_library(HIREDIS hiredis REQUIRED)
# Only its header: a PKCS#11 module is loaded at run time.
find_path(PKCS11_HEADERS p11-kit/pkcs11.h PATH_SUFFIXES p11-kit-1 REQUIRED)
include(cmake/llhttp.cmake)

file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS src/*.c)
list(REMOVE_ITEM SOURCES ${PROJECT_SOURCE_DIR}/src/cli/main.c)
add_library(kvseal_core STATIC ${SOURCES})
target_include_directories(kvseal_core PUBLIC src include)
include(cmake/console.cmake)
set_source_files_properties(src/keys/root_pkcs11.c src/keys/root_token.c
                            PROPERTIES INCLUDE_DIRECTORIES ${PKCS11_HEADERS})
target_compile_definitions(kvseal_core PUBLIC _GNU_SOURCE KVSEAL_VERSION="${PROJECT_VERSION}")
target_compile_options(kvseal_core PUBLIC -Wall -Wextra -Werror -Wshadow -Wvla -Wformat=2
                       -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers)
target_link_libraries(kvseal_core PUBLIC PkgConfig::DEPS ${HIREDIS} llhttp Threads::Threads m
                      ${CMAKE_DL_LIBS})

add_subdirectory(fuzz)
if(NOT KVSEAL_FUZZ)
  add_executable(kvseal src/cli/main.c)
  target_link_libraries(kvseal PRIVATE kvseal_core)
  include(cmake/libkvseal.cmake)
  include(cmake/install.cmake)
  add_library(cache_sim STATIC bench/cache_sim.c)
  target_include_directories(cache_sim PUBLIC bench)
  target_link_libraries(cache_sim PUBLIC kvseal_core)
  add_executable(ablation_sim bench/ablation_sim.c)
  target_link_libraries(ablation_sim PRIVATE cache_sim)
  foreach(name audit_game instant_engine load_client session_fill watch_sim)
    add_executable(${name} bench/${name}.c)
    target_link_libraries(${name} PRIVATE kvseal_core)
  endforeach()
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/faults)
endif()
