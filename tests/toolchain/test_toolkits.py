"""Layouts are made from the real toolkit: its nvcc, with links to its parts in other places."""

import os
import shutil
from pathlib import Path

import pytest

import doit_cuda
from doit_cuda._toolchain.cpus import default_jobs
from projects import write

UNSET = dict.fromkeys(["CUDACXX", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH", "DOIT_CUDA_CUDA"])


@pytest.fixture
def real(project):
    found = doit_cuda.toolkit()
    project.env |= UNSET
    return found


def lay_out(real, root, include="include", lib="lib64", bin="bin", skip=()):
    origin = Path(os.path.realpath(real.nvcc)).parent
    for folder, source in ((bin, origin), (include, real.include), (lib, real.lib)):
        (root / folder).mkdir(parents=True, exist_ok=True)
        for path in source.iterdir():
            if path.name not in ("nvcc", "nvcc.profile", "stubs", *skip):
                (root / folder / path.name).symlink_to(path)
    shutil.copy(origin / "nvcc", root / bin)
    nvvm = origin.parent / "nvvm"
    profile = (
        f"TOP = $(_HERE_)/..\nCICC_PATH = {nvvm}/bin\n"
        f"NVVMIR_LIBRARY_DIR = {nvvm}/libdevice\nPATH += $(CICC_PATH):$(_HERE_):\n"
    )
    # As in pip's packages, the profile says lib64 even where the folder is lib.
    write(
        root,
        {
            f"{bin}/nvcc.profile": (
                f'{profile}INCLUDES += "-I{root / include}"\n'
                f'LIBRARIES =+ "-L{root / ("lib64" if lib == "lib" else lib)}"\n'
            )
        },
    )
    return root


def wrapper(path, nvcc, flags=""):
    write(path.parent, {path.name: f'#!/bin/sh\nexec {nvcc} {flags} "$@"\n'})
    return path


def doctor(project, *arguments, **env):
    return project.doit(
        "doctor", "format=json", *arguments, env={name: str(value) for name, value in env.items()}
    ).records[0]


def winner(found):
    return next((each["path"], each["route"]) for each in found["toolkits"] if each["chosen"])


def on_path(folder):
    return f"{folder}:{os.environ['PATH']}"


@pytest.mark.parametrize("target", ["x86_64-linux", "sbsa-linux"])
@pytest.mark.slow
def test_the_layout_of_conda_and_of_arm(project, real, tmp_path, target):
    root = lay_out(real, tmp_path, f"targets/{target}/include", f"targets/{target}/lib")
    assert winner(doctor(project, CONDA_PREFIX=root)) == (str(root), "CONDA_PREFIX")
    assert winner(doctor(project, LD_LIBRARY_PATH=root / f"targets/{target}/lib")) == (str(root), "LD_LIBRARY_PATH")


def test_debians_split_layout(project, real, tmp_path):
    usr = lay_out(real, tmp_path / "usr", lib="lib/x86_64-linux-gnu", bin="lib/nvidia-cuda-toolkit/bin")
    profile = usr / "lib/nvidia-cuda-toolkit/bin/nvcc.profile"
    profile.write_text(profile.read_text().partition("INCLUDES")[0])
    wrapper(usr / "bin/nvcc", profile.with_name("nvcc"))
    assert winner(doctor(project, PATH=on_path(usr / "bin"))) == (str(usr), "PATH")


def test_the_hpc_sdk_a_link_and_wsl_lead_to_the_real_root_once(project, real, tmp_path):
    root = lay_out(real, tmp_path / "hpc_sdk/Linux_x86_64/25.9/cuda/13.0")
    nvcc = wrapper(root.parents[1] / "compilers/bin/nvcc", root / "bin/nvcc")
    (tmp_path / "nvcc").symlink_to(root / "bin/nvcc")
    write(tmp_path, {"wsl/lib/libcuda.so.1": ""})
    found = doctor(
        project, PATH=on_path(f"/mnt/c/Program Files/x:{nvcc.parent}:{tmp_path}"), LD_LIBRARY_PATH=tmp_path / "wsl/lib"
    )
    assert winner(found) == (str(root), "PATH")
    assert [each["path"] for each in found["toolkits"]].count(str(root)) == 1
    assert len({each["path"] for each in found["runtimes"]}) == len(found["runtimes"])


@pytest.mark.slow
def test_pips_layout_builds_though_it_has_no_lib64_or_plain_libcudart(example, real, tmp_path):
    root = lay_out(real, tmp_path / "nvidia/cu13", lib="lib", skip=["libcudart.so"])
    write(tmp_path, {"nvidia/cuda_runtime/lib/libcudart.so.12": ""})
    found = doctor(example, PYTHONPATH=tmp_path)
    assert (str(root), "pip") in [(each["path"], each["route"]) for each in found["toolkits"]]
    assert str(tmp_path / "nvidia/cuda_runtime/lib/libcudart.so.12") in [each["path"] for each in found["runtimes"]]
    with open(example.root / "native/CMakeLists.txt", "a") as lists:
        lists.write(
            "enable_language(CXX)\nfind_package(CUDAToolkit REQUIRED)\ntarget_link_libraries(saxpy CUDA::cudart)\n"
        )
    assert "42 on the" in example.doit("demo", f"cuda={root}").stdout


@pytest.mark.slow
def test_the_search_order_decides_between_two_toolkits(project, real, tmp_path):
    one, two = lay_out(real, tmp_path / "one"), lay_out(real, tmp_path / "two")
    order = {"CUDACXX": "/bin/nvcc", "CUDA_HOME": "", "CUDA_PATH": "", "CONDA_PREFIX": "", "LD_LIBRARY_PATH": "/lib64"}
    for index, name in enumerate(order):
        later = {other: f"{two}{order[other]}" for other in list(order)[index + 1 :]}
        found = doctor(project, PATH=on_path(two / "bin"), **{name: f"{one}{order[name]}"}, **later)
        assert winner(found) == (str(one), name)
        assert str(two) in [each["path"] for each in found["toolkits"]]
    assert winner(doctor(project, f"cuda={two}", CUDACXX=one / "bin/nvcc")) == (str(two), "the cuda setting")
    assert (str(one), "EBROOTCUDA") in [
        (each["path"], each["route"]) for each in doctor(project, EBROOTCUDA=one)["toolkits"]
    ]


@pytest.mark.slow
def test_another_toolkit_rebuilds_but_another_route_to_the_same_one_does_not(example, real, tmp_path):
    example.doit("build", f"cuda={real.root}")
    plain = wrapper(tmp_path / "plain/nvcc", real.nvcc)
    assert example.doit("build", env={"CUDACXX": str(plain)}).steps == set()
    write(tmp_path, {"three.h": "#undef FACTOR\n#define FACTOR 3\n"})
    other = wrapper(tmp_path / "other/nvcc", real.nvcc, f"-include {tmp_path}/three.h")
    run = example.doit("demo", f"cuda={other}")
    assert run.steps == {"deps:saxpy", "configure:saxpy", "build:saxpy", "demo"}
    assert "62 on the" in run.stdout


def test_a_named_toolkit_that_does_not_work_is_an_error(project, real, tmp_path):
    root = lay_out(real, tmp_path, skip=["cuda_runtime_api.h"])
    assert "no CUDA headers" in project.doit("deps:extension", f"cuda={root}", code=2).stderr
    write(root, {"include/cuda_runtime_api.h": "#define CUDART_VERSION 11080\n"})
    assert "headers of CUDA 11" in project.doit("deps:extension", f"cuda={root}", code=2).stderr
    assert "does not exist" in project.doit("deps:extension", "cuda=/nonexistent", code=2).stderr
    assert "offline=true forbids" in project.doit("deps:extension", "cuda=99", "offline=true", code=2).stderr
    assert "cannot build for it" in project.doit("build:extension", "arch=11", code=3).stderr
    assert (
        f"passed over {root}"
        in project.doit("deps", "clone:extension", "offline=true", env={"CUDA_HOME": str(root)}, code=None).stdout
    )


def test_a_host_compiler_that_is_too_new_is_named_with_its_remedy(project, real, tmp_path):
    write(
        tmp_path,
        {
            "new": '#!/bin/sh\ng++ "$@" | sed "s/__GNUC__ .*/__GNUC__ 99/"\n',
            "g++-9": '#!/bin/sh\nexec /usr/bin/g++ "$@"',
        },
    )
    env = {"CUDAHOSTCXX": str(tmp_path / "new"), "PATH": on_path(tmp_path)}
    error = project.doit("deps:extension", env=env, code=2).stderr
    assert "is too new for CUDA" in error
    assert "run again with CUDAHOSTCXX=" in error
    assert doctor(project, **env)["compiler"]["accepted"] is False


def test_the_doctor_survives_a_hostile_environment_and_keeps_secrets(project, real, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "closed").mkdir(0)
    env = {
        "TOKEN": "/s3cret/a:/s3cret/b",
        "HUGE": "/x:" * 40_000,
        "LONG": "/" + "y" * 100_000,
        "ODD": f"{tmp_path}/loop:{tmp_path}/closed:/[",
    }
    env |= {"CUDA_HOME": f"/nonexistent:{real.root}", "LD_LIBRARY_PATH": f"{tmp_path}/stubs"}
    text = project.doit("doctor", env=env).stdout
    assert "s3cret" not in text
    for part in (f"* CUDA {real.release}", "(by CUDA_HOME)", "several paths", "stubs folder", "Fix: "):
        assert part in text
    assert "no C++ compiler" in project.doit("doctor", env={"PATH": "/nonexistent", "CXX": None}).stdout


@pytest.mark.parametrize(
    ("files", "jobs"),
    [
        ({}, 64),
        ({"proc/meminfo": "MemAvailable: 8400000 kB"}, 8),
        ({"proc/self/cgroup": "0::/job/step", "sys/fs/cgroup/job/cpu.max": "250000 100000"}, 3),
        ({"proc/self/cgroup": "4:memory:/job", "sys/fs/cgroup/memory/job/memory.limit_in_bytes": str(5 << 30)}, 5),
    ],
)
def test_jobs_fit_the_cpus_and_the_memory(fresh_knobs, tmp_path, monkeypatch, files, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64))
    write(tmp_path, files)
    assert default_jobs(tmp_path) == jobs
    monkeypatch.setenv("MAX_JOBS", "2")
    assert default_jobs(tmp_path) == 2


@pytest.mark.downloads
def test_an_absent_toolkit_is_downloaded_and_switching_rebuilds(example, real):
    other = 12 if real.major != 12 else 13
    run = example.doit("demo", f"cuda={other}")
    for part in (f"Downloading CUDA {other}.", "EULA", " MB", f"built with CUDA {other}"):
        assert part in run.stdout
    assert f"built with CUDA {real.major}" in example.doit("demo", f"cuda={real.major}").stdout


@pytest.mark.parametrize(("other", "said"), [("11.0", "only CUDA 12 and later"), ("99", "CUDA 99 is needed")])
def test_the_doctor_examines_each_toolkit_of_a_wheel(project, real, other, said):
    found = doctor(project, f"cuda={real.major},{other}", "offline=true")
    assert any(said in each["problem"] for each in found["problems"])


def test_the_doctor_names_the_compiler_once_and_spells_settings_as_they_are_typed(project, real):
    text = project.doit("doctor", "build_cache_size=1.5G").stdout
    (compiler,) = text.partition("\nCompiler\n")[2].partition("\nDriver\n")[0].splitlines()
    assert compiler.startswith("  * ")
    assert "build_cache_size = 1.5G (" in text
    assert "build_type = Release (default)" in text
