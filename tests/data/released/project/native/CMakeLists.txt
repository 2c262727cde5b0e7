cmake_minimum_required(VERSION 3.24)
project(hello CXX)
add_executable(hello hello.cpp)
target_compile_definitions(hello PRIVATE NUMBER=${NUMBER})
