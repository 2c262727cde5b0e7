"""A job runs again only if what it read has changed, and then finds what it would find in a build from nothing."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from projects import CMAKE, HELLO, MAKEFILE, Project, commit, wait_for, write

pytestmark = pytest.mark.slow

NO_COMPILER = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\n"


def stems(names):
    return [name.split(".")[0] for name in names]


@pytest.mark.parametrize("system", ["cmake", "make"])
def test_a_new_login_runs_no_step_and_a_new_ci_run_compiles_nothing(project, system):
    (project.with_make() if system == "make" else project.with_path()).doit("build", env={"CI_JOB_ID": "1"})
    login = {"CI_JOB_ID": "1", "SSH_CONNECTION": "a 1 b 22", "TERM": "vt100", "XDG_SESSION_ID": "7", "LANG": "de_DE"}
    assert project.doit("build", env=login).steps == set()
    assert project.compiled(env={"CI_JOB_ID": "2", "GITHUB_RUN_ID": "2"}) == []


def test_a_variable_of_the_terminal_is_withheld_unless_the_recipe_names_it(project):
    write(project.root / "src", {"Makefile": "out:\n\techo [$$COLUMNS] > out\n"})
    project.recipe("hello", path="src", outputs=["out"])
    project.doit("build", env={"COLUMNS": "80"})
    assert project.made("out") == "[]"
    project.recipe("hello", env={"COLUMNS": "$COLUMNS"})
    for columns in ("80", "132"):
        project.doit("build", env={"COLUMNS": columns})
        assert project.made("out") == f"[{columns}]"


def test_a_variable_whose_name_is_computed_counts(project):
    script = "import os\ndef flag(name): return os.getenv('USE_' + name, 'off')\nopen('out', 'w').write(flag('X'))\n"
    write(project.root / "src", {"flags.py": script})
    project.recipe("hello", path="src", commands=[[sys.executable, "flags.py"]], outputs=["out"])
    for value in (None, "on"):
        project.doit("build", env={"USE_X": value})
        assert project.made("out") == (value or "off")


def test_an_edit_of_the_makefile_compiles_only_the_commands_that_differ(project):
    makefile = "VERSION := $(shell git describe --always --dirty)\n" + MAKEFILE
    commit(project.with_make(Makefile=makefile).root / "src", {})
    project.doit("build")
    project.write({"src/Makefile": makefile + "main.o: NUMBER = 7\n"})
    assert (project.compiled(), project.says()) == (["main.o"], "one plain 7")


def test_a_generated_header_that_comes_out_the_same_stops_the_rebuild(project):
    makefile = MAKEFILE + "main.o: word.h\nword.h: word.in\n\thead -1 word.in > word.h\n"
    project.with_make(**{"Makefile": makefile, "word.in": HELLO["word.h"]})
    (project.root / "src/word.h").unlink()
    project.doit("build")
    project.write({"src/word.in": HELLO["word.h"] + "a remark\n"})
    assert project.compiled() == []


def test_one_more_target_compiles_only_that_target(project):
    project.with_path(**{"CMakeLists.txt": CMAKE + "add_library(extra extra.cpp)\n", "extra.cpp": "int extra;\n"})
    project.recipe("hello", targets=["hello"])
    project.doit("build")
    project.recipe("hello", targets=["hello", "extra"])
    assert stems(project.compiled()) == ["extra"]


def test_a_job_that_changes_a_configured_file_finds_that_file_as_cmake_left_it(project):
    lists = NO_COMPILER + "file(WRITE ${CMAKE_BINARY_DIR}/out start)\n"
    lists += "add_custom_target(more ALL cat ${CMAKE_SOURCE_DIR}/word >> out)\n"
    project.recipe("hello", path="src", outputs=["out"])
    for word in ("-one", "-two"):
        write(project.root / "src", {"CMakeLists.txt": lists, "word": word})
        project.doit("build")
        assert project.made("out") == f"start{word}"


def test_a_damaged_copy_of_an_output_is_made_again(project):
    project.with_make().doit("build")
    for copy in (project.root / ".work/hello/jobs").iterdir():
        if copy.name != "index.json":
            copy.write_text("damaged")
    project.write({"src/word.h": '#define WORD "two"\n'})
    assert (project.compiled(), project.says()) == (["main.o", "other.o"], "two plain 0")


def test_the_library_that_the_loader_chooses_counts(project):
    def compile_c(code, *options):
        subprocess.run(["cc", "-xc", "-", *options], input=code, text=True, cwd=project.root, check=True)

    project.write({"early/.keep": "", "late/.keep": "", "src/Makefile": f"out:\n\t{project.root}/tool > out\n"})
    library = 'const char* word(void) {{ return "{}"; }}'.format
    compile_c(library("one"), "-shared", "-fPIC", "-o", "late/libword.so")
    tool = "int puts(const char*); const char* word(void); int main(void) { puts(word()); }"
    compile_c(tool, "-o", "tool", "-Llate", "-lword")
    project.recipe("hello", path="src", outputs=["out"])
    project.env["LD_LIBRARY_PATH"] = f"{project.root}/early:{project.root}/late"
    project.doit("build")
    compile_c(library("two"), "-shared", "-fPIC", "-o", "early/libword.so")
    project.doit("build")
    assert project.made("out") == "two"


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs /dev/shm")
def test_a_project_may_lie_in_memory(project):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        in_memory = Project(Path(folder, "project"))
        in_memory.recipe("hello", path="src", commands=[["cp", "word", "out"]], outputs=["out"])
        for word in ("one", "two"):
            in_memory.write({"src/word": word})
            in_memory.doit("build")
            assert in_memory.made("out") == word


def test_a_make_that_ninja_starts_does_not_meet_our_jobserver(project):
    lists = NO_COMPILER + "add_custom_target(vendored ALL sh ${CMAKE_SOURCE_DIR}/vendored.sh)\n"
    script = "printf 'out:\\n\\techo made > out\\n' > vendored.mk; make -f vendored.mk\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "vendored.sh": script})
    project.recipe("hello", path="src", outputs=["out"])
    project.doit("build")
    assert project.made("out") == "made"


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_ccache_does_not_hide_a_file_that_the_assembler_includes(project):
    other = f'asm(".data\\nblob: .incbin \\"{project.root}/blob\\"\\n.byte 0\\n.text");\n'
    other += "extern const char blob[]; const char* other() { return blob; }\n"
    project.with_path(**{"other.cpp": other}).env["CCACHE_DISABLE"] = None
    for word in ("first", "second"):
        project.write({"blob": word})
        project.doit("build")
        assert project.says() == f"one {word} 0"


def test_another_toolkits_headers_are_taken_off_the_search_path(project):
    project.write({"old/cuda_runtime_api.h": "#error another toolkit\n", "own/word.h": ""})
    project.recipe("hello", path="src", commands=[["sh", "-c", "echo $CPATH > out"]], outputs=["out"])
    project.write({"src/.keep": ""})
    run = project.doit("build", env={"CPATH": f"{project.root}/old:{project.root}/own"})
    assert "left out of CPATH" in run.stdout
    assert [folder for folder in ("old", "own") if f"{project.root}/{folder}" in project.made("out")] == ["own"]


@pytest.mark.parametrize("commands", ["ln -s word link; cat link", "ln -s . here; cat here/word; rm here"])
def test_a_file_counts_that_is_read_through_a_link_of_the_builds_own(project, commands):
    project.recipe("hello", path="src", outputs=["out"])
    for word in ("one", "two"):
        write(project.root / "src", {"Makefile": f"out:\n\t({commands}) > out\n", "word": word})
        project.doit("build")
        assert project.made("out") == word


@pytest.mark.parametrize("command", ["tool out", "tool out; true"], ids=["started by make", "started by a shell"])
def test_a_job_runs_again_if_the_makefile_leads_to_another_program(project, command):
    project.recipe("hello", path="src", outputs=["out"])
    for program, is_expected in (("touch", Path.is_file), ("mkdir", Path.is_dir)):
        project.write({"src/Makefile": f"export PATH := {project.root}/{program}:$(PATH)\nout:\n\t{command}\n"})
        (project.root / program).mkdir()
        (project.root / program / "tool").symlink_to(shutil.which(program))
        project.doit("build")
        assert is_expected(project.root / ".work/hello/build/out")


def test_replayed_files_are_up_to_date_for_a_later_make(project):
    makefile = "a: z\n\techo $(WORD) > a\nz:\n\tdd if=/dev/zero of=z bs=1M count=30; sleep 0.1\n"
    makefile += "install: a\n\tcat a notes > out\n"
    project.recipe("hello", path="src", commands=[["make", "WORD=flagged"], ["make", "install"]], outputs=["out"])
    for notes in ("one", "two"):
        write(project.root / "src", {"Makefile": makefile, "notes": notes})
        project.doit("build")
        assert project.made("out").split() == ["flagged", notes]


def test_an_object_beside_the_build_folder_is_made_again_and_cleaned(project):
    makefile = "out: ../objects/word\n\tcp $< $@\n../objects/word:\n\tmkdir -p ../objects; cp word $@\n"
    project.recipe("hello", path="src", outputs=["out"])
    for word in ("one", "two"):
        write(project.root / "src", {"Makefile": makefile, "word": word})
        project.doit("build")
        assert project.made("out") == word
    project.doit("clean")
    assert not (project.root / ".work").exists()


def test_a_make_that_cmake_runs_in_the_source_does_not_trust_its_old_outputs(project):
    lists = NO_COMPILER + "add_custom_target(vendored ALL make -C ${CMAKE_SOURCE_DIR}/vendored WORD=${WORD})\n"
    makefile = "word: Makefile\n\techo $(WORD) > word\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "vendored/Makefile": makefile})
    for word in ("one", "two", "after a clean"):
        if word == "after a clean":
            project.doit("clean")
        project.recipe("hello", path="src", defines={"WORD": word.replace(" ", "-")})
        project.doit("build")
        assert (project.root / "src/vendored/word").read_text().strip() == word.replace(" ", "-")
    assert project.doit("build").steps == set()


def test_a_race_is_not_replayed_once_make_runs_alone(project):
    makefile = "all: generate out\ngenerate:\n\tsleep 0.5; echo new > word\nout:\n\tcp word out\n"
    write(project.root / "src", {"Makefile": makefile, "word": "old"})
    for flags, word in (("-j2", "old"), ("-j1", "new")):
        project.recipe("hello", path="src", env={"MAKEFLAGS": flags}, outputs=["out"])
        project.doit("build")
        assert project.made("out") == word


@pytest.mark.parametrize("second", ["touch folder/file", "mkdir folder"])
def test_whether_a_job_finds_its_folder_counts(project, second):
    project.write({"src/.keep": ""})
    for first in ("true", "mkdir folder", "true"):
        commands = [first.split(), ["sh", "-c", f"{second}; echo $? > out"]]
        project.recipe("hello", path="src", commands=commands, outputs=["out"])
        project.doit("build")
        assert (project.made("out") == "0") == ((first == "true") == (second == "mkdir folder"))


def test_a_folder_that_a_job_empties_is_emptied_when_the_source_gains_it(project):
    makefile = "all:\n\trm -rf stage && mkdir -p stage\n\ttouch stage/new\n\tls stage > out\n"
    project.recipe("hello", path="src", outputs=["out"])
    for files in ({"Makefile": makefile}, {"stage/old": ""}):
        write(project.root / "src", files)
        project.doit("build")
        assert project.made("out") == "new"


@pytest.mark.parametrize("command", ["cat SDK/bin/../word", "cd SDK && cat word"])
def test_a_link_on_the_way_to_a_file_counts(project, command):
    sdk = project.root / "sdk"
    write(project.root / "src", {"Makefile": f"out:\n\t({command.replace('SDK', str(sdk))}) > out\n"})
    project.recipe("hello", path="src", outputs=["out"])
    for word in ("one", "two"):
        project.write({f"{word}/word": word, f"{word}/bin/tool": ""})
        sdk.unlink(missing_ok=True)
        sdk.symlink_to(word)
        project.doit("build")
        assert project.made("out") == word


def test_a_plugin_that_a_generator_loads_and_closes_counts_and_is_found_by_its_run_path(project):
    generator = "#include <dlfcn.h>\n#include <stdio.h>\nint main(void) {\n"
    generator += 'void* plugin = dlopen("plugin.so", RTLD_NOW); puts(dlsym(plugin, "word")); dlclose(plugin); }\n'
    makefile = "out:\n\tmkdir lib\n\tcc -shared -o lib/plugin.so plugin.c\n"
    makefile += "\tcc -o generate generate.c -ldl -Wl,-rpath,$(CURDIR)/lib\n\t./generate > out\n"
    write(project.root / "src", {"Makefile": makefile, "generate.c": generator})
    project.recipe("hello", path="src", outputs=["out"])
    for word in ("one", "two"):
        project.write({"src/plugin.c": f'const char word[] = "{word}";\n'})
        project.doit("build")
        assert project.made("out") == word


def test_ld_library_path_counts_for_a_project_that_reads_it(project):
    lists = NO_COMPILER + "file(WRITE ${CMAKE_BINARY_DIR}/out $ENV{LD_LIBRARY_PATH})\n"
    write(project.root / "src", {"CMakeLists.txt": lists})
    project.recipe("hello", path="src", outputs=["out"])
    for folder in ("/one", "/two"):
        project.doit("build", env={"LD_LIBRARY_PATH": folder})
        assert project.made("out") == folder


def test_ptx_that_was_compiled_by_hand_is_compiled_again(project):
    write(project.root / "src", {"Makefile": "out: a.ptx\n\tcp $< $@\na.ptx: a.cu\n\tcp $< $@\n", "a.cu": "new"})
    project.write({"src/a.ptx": "//\n// Generated by NVIDIA NVVM Compiler\n"})
    project.recipe("hello", path="src", outputs=["out"])
    project.doit("build")
    assert project.made("out") == "new"


def test_what_a_job_made_of_an_edit_that_was_undone_during_the_build_is_not_replayed(project):
    word, once = project.root / "word", project.root.with_name("once")
    waiting = project.root.with_name("waiting")
    pause = f"test -e {once} || {{ touch {waiting}; while test -e {waiting}; do sleep 0.02; done; }}"
    project.write({"word": "one", "src/.keep": "", "pause": pause})
    commands = [
        ["cp", str(word), "first"],
        ["sh", "../../../pause"],
        ["cp", str(word), "out"],
        ["sh", "../../../pause"],
    ]
    project.recipe("hello", path="src", commands=commands, outputs=["out"])
    build = project.start("build")
    for text in ("two", "one"):
        wait_for(waiting.exists)
        word.write_text(text)
        if text == "one":
            once.touch()
        waiting.unlink()
    project.finish(build)
    assert project.made("out") == "one"


def test_what_a_job_made_of_a_half_written_file_is_not_replayed(project):
    rules = "all: word out\nword:\n\t(sleep 0.6; echo whole) > word\npause:\n\tsleep 0.2\n"
    rules += "out: pause\n\tcat word > out; sleep 0.8\n"
    project.recipe("hello", path="src", env={"MAKEFLAGS": "-j2"}, outputs=["out"])
    for makefile in (rules, rules + "out: word\n"):
        project.write({"src/Makefile": makefile})
        project.doit("build")
    assert project.made("out") == "whole"


def test_a_file_that_cmake_copies_into_the_source_stays_an_input(project):
    lists = NO_COMPILER + "file(COPY word DESTINATION ${CMAKE_SOURCE_DIR}/copied)\n"
    project.recipe("hello", path="src")
    for files in ({"CMakeLists.txt": lists, "word": "one"}, {"CMakeLists.txt": lists + "\n"}, {"word": "two"}):
        write(project.root / "src", files)
        project.doit("build")
    assert (project.root / "src/copied/word").read_text() == "two"


def test_a_replay_gives_the_links_that_ldconfig_made_and_a_folder_its_mode(project):
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin")
    makefile = f"all:\n\tcc -shared -Wl,-soname,libf.so.1 -o libf.so.1.0 f.c && {ldconfig} -n .\n"
    makefile += "\tumask 002; mkdir -p stage\n\tcp word out\n"
    project.recipe("hello", path="src", outputs=["out"])
    for word in ("one", "two"):
        write(project.root / "src", {"Makefile": makefile, "f.c": "int f;\n", "word": word})
        project.doit("build")
        assert (project.root / ".work/hello/build/libf.so.1").is_symlink()
        assert (project.root / ".work/hello/build/stage").stat().st_mode & 0o777 == 0o775


def test_a_script_that_went_on_after_its_probe_was_killed_is_not_replayed(project):
    script = "if sh probe.sh; then echo yes; else echo no; fi > out"
    write(project.root / "src", {"probe.sh": "kill $$\n", "word": "one"})
    project.recipe("hello", path="src", commands=[["sh", "-c", script], ["cp", "word", "copy"]])
    project.doit("build")
    first_run = (project.root / ".work/hello/build/out").stat().st_mtime_ns
    project.write({"src/word": "two"})
    project.doit("build")
    assert (project.root / ".work/hello/build/out").stat().st_mtime_ns > first_run


def test_a_file_that_a_killed_build_left_half_written_in_the_source_is_made_again(project):
    lists = NO_COMPILER + "add_custom_target(vendored ALL make -C ${CMAKE_SOURCE_DIR}/vendored)\n"
    go, word = project.root.with_name("go"), project.root / "src/vendored/word"
    makefile = f"word: Makefile\n\t(echo half; until test -e {go}; do sleep 0.02; done; echo whole) > word\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "vendored/Makefile": ".PRECIOUS: word\n" + makefile})
    project.recipe("hello", path="src")
    build = project.start("build")
    wait_for(lambda: word.exists() and word.read_text())
    build.kill()
    build.communicate()
    time.sleep(3)  # the watchdog ends make
    go.touch()
    project.doit("build")
    assert word.read_text().split() == ["half", "whole"]


@pytest.mark.parametrize(("made", "source"), [("folder", "word"), ("blob.h", "by_hand.ptx")])
def test_a_target_that_was_made_by_hand_is_made_again_when_its_source_is_newer(project, made, source):
    makefile = f"out: {made}\n\ttouch out\n{made}: {source}\n\tcp {source} copy\n"
    write(project.root / "src", {"Makefile": makefile, source: "new", "folder/file": "", "blob.h": ""})
    os.utime(project.root / "src" / made, (1e9, 1e9))
    project.recipe("hello", path="src", outputs=["out"])
    project.doit("build")
    assert project.made("copy") == "new"


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_ccache_gives_no_other_projects_line_information(project):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello CUDA)\nadd_library(k OBJECT k.cu)\n"
    lists += "target_compile_options(k PRIVATE -lineinfo --no-compress)\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "k.cu": "__global__ void k(int* x) { *x = 1; }\n"})
    project.recipe("hello", path="src")
    project.env["CCACHE_DISABLE"] = None
    other = project.beside("other")
    for each in (project, other):
        each.doit("build")
    (made,) = other.root.glob(".work/hello/build/**/k.cu.o")
    assert os.fsencode(other.root) in made.read_bytes()


def test_a_copy_of_a_prebuilt_archive_keeps_its_members(project):
    write(project.root / "src", {"a": "", "b": "", "Makefile": "out.a:\n\tcp -a vendor.a out.a\n\tar r out.a b\n"})
    subprocess.run(["ar", "rc", "vendor.a", "a"], cwd=project.root / "src", check=True)
    project.recipe("hello", path="src", outputs=["out.a"])
    project.doit("build")
    members = subprocess.check_output(["ar", "t", project.root / ".work/hello/build/out.a"], text=True)
    assert members.split() == ["a", "b"]


def test_a_file_that_is_added_while_a_job_lists_its_folder_is_built(project):
    waiting, go = project.root.with_name("waiting"), project.root.with_name("go")
    script = f"ls {project.root}/words > out; touch {waiting}; until test -e {go}; do sleep 0.02; done"
    project.write({"words/one": "", "src/list.sh": script})
    project.recipe("hello", path="src", commands=[["sh", "list.sh"]], outputs=["out"])
    go.touch()
    project.doit("build")
    go.unlink()
    waiting.unlink()
    build = project.start("build")
    wait_for(waiting.exists)
    project.write({"words/two": ""})
    go.touch()
    project.finish(build)
    assert project.made("out").split() == ["one", "two"]


def test_path_counts_for_a_cmake_project_that_keeps_it(project):
    write(project.root / "src", {"CMakeLists.txt": NO_COMPILER + 'file(WRITE ${CMAKE_BINARY_DIR}/out "$ENV{PATH}")\n'})
    project.recipe("hello", path="src")
    for folder in ("/one", "/two"):
        project.doit("build", env={"PATH": f"{os.environ['PATH']}:{folder}"})
        assert folder in project.made("out").split(":")


def test_cached_detection_does_not_define_a_toolchain_file_that_the_project_chose(project):
    lists = "if(NOT DEFINED CMAKE_TOOLCHAIN_FILE)\nset(CMAKE_TOOLCHAIN_FILE ${CMAKE_SOURCE_DIR}/own.cmake)\n"
    lists += "set(NUMBER 7)\nendif()\n"
    lists = CMAKE.replace("project(", f"{lists}project(")
    for remark in ("", "# again\n"):
        project.with_path(**{"CMakeLists.txt": lists + remark, "own.cmake": ""}).doit("build")
        assert project.says() == "one plain 7"
