import os
import shutil

import pytest

from projects import CMAKE, HELLO, commit, patch_to, write


def steps(*names):
    return {f"{name}:hello" for name in names}


def test_each_change_reruns_just_the_steps_that_it_affects(project):
    project.with_git().write({"fix.patch": patch_to("patched")})
    project.recipe("hello", patches=["fix.patch"])
    assert project.doit("build").steps == steps("clone", "patch", "deps", "configure", "build")
    assert project.doit("build").steps == set()
    assert project.says() == "one patched 0"

    project.write({"fix.patch": patch_to("again")})
    unaffected = project.root / ".work/hello/build/CMakeFiles/hello.dir/main.cpp.o"
    compiled_at = unaffected.stat().st_mtime_ns
    run = project.doit("build")
    assert (run.steps, project.says()) == (steps("patch", "build"), "one again 0")
    assert "because fix.patch changed" in run.stdout
    assert unaffected.stat().st_mtime_ns == compiled_at

    project.recipe("hello", defines={"NUMBER": 7})
    assert (project.doit("build").steps, project.says()) == (steps("configure", "build"), "one again 7")

    commit(project.upstream, {"word.h": '#define WORD "two"\n'}, "v2")
    project.recipe("hello", rev="v2")
    assert (project.doit("build").steps, project.says()) == (
        steps("clone", "patch", "configure", "build"),
        "two again 7",
    )

    project.recipe("hello", defines=None, patches=None)
    assert (project.doit("build").steps, project.says()) == (steps("patch", "configure", "build"), "two plain 0")

    (project.root / ".work/hello/build/hello").unlink()
    assert (project.doit("build").steps, project.says()) == (steps("build"), "two plain 0")
    assert project.doit("build", env={"CXXFLAGS": "-DUNUSED"}).steps == steps("configure", "build")


def test_content_counts_and_times_do_not(project):
    header = project.with_path().root / "src/word.h"
    before = sorted(os.listdir(header.parent))
    project.doit("build")
    header.touch()
    project.write({"src/README.md": "changed"})
    assert project.doit("build").steps == set()
    old = header.stat()
    header.write_text('#define WORD "two"\n')
    os.utime(header, ns=(old.st_atime_ns, 1_000_000_000))
    assert (project.doit("build").steps, project.says()) == (steps("build"), "two plain 0")
    assert sorted(os.listdir(header.parent)) == before


def test_a_header_outside_the_source_and_a_new_one_that_hides_it_both_count(project):
    project.with_path(**{"CMakeLists.txt": CMAKE + "target_include_directories(hello PRIVATE ../common)\n"})
    (project.root / "src/word.h").unlink()
    for name, word in (("common/word.h", "far"), ("common/word.h", "farther"), ("src/word.h", "near")):
        project.write({name: f'#define WORD "{word}"\n'})
        project.doit("build")
        assert project.says() == f"{word} plain 0"


def test_a_new_file_reaches_a_project_that_globs(project):
    project.with_path(
        **{
            "CMakeLists.txt": CMAKE.replace(
                "add_executable(hello main.cpp other.cpp)", "file(GLOB all *.cpp)\nadd_executable(hello ${all})"
            )
        }
    )
    project.doit("build")
    project.write({"src/new.cpp": '#include <cstdio>\nint early = std::printf("new ");\n'})
    project.doit("build")
    assert project.says() == "new one plain 0"


def test_the_input_of_a_custom_command_counts_even_with_an_old_time(project):
    rule = "add_custom_command(OUTPUT word.h DEPENDS word.txt COMMAND cp ${CMAKE_SOURCE_DIR}/word.txt word.h)\n"
    use = (
        "target_sources(hello PRIVATE ${CMAKE_BINARY_DIR}/word.h)\n"
        "target_include_directories(hello PRIVATE ${CMAKE_BINARY_DIR})\n"
    )
    project.with_path(**{"CMakeLists.txt": CMAKE + rule + use})
    (project.root / "src/word.h").unlink()
    for word in ("one", "two"):
        project.write({"src/word.txt": f'#define WORD "{word}"\n'})
        os.utime(project.root / "src/word.txt", (1, 1))
        project.doit("build")
        assert project.says() == f"{word} plain 0"


