# CMake reads this at the end of project(). After the first, it lists what detection.py needs to skip the detection:
# the files that hold its results, and the tools that it put in the cache.
function(_doit_cuda_detected record)
    if(EXISTS "${record}")
        return()
    endif()
    file(GLOB results RELATIVE "${CMAKE_BINARY_DIR}" "${CMAKE_PLATFORM_INFO_DIR}/*.cmake")
    list(JOIN results "\n" text)
    get_cmake_property(names CACHE_VARIABLES)
    foreach(name IN LISTS names)
        get_property(type CACHE "${name}" PROPERTY TYPE)
        if(name MATCHES "TOOLCHAIN_FILE|INCLUDE") # the project may ask whether the user gave these
        elseif((type STREQUAL FILEPATH AND name MATCHES "^CMAKE_") OR name MATCHES "^CMAKE_(UNAME|EXECUTABLE_FORMAT)$")
            string(APPEND text "\n${name}:${type}=$CACHE{${name}}")
        endif()
    endforeach()
    file(WRITE "${record}.new" "${text}")
    file(RENAME "${record}.new" "${record}")
endfunction()

_doit_cuda_detected("${CMAKE_BINARY_DIR}/CMakeFiles/doit-cuda-detected")
