"""Which system builds a project, with which preset, and with how many jobs."""

import json
import shutil

import pytest

CMAKE = """\
cmake_minimum_required(VERSION 3.24)
project(hello NONE)
file(WRITE ${CMAKE_BINARY_DIR}/chosen "${KERNELS} ${CMAKE_BUILD_TYPE} ${CMAKE_CUDA_ARCHITECTURES}")
"""
VARIABLES = {"KERNELS": "ON", "CMAKE_BUILD_TYPE": "MinSizeRel", "CMAKE_CUDA_ARCHITECTURES": "86"}
PRESETS = {"version": 3, "configurePresets": [{"name": "gpu", "binaryDir": "out", "cacheVariables": VARIABLES}]}
BACKEND = '[build-system]\nrequires = ["{}"]\nbuild-backend = "{}"\n[project]\nname = "hello"\nversion = "1"\n'


@pytest.fixture
def presets(project):
    del project.env["DOIT_CUDA_ARCH"]
    project.write({"src/CMakeLists.txt": CMAKE, "src/CMakePresets.json": json.dumps(PRESETS)})
    project.recipe("hello", path="src", preset="gpu")
    return project


def test_a_preset_outranks_our_defaults_and_yields_to_what_the_user_asks_for(presets):
    presets.doit("build")
    assert presets.made("chosen") == "ON MinSizeRel 86"
    assert not (presets.root / "src/out").exists()
    presets.recipe("hello", defines={"KERNELS": False})
    presets.doit("build", "arch=90-real")
    assert presets.made("chosen") == "OFF MinSizeRel 90-real"


@pytest.mark.slow
def test_an_edit_of_the_preset_configures_again(presets):
    presets.doit("build")
    presets.write({"src/CMakePresets.json": json.dumps(PRESETS).replace('"ON"', '"SOME"')})
    presets.doit("build")
    assert presets.made("chosen").startswith("SOME")


@pytest.mark.slow
def test_presets_are_named_when_none_or_a_wrong_one_is_chosen(presets):
    assert "its preset gpu may choose" in presets.doit("doctor").stdout
    presets.recipe("hello", preset=None)
    assert "none of the CMake presets is used (gpu)" in presets.doit("build").text
    presets.recipe("hello", preset="gpus")
    assert '"gpu"' in presets.doit("build", code=2).text
    presets.recipe("hello", system="make")
    assert 'a preset goes with system = "cmake"' in presets.doit("build", code=None).text


@pytest.mark.slow
def test_a_backend_that_runs_cmake_builds_the_project_unless_the_recipe_asks_for_cmakes_results(project):
    pyproject = BACKEND.format("scikit-build-core", "scikit_build_core.build")
    project.write({"src/CMakeLists.txt": CMAKE, "src/hello/__init__.py": ""})
    project.recipe("hello", path="src")
    project.doit("build")
    wheels = project.root / ".work/hello/build/.doit-cuda/dist"
    assert not wheels.exists()
    project.write({"src/pyproject.toml": pyproject})
    project.doit("build")
    assert wheels.exists()
    project.recipe("user", path="src", commands=[["true"]], needs=["hello"])
    project.doit("build")
    assert not wheels.exists()


def test_a_cmake_project_with_a_backend_for_its_scripts_stays_a_cmake_project(project):
    project.write({"src/CMakeLists.txt": CMAKE, "src/pyproject.toml": BACKEND.format("poetry-core", "poetry.core")})
    project.write({"src/setup.py": ""})
    project.recipe("hello", path="src")
    assert 'to build with setup.py, give the recipe system = "python"' in project.doit("build").text
    assert "Release" in project.made("chosen")


@pytest.mark.parametrize("variable", ["MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"])
def test_a_recipe_may_ask_for_fewer_jobs(project, variable):
    project.write({"src/Makefile": "all:\n\techo $(filter -j%,$(MAKEFLAGS)) > jobs\n"})
    project.recipe("hello", path="src", env={variable: 3})
    project.doit("build", "jobs=8")
    assert project.made("jobs") == "-j3"


@pytest.mark.slow
def test_ninja_keeps_to_a_recipes_limit_of_jobs(project):
    alone = 'add_custom_target({} ALL COMMAND sh -c "mkdir busy && sleep 0.2 && rmdir busy" VERBATIM)\n'
    project.write({"src/CMakeLists.txt": CMAKE + "".join(map(alone.format, "abc"))})
    project.recipe("hello", path="src", env={"MAX_JOBS": 1})
    project.doit("build", "jobs=4")
    project.recipe("hello", env={"MAX_JOBS": 4})
    project.doit("clean")
    assert "File exists" in project.doit("build", "jobs=4", code=2).text


@pytest.mark.slow
def test_a_setting_with_its_default_value_outranks_a_preset_after_a_build(presets):
    for settings, build_type in [([], "MinSizeRel"), (["build_type=Release"], "Release"), ([], "MinSizeRel")]:
        presets.doit("build", *settings)
        assert presets.made("chosen") == f"ON {build_type} 86"


