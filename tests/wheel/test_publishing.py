"""`doit wheel`, for other people's packages."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from doit_cuda._build.dynamic_linking import Binary
from doit_cuda._core.errors import Error
from doit_cuda._wheel import layout
from packages import (
    DEMO,
    LISTS,
    MODULE,
    SETUP,
    TABLE,
    own_environment,
    prints,
    unpacked,
    with_cmake,
    with_data,
    with_setuptools,
)
from projects import REPOSITORY, write

BOTH = ("cuda=12,13", "compiler=auto")
LIBRARY = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.24)\nproject(base CXX)\nadd_library(base SHARED base.cpp)\n"
    "install(TARGETS base)\n",
    "base.cpp": "const char* place = __FILE__;\nint base() { return 40; }\n",
}


def is_fit_to_publish(project):
    for wheel in project.root.glob("dist/*.whl"):
        subprocess.run([sys.executable, "-m", "auditwheel", "show", wheel], check=True, capture_output=True)
        if find_spec("twine"):
            subprocess.run([sys.executable, "-m", "twine", "check", wheel], check=True, capture_output=True)
    return all("-manylinux_2_" in name for name in os.listdir(project.root / "dist"))


@pytest.mark.slow
def test_a_wheel_holds_what_it_needs_and_no_path_of_this_machine(project):
    write(project.root / "base", LIBRARY)
    files = {
        "CMakeLists.txt": LISTS + "find_library(BASE base REQUIRED)\ntarget_link_libraries(_core PRIVATE ${BASE})\n",
        "number.cpp": "int base();\nint number() { return base() + 2; }\n",
        "pyproject.toml": '[project]\nname = "demo"\ndynamic = ["version"]\n',
        "LICENSE": "Ours.\n",
    }
    with_cmake(project, **files).recipe("demo", needs=["base"])
    project.recipe("base", path="base")
    run = project.doit("wheel")
    assert "dist/demo-2.3-cp" in run.stdout and "NO DEVICE CODE" in run.stderr and "machine's path" not in run.stderr
    folder = unpacked(project, run)
    assert (folder / "demo-2.3.dist-info/licenses/LICENSE").read_text() == "Ours.\n"
    assert not [path for path in folder.rglob("*.so*") if os.fsencode(project.root) in path.read_bytes()]
    assert is_fit_to_publish(project)

    assert project.doit("wheel").steps == set()
    write(project.root / "src", {"demo/more.py": ""})
    again = project.doit("wheel")
    assert again.steps == {"wheel:demo@portable"}
    folder = unpacked(project, again)
    project.doit("clean")
    assert prints(project, "import demo.more; print(demo.NUMBER)", cwd=folder) == "42"
    assert not (project.root / ".work").exists()


@pytest.mark.slow
def test_a_package_may_depend_on_another_of_the_project(project):
    table = '[project]\nname = "app"\nversion = "1"\ndependencies = ["demo"]\n'
    write(project.root / "app", {"pyproject.toml": table, "app/__init__.py": "from demo import NUMBER\n"})
    project.recipe("app", path="app", needs=["demo"])
    own_environment(with_cmake(project))
    project.env["PIP_NO_INDEX"] = "1"
    project.doit("develop")
    assert prints(project, "import app; print(app.NUMBER)") == "1"
    project.doit("wheel")
    assert sorted(name.partition("-")[0] for name in os.listdir(project.root / "dist")) == ["app", "demo"]


@pytest.mark.slow
def test_a_wheel_that_does_not_import_is_not_written(project):
    run = with_cmake(project, **{"demo/__init__.py": "import yaml\n"}).doit("wheel", code=2)
    assert "No module named 'yaml'" in run.stderr and not (project.root / "dist").exists()
    write(project.root / "src", {"pyproject.toml": TABLE + 'dependencies = ["PyYAML"]\n'})
    project.doit("wheel")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pyproject.toml": ""}, "no name and version"),
        ({"pyproject.toml": TABLE + 'readme = "absent.md"\n'}, "absent.md"),
        (
            {"pyproject.toml": '[project]\nname = "a"\ndynamic = ["version"]\n', "CMakeLists.txt": "project(a)\n"},
            "has no VERSION",
        ),
    ],
)
def test_wrong_metadata_is_refused_before_anything_compiles(project, files, message):
    run = with_cmake(project, **files).doit("wheel", code=2)
    assert message in run.stderr and not [step for step in run.steps if step.startswith("configure")]


@pytest.mark.downloads
def test_a_declared_library_of_nvidias_is_left_out_and_found_at_run_time(downloading):
    files = {
        "CMakeLists.txt": LISTS + "find_package(CUDAToolkit)\ntarget_link_libraries(_core PRIVATE CUDA::cudart)\n",
        "number.cpp": "#include <cuda_runtime_api.h>\nint number() { return *cudaGetErrorName(cudaSuccess); }\n",
        "pyproject.toml": TABLE + '[project.optional-dependencies]\ncu12 = ["nvidia-cuda-runtime-cu12"]\n',
    }
    folder = unpacked(downloading, with_cmake(downloading, **files).doit("wheel", *BOTH))
    assert [path.parent.name for path in folder.rglob("libcudart*")] == ["cu13"]
    assert is_fit_to_publish(downloading)


@pytest.mark.downloads
@pytest.mark.parametrize(
    "files",
    [
        {},
        {
            "demo/__init__.py": "import ctypes, pathlib\n"
            "ctypes.CDLL(next(pathlib.Path(__file__).parent.glob('*.so')))\nfrom ._core import *\n"
        },
        {
            "CMakeLists.txt": LISTS.replace("DESTINATION demo", "DESTINATION ."),
            "demo/__init__.py": "from _core import *\n",
        },
        {
            "CMakeLists.txt": LISTS.replace("DESTINATION demo", "DESTINATION demo/deep")
            + 'file(WRITE ${CMAKE_BINARY_DIR}/made.py "MAJOR = ${CUDAToolkit_VERSION_MAJOR}")\n'
            + "install(FILES ${CMAKE_BINARY_DIR}/made.py DESTINATION demo COMPONENT python)\n",
            "demo/__init__.py": "from .deep._core import *\nfrom .made import MAJOR\nassert MAJOR == NUMBER\n",
        },
        {
            "module.cpp": MODULE + 'const char* asked = "__file__";\n',
            "demo/data.txt": "",
            "demo/__init__.py": "import pathlib\nfrom ._core import *\nfrom . import _core\n"
            "pathlib.Path(_core.__file__).with_name('data.txt').read_text()\n",
        },
    ],
    ids=["plain", "loads by path", "top-level module", "generated module", "data beside a module"],
)
def test_each_kind_of_package_picks_its_variant(downloading, files):
    files = DEMO | {"number.cpp": "int number() { return EXTRA; }\n"} | files
    major = "find_package(CUDAToolkit)\nset(EXTRA ${CUDAToolkit_VERSION_MAJOR})\nfind_package(Python"
    files["CMakeLists.txt"] = files["CMakeLists.txt"].replace("find_package(Python", major)
    folder = unpacked(downloading, with_cmake(downloading, **files).doit("wheel", *BOTH))
    code = "import demo; print(demo.NUMBER)"
    variable = "_CORE_CUDA" if (folder / "_core").exists() else "DEMO_CUDA"
    assert [prints(downloading, code, folder, {variable: major}) for major in ("12", "13")] == ["12", "13"]
    assert "only CUDA 12 and 13" in prints(downloading, code, folder, {variable: "11"})
    loaded = "import sys, types as t; sys.modules['torch'] = t.SimpleNamespace(version=t.SimpleNamespace(cuda='12.8'))"
    assert prints(downloading, f"{loaded}; {code}", folder) == "12"


@pytest.mark.downloads
def test_variants_with_their_own_local_versions_and_pins_give_one_wheel_that_accepts_either(downloading):
    major = 'major = subprocess.getoutput("nvcc --version").partition("release ")[2][:2]\n'
    setup = major + 'setup(name="demo", version=f"1.0+cu{major}", install_requires=[f"packaging>={major}"], '
    files = {"setup.py": SETUP.replace("\nsetup(", f"\n{setup}"), "pyproject.toml": ""}
    run = with_setuptools(downloading, **files).doit("wheel", *BOTH)
    assert "different versions of packaging" in run.stderr
    lines = (unpacked(downloading, run) / "demo-1.0.dist-info/METADATA").read_text().splitlines()
    assert lines.count("Version: 1.0") == lines.count("Requires-Dist: packaging") == 1


@pytest.mark.slow
def test_a_wheel_with_nothing_to_import_gives_a_warning(project):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(demo NONE)\n"
    lists += "install(FILES number.h DESTINATION demo COMPONENT python)\n"
    assert "NO PYTHON PACKAGE" in with_cmake(project, **{"CMakeLists.txt": lists}).doit("wheel").stderr


def test_a_library_that_nothing_could_choose_is_refused(tmp_path):
    write(tmp_path, {"acme/kern/api.py": "", "acme/kern/libk.so": ""})
    library = Binary([], [], is_module=False, is_program=False)
    with pytest.raises(Error, match=r"__init__\.py"):
        layout.move_binaries(tmp_path, {"acme/kern/libk.so": library}, "cu12")
    module = Binary(["libk.so"], [], is_module=True, is_program=False)
    write(tmp_path, {"acme/_m.so": ""})
    assert len(layout.move_binaries(tmp_path, {"acme/kern/libk.so": library, "acme/_m.so": module}, "cu12")) == 2


@pytest.mark.downloads
def test_the_variant_whose_extra_was_installed_is_chosen(downloading):
    extras = '[project.optional-dependencies]\ncu12 = ["nvidia-cuda-runtime-cu12"]\ncu13 = ["nvidia-cuda-runtime"]\n'
    files = {
        "CMakeLists.txt": LISTS + "find_package(CUDAToolkit)\ntarget_link_libraries(_core PRIVATE CUDA::cudart)\n",
        "number.cpp": "#include <cuda_runtime_api.h>\n"
        "int number() { cudaGetLastError(); return CUDART_VERSION / 1000; }\n",
        "pyproject.toml": TABLE + extras,
    }
    folder = unpacked(downloading, with_cmake(downloading, **files).doit("wheel", *BOTH))
    install = [sys.executable, "-m", "pip", "install", "--target", folder, "nvidia-cuda-runtime-cu12"]
    subprocess.run(install, check=True, capture_output=True)
    assert prints(downloading, "import demo; print(demo.NUMBER)", folder) == "12"


@pytest.mark.downloads
def test_each_python_gets_a_wheel(downloading):
    other = "3.12" if sys.version_info[:2] != (3, 12) else "3.13"
    hidden = {"PYENV_ROOT": "/absent"}
    run = with_setuptools(downloading).doit("wheel", f"python={other},{sys.executable}", env=hidden)
    tags = [line.split("-")[2] for line in run.stdout.splitlines() if line.startswith("dist/")]
    assert tags == [f"cp{other.replace('.', '')}", f"cp3{sys.version_info.minor}"]
    assert downloading.doit("wheel", f"python={other}", env=hidden).steps == set()


@pytest.mark.downloads
def test_scikit_build_core_gives_one_wheel_for_both(downloading):
    run = with_data(downloading, "scikit_build").doit("wheel", *BOTH)
    assert "warning" not in run.text and "squares-2.5-" in run.stdout and is_fit_to_publish(downloading)
    code, folder = "import squares; print(squares.cuda_major())", unpacked(downloading, run)
    assert [prints(downloading, code, folder, {"SQUARES_CUDA": major}) for major in ("12", "13")] == ["12", "13"]


@pytest.mark.downloads
def test_the_guides_example_goes_from_an_edit_to_the_merged_wheel(downloading):
    pytest.importorskip("torch")
    project = downloading
    shutil.copytree(REPOSITORY / "examples/scale", project.root, dirs_exist_ok=True, ignore=lambda *_: [".work"])
    own_environment(project)
    project.doit("develop")
    kernel = project.root / "library/scale.cu"
    kernel.write_text(kernel.read_text().replace("value * factor", "value * factor + 1"))
    assert project.compiled() == ["scale.cu.o"]
    code = "import scale, torch; print(scale.cuda_major(), scale.scale_(torch.ones(1), 3).item())"
    assert prints(project, code).endswith(" 4.0")

    # Both variants take the torch at hand, as one for each CUDA is gigabytes.
    table = project.root / "pyproject.toml"
    table.write_text(table.read_text().partition("torch = {")[0])
    run = project.doit("wheel", *BOTH)
    assert "warning" not in run.text and is_fit_to_publish(project)
    folder = unpacked(project, run)
    for major in ("12", "13"):
        assert prints(project, code, folder, {"SCALE_CUDA": major}, sys.executable) == f"{major} 4.0"
    wrong = "import scale, torch; scale.scale_(torch.ones(2, 2).t(), 1)"
    assert prints(project, wrong, folder, python=sys.executable) == "RuntimeError: the 4 values must be contiguous"


@pytest.mark.gpu
@pytest.mark.slow
def test_a_cuda_extension_runs_from_develop_and_from_its_wheel(project):
    if not pytest.importorskip("torch").version.cuda:
        pytest.skip("this torch has no CUDA")
    own_environment(with_data(project, "cuda_extension"))
    code = "import ramp; print(ramp.ramp(3).tolist())"
    project.doit("develop")
    assert prints(project, code) == "[0, 1, 2]"
    assert prints(project, code, unpacked(project, project.doit("wheel")), python=sys.executable) == "[0, 1, 2]"
