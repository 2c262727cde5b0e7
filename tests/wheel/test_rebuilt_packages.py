"""A wheel and a developed package hold what the project has now, whatever was built before."""

import os
import subprocess
import sys
import zipfile

import pytest

from packages import DEMO, LISTS, own_environment, prints, unpacked, with_cmake, with_setuptools
from projects import commit, git, write

pytestmark = pytest.mark.slow

NUMBER = "import demo; print(demo.NUMBER)"
USES_BASE = {
    "CMakeLists.txt": LISTS + "find_library(BASE base REQUIRED)\ntarget_link_libraries(_core PRIVATE ${BASE})\n",
    "number.cpp": "int base();\nint number() { return base(); }\n",
}


def number_in_wheel(project):
    return prints(project, NUMBER, cwd=unpacked(project, project.doit("wheel")))


def test_a_wheel_has_the_commit_and_the_edits_of_the_plain_build(project, tmp_path):
    commit(tmp_path / "upstream", DEMO)
    project.recipe("demo", git=tmp_path / "upstream", rev="main", wheel="python")
    assert number_in_wheel(project) == "1"
    commit(tmp_path / "upstream", {"number.h": "#define NUMBER 2\n"})
    project.doit("build", "update=true")
    assert number_in_wheel(project) == "2"
    source = project.root / ".work/demo/src"
    write(source, {"number.h": "#define NUMBER 3\n"})
    assert number_in_wheel(project) == "3"
    commit(source, {"number.h": "#define NUMBER 4\n"})
    assert number_in_wheel(project) == "4"
    commit(source, {"number.h": "#define NUMBER 2\n"})
    assert number_in_wheel(project) == "2"
    assert project.doit("wheel").steps == set()


def test_a_developed_package_outlasts_a_failed_build_of_a_library_that_it_needs(project):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(base CXX)\nadd_library(base SHARED base.cpp)\n"
    write(project.root / "base", {"CMakeLists.txt": lists + "install(TARGETS base)\n"})
    project.recipe("base", path="base")
    own_environment(with_cmake(project, **USES_BASE))
    project.recipe("demo", needs=["base"])
    for command, body, code, number in [("develop", "5;", 0, "5"), ("build", "6", 2, "5"), ("build", "6;", 0, "6")]:
        project.write({"base/base.cpp": f"int base() {{ return {body} }}\n"})
        project.doit(command, code=code)
        assert prints(project, NUMBER) == number


def test_a_wheel_follows_a_new_licence_a_library_that_it_needs_indirectly_and_a_new_tag(project, tmp_path):
    def compile_library(name, text, *options):
        command = ["g++", "-xc++", "-", "-shared", "-fPIC", f"-Wl,-soname,lib{name}.so", "-o", f"lib{name}.so"]
        subprocess.run([*command, *options], input=text, text=True, cwd=tmp_path, check=True)

    compile_library("inner", "int inner() { return 1; }")
    compile_library("base", "int inner(); int base() { return inner(); }", "-L.", "-linner", f"-Wl,-rpath,{tmp_path}")
    with_cmake(project, **USES_BASE)
    project.recipe("demo", defines={"BASE": f"{tmp_path}/libbase.so", "CMAKE_INSTALL_RPATH": str(tmp_path)})
    assert number_in_wheel(project) == "1"
    (first,) = os.listdir(project.root / "dist")

    compile_library("inner", "#include <stdlib.h>\nint inner() { return reallocarray(0, 1, 1) ? 2 : 0; }")  # glibc 2.26
    assert number_in_wheel(project) == "2"
    (second,) = os.listdir(project.root / "dist")
    assert second != first

    project.write({"src/LICENSE": "Ours.\n"})
    assert list(unpacked(project, project.doit("wheel")).glob("*.dist-info/licenses/LICENSE"))


def test_an_edited_py_file_of_a_patched_project_shows_at_the_next_import(project):
    own_environment(with_cmake(project))
    project.write({"x.patch": "--- a/number.h\n+++ b/number.h\n@@ -1 +1 @@\n-#define NUMBER 1\n+#define NUMBER 2\n"})
    project.recipe("demo", patches=["x.patch"])
    project.doit("develop")
    project.write({"src/demo/__init__.py": DEMO["demo/__init__.py"].replace("one", "two")})
    assert prints(project, "import demo; print(demo.WORD, demo.NUMBER)") == "two 2"


def test_a_developed_package_does_not_list_a_module_that_was_renamed(project):
    own_environment(with_cmake(project, **{"demo/old.py": ""}))
    project.doit("develop")
    (project.root / "src/demo/old.py").rename(project.root / "src/demo/new.py")
    listing = "import demo, pkgutil; print(sorted(each.name for each in pkgutil.iter_modules(demo.__path__)))"
    assert prints(project, listing) == "['_core', 'new']"


def test_builds_for_two_pythons_that_write_one_file_in_the_source_give_no_wheel(project):
    in_source = "set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/out)\n"
    own_environment(with_cmake(project, **{"CMakeLists.txt": LISTS + in_source}))
    run = project.doit("wheel", f"python={sys.executable},{project.command[0]}", code=2)
    assert "each build of demo writes src/out/_core" in run.stderr
    assert not (project.root / "dist").exists()
    assert number_in_wheel(project) == "1"


