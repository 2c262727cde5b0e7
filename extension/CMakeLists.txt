cmake_minimum_required(VERSION 3.24)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
file(STRINGS pyproject.toml version REGEX "^version")
string(REGEX MATCH "[0-9.]+" version "${version}")
# CMake tries the compiler with every architecture, and one is enough. unset() uncovers the cache's whole list again.
if(DEFINED CACHE{CMAKE_CUDA_ARCHITECTURES})
    string(REGEX MATCH "^[^;]*" CMAKE_CUDA_ARCHITECTURES "$CACHE{CMAKE_CUDA_ARCHITECTURES}")
    set(narrowed ON)
endif()
project(doit_cuda_probe VERSION ${version} LANGUAGES CXX CUDA)
if(narrowed)
    unset(CMAKE_CUDA_ARCHITECTURES)
endif()

set(PROBE_PYTHON_INCLUDE "" CACHE PATH "The folder of Python.h; without it there is no Python module")
set(PROBE_TORCH_DIR "" CACHE PATH "The torch package; without it there is no PyTorch operator")
set(PROBE_CXX11_ABI 1 CACHE STRING "_GLIBCXX_USE_CXX11_ABI for the PyTorch operator")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

# The CUDA runtime is linked statically and finds the driver at its first call,
# so everything here loads on a machine that has neither.
add_library(untimed OBJECT src/gpu.cpp src/checks.cpp src/check_compute.cpp src/check_memory.cpp src/run.cpp src/copy.cpp)
add_library(core OBJECT src/kernels.cu src/compute.cu src/cpu.cpp)
foreach(target core untimed)
    target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    target_compile_definitions(${target} PRIVATE PROBE_VERSION="${PROJECT_VERSION}")
endforeach()
# Nothing in these is timed. They compile faster with less optimisation, and as one file that reads the headers once.
set(quickly "$<$<NOT:$<CONFIG:Debug>>:-O1>")
set_target_properties(untimed PROPERTIES UNITY_BUILD ON COMPILE_OPTIONS "${quickly}")
set_source_files_properties(src/main.cpp PROPERTIES COMPILE_OPTIONS "${quickly}")