@pytest.mark.slow
def test_a_recipes_variables_and_includes_hold_under_a_generator_of_several_types(presets):
    script = CMAKE + "install(FILES top.cmake DESTINATION $<CONFIG>)\n"
    script += "if(NOT COMMAND _doit_cuda_impose)\nmessage(FATAL_ERROR first.cmake)\nendif()\n"
    presets.write({"src/CMakeLists.txt": script, "src/top.cmake": "set(KERNELS included)\n"})
    env = {"CMAKE_BUILD_TYPE": "Debug", "CUDAARCHS": "86", "CMAKE_GENERATOR": "Ninja Multi-Config"}
    presets.recipe("hello", preset=None, env=env, defines={"CMAKE_PROJECT_TOP_LEVEL_INCLUDES": "{source}/top.cmake"})
    presets.doit("install", "prefix=out")
    assert presets.made("chosen") == "included Debug 86"
    assert [path.name for path in (presets.root / "out").iterdir()] == ["Debug"]


@pytest.mark.slow
def test_a_presets_environment_and_lists_hold_and_its_build_type_chooses_the_tests(presets):
    script = "cmake_minimum_required(VERSION 3.24)\nproject(hello CXX)\nenable_testing()\n"
    script += 'file(WRITE ${CMAKE_BINARY_DIR}/chosen "${CMAKE_CXX_COMPILER_ID} ${TOP} '
    script += '${CMAKE_CUDA_ARCHITECTURES} ${CMAKE_LIBRARY_PATH}")\n'
    script += "add_test(NAME always COMMAND true)\nadd_test(NAME debug COMMAND false CONFIGURATIONS Debug)\n"
    presets.write({"src/CMakeLists.txt": script, "src/top.cmake": "set(TOP included)\n"})
    presets.doit("ctest")
    assert presets.made("chosen").startswith("GNU ")
    variables = {"CMAKE_BUILD_TYPE": "Debug", "CMAKE_LIBRARY_PATH": "/opt/mine"}
    variables["CMAKE_PROJECT_TOP_LEVEL_INCLUDES"] = "${sourceDir}/top.cmake"
    preset = {"name": "gpu", "cacheVariables": variables, "environment": {"CXX": "clang++", "CUDAARCHS": "86"}}
    presets.write({"src/CMakePresets.json": json.dumps({"version": 3, "configurePresets": [preset]})})
    assert "failed: debug" in presets.doit("ctest", code=2).text
    assert presets.made("chosen") == f"Clang included 86 {presets.root}/.work/hello/deps/link;/opt/mine"


@pytest.mark.slow
@pytest.mark.parametrize("named_in", ["defines", "env", "preset"])
def test_a_toolchain_files_cached_compiler_outranks_our_default(project, named_in):
    script = "cmake_minimum_required(VERSION 3.24)\nproject(hello CXX)\n"
    script += 'file(WRITE ${CMAKE_BINARY_DIR}/chosen "${CMAKE_CXX_COMPILER_ID} ${CMAKE_BUILD_TYPE}")\n'
    presets = {"version": 3, "configurePresets": [{"name": "cross", "toolchainFile": "${sourceDir}/cross.cmake"}]}
    project.write({"src/CMakeLists.txt": script, "src/CMakePresets.json": json.dumps(presets)})
    choice = "cross" if named_in == "preset" else {"CMAKE_TOOLCHAIN_FILE": "{source}/cross.cmake"}
    project.recipe("hello", path="src", **{named_in: choice})
    for toolchain, compiler in [('set(CMAKE_CXX_COMPILER clang++ CACHE FILEPATH "")\n', "Clang"), ("", "GNU")]:
        project.write({"src/cross.cmake": toolchain})
        for _ in ("first build", "after a clean"):
            project.doit("build")
            assert project.made("chosen") == f"{compiler} Release"
            project.doit("clean")


@pytest.mark.slow
@pytest.mark.parametrize(("how", "overridden"), [('CACHE FILEPATH ""', "GNU"), ("", "Clang")])
def test_a_define_meets_a_toolchain_files_compiler_as_in_plain_cmake(project, how, overridden):
    script = "cmake_minimum_required(VERSION 3.24)\nproject(hello CXX)\n"
    script += 'file(WRITE ${CMAKE_BINARY_DIR}/chosen "${CMAKE_CXX_COMPILER_ID}")\n'
    project.write({"src/CMakeLists.txt": script, "src/cross.cmake": f"set(CMAKE_CXX_COMPILER clang++ {how})\n"})
    ours = {"CMAKE_CXX_COMPILER": shutil.which("g++")}
    for defines, compiler in [(ours, overridden), ({}, "Clang"), (ours, overridden)]:
        project.recipe("hello", path="src", defines={"CMAKE_TOOLCHAIN_FILE": "{source}/cross.cmake"} | defines)
        project.doit("build")
        assert project.made("chosen") == compiler
