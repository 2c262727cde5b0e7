"""Python projects as recipes, and `doit develop`."""

import os
import shutil

import pytest

from packages import DEMO, SETUP, TABLE, fake_torch, own_environment, prints, with_cmake, with_data, with_setuptools
from projects import write

NUMBER = "import demo; print(demo.NUMBER)"


@pytest.mark.slow
@pytest.mark.parametrize("system", [with_cmake, pytest.param(with_setuptools, marks=pytest.mark.slow)])
def test_after_develop_a_py_file_shows_at_once_and_a_header_after_a_build(project, system):
    packages = own_environment(system(project))
    source = sorted(project.root.glob("src/**/*"))
    assert "import demo" in project.doit("develop").stdout
    assert sorted(project.root.glob("src/**/*")) == source
    assert project.doit("develop").steps == set()
    assert prints(project, NUMBER, cwd=project.root / "src") == "1"

    edited = DEMO["demo/__init__.py"].replace("one", "two")
    write(
        project.root / "src", {"demo/__init__.py": edited, "demo/new.py": "X = 3\n", "number.h": "#define NUMBER 7\n"}
    )
    assert prints(project, "import demo.new; print(demo.WORD, demo.new.X, demo.NUMBER)") == "two 3 1"
    assert project.compiled() == ["number.cpp.o"]
    assert prints(project, NUMBER) == "7"
    beside = "import demo, pathlib; print(len(list(pathlib.Path(demo.__file__).resolve().parent.glob('*.so'))))"
    assert prints(project, beside) == "1"
    assert prints(project, "import importlib.resources as r; print(len(list(r.files('demo').glob('*.so'))))") == "1"

    (project.root / "src/demo/new.py").unlink()
    gone = "try:\n    import demo.new\nexcept ModuleNotFoundError as error:\n    print(error.name)"
    assert prints(project, gone) == "demo.new"

    project.doit("clean")
    assert [name for name in os.listdir(packages) if name != "__pycache__"] == ["base.pth"]
    assert not (project.root / ".work").exists()


@pytest.mark.parametrize("system", [with_cmake, pytest.param(with_setuptools, marks=pytest.mark.slow)])
def test_develop_imports_from_the_folder_that_was_packed_and_not_from_a_copy_of_it(project, system):
    own_environment(system(project, **{".worktrees/feature/demo/__init__.py": DEMO["demo/__init__.py"]}))
    project.doit("develop")
    write(project.root / "src", {"demo/__init__.py": 'WORD = "edited"\n'})
    assert prints(project, "import demo; print(demo.WORD)") == "edited"


@pytest.mark.slow
def test_a_backends_build_follows_each_kind_of_change(project):
    own_environment(with_setuptools(project))
    project.doit("develop", env={"EXTRA": "10"})
    assert prints(project, NUMBER) == "11"
    assert "EXTRA changed" in project.doit("build").stdout  # the -D must not live on in CMake's cache
    assert prints(project, NUMBER) == "1"
    write(project.root / "src", {"demo/old.py": ""})
    assert project.compiled() == []
    (project.root / "src/demo/old.py").unlink()
    write(project.root / "src", {"setup.py": SETUP + "# a comment\n", "pyproject.toml": TABLE.replace("1.0", "1.1")})
    assert project.compiled() == []
    assert "No module named 'demo.old'" in prints(project, "import demo.old")
    assert [path.name for path in project.root.glob(".work/demo/develop/*-info")] == ["demo-1.1.dist-info"]

    write(project.root / "src", {"number.h": "#error not now\n"})
    assert "not now" in project.doit("build", code=2).stderr
    assert prints(project, NUMBER) == "1"
    write(project.root / "src", {"number.h": "#define NUMBER 5\n"})
    assert project.compiled() == ["number.cpp.o"]
    assert prints(project, NUMBER) == "5"
    assert project.doit("build").steps == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "file", "code"),
    [
        ("scikit_build", "src/kernel.cu", "import squares; print(squares.power())"),
        pytest.param("meson", "kernel.cu", "import halve; print(halve.DIVISOR)", marks=pytest.mark.downloads),
    ],
)
def test_an_edited_kernel_is_all_that_a_backend_compiles_again(project, name, file, code):
    own_environment(with_data(project, name))
    assert "warning" not in project.doit("develop", "arch=90").text  # as it would of other architectures
    kernel = project.root / "src" / file
    kernel.write_text(kernel.read_text().replace(" = 2;", " = 9;"))
    assert project.compiled("arch=90") == ["kernel.cu.o"]
    assert prints(project, code) == "9"
    assert project.doit("build", "arch=90").steps == set()
    kernel.write_text(kernel.read_text().replace(" = 9;", " = 3;"))
    assert "warning" not in project.doit("build", "arch=90").text


