"""The same tests run with --device cpu and --device cuda."""

import ctypes
import importlib
import os
import struct
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

import doit_cuda
from doit_cuda._build.device_code import device_code
from projects import write


@pytest.fixture
def probe(built, monkeypatch):
    if not list(built.root.glob(".work/extension/build/python/*/cu*/_native*")):
        pytest.skip("this Python has no headers, so the module was not built")
    monkeypatch.syspath_prepend(built.root / ".work/extension/build/python")
    with exclusively(built):
        yield importlib.import_module("doit_cuda_probe")


def exclusively(built):
    """Tests that share a GPU would find each other on it."""
    import fcntl

    lock = open(built.root / "gpu.lock", "w")  # noqa: SIM115
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


@pytest.fixture
def operator(probe):
    torch = pytest.importorskip("torch")
    return torch, importlib.import_module("doit_cuda_probe.torch")


def python(built, code, **env):
    variables = os.environ | {"PYTHONPATH": str(built.root / ".work/extension/build/python"), **env}
    return subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)


@pytest.mark.interpreter
def test_doit_probe_measures_judges_and_records(built, device):
    with exclusively(built):
        (record,) = built.doit("probe", f"device={device}", "tests=all", "format=json", code=None).records
    assert record in built.runs()
    if not record["measurements"] and record["findings"][0]["kind"] == "GPU in use":
        pytest.skip("another process, such as a worker of this suite, holds a context on the GPU")
    assert len({each["test"] for each in record["measurements"]}) >= (10 if device == "cuda" else 1)
    assert all(each["value"] > 0.1 for each in record["measurements"])
    # Other workers of this suite may hold a context on the GPU.
    assert record["verdict"] == "pass" or {each["kind"] for each in record["findings"]} <= {"GPU in use", "waived"}


@pytest.mark.slow
def test_bare_doit_measures_what_it_can_and_says_what_it_left_out(built):
    run = built.doit("source=/nonexistent", env={"CUDA_VISIBLE_DEVICES": ""})
    for part in ("host_memcpy", "no GPU was judged", "Left out nvbandwidth", "cannot reach /nonexistent"):
        assert part in run.stdout
    assert "no GPU can be measured" in built.doit("probe", env={"CUDA_VISIBLE_DEVICES": ""}, code=2).stderr
    assert "no test nope" in built.doit("probe", "tests=nope", code=3).stderr


@pytest.mark.interpreter
def test_the_module_measures_while_other_threads_run_and_feeds_the_judge(probe, device):
    reports, turns = [], 0
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)  # this thread now runs only if the other lets go of the GIL
    try:
        thread = threading.Thread(target=lambda: reports.append(probe.measure(device)))
        thread.start()
        turns = 0 if reports else 1
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert turns
    (record,) = doit_cuda.judge(reports[0].text.encode())
    assert [each.value for each in record.measurements] == pytest.approx(
        [each.value for each in reports[0].measurements], abs=0.01
    )
    assert record.verdict in ("pass", "warn")


@pytest.mark.interpreter
def test_errors_become_exceptions(probe, built, device):
    with pytest.raises(ValueError, match="no test nope"):
        probe.measure(device, ["nope"])
    with pytest.raises(ValueError, match="multiple of 16"):
        probe.measure(device, size=17)
    assert (
        "CudaError: cudaError"
        in python(built, "import doit_cuda_probe as p; p.measure()", CUDA_VISIBLE_DEVICES="").stderr
    )


@pytest.mark.gpu
def test_running_out_of_gpu_memory_is_an_exception_and_the_next_call_works(probe):
    with pytest.raises(probe.CudaError, match="MemoryAllocation"):
        probe.measure(tests=["device_local_copy"], size=1 << 39)
    assert probe.measure(tests=["device_local_copy"]).measurements


def test_a_copy_that_corrupts_data_fails_the_machine(built, tmp_path):
    source = (
        "#include <string.h>\nvoid* memcpy(void* to, const void* from, size_t n) { memmove(to, from, n); "
        "if (n > 1 << 20) ((char*)to)[n / 2] ^= 4; return to; }\n"
    )
    write(tmp_path, {"flip.c": source})
    subprocess.run(["gcc", "-shared", "-fPIC", "-fno-builtin", "flip.c", "-o", "flip.so"], cwd=tmp_path, check=True)
    program = built.root / ".work/extension/build/bin/doit-cuda-probe"
    done = subprocess.run([program, "--cpu"], env={"LD_PRELOAD": str(tmp_path / "flip.so")}, capture_output=True)
    assert (done.returncode, doit_cuda.judge(done.stdout)[0].verdict) == (1, "fail")


