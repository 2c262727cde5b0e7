"""make and plain commands beside CMake; build types; ctest."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import doit_cuda
from projects import CMAKE, HELLO, MAKEFILE, commit, git, write

KERNEL = '#include <cstdio>\n__global__ void nothing(int* at) { *at = 1; }\nint main() { std::printf("cuda"); }\n'


@pytest.mark.slow
def test_make_builds_in_a_copy_and_follows_its_variables(project):
    project.with_make().recipe("hello", defines={"NUMBER": 7})
    before = sorted(os.listdir(project.root / "src"))
    project.doit("build")
    assert (project.says(), sorted(os.listdir(project.root / "src"))) == ("one plain 7", before)
    project.recipe("hello", defines=None, env={"NUMBER": "{arch}"})
    project.doit("build", "arch=90")
    assert project.says() == "one plain 90"
    project.recipe("hello", env=None)
    project.doit("build", env={"NUMBER": "3"})
    assert project.says() == "one plain 3"
    project.write({"src/Makefile": MAKEFILE.replace("?= 0", "= 4")})
    project.doit("build")
    assert project.says() == "one plain 4"
    project.doit("clean")
    assert not (project.root / ".work").exists()


def test_a_variable_may_extend_itself_and_no_other_is_expanded(project):
    env = {"PATH": "{source}/tools:$PATH", "EMPTY": "a:${EMPTY}", "OTHER": "$ORIGIN $PATH"}
    write(project.root / "src", {"tools/note": '#!/bin/sh\necho "$EMPTY $OTHER" | cat > word\n'})
    project.recipe("hello", path="src", commands=[["note"]], env=env)
    project.doit("build")
    assert project.made("word") == "a $ORIGIN $PATH"


def test_a_file_that_comes_or_goes_reaches_a_makefile_with_a_wildcard(project):
    project.with_make(Makefile=MAKEFILE.replace("main.o other.o", "$(patsubst %.cpp,%.o,$(wildcard *.cpp))"))
    project.write({"src/new.cpp": '#include <cstdio>\nint early = std::printf("new ");\n'})
    project.doit("build")
    assert project.says() == "new one plain 0"
    (project.root / "src/new.cpp").unlink()
    project.doit("build")
    assert project.says() == "one plain 0"


@pytest.mark.slow
def test_what_someone_made_by_hand_in_the_source_is_not_taken_for_the_build(project):
    project.with_make().recipe("hello", defines={"NUMBER": 7})
    subprocess.run(["make"], cwd=project.root / "src", check=True, capture_output=True)
    project.doit("build")
    assert project.says() == "one plain 7"
    project.write({"src/Makefile": f"{MAKEFILE}# a comment\n"})
    project.doit("build")
    assert project.says() == "one plain 7"
    project.write({"src/word.h": '#define WORD "two"\n'})
    assert (project.compiled(), project.says()) == (["main.o"], "two plain 7")
    subprocess.run(["make", "-B", "NUMBER=3"], cwd=project.root / "src", check=True, capture_output=True)
    project.doit("build")
    assert project.says() == "two plain 7"


def test_an_old_generated_file_in_the_source_is_made_again_each_time(project):
    makefile = f"{MAKEFILE}main.o: word.h\nword.h: word.in\n\tcp word.in word.h\n"
    project.with_make(Makefile=makefile, **{"word.in": '#define WORD "new"\n'})
    os.utime(project.root / "src/word.h", (1000, 1000))
    for comment in ("", "# a comment\n"):
        project.write({"src/Makefile": makefile + comment})
        project.doit("build")
        assert project.says() == "new plain 0"


def test_a_file_that_the_build_wrote_through_a_link_is_never_removed(project):
    """git refreshes the user's index through the copy's .git."""
    rule = "hello: | version\nversion: word.h\n\tgit describe --always --dirty > version; echo made > outside/note\n"
    project.with_make(Makefile=MAKEFILE + rule).write({"elsewhere/note": ""})
    source = project.root / "src"
    (source / "outside").symlink_to("../elsewhere")
    for words in (["init"], ["add", "-A"], ["commit", "-m", "first"]):
        git(source, *words)
    project.doit("build")
    project.write({"src/word.h": '#define WORD "two"\n', "src/Makefile": MAKEFILE})
    git(source, "add", "word.h")
    project.doit("build")
    assert git(source, "diff", "--cached", "--name-only").split() == ["word.h"]
    assert (project.says(), (project.root / "elsewhere/note").read_text()) == ("two plain 0", "made\n")


def test_nothing_is_copied_through_a_link_that_the_build_put_in_a_folders_place(project):
    mine = {"a": "mine", "b": "mine"}
    write(project.root / "mine", mine)
    write(project.root / "src", {"vendor/a": "theirs", "vendor/b": "theirs", "vendor/c": "theirs"})
    commands = [["rm", "-r", "vendor"], ["ln", "-s", f"{project.root}/mine", "vendor"], ["cp", "vendor/a", "word"]]
    project.recipe("hello", path="src", commands=commands)
    project.doit("build")
    project.write({"src/vendor/a": "edited"})
    (project.root / "src/vendor/b").unlink()
    project.doit("build")
    assert {path.name: path.read_text() for path in (project.root / "mine").iterdir()} == mine
    assert project.made("word") == "mine"


def test_a_link_in_the_middle_of_a_chain_may_lead_elsewhere(project):
    write(project.root / "src", {"one/text": "one", "two/text": "two"})
    (project.root / "src/text").symlink_to("current/text")
    project.recipe("hello", path="src", commands=[["cp", "text", "word"]])
    for name in ("one", "two"):
        (project.root / "src/current").unlink(missing_ok=True)
        (project.root / "src/current").symlink_to(name)
        project.doit("build")
        assert project.made("word") == name


def test_git_in_a_submodule_speaks_of_that_repository(project):
    inner = commit(project.root / "inner", {"a": ""})
    commit(project.root / "src", {"b": ""})
    git(project.root / "src", "-c", "protocol.file.allow=always", "submodule", "add", "../inner")
    project.recipe("hello", path="src", commands=[["sh", "-c", "git -C inner rev-parse HEAD > word"]])
    project.doit("build")
    assert project.made("word") == inner


def test_a_line_that_wrote_nothing_runs_again_when_what_it_read_changes(project):
    rule = "word:\n\tif grep -q on feature; then touch have; fi\n\techo $$(ls have) made > word\n"
    project.with_make(Makefile=rule, feature="off").recipe("hello", outputs=["word"])
    project.doit("build")
    project.write({"src/feature": "on"})
    project.doit("build")
    assert project.made("word") == "have made"


@pytest.mark.parametrize("link", ["-Llib -lother", "lib/*.o"])
@pytest.mark.slow
def test_a_stamp_file_does_not_hide_that_its_rule_must_run_again(project, link):
    makefile = (
        f"hello: main.cpp .stamp\n\tg++ -DNUMBER=0 -o hello main.cpp {link}\n.stamp:\n\t$(MAKE) -C lib\n\ttouch $@\n"
    )
    inner = "libother.a: ../other.cpp\n\tg++ -DNUMBER=0 -c $<\n\tar rc $@ other.o\n"
    project.with_make(**{"Makefile": makefile, "lib/Makefile": inner})
    project.doit("build")
    project.write({"src/other.cpp": HELLO["other.cpp"].replace("plain", "edited")})
    project.doit("build")
    assert project.says() == "one edited 0"


def test_a_failed_make_keeps_what_it_finished_and_no_half_made_file(project):
    rule = "word: hello\n\techo half > word\n\ttest -e ready\n\techo whole > word\n"
    project.with_make(Makefile=rule + MAKEFILE)
    assert "cannot build hello" in project.doit("build", code=2).stderr
    project.write({"src/ready": ""})
    assert (project.compiled(), project.made("word")) == ([], "whole")


def test_only_the_commands_that_a_change_reaches_run_again(project):
    compile_ = [["g++", "-DNUMBER=0", "-c", name] for name in ("main.cpp", "other.cpp")]
    text = "$(touch injected); 'a b' {unknown} ${arch}"
    note = ["sh", "-c", 'printf %s "$0" > note', text]
    project.with_path().recipe("hello", commands=[*compile_, ["g++", "main.o", "other.o", "-o", "hello"], note])
    project.doit("build")
    assert project.made("note") == text
    project.write({"src/word.h": '#define WORD "two"\n'})
    assert (project.compiled(), project.says()) == (["main.o"], "two plain 0")
    project.recipe("hello", commands=[["no-such-compiler"]])
    assert "no-such-compiler" in project.doit("build", code=2).stderr


@pytest.mark.parametrize("last", ["rm made", "echo later > made", "rm -r made folder", "sed -i s/one/later/ first"])
@pytest.mark.slow
def test_a_command_that_runs_again_finds_what_a_later_one_removed_or_rewrote(project, last):
    scripts = [
        "echo early > made; mkdir folder; echo in > folder/a",
        "echo $(cat made folder/* first second) > word",
        last,
    ]
    write(project.root / "src", {"first": "one\n", "second": "two\n"})
    project.recipe("hello", path="src", commands=[["sh", "-c", script] for script in scripts])
    project.doit("build")
    project.write({"src/second": "three\n"})
    project.doit("build")
    assert project.made("word") == "early in one three"
    assert project.doit("build").steps == set()


@pytest.mark.slow
def test_nvcc_by_a_command_builds_for_debugging_beside_the_release(project):
    write(project.root / "src", {"one.cu": KERNEL})
    project.recipe("one", path="src", commands=[["{nvcc}", "{gencode}", "-o", "one", "one.cu"]], outputs=["one"])
    project.doit("build")
    project.doit("build", "build_type=debug")
    programs = [(project.root / ".work/one" / name / "one").read_bytes() for name in ("build", "debug/build")]
    assert [b".debug_info" in each for each in programs] == [False, True]
    assert project.says("one", "one") == "cuda"
    assert project.doit("build").steps == project.doit("build", "build_type=Debug").steps == set()


@pytest.mark.slow
def test_a_debug_build_by_cmake_has_device_debug_information(example):
    example.doit("configure", "build_type=Debug")
    commands = (example.root / ".work/saxpy/debug/build/compile_commands.json").read_text()
    assert " -G " in commands
    assert " -g " in commands
    assert not (example.root / ".work/saxpy/build").exists()


def test_recipes_of_different_systems_may_need_each_other(project):
    library = "libwords.so: other.cpp\n\t$(CXX) -shared -fPIC -o $@ $<\n"
    write(project.root / "words", {"Makefile": library, "other.cpp": HELLO["other.cpp"], "word.h": HELLO["word.h"]})
    write(project.root / "src", {"main.cpp": HELLO["main.cpp"]})
    project.recipe("words", path="words")
    command = ["g++", "-DNUMBER=0", "main.cpp", "-lwords", "-Wl,-rpath,/its/own", "-o", "hello"]
    project.recipe("hello", path="src", needs=["words"], commands=[command], outputs=["hello"])
    project.doit("build")
    project.write(
        {"words/other.cpp": HELLO["other.cpp"].replace("plain", "fancy"), "words/word.h": '#define WORD "two"'}
    )
    project.doit("build")
    assert project.says() == "two fancy 0"


def test_a_project_may_change_its_build_system(project):
    project.with_make().doit("build")
    project.write({"src/CMakeLists.txt": CMAKE.replace("NUMBER 0", "NUMBER 5")})
    project.doit("build")
    assert project.says() == "one plain 5"
    project.recipe("hello", system="make")
    project.doit("build")
    assert project.says() == "one plain 0"


@pytest.mark.slow
def test_an_output_that_cmake_writes_into_the_source_can_be_named(project):
    lists = CMAKE + "set_target_properties(hello PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)\n"
    project.with_git(**{"CMakeLists.txt": lists}).recipe("hello", outputs=["bin/hello"])
    project.doit("build")
    assert (project.says(program="bin/hello"), project.doit("build").steps) == ("one plain 0", set())
    (project.root / ".work/hello/src/bin/hello").unlink()
    project.doit("build")
    assert project.says(program="bin/hello") == "one plain 0"
    project.doit("clean")
    assert not (project.root / ".work").exists()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"commands": ["nvcc one.cu"]}, "a list of argument lists"),
        ({"commands": [["true"]], "system": "make"}, "no other system takes commands"),
        ({"system": "bazel"}, "cmake, python, make, meson, autotools or command"),
        ({"env": {"A": ["b"]}}, "set to text or a number"),
        ({"path": None, "url": "a.tar.gz"}, "url needs sha256"),
    ],
)
def test_a_wrong_recipe_is_refused_with_its_line(project, keys, said):
    project.with_path().recipe("hello", **keys)
    error = project.doit("build", code=3).stderr
    assert said in error
    assert "pyproject.toml:" in error


def test_the_new_keys_come_after_those_that_were_released():
    assert doit_cuda.Recipe("name", None, "folder", None, None, "sub").subdir == "sub"


def test_ctest_builds_runs_the_tests_and_shows_what_a_failed_one_said(project):
    project.with_path()
    assert "no tests" in project.doit("ctest", code=2).stderr
    tests = "enable_testing()\nadd_test(greets hello)\n"
    tests += 'set_tests_properties(greets PROPERTIES PASS_REGULAR_EXPRESSION "one")'
    project.write({"src/CMakeLists.txt": CMAKE + tests})
    assert "1 passed" in project.doit("ctest:hello").stdout
    assert project.doit("build").steps == set()
    project.write({"src/word.h": '#define WORD "two"\n'})
    error = project.doit("ctest", code=2).stderr
    assert "two plain 0" in error
    assert "the tests of hello failed: greets (Failed)" in error


@pytest.mark.slow
@pytest.mark.parametrize("source", ["path", "git", "url"])
def test_a_binary_that_comes_with_the_source_is_not_made_again(project, tmp_path, source):
    top = tmp_path / "vendor"
    makefile = "out: libv.a\n\tcp libv.a out\nlibv.a: a.c\n\tvendors-own-compiler a.c\n"
    commit(top, {"Makefile": makefile, "a.c": "", "libv.a": "!<arch>\nvendored"})
    os.utime(top / "a.c", (1e9, 1e9))
    archive = Path(shutil.make_archive(tmp_path / "vendor", "gztar", top))
    keys = {"url": archive, "sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
    project.recipe("hello", outputs=["out"], **(keys if source == "url" else {source: top}))
    project.doit("build")
    assert project.made("out").endswith("vendored")


@pytest.mark.slow
def test_a_newly_vendored_binary_has_what_depends_on_it_made_again(project):
    source = project.root / "src"
    makefile = "out: table\n\tcp table out\ntable: libv.a\n\ttail -n 1 libv.a > table\n"
    commit(source, {"Makefile": makefile, "table": "old"})
    os.utime(source / "table", (1e9, 1e9))
    write(source, {"libv.a": "!<arch>\nnew"})
    project.recipe("hello", path="src", outputs=["out"])
    project.doit("build")
    git(source, "add", "libv.a")
    assert "src/libv.a is now tracked in git" in project.doit("build").stdout
    assert project.made("out") == "new"
    commit(source, {})
    assert project.doit("build").steps == set()
    write(source, {"libv.a": "!<arch>\nnewer"})
    project.doit("build")
    assert project.made("out") == "newer"