def test_cmake_finds_our_python_and_its_packages_and_torch_gets_the_architectures(project):
    fake_torch(packages := own_environment(project), None)
    lists = (
        "cmake_minimum_required(VERSION 3.24)\nproject(it NONE)\nfind_package(Python3)\nfind_package(Torch REQUIRED)\n"
    )
    lists += 'execute_process(COMMAND python -c "import sys; print(sys.executable)" OUTPUT_VARIABLE named)\n'
    lists += "get_directory_property(abi COMPILE_DEFINITIONS)\n"
    lists += 'file(WRITE ${CMAKE_BINARY_DIR}/found "${Python3_EXECUTABLE} ${abi} ${named}")\n'
    project.with_path(**{"CMakeLists.txt": lists}).recipe("hello", outputs=None)
    project.doit("build", "arch=80-real,90a")
    assert project.made("found").split() == [project.command[0], "_GLIBCXX_USE_CXX11_ABI=0", project.command[0]]
    assert project.made("arch") == "8.0;9.0a+PTX"
    project.command[0] += "3"  # another name of the same
    assert project.doit("build", "arch=80-real,90a").steps == set()
    project.command[0] = str(shutil.copytree(packages.parents[2], project.root / "env", symlinks=True) / "bin/python")
    assert "the Python interpreter or" in project.doit("build", "arch=80-real,90a").stdout


@pytest.mark.slow
def test_an_older_torch_gets_only_the_architectures_that_it_knows_unless_they_are_asked_for(project):
    fake_torch(packages := own_environment(project), None)
    write(packages, {"torch/utils/cpp_extension.py": "supported_arches = ['7.5', '8.0',\n '9.0', '9.0a']\n"})
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(it NONE)\nfind_package(Torch REQUIRED)\n"
    project.with_path(**{"CMakeLists.txt": lists}).recipe("hello", outputs=None)
    project.doit("build", env={"DOIT_CUDA_ARCH": None, "CUDA_VISIBLE_DEVICES": ""})
    assert project.made("arch").endswith("7.5;8.0;9.0+PTX")
    project.doit("build", "arch=100-real")
    assert project.made("arch") == "10.0"