def test_a_patched_path_source_is_never_modified(project):
    project.with_path().write({"fix.patch": patch_to("patched").replace("\n", "\r\n")})
    project.recipe("hello", patches=["fix.patch"])
    project.doit("build")
    project.write({"src/word.h": '#define WORD "two"\n'})
    assert (project.doit("build").steps, project.says()) == (steps("patch", "build"), "two patched 0")
    assert (project.root / "src/other.cpp").read_text() == HELLO["other.cpp"]
    project.doit("clean")
    assert not (project.root / ".work").exists()


def test_errors_give_the_cause_the_command_and_the_log_and_need_no_repair(project):
    project.with_path(**{"other.cpp": "oops\n"})
    error = project.doit("build", code=2).stderr
    assert "other.cpp:1:1: error" in error.splitlines()[0]
    assert "Command: " in error
    assert "Full log: .work/hello/build.log" in error
    project.with_path(**{"CMakeLists.txt": CMAKE + 'message(FATAL_ERROR "no luck")\n'})
    assert "no luck" in project.doit("build", code=2).stderr.splitlines()[0]
    project.with_path().recipe("hello", outputs=["helo"])
    assert "Did you mean hello?" in project.doit("build", code=2).stderr
    project.recipe("hello", outputs=["hello"])
    project.doit("build")
    assert project.says() == "one plain 0"


@pytest.mark.slow
def test_a_needed_recipe_is_installed_first_and_its_changes_flow_on(project):
    library = "cmake_minimum_required(VERSION 3.24)\nproject(words CXX)\nadd_library(words other.cpp)\n"
    library += (
        "target_include_directories(words INTERFACE $<INSTALL_INTERFACE:include>)\n"
        "install(FILES word.h DESTINATION include)\n"
    )
    library += "install(TARGETS words EXPORT wordsConfig)\ninstall(EXPORT wordsConfig DESTINATION lib/cmake/words)\n"
    write(project.root / "words", HELLO | {"CMakeLists.txt": library})
    user = CMAKE.replace(" other.cpp", "") + "find_package(words REQUIRED)\ntarget_link_libraries(hello words)\n"
    write(project.root / "src", {"CMakeLists.txt": user, "main.cpp": HELLO["main.cpp"]})
    project.recipe("hello", path="src", outputs=["hello"], needs=["words"])
    project.recipe("words", path="words")
    project.doit("build:hello")
    project.write({"words/other.cpp": HELLO["other.cpp"].replace("plain", "fancy")})
    assert project.doit("build").steps == {"build:words", "build:hello"}
    project.write({"words/word.h": '#define WORD "two"\n'})
    project.doit("-n", "2", "-P", "process", "build")
    assert project.says() == "two fancy 0"


def test_recipes_build_side_by_side_within_one_budget_of_jobs(project):
    job = '#!/bin/sh\necho "+$1" >> "$2"; sleep 0.4; echo "-$1" >> "$2"\n'
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(p NONE)\nforeach(n 1 2)\n"
    lists += f"add_custom_target(t${{n}} ALL ${{CMAKE_SOURCE_DIR}}/job ${{NAME}} {project.root}/trace)\nendforeach()\n"
    for name in "abc":  # CMake recipes on one path would take turns
        write(project.root / name, {"CMakeLists.txt": lists, "job": job})
        project.recipe(name, path=name, defines={"NAME": name})
    project.doit("build", "jobs=3")
    running, moments = [], []
    for event in (project.root / "trace").read_text().split():
        (running.append if event[0] == "+" else running.remove)(event[1])
        moments.append(list(running))
    assert max(map(len, moments)) <= 3
    assert any(len(set(moment)) > 1 for moment in moments)


