import ctypes
from pathlib import Path

_library = ctypes.CDLL(str(Path(__file__).with_name("libwaves.so")))


def amplify(samples):
    buffer = (ctypes.c_float * len(samples))(*samples)
    if code := _library.amplify(buffer, len(samples)):
        raise RuntimeError(f"CUDA error {code}")
    return list(buffer)
