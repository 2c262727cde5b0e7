# A library of operators in the shape of real ones: templated kernels, and host code that chooses among them.
cmake_minimum_required(VERSION 3.24)
project(operators LANGUAGES CXX CUDA)
set(CMAKE_CUDA_STANDARD 17)
add_library(operators STATIC attention.cu elementwise.cu matmul.cu normalize.cu quantize.cu stencil.cu)
target_compile_options(operators PRIVATE --use_fast_math)
