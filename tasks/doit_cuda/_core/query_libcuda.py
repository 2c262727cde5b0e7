"""A script that asks libcuda for its version and GPUs, and prints the fields of a `cuda_driver.Driver` as JSON."""

import ctypes
import json

# From cuda.h
_ERROR_NO_DEVICE = 100
_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR = 75, 76


def _describe_gpu(cuda: ctypes.CDLL, index: int) -> tuple[str, int]:
    name, major, minor = ctypes.create_string_buffer(256), ctypes.c_int(), ctypes.c_int()
    cuda.cuDeviceGetName(name, len(name), index)
    cuda.cuDeviceGetAttribute(ctypes.byref(major), _COMPUTE_CAPABILITY_MAJOR, index)
    cuda.cuDeviceGetAttribute(ctypes.byref(minor), _COMPUTE_CAPABILITY_MINOR, index)
    return name.value.decode(errors="replace"), major.value * 10 + minor.value


def _describe_driver() -> tuple[int, list[tuple[str, int]], str]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0, [], "no NVIDIA driver is installed (libcuda.so.1 was not found)"
    version, count = ctypes.c_int(), ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(version))
    error = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
    if error and error != _ERROR_NO_DEVICE:
        return version.value, [], f"the NVIDIA driver gives CUDA error {error}"
    if error or not count.value:
        return version.value, [], "the NVIDIA driver sees no GPU"
    return version.value, [_describe_gpu(cuda, index) for index in range(count.value)], ""


if __name__ == "__main__":
    print(json.dumps(_describe_driver()))
