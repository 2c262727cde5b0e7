# CMake reads this before it detects the compilers.

# CMake identifies nvcc by compiling two tiny programs, and half of that time goes to CUDA's maths
# and device headers, which neither uses. This hides those headers for just that long.
# If the marker file is left behind, detection failed that way, and CMake is run again without this.
function(_doit_cuda_detection variable access value)
    get_property(stage GLOBAL PROPERTY DOIT_CUDA_DETECTION)
    if(NOT access STREQUAL "MODIFIED_ACCESS" OR NOT value)
        return()
    elseif(NOT stage AND variable STREQUAL "CMAKE_CUDA_COMPILER_ID_RUN")
        set_property(GLOBAL PROPERTY DOIT_CUDA_DETECTION running)
        set_property(GLOBAL PROPERTY DOIT_CUDA_FLAGS "$ENV{NVCC_APPEND_FLAGS}")
        set(ENV{NVCC_APPEND_FLAGS} "$ENV{NVCC_APPEND_FLAGS} -Xcompiler=-D__COMMON_FUNCTIONS_H__,-D__DEVICE_FUNCTIONS_H__")
        file(TOUCH "${CMAKE_BINARY_DIR}/.detecting")
    elseif(stage STREQUAL "running" AND variable STREQUAL "CMAKE_CUDA_ABI_COMPILED")
        set_property(GLOBAL PROPERTY DOIT_CUDA_DETECTION done)
        get_property(flags GLOBAL PROPERTY DOIT_CUDA_FLAGS)
        set(ENV{NVCC_APPEND_FLAGS} "${flags}")
        file(REMOVE "${CMAKE_BINARY_DIR}/.detecting")
    endif()
endfunction()

if(NOT DOIT_CUDA_PLAIN_DETECTION AND NOT EXISTS "${CMAKE_PLATFORM_INFO_DIR}/CMakeCUDACompiler.cmake")
    variable_watch(CMAKE_CUDA_COMPILER_ID_RUN _doit_cuda_detection)
    variable_watch(CMAKE_CUDA_ABI_COMPILED _doit_cuda_detection)
endif()

if(NOT DEFINED CMAKE_PROJECT_INCLUDE)
    set(CMAKE_PROJECT_INCLUDE "${CMAKE_CURRENT_LIST_DIR}/detected.cmake")
endif()

# Offline, FetchContent takes whatever is in its folder. So note what each download was declared as, and hold it to that.
function(_doit_cuda_fetch method name)
    string(TOLOWER "${name}" lower)
    string(REPLACE "${CMAKE_BINARY_DIR}" "" declared "${ARGN}")
    string(REPLACE "${CMAKE_SOURCE_DIR}" "" declared "${declared}")
    string(SHA256 declared "${declared}")
    set(record "${CMAKE_BINARY_DIR}/_deps/${lower}-declared")
    if(NOT FETCHCONTENT_FULLY_DISCONNECTED)
        file(WRITE "${record}" "${declared}")
    elseif(EXISTS "${record}")
        file(READ "${record}" downloaded)
        if(NOT downloaded STREQUAL declared)
            message(FATAL_ERROR "FetchContent's ${name} was downloaded for another declaration. Run `doit download` again.")
        endif()
    endif()
endfunction()

cmake_language(SET_DEPENDENCY_PROVIDER _doit_cuda_fetch SUPPORTED_METHODS FETCHCONTENT_MAKEAVAILABLE_SERIAL)

# The user's toolkit wins over one that the project names before project().
if(DEFINED CACHE{DOIT_CUDA_NVCC} AND NOT CMAKE_CUDA_COMPILER STREQUAL DOIT_CUDA_NVCC)
    unset(CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER "${DOIT_CUDA_NVCC}" CACHE FILEPATH "" FORCE)
endif()

# So do the user's architectures, where the project set one list for all its targets and that lacks some of them.
# A target with a list of its own may hold code that only those can run, and is left alone.
function(_doit_cuda_impose folder)
    get_directory_property(common DIRECTORY "${folder}" DEFINITION CMAKE_CUDA_ARCHITECTURES)
    string(REGEX MATCHALL "[0-9]+" lacking "${DOIT_CUDA_ARCH}")
    string(REGEX MATCHALL "[0-9]+" present "${common}")
    list(REMOVE_ITEM lacking ${present} "")
    get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
        get_target_property(own "${target}" CUDA_ARCHITECTURES)
        if(lacking AND own AND own STREQUAL common AND NOT common MATCHES "^all|[0-9][af]")
            set_target_properties("${target}" PROPERTIES CUDA_ARCHITECTURES "${DOIT_CUDA_ARCH}")
        endif()
    endforeach()
    get_directory_property(folders DIRECTORY "${folder}" SUBDIRECTORIES)
    foreach(each IN LISTS folders)
        _doit_cuda_impose("${each}")
    endforeach()
endfunction()

if(DOIT_CUDA_ARCH)
    cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _doit_cuda_impose "${CMAKE_SOURCE_DIR}")
endif()
