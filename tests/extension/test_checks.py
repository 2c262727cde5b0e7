"""The probe's checks of memory and SMs: on a GPU, and the verdicts on what they print."""

import re
import subprocess

import pytest
from test_extension import exclusively, operator, probe  # noqa: F401

import doit_cuda
from doit_cuda._core import cuda_driver
from projects import DATA, REPOSITORY

# What the probe printed on an H100, for two of them.
HEAD = "doit-cuda-probe Version: 1\nDevice 0: NVIDIA H100 80GB HBM3 (0000:10:00.0)\n"
HEAD += "Device 1: NVIDIA H100 80GB HBM3 (0000:11:00.0)\n\n"


def matrix(test, *values):
    cells = "".join(f"{value:10.2f}" for value in values)
    return f"Running {test}.\nheading\n  0  1\n 0{cells}\n\nSUM {test} {sum(values):.2f}\n\n"


def judged(text):
    (record,) = doit_cuda.judge((HEAD + text).encode())
    return record


@pytest.mark.parametrize(("teraflops", "verdict"), [(850, "pass"), (680, "warn"), (440, "fail")])
def test_tensor_throughput_is_held_against_the_siblings(teraflops, verdict):
    record = judged(matrix("device_compute_check", 900, teraflops) + "Done: every byte\n")
    assert (record.verdict, record.checks) == (verdict, ["compute"])
    assert [each.gpus for each in record.findings] == [[1]] * (verdict != "pass")
    assert all("TFLOP/s in its tensor cores" in each.message for each in record.findings)


def test_the_record_says_how_much_the_checks_covered():
    covered = [
        "0, device_memory_check: 80000 of 80400 MiB of free memory",
        "1, device_memory_check: 40000 of 80000 MiB of free memory",
        "0, device_compute_check: 132 of 132 SMs (ids 0-131)",
    ]
    text = matrix("device_memory_check", 3200, 3200) + "".join(f"Covered GPU {each}\n" for each in covered)
    record = judged(text + "Done: every byte\n")
    assert record.checks == ["memory speed", "memory contents"]
    assert "50.0% of the free memory (40000 MiB) and 132 of 132 SMs" in record.findings[0].message


@pytest.mark.parametrize(
    ("mebibytes", "verdict", "checks"),
    [((1, 1), "pass", ["memory contents"]), ((900, 80000), "fail", ["memory speed", "memory contents"])],
)
def test_a_check_of_little_memory_is_not_judged_by_its_rate(mebibytes, verdict, checks):
    line = "Covered GPU {}, device_memory_check: {} of 80000 MiB of free memory\n"
    covered = "".join(line.format(gpu, size) for gpu, size in enumerate(mebibytes))
    record = judged(matrix("device_memory_check", 3200, 150) + covered + "Done: every byte\n")
    assert (record.verdict, record.checks) == (verdict, checks)


@pytest.mark.parametrize(("sms", "verdict"), [(132, "pass"), (131, "warn"), (66, "warn")])
def test_sms_that_the_check_did_not_reach_warn(sms, verdict):
    covered = f"Covered GPU 1, device_compute_check: {sms} of 132 SMs (ids 0-{sms - 1})\n"
    assert judged(matrix("device_compute_check", 900, 900) + covered + "Done: every byte\n").verdict == verdict


@pytest.mark.parametrize(
    ("error", "verdict", "kind"),
    [
        ("device_compute_check: SM 17 gave a wrong result in its FP32 units (1 of 132 SMs)", "fail", "wrong result"),
        ("device_memory_check: data came back wrong in 1 words. Address 0x7f00 has wrong bits", "fail", "corrupt data"),
        ("device_compute_check: all SMs agree on a result that is not the CPU's", "unknown", "benchmark error"),
    ],
)
def test_what_a_check_found_is_in_the_verdict(error, verdict, kind):
    record = judged(f"ERROR: GPU 1, {error}\n")
    (finding,) = record.findings
    assert (record.verdict, finding.kind, finding.gpus) == (verdict, kind, [1] * (verdict == "fail"))
    assert error in finding.message


