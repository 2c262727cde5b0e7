"""GPUs that are not there: a stand-in for NVML's Python module, which reads its machine from a JSON file."""

import json

from projects import write

_MODULE = """\
import json, pathlib, types

def _gpus():
    return json.loads(pathlib.Path(__file__).with_name("gpus.json").read_text())

def _listed(index, kind):
    return [types.SimpleNamespace(pid=int(pid)) for pid in _gpus()[index].get(kind, {})]

def nvmlInit(): pass
def nvmlSystemGetDriverVersion(): return "580.1"
def nvmlDeviceGetCount(): return len(_gpus())
def nvmlDeviceGetHandleByIndex(index): return index
def nvmlDeviceGetName(index): return "NVIDIA H100 80GB HBM3"
def nvmlDeviceGetUUID(index): return f"GPU-{index}abc"
def nvmlDeviceGetPciInfo(index): return types.SimpleNamespace(busId=f"00000000:1{index}:00.0")
def nvmlDeviceGetComputeRunningProcesses(index): return _listed(index, "compute")
def nvmlDeviceGetMPSComputeRunningProcesses(index): return _listed(index, "mps")

def nvmlSystemGetProcessName(pid):
    return next(names[str(pid)] for gpu in _gpus() for names in gpu.values() if str(pid) in names)
"""


def pretend(project, *gpus):
    """Each GPU is a dict such as {"compute": {pid: name}, "mps": {pid: name}}. Use pids that no process can have."""
    write(project.root / "nvml", {"pynvml.py": _MODULE, "gpus.json": json.dumps(gpus)})
    project.env |= {"PYTHONPATH": str(project.root / "nvml"), "CUDA_VISIBLE_DEVICES": None}