# The oldest GPU's PTX serves the newer ones, so that nvcc's slow front end seldom runs.
# Only the tensor cores need more: they came with sm_70, and Hopper's have instructions of their own in sm_90a.
if(CMAKE_CUDA_ARCHITECTURES MATCHES "^[0-9]+(-real)?(;[0-9]+(-real)?)*$")
    string(REGEX MATCHALL "[0-9]+" codes "${CMAKE_CUDA_ARCHITECTURES}")
    list(SORT codes COMPARE NATURAL)
    list(GET codes 0 oldest)
    set(tensor ${oldest})
    foreach(code ${codes})
        list(APPEND kernel_codes -gencode=arch=compute_${oldest},code=sm_${code})
        if(tensor LESS 70 AND code GREATER_EQUAL 70)
            set(tensor ${code})
        endif()
        if(code EQUAL 90 AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
            list(APPEND compute_codes -gencode=arch=compute_90a,code=sm_90a)
        else()
            list(APPEND compute_codes -gencode=arch=compute_${tensor},code=sm_${code})
        endif()
    endforeach()
    if(NOT CMAKE_CUDA_ARCHITECTURES MATCHES "^[0-9]+-real$")
        list(APPEND kernel_codes -gencode=arch=compute_${oldest},code=compute_${oldest})
        list(APPEND compute_codes -gencode=arch=compute_${tensor},code=compute_${tensor})
    endif()
    set_target_properties(core PROPERTIES CUDA_ARCHITECTURES OFF)
    set_source_files_properties(src/kernels.cu PROPERTIES COMPILE_OPTIONS "${kernel_codes}")
    set_source_files_properties(src/compute.cu PROPERTIES COMPILE_OPTIONS "${compute_codes}")
endif()

add_executable(doit-cuda-probe src/main.cpp)
target_link_libraries(doit-cuda-probe PRIVATE core untimed)
set_target_properties(doit-cuda-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:bin>")
install(TARGETS doit-cuda-probe)

# It has no kernels of its own, and loads NCCL when it runs.
add_executable(doit-cuda-network src/network/main.cpp src/network/ring.cpp src/network/tcp.cpp src/network/nccl.cpp)
target_include_directories(doit-cuda-network SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(doit-cuda-network PRIVATE cudart_static rt pthread ${CMAKE_DL_LIBS})
set_target_properties(doit-cuda-network PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:bin>" LINKER_LANGUAGE CUDA
    UNITY_BUILD ON COMPILE_OPTIONS "${quickly}")

# The package is laid out in python/ as it is in the wheel, so it can be imported from there.
string(REGEX MATCH "^[0-9]+" major "${CMAKE_CUDA_COMPILER_VERSION}")
set(half doit_cuda_probe/cu${major})

function(add_to_package target folder)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "$<1:python/${folder}>")
    install(TARGETS ${target} LIBRARY DESTINATION ${folder} COMPONENT python)
endfunction()

function(add_binding target source)
    add_library(${target} MODULE ${source})
    target_link_libraries(${target} PRIVATE library)
    set_target_properties(${target} PROPERTIES PREFIX "" INSTALL_RPATH "$ORIGIN/lib")
    add_to_package(${target} ${half})
endfunction()

add_library(library SHARED)
target_link_libraries(library PRIVATE core untimed)
# The name holds the CUDA version, so that the loader can never mistake one half for the other.
set_target_properties(library PROPERTIES OUTPUT_NAME doit_cuda_probe_cu${major})
target_link_options(library PRIVATE "LINKER:--exclude-libs,ALL")
add_to_package(library ${half}/lib)

if(PROBE_PYTHON_INCLUDE)
    add_binding(_native src/python.cpp)
    target_include_directories(_native SYSTEM PRIVATE "${PROBE_PYTHON_INCLUDE}")
    # Debian's pyconfig.h includes one from the folder above, which a compiler with its own C library does not search.
    target_compile_options(_native PRIVATE "-idirafter${PROBE_PYTHON_INCLUDE}/..")
    set_target_properties(_native PROPERTIES SUFFIX .abi3.so)
else()
    install(CODE [[message(FATAL_ERROR "The wheel needs Python.h: install python3-dev (python3-devel on Red Hat).")]]
            COMPONENT python)
endif()

if(PROBE_TORCH_DIR)
    add_binding(torch_operator src/torch.cpp)
    target_include_directories(torch_operator SYSTEM PRIVATE "${PROBE_TORCH_DIR}/include")
    # torch's checks name the file in which they stand, which should not be a path of the build machine.
    target_compile_options(torch_operator PRIVATE
        "-fmacro-prefix-map=${PROBE_TORCH_DIR}=torch" "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}=doit_cuda_probe")
    target_compile_definitions(torch_operator PRIVATE _GLIBCXX_USE_CXX11_ABI=${PROBE_CXX11_ABI})
    target_link_libraries(torch_operator PRIVATE "${PROBE_TORCH_DIR}/lib/libtorch_cpu.so" ${CMAKE_DL_LIBS})
endif()

foreach(name __init__.py __main__.py _native.pyi _select.py py.typed torch.py)
    set(file python/doit_cuda_probe/${name})
    add_custom_command(OUTPUT "${PROJECT_BINARY_DIR}/${file}" DEPENDS "${PROJECT_SOURCE_DIR}/${file}" VERBATIM
        COMMAND ${CMAKE_COMMAND} -E copy "${PROJECT_SOURCE_DIR}/${file}" "${PROJECT_BINARY_DIR}/${file}")
    list(APPEND copies "${PROJECT_BINARY_DIR}/${file}")
endforeach()
add_custom_target(package_files ALL DEPENDS ${copies})
install(FILES ${copies} DESTINATION doit_cuda_probe COMPONENT python)