@pytest.mark.interpreter
def test_python_runs_the_checks_only_on_request_and_with_a_limit(probe):  # noqa: F811
    with pytest.raises(ValueError, match="no test device_memory_check"):
        probe.measure(tests=["device_memory_check"])
    with pytest.raises(ValueError, match="in bytes"):
        probe.check(8)


def test_the_shipped_program_has_no_means_to_plant_a_fault(built):
    program = (built.root / ".work/extension/build/bin/doit-cuda-probe").read_bytes()
    assert b"gave a wrong result" in program
    assert not re.search(b"wrong_result|planted", program)


@pytest.mark.gpu
def test_a_check_inside_a_job_keeps_to_its_limit_and_leaves_the_job_whole(operator):  # noqa: F811
    torch, module = operator
    data = torch.arange(1 << 26, device="cuda")
    module.check(1 << 20)  # loads the kernels, which stay
    before = torch.cuda.mem_get_info(), torch.cuda.current_device(), torch.cuda.current_stream()
    report = module.check(2 << 30)
    assert (torch.cuda.mem_get_info(), torch.cuda.current_device(), torch.cuda.current_stream()) == before
    assert "device_memory_check: 2048 of" in report.text
    assert torch.equal(data, torch.arange(1 << 26, device="cuda"))
    for size in (1 << 20, 64 << 20, 1 << 30, 4 << 30):
        (record,) = doit_cuda.judge(module.check(size).text.encode())
        assert record.verdict == "pass", record.findings


def build_planted(folder, capability):
    source = REPOSITORY / "extension/src"
    others = [source / name for name in ("kernels.cu", "gpu.cpp", "checks.cpp", "cpu.cpp", "run.cpp")]
    code = "90a" if capability == "90" else capability
    options = [
        "-std=c++17",
        "-O2",
        f"-gencode=arch=compute_{code},code=sm_{code}",
        '-DPROBE_VERSION="0"',
        f"-I{source}",
    ]
    files = [DATA / "planted.cu", *others]
    subprocess.run(["nvcc", "-t0", *options, *files, "-lcuda", "-o", folder / "planted"], check=True)
    return folder / "planted"


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return build_planted(tmp_path_factory.mktemp("planted"), str(cuda_driver.ask().gpus[0][1]))


def plant(program, built, fault):
    with exclusively(built):
        lines = subprocess.run([program, fault, "100"], capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(lines) == 100
    return [line.split("\t") for line in lines]


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("fault", ["flip", "sm"])
def test_a_flipped_bit_and_an_sms_wrong_result_are_named_every_time(planted, built, fault):
    for expected, said in plant(planted, built, fault):
        assert expected in said
        assert judged(f"ERROR: {said}\n").verdict == "fail"


@pytest.mark.gpu
@pytest.mark.slow
def test_a_wrong_result_keeps_the_real_gpu_failed_until_it_is_resolved(planted, built, project):
    said = f"ERROR: $({planted} sm 1 | cut -f 2)"
    project.write({"planted": f'#!/bin/sh\necho "doit-cuda-probe Version: 1"; echo "{said}"; exit 1\n'})
    healthy = f"probe_binary={built.root}/.work/extension/build/bin/doit-cuda-probe"
    query = ["nvidia-smi", "--id=0", "--query-gpu=serial", "--format=csv,noheader"]
    with exclusively(built):
        if "in use by" in project.doit("probe", healthy, code=None).stdout:
            pytest.skip("another process, such as a worker of this suite, holds a context on the GPU")
        project.doit("probe", "probe_binary=./planted", code=1)
        assert subprocess.check_output(query, text=True).strip() in project.doit("probe", healthy, code=1).stdout
        project.doit("resolve", "reason=planted")
        project.doit("probe", healthy)


@pytest.mark.gpu
@pytest.mark.slow
def test_two_addresses_of_the_same_memory_are_named_every_time(planted, built):
    for expected, said in plant(planted, built, "alias"):
        pages, addresses = ([int(word, 16) for word in re.findall(r"0x\w+", text)] for text in (expected, said))
        assert "aliased" in said
        assert {address - page for address, page in zip(sorted(addresses), pages, strict=True)} == {
            min(addresses) % 2**21
        }