def test_a_wheel_has_what_its_recipe_generates_in_a_source_that_another_recipe_builds_too(project):
    generate = 'file(WRITE ${CMAKE_SOURCE_DIR}/demo/extra.py "EXTRA = ${EXTRA}")\n'
    with_cmake(project, **{"CMakeLists.txt": LISTS + generate}).recipe("demo", defines={"EXTRA": 1})
    project.recipe("other", path="src", defines={"EXTRA": 2})
    run = project.doit("-n", 0, "build:demo@portable", "build:other", "wheel")
    assert (unpacked(project, run) / "demo/extra.py").read_text() == "EXTRA = 1"


def test_an_edit_shows_in_a_module_that_is_installed_from_another_folder(project):
    lists = LISTS + "install(FILES kernels/gemm.py DESTINATION demo COMPONENT python)\n"
    own_environment(with_cmake(project, **{"CMakeLists.txt": lists, "kernels/gemm.py": "SIZE = 1\n"}))
    project.doit("develop")
    project.write({"src/kernels/gemm.py": "SIZE = 22\n"})
    assert prints(project, "import demo.gemm; print(demo.gemm.SIZE)") == "22"


def test_a_build_imports_the_package_of_a_recipe_that_it_needs(project):
    setup = "from setuptools import setup\nsetup(name='{0}', version='1', py_modules=['{0}'])\n".format
    table = '[build-system]\nrequires = ["setuptools", "tool"]\nbuild-backend = "setuptools.build_meta"\n'
    generate = "import tool\nopen('app.py', 'w').write(tool.TEXT)\n"
    project.write(
        {"tool/setup.py": setup("tool"), "app/setup.py": generate + setup("app"), "app/pyproject.toml": table}
    )
    project.recipe("tool", path="tool")
    project.recipe("app", path="app", needs=["tool"])
    for word in ("one", "two"):
        project.write({"tool/tool.py": f"TEXT = '# {word}'\n"})
        project.doit("build", env={"PIP_NO_INDEX": "1"})
        assert project.made("app.py", "app") == f"# {word}"


def test_a_developed_package_outlasts_a_failed_build_of_its_own_library(project):
    setup = """\
import os, subprocess, sys, setuptools
if "bdist_wheel" in sys.argv:
    subprocess.run("g++ -DEXTRA=0 -shared -fPIC -o libnumber.so number.cpp".split(), check=True)
paths = {"library_dirs": ["."], "runtime_library_dirs": [os.getcwd()]}
core = setuptools.Extension("demo._core", ["module.cpp"], libraries=["number"], **paths)
setuptools.setup(packages=["demo"], ext_modules=[core])
"""
    own_environment(with_setuptools(project, **{"setup.py": setup}))
    project.doit("develop")
    project.write({"src/number.h": "a typo\n"})
    project.doit("build", code=2)
    assert prints(project, NUMBER) == "1"


def test_an_old_installed_copy_is_not_taken_for_the_source_and_another_build_type_is_announced(project):
    lists = LISTS + "install(FILES python/extra.py DESTINATION demo/more COMPONENT python)\n"
    files = dict.fromkeys(["python/extra.py", "install/demo/more/extra.py"], "SIZE = 1\n")
    own_environment(with_cmake(project, **{"CMakeLists.txt": lists, **files}))
    project.doit("develop")
    project.write({"src/python/extra.py": "SIZE = 22\n"})
    assert prints(project, "import demo.more.extra as extra; print(extra.SIZE)") == "22"
    assert "Python now imports this Debug build" in project.doit("build", "build_type=Debug").stdout


def test_another_project_imports_a_developed_package_and_a_renamed_recipe_is_noticed(project):
    own_environment(with_cmake(project))
    project.doit("develop")
    other = project.beside("other")
    other.command, other.recipes = project.command, {}
    other.write({"user/Makefile": f"out:\n\t{project.command[0]} -c '{NUMBER}' > out\n"})
    other.recipe("user", path="user")
    other.doit("build")
    assert other.made("out", "user") == "1"

    project.recipes["renamed"] = project.recipes.pop("demo")
    project.recipe("renamed")
    assert "Python imports demo from the former recipe demo" in project.doit("build").stdout


def test_a_backend_does_not_find_our_folder_in_the_source_and_a_module_that_is_left_out_is_named(project):
    setup = "import os, setuptools\nassert '.doit-cuda' not in os.listdir()\nsetuptools.setup(packages=['demo'])\n"
    with_setuptools(project, **{"setup.py": setup, "demo/fast.abi3.so": "prebuilt"})
    assert "demo/fast.abi3.so is left out" in project.doit("build").stdout


def test_a_prebuilt_module_is_shipped_for_as_long_as_git_tracks_it(project):
    def is_shipped():
        project.doit("build")
        (wheel,) = project.root.glob(".work/demo/build/.doit-cuda/dist/*.whl")
        with zipfile.ZipFile(wheel) as archive:
            return "demo/fast.abi3.so" in archive.namelist()

    setup = "import setuptools\nsetuptools.setup(packages=['demo'], package_data={'demo': ['*.so']})\n"
    with_setuptools(project, **{"setup.py": setup})
    source = project.root / project.recipes["demo"]["path"]
    commit(source, {})
    write(source, {"demo/fast.abi3.so": "prebuilt"})
    assert not is_shipped()
    git(source, "add", "demo/fast.abi3.so")
    assert is_shipped()
    git(source, "rm", "--cached", "demo/fast.abi3.so")
    assert not is_shipped()
