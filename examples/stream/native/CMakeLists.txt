cmake_minimum_required(VERSION 3.24)
project(stream LANGUAGES CUDA)
add_executable(stream stream.cu)