@pytest.mark.slow
def test_another_generator_is_honoured_and_counts_as_an_input(project):
    project.with_path().doit("build")
    project.env["CMAKE_GENERATOR"] = "Unix Makefiles"
    assert "because CMAKE_GENERATOR changed" in project.doit("build").stdout
    assert (project.root / ".work/hello/build/Makefile").exists()
    assert project.doit("build").steps == set()
    project.write({"src/word.h": '#define WORD "two"\n'})
    project.doit("build")
    assert project.says() == "two plain 0"


def test_forget_reruns_a_step(project):
    project.with_path().doit("build")
    project.doit("forget", "configure:hello")
    assert project.doit("build").steps == steps("configure", "build")


@pytest.mark.slow
def test_the_nvbandwidth_recipe_and_patch_work_on_a_project_of_that_shape(project):
    """Like v0.5, this one tries to choose the architectures itself."""
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(nvbandwidth CUDA CXX)\ninclude(detect_cuda_arch.cmake)\n"
    lists += (
        "cuda_detect_architectures(CMAKE_CUDA_ARCHITECTURES)\nadd_executable(nvbandwidth nvbandwidth.cpp kernels.cu)\n"
    )
    lists += "target_include_directories(nvbandwidth PRIVATE . ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})\n"
    lists += "target_link_libraries(nvbandwidth cuda nvidia-ml)\n"
    detect = (
        "include_guard(GLOBAL)\nfunction(cuda_detect_architectures name)\nset(${name} 11 PARENT_SCOPE)\nendfunction()\n"
    )
    main = "#include <cuda.h>\n#include <nvml.h>\nint main() { return cuInit(0) + nvmlInit_v2(); }\n"
    files = {
        "CMakeLists.txt": lists,
        "detect_cuda_arch.cmake": detect,
        "nvbandwidth.cpp": main,
        "kernels.cu": "",
        "version.h": '"v0.5"\n',
    }
    commit(project.root.parent / "upstream", files, "v0.8")
    write(project.root / "boost", {"include/boost/program_options.hpp": "", "lib/libboost_program_options.a": ""})
    write(project.root / "wheel", {"nvidia/cu13/include/nvml.h": 'extern "C" int nvmlInit_v2();\n'})
    shutil.make_archive(project.root / "carried/nvidia_nvml_dev-1", "zip", project.root / "wheel")
    (project.root / "carried/nvidia_nvml_dev-1.zip").rename(project.root / "carried/nvidia_nvml_dev-1.whl")
    arguments = ["build:nvbandwidth", "source=../upstream", "package_dir=carried", "offline=true"]
    project.doit(*arguments, env={"BOOST_ROOT": str(project.root / "boost")})
    program = (project.root / ".work/nvbandwidth/build/nvbandwidth").read_bytes()
    assert b"libcuda.so.1" in program
    assert b"deps/link" not in program
    assert b"/stubs" not in program
    assert project.doit(*arguments).steps == set()


def test_what_a_superbuild_installs_while_it_builds_stays(project):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(words NONE)\n"
    lists += "add_custom_target(inner ALL install -D ${CMAKE_SOURCE_DIR}/word ${CMAKE_INSTALL_PREFIX}/word)\n"
    project.write({"words/CMakeLists.txt": lists, "words/word": "one", "src/.keep": ""})
    project.recipe("words", path="words")
    project.recipe("hello", path="src", needs=["words"], commands=[["cp", "../../words/install/word", "out"]])
    project.doit("build")
    assert project.made("out") == "one"


def test_a_rerun_says_how_many_files_changed_and_logs_what_really_ran(project):
    rules = "all: a.out b.out c.out\n%.out: %.in\n\tcp $< $@\n"
    project.write({"src/Makefile": rules, "src/a.in": "a", "src/b.in": "b", "src/c.in": "c"})
    project.recipe("copies", path="src")
    project.doit("build")
    project.write({"src/a.in": "A", "src/c.in": "C"})
    assert "because src/a.in changed (and 1 more)" in project.doit("build").stdout
    listed = (project.root / ".work/copies/build.log").read_text().partition("replayed 1 of the jobs above")[2]
    assert [name for name in ("a.out", "b.out", "c.out") if name in listed] == ["a.out", "c.out"]
