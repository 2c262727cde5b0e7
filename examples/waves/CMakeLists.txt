cmake_minimum_required(VERSION 3.24)
project(waves VERSION 1.0 LANGUAGES CUDA)

add_library(waves SHARED waves.cu)

# The component "python" is the Python package, for `doit develop` and `doit wheel`.
install(TARGETS waves DESTINATION waves COMPONENT python)
install(FILES waves/__init__.py DESTINATION waves COMPONENT python)