@pytest.mark.parametrize(
    ("torch", "driver", "variable", "chosen"),
    [(None, 13, "", 13), (None, 12, "", 12), ("12.8", 13, "", 12), ("13.0", 13, "12", 12), (None, None, "", 13)],
)
def test_the_shim_follows_the_variable_then_torch_then_the_driver(
    probe, tmp_path, monkeypatch, torch, driver, variable, chosen
):
    from types import SimpleNamespace

    write(tmp_path, {"cu12/x": "", "cu13/x": ""})
    monkeypatch.setattr(probe._select, "__file__", str(tmp_path / "_select.py"))
    monkeypatch.setattr(probe._select, "_driver_major", lambda: driver)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(version=SimpleNamespace(cuda=torch)))
    monkeypatch.setenv("DOIT_CUDA_PROBE_CUDA", variable)
    assert probe._select.choose() == chosen


@pytest.mark.slow
@pytest.mark.interpreter
def test_the_operator_passes_opcheck(operator, device):
    torch, _ = operator
    results = torch.library.opcheck(
        torch.ops.doit_cuda_probe.copy_.default, (torch.zeros(999, device=device), torch.rand(999, device=device))
    )
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.interpreter
def test_the_operator_copies_exactly_its_bytes_at_any_alignment(operator, device):
    torch, module = operator
    for size, here, there in ((0, 0, 0), (5, 3, 3), (3_000_001, 0, 0), (70_001, 5, 21), (70_001, 1, 5), (70_001, 1, 2)):
        source = torch.randint(1, 255, (size + 64,), dtype=torch.uint8, device=device)
        target, expected = torch.zeros_like(source), torch.zeros_like(source)
        module.copy_(target[here : here + size], source[there : there + size])
        expected[here : here + size] = source[there : there + size]
        assert torch.equal(target, expected)
    assert module.bandwidth(target, source) > 0
    for pair, message in (
        ((target[:9], source), "same dtype"),
        ((target[::2], source[::2]), "contiguous"),
        ((source, source), "overlap"),
    ):
        with pytest.raises(RuntimeError, match=message):
            module.copy_(*pair)


@pytest.mark.gpu
def test_the_operator_runs_on_the_current_stream_and_reaches_pinned_memory(operator):
    torch, module = operator
    source, target = torch.zeros(1 << 20, device="cuda"), torch.zeros(1 << 20).pin_memory()
    module.copy_(target, source.fill_(0))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        module.copy_(target, source.fill_(7))
    torch.cuda.synchronize()
    assert target.eq(7).all()
    with pytest.raises(RuntimeError, match="pin_memory"):
        module.copy_(torch.zeros(1 << 20), source)


def _mapped_without_access(size):
    """As another GPU sees a tensor under expandable_segments."""
    cuda, address, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64(), ctypes.c_uint64()
    size, zero = ctypes.c_size_t(size), ctypes.c_uint64(0)
    pinned_on_gpu_0 = struct.pack("4i16x", 1, 0, 1, 0)
    assert cuda.cuMemAddressReserve(ctypes.byref(address), size, zero, zero, zero) == 0
    assert cuda.cuMemCreate(ctypes.byref(handle), size, pinned_on_gpu_0, zero) == 0
    assert cuda.cuMemMap(address, size, zero, handle, zero) == 0
    described = {"shape": (size.value,), "typestr": "|u1", "data": (address.value, False), "version": 2}
    return SimpleNamespace(__cuda_array_interface__=described)


@pytest.mark.gpu
def test_the_operator_refuses_mapped_memory_that_the_gpu_cannot_reach(operator):
    torch, module = operator
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    source, target = (torch.full((64 << 20,), value, dtype=torch.uint8, device="cuda") for value in (7, 0))
    torch.cuda.memory._set_allocator_settings("expandable_segments:False")
    barred = torch.as_tensor(_mapped_without_access(64 << 20), device="cuda")
    for pair in ((barred, source), (target, barred)):
        with pytest.raises(RuntimeError, match="no access"):
            module.copy_(*pair)
    module.copy_(target, source)
    assert target.eq(7).all()


def test_a_torch_for_another_cuda_is_reported_before_anything_compiles(project, tmp_path):
    fake = (
        "from types import SimpleNamespace as N\n__version__ = '2.10.0'\n"
        "version = N(cuda='99.0')\n_C = N(_GLIBCXX_USE_CXX11_ABI=False)\n"
    )
    write(tmp_path, {"torch/__init__.py": fake})
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    run = project.doit("build:extension", "torch=true", env={"PYTHONPATH": path}, code=2)
    assert "built for CUDA 99.0" in run.stderr
    assert not (project.root / ".work/extension/build").exists()


@pytest.mark.slow
def test_the_probe_holds_code_for_each_architecture_that_was_asked_for(project):
    project.doit("build:extension", "arch=90-real,75-real,80-real,89")
    found = device_code(str(project.root / ".work/extension/build/bin/doit-cuda-probe"))
    assert set(map(str, found)) == {"sm_75", "sm_80", "sm_89", "sm_90", "sm_90a", "compute_75"}
