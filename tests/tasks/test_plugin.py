"""Using doit-cuda from another project: the Python API, the pytest plugin, and the installed package."""

import os
import subprocess
import sys

import pytest

from projects import DATA, HELLO, REPOSITORY, write


def test_a_recipe_made_in_code_and_tasks_that_use_the_api(project):
    write(project.root / "src", HELLO)
    dodo = """\
import doit_cuda
from doit_cuda.dodo import *

defines = lambda toolkit: {"NUMBER": toolkit.major}
doit_cuda.add_recipe(doit_cuda.Recipe("hello", path="src", defines=defines, outputs=["hello"]))

def task_show():
    def show():
        print("toolkit", doit_cuda.toolkit().major, doit_cuda.last_record().verdict)
    return {"file_dep": [doit_cuda.output("hello")], "task_dep": ["run_bandwidth"], "actions": [show], "verbosity": 2}
"""
    project.write({"dodo.py": dodo, "fake": f"#!/bin/sh\ncat {DATA}/three-tests.txt\n"})
    run = project.doit("show", "binary=fake")
    assert f"toolkit {project.says().split()[-1]} pass" in run.stdout
    project.write({"dodo.py": dodo.replace('output("hello")', 'output("helo")')})
    assert "Did you mean hello?" in project.doit("list", code=3).stderr


def test_the_pytest_plugin(pytester, monkeypatch):
    for name, value in {"DOIT_CUDA_JOBS": "3", "CUDA_HOME": "/cuda", "CUDA_VISIBLE_DEVICES": ""}.items():
        monkeypatch.setenv(name, value)
    pytester.makeconftest('pytest_plugins = ["doit_cuda.testing"]')
    pytester.makepyfile("""
        import os, pytest

        @pytest.mark.gpu
        def test_gpu(): assert False

        @pytest.mark.gpu
        @pytest.mark.interpreter
        def test_either(device): assert device == "cpu"

        def test_knobs(fresh_knobs):
            assert not {"DOIT_CUDA_JOBS", "CUDA_HOME"} & set(os.environ)
            os.environ["DOIT_CUDA_ARCH"] = "90"

        def test_libraries(fresh_knobs_except_libraries):
            assert "DOIT_CUDA_JOBS" not in os.environ and os.environ["CUDA_HOME"] == "/cuda"

        def test_restored():
            assert os.environ["DOIT_CUDA_JOBS"] == "3" and "DOIT_CUDA_ARCH" not in os.environ

        def test_cache(fresh_cache):
            assert os.listdir() == os.listdir(fresh_cache) == os.listdir(os.environ["XDG_CACHE_HOME"]) == []
    """)
    result = pytester.runpytest_subprocess("--device", "cpu", "-rs", "--strict-markers")
    result.assert_outcomes(passed=5, skipped=1)
    result.stdout.fnmatch_lines(["*needs a GPU: *"])


@pytest.mark.parametrize("plugins", ["[]", '["doit_cuda.testing"]'])
def test_a_suite_with_its_own_device_option_is_undisturbed(pytester, plugins):
    pytester.makeconftest(f"pytest_plugins = {plugins}\ndef pytest_addoption(parser): parser.addoption('--device')")
    pytester.makepyfile("def test_own(request): assert request.config.getoption('--device') == 'tpu'")
    pytester.runpytest_subprocess("--device", "tpu").assert_outcomes(passed=1)


def test_an_unrelated_doit_project_is_undisturbed(project):
    project.write({"dodo.py": "def task_judge():\n    return {'actions': ['false']}\n"})
    project.doit("judge", "anything=1", code=1)
    assert not (project.root / ".work").exists()


@pytest.mark.downloads
def test_the_installed_package_is_whole_and_alone(project, tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path, REPOSITORY]
    subprocess.run(install, check=True, capture_output=True)
    assert {name.partition("-")[0] for name in os.listdir(tmp_path)} == {"doit_cuda"}
    assert (tmp_path / "doit_cuda/_data/patches/nvbandwidth/cmake.patch").exists()
    project.env["PYTHONPATH"] = str(tmp_path)
    project.doit("probe", "device=cpu")
    project.doit("report")
    assert str(tmp_path / "doit_cuda/_data/extension") in (project.root / ".work/extension/configure.log").read_text()
