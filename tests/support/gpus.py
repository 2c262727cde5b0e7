"""GPUs that are not there: a stand-in for NVML's Python module, which reads its machine from a JSON file."""

import json
import os

from projects import ONE_ARCHITECTURE, write

NVML = """\
import ctypes, json, os, pathlib, time, types

class NVMLError(Exception):
    def __init__(self, value):
        self.value = value

class c_nvmlSystemConfComputeSettings_v1_t(ctypes.Structure):
    _fields_ = [("multiGpuMode", ctypes.c_uint)]

def _gpus():
    return json.loads(pathlib.Path(__file__).with_name("gpus.json").read_text())

def _listed(index, kind):
    if isinstance(index, list):  # a MIG instance
        return [types.SimpleNamespace(pid=int(pid)) for pid in _gpus()[index[0]]["instances"][index[1]]]
    if "instances" in _gpus()[index]:
        raise NVMLError(4)  # NO_PERMISSION
    return [types.SimpleNamespace(pid=int(pid)) for pid in _gpus()[index].get(kind, {})]

def _fact(index, name):
    if _gpus()[index].get("hangs_on") == name:
        time.sleep(3600)
    if _gpus()[index].get("crashes_on") == name:
        os.abort()
    if name not in _gpus()[index]:
        raise NVMLError(_gpus()[index].get("error", 3))  # NOT_SUPPORTED
    return _gpus()[index][name]

def nvmlInit():
    if _gpus() and "init_error" in _gpus()[0]:
        raise NVMLError(_gpus()[0]["init_error"])

def nvmlSystemGetDriverVersion(): return "580.1"
def nvmlDeviceGetCount(): return nvmlInit() or len(_gpus())
def nvmlDeviceGetHandleByIndex(index): return _fact(index, "") if _gpus()[index].get("no_handle") else index
def nvmlDeviceGetCurrPcieLinkWidth(index): return _fact(index, "width")
def nvmlDeviceGetMaxPcieLinkWidth(index): return 16
def nvmlDeviceGetMemoryBusWidth(index): return _fact(index, "bus")
def nvmlDeviceGetMaxClockInfo(index, clock): return _fact(index, "clocks")[clock]
def nvmlDeviceGetNvLinkState(index, link): return link < _fact(index, "nvlinks")
def nvmlDeviceGetVirtualizationMode(index): return _fact(index, "virtualization")
def nvmlSystemGetConfComputeState(): return types.SimpleNamespace(ccFeature=0)
def nvmlSystemGetConfComputeSettings(settings): settings._obj.multiGpuMode = _fact(0, "protected_pcie")
def nvmlDeviceGetName(index): return "NVIDIA H100 80GB HBM3"
def nvmlDeviceGetUUID(index): return _gpus()[index].get("uuid", f"GPU-{index}abc")
def nvmlDeviceGetPciInfo(index): return types.SimpleNamespace(busId=f"00000000:1{index}:00.0")
def nvmlDeviceGetComputeRunningProcesses(index): return _listed(index, "compute")
def nvmlDeviceGetMPSComputeRunningProcesses(index): return _listed(index, "mps")

def nvmlDeviceGetEnforcedPowerLimit(index): return 1000 * _fact(index, "power_limit")
def nvmlDeviceGetSerial(index): return _fact(index, "serial")
def nvmlDeviceGetVbiosVersion(index): return _fact(index, "vbios")
def nvmlDeviceGetModuleId(index): return _fact(index, "module")
def nvmlDeviceGetEccMode(index): return [_fact(index, "ecc")] * 2
def nvmlDeviceGetTemperature(index, sensor): return _fact(index, "temperature")
def nvmlDeviceGetTemperatureThreshold(index, kind): return _fact(index, f"threshold{kind}")
def nvmlDeviceGetClockInfo(index, clock): return _fact(index, "clock")
def nvmlDeviceGetPowerUsage(index): return _fact(index, "milliwatts")
def nvmlDeviceGetCurrentClocksThrottleReasons(index): return _fact(index, "reasons")

def nvmlDeviceGetGpuFabricInfoV(index, info):
    info._obj[7], info._obj[5], info._obj[8] = _fact(index, "fabric")  # the state, the status and the health mask
    return 0

def nvmlDeviceGetGpuFabricInfo(index, info):
    info._obj[6], info._obj[4] = _fact(index, "old_fabric")

def nvmlDeviceGetMigMode(index): return [int("instances" in _gpus()[index])] * 2
def nvmlDeviceGetMaxMigDeviceCount(index): return len(_fact(index, "instances"))
def nvmlDeviceGetMigDeviceHandleByIndex(index, number): return [index, number]
def nvmlDeviceGetDefaultEccMode(index): return [_fact(index, "default_ecc")]

def nvmlDeviceGetFieldValues(index, fields):
    known = _fact(index, "fields")
    numbers = [str(field if isinstance(field, int) else field[0]) for field in fields]
    error = _gpus()[index].get("field_error", 3)
    return [types.SimpleNamespace(fieldId=int(number), nvmlReturn=0 if number in known else error, valueType=3,
                                  value=types.SimpleNamespace(ullVal=known.get(number))) for number in numbers]

def nvmlSystemGetProcessName(pid):
    return next(names[str(pid)] for gpu in _gpus() for names in (gpu.get("compute", {}), gpu.get("mps", {}))
                if str(pid) in names)
"""
KERNEL_LOG = """\
import os

def open_file(path, *rest, real=os.open, **options):
    return real(os.path.join(os.path.dirname(__file__), "kmsg") if path == "/dev/kmsg" else path, *rest, **options)

os.open = open_file
"""


def _put_first_on_python_path(project, folder):
    paths = [str(folder), (os.environ | project.env).get("PYTHONPATH")]
    project.env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def hide_the_real_gpus(project):
    """Makes the machine look as if it had none. A stand-in benchmark would find them in use, by another test."""
    project.env |= {"CUDA_VISIBLE_DEVICES": "", "DOIT_CUDA_ARCH": ONE_ARCHITECTURE}
    folder = project.root.with_name("no-driver")
    write(folder, {"pynvml.py": ""})  # with no function to call, it is as if there were no driver
    _put_first_on_python_path(project, folder)


def pretend(project, *gpus):
    """Each GPU is a dict such as {"nvlinks": 18, "compute": {pid: name}}. Use pids that no process can have."""
    write(project.root / "nvml", {"pynvml.py": NVML, "sitecustomize.py": KERNEL_LOG, "gpus.json": json.dumps(gpus)})
    _put_first_on_python_path(project, project.root / "nvml")
    project.env["CUDA_VISIBLE_DEVICES"] = None