@pytest.mark.parametrize("task", ["build", "wheel"])
def test_a_torch_for_another_cuda_is_refused_before_anything_compiles(project, task):
    fake_torch(own_environment(with_setuptools(project, **{"setup.py": f"import torch\n{SETUP}"})), "11.8")
    run = project.doit(task, code=2)
    assert "built for CUDA 11.8" in run.stderr and "torch = { cu" in run.stderr
    assert not [step for step in run.steps if step.startswith("build")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pyproject.toml": TABLE.replace("1.0", "one")}, "project.version"),
        ({"pyproject.toml": '[build-system]\nrequires = ["a b"]\n'}, "requirement that is not valid"),
        ({"pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "absent"\n'}, "[build-system] requires"),
        ({"pyproject.toml": TABLE + 'requires-python = ">=3.99"\n'}, "requires Python >=3.99, and"),
        ({"setup.py": "import absent\n"}, "package that gives absent"),
    ],
)
def test_a_broken_project_is_refused_before_anything_compiles(project, files, message):
    run = with_setuptools(project, **files).doit("build", code=2)
    assert message in run.stderr and "build:demo" not in run.steps


def test_setup_py_can_read_a_link_that_leaves_the_source(project):
    with_setuptools(project, **{"setup.py": 'open("README.md").read()\n' + SETUP}).write({"README.md": "Words.\n"})
    (project.root / "src/README.md").symlink_to("../README.md")
    assert "configure:demo" in project.doit("configure").steps


@pytest.mark.slow
def test_a_debug_build_by_setuptools_is_not_optimised(project):
    check = "#if defined(__OPTIMIZE__) || defined(NDEBUG)\n#error built for speed\n#endif\n"
    setup = (
        'from setuptools import Extension, setup\nsetup(packages=[], ext_modules=[Extension("a", ["a.c", "b.cpp"])])\n'
    )
    with_setuptools(project, **{"setup.py": setup, "a.c": check, "b.cpp": check})
    project.doit("build", "build_type=Debug")
    assert "built for speed" in project.doit("build", code=2).stderr


@pytest.mark.slow
def test_cleaning_a_recipe_uninstalls_the_packages_that_need_it_and_no_others(project):
    own_environment(with_cmake(project))
    for name in ("library", "other"):
        write(project.root / name, {"Makefile": "all:\n\ttouch made\n"})
        project.recipe(name, path=name)
    project.recipe("demo", path="src", wheel="python", needs=["library"])
    project.doit("develop", "build")
    project.doit("clean", "build:other")
    assert prints(project, NUMBER) == "1"
    assert "uninstalling demo" in project.doit("clean", "build:library").text
    assert "No module named 'demo'" in prints(project, NUMBER)


@pytest.mark.slow
def test_clean_in_a_copy_leaves_the_originals_install(project):
    own_environment(with_cmake(project))
    project.doit("develop")
    copy = project.beside("copy")
    copy.command = project.command
    shutil.copytree(project.root / ".work", copy.root / ".work", symlinks=True)
    copy.doit("clean")
    assert prints(project, NUMBER) == "1"


@pytest.mark.slow
def test_a_build_says_when_a_developed_program_is_out_of_date(project):
    setup = 'from setuptools import setup\nsetup(packages=["demo"], scripts=["tool"])\n'
    own_environment(with_setuptools(project, **{"setup.py": setup, "tool": "#!/bin/sh\necho old\n"}))
    assert "warning" not in project.doit("develop").text
    write(project.root / "src", {"tool": "#!/bin/sh\necho new\n"})
    assert "run `doit develop` again" in project.doit("build").text
    project.doit("develop")
    assert "new" in project.root.with_name("env").joinpath("bin/tool").read_text()


def test_bad_usage_is_refused(project):
    assert "no recipe of this project is a Python package" in project.with_path().doit("develop", code=2).stderr
    assert "such as 3.10" in project.doit("wheel", "python=310", code=3).stderr
    project.recipe("hello", torch={"12": "2.9.1"})
    assert "torch must be" in project.doit("build", code=3).stderr
    project.write({"pyproject.toml": "[tool.doit-cuda]\npython = [3.10]\n"})
    assert "in quotes" in project.doit("wheel", code=3).stderr


@pytest.mark.slow
@pytest.mark.downloads
def test_meson_python_gets_the_architectures_beside_the_projects_and_the_recipes_own_options(project):
    with_data(project, "meson")
    script, kernel = project.root / "src/meson.build", project.root / "src/kernel.cu"
    script.write_text(script.read_text().replace("'0.7'", "'0.7', default_options: ['cuda_args=-DMINE']"))
    check = "#if !defined(MINE) || defined(NDEBUG) || __CUDA_ARCH_LIST__ != {}0\n#error other options\n#endif\n"
    original = kernel.read_text()
    project.recipe(next(iter(project.recipes)), system="python", defines={"setup-args": "-Db_ndebug=false"})
    for arch in ("86", "90"):
        kernel.write_text(check.format(arch) + original)
        assert "warning" not in project.doit("build", f"arch={arch}").text
