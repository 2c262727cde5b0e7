"""Whatever a build reads, looks for, lists, runs or asks for is an input, and nothing else is."""

import os
import shutil
import subprocess
import sys

import pytest

from projects import CMAKE, HELLO, MAKEFILE, commit, write

NO_COMPILER = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\n"
# A shell command that prints a word, the files that it starts with, and those that change the word to "two".
KINDS = {
    "a file outside the source": ("cat $TOP/far", {"far": "one"}, {"far": "two"}),
    "a file that was missing": ("cat $TOP/a/b/c 2>/dev/null || echo one", {}, {"a/b/c": "two"}),
    "a test for a file": ("if [ -e $TOP/flag ]; then echo two; else echo one; fi", {}, {"flag": ""}),
    "a listing": ("ls $TOP/words | tail -1", {"words/one": ""}, {"words/two": ""}),
    "a size": ("[ -s $TOP/far ] && echo two || echo one", {"far": ""}, {"far": "x"}),
    "a program": ("$TOP/tool", {"tool": "#!/bin/sh\necho one"}, {"tool": "#!/bin/sh\necho two"}),
    "a program earlier in PATH": ("tool", {"late/tool": "#!/bin/sh\necho one"}, {"early/tool": "#!/bin/sh\necho two"}),
    "a module of a Python script": (
        f"{sys.executable} $TOP/gen.py",
        {"gen.py": "import words; print(words.WORD)", "words.py": "WORD = 'one'"},
        {"words.py": "WORD = 'two'"},
    ),
    "a variable of a shell": ("echo ${WORD:-one}", {}, {"$WORD": "two"}),
    "a variable in a shell's arithmetic": ("[ $((TILE * 2)) = 4 ] && echo two || echo one", {}, {"$TILE": "2"}),
    "a variable named like the terminal's": ("echo ${USE_COLOR:-one}", {}, {"$USE_COLOR": "two"}),
    "a variable of Python": (
        f"{sys.executable} $TOP/gen.py",
        {"gen.py": "import os; print(os.environ.get('WORD', 'one'))"},
        {"$WORD": "two"},
    ),
    "a link that leads elsewhere": (
        "cat $TOP/link/word",
        {"a/word": "one", "b/word": "two", "@link": "a"},
        {"@link": "b"},
    ),
    "a program that clears its environment": ("env -i /bin/cat $TOP/far", {"far": "one"}, {"far": "two"}),
}
WAYS = {
    "configure": {
        "CMakeLists.txt": NO_COMPILER + "execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/word.sh OUTPUT_FILE word)"
    },
    "ninja": {
        "CMakeLists.txt": NO_COMPILER
        + "add_custom_command(OUTPUT word COMMAND sh ${CMAKE_SOURCE_DIR}/word.sh > word)\n"
        "add_custom_target(every ALL DEPENDS word)"
    },
    "make": {"Makefile": "word:\n\tsh word.sh > word\n"},
}


def change(project, changes):
    for name, value in changes.items():
        if name[0] == "$":
            project.env[name[1:]] = value
        elif name[0] == "@":
            (project.root / name[1:]).unlink(missing_ok=True)
            (project.root / name[1:]).symlink_to(value)
        else:
            project.write({name: value})
            os.utime(project.root / name, (1e9, 1e9))


@pytest.mark.slow
@pytest.mark.parametrize(
    "way", [pytest.param("configure", marks=pytest.mark.slow), pytest.param("ninja", marks=pytest.mark.slow), "make"]
)
@pytest.mark.parametrize("kind", KINDS)
def test_an_input_that_no_build_tool_knows_of_counts(project, kind, way):
    script, before, after = KINDS[kind]
    write(project.root / "src", WAYS[way] | {"word.sh": script.replace("$TOP", str(project.root))})
    project.recipe("hello", path="src", outputs=["word"])
    project.env["PATH"] = f"{project.root}/early:{project.root}/late:{os.environ['PATH']}"
    change(project, before)
    project.doit("build")
    assert (project.made("word"), project.doit("build").steps) == ("one", set())
    change(project, after)
    project.doit("build")
    assert project.made("word") == "two"


@pytest.mark.slow
@pytest.mark.parametrize("system", ["cmake", "make"])
def test_a_change_that_affects_nothing_compiles_nothing_and_one_source_compiles_one_file(project, system):
    globbing = CMAKE.replace(
        "add_executable(hello main.cpp other.cpp)", "file(GLOB all *.cpp)\nadd_executable(hello ${all})"
    )
    (project.with_make() if system == "make" else project.with_path(**{"CMakeLists.txt": globbing})).doit("build")
    project.write({"src/README.md": "changed", "src/.main.cpp.swp": "", "src/main.cpp~": ""})
    for path in (project.root / "src").iterdir():
        path.touch()
    assert project.doit("build").steps == set()
    assert project.compiled(env={"UNRELATED": "1", "TMPDIR": str(project.root.parent)}) == []
    project.write({"src/other.cpp": HELLO["other.cpp"].replace("plain", "fancy")})
    assert [name.split(".")[0] for name in project.compiled()] == ["other"]
    project.write({"src/word.h": '#define WORD "two"\n', "src/notes.txt": ""})
    assert [name.split(".")[0] for name in project.compiled()] == ["main"]
    assert project.says() == "two fancy 0"


def test_what_cmake_and_the_compiler_ask_for_counts(project):
    lists = CMAKE + "if(DEFINED ENV{WORD})\ntarget_compile_definitions(hello PRIVATE FROM_CMAKE)\nendif()\n"
    other = '#if __has_include("maybe.h")\n#define W "there"\n#elif defined FROM_CMAKE\n#define W "asked"\n'
    other += '#else\n#define W "plain"\n#endif\nconst char* other() { return W; }\n'
    project.with_path(**{"CMakeLists.txt": lists, "other.cpp": other}).doit("build")
    project.env["WORD"] = "a secret"
    assert "because WORD changed" in project.doit("build").stdout
    assert project.says() == "one asked 0"
    assert not any(b"a secret" in path.read_bytes() for path in project.root.glob(".work/hello/*.*"))
    project.write({"src/maybe.h": ""})
    assert (project.compiled(), project.says()) == (["other.cpp.o"], "one there 0")


def test_an_output_of_a_rule_that_is_gone_goes_too(project):
    rule = "add_custom_command(OUTPUT word.h COMMAND cp ${CMAKE_SOURCE_DIR}/made.in word.h)\n"
    rule += "target_sources(hello PRIVATE ${CMAKE_BINARY_DIR}/word.h)\n"
    lists = CMAKE + "target_include_directories(hello PRIVATE ${CMAKE_BINARY_DIR} late)\n"
    files = {"made.in": '#define WORD "made"\n', "late/word.h": HELLO["word.h"], "CMakeLists.txt": lists + rule}
    project.with_path(**files)
    (project.root / "src/word.h").unlink()
    project.doit("build")
    assert project.says() == "made plain 0"
    project.write({"src/CMakeLists.txt": lists})
    project.doit("build")
    assert project.says() == "one plain 0"


def test_a_new_commit_reaches_a_version_from_git(project):
    rule = "add_custom_target(version ALL git -C ${CMAKE_SOURCE_DIR} describe > version)\n"
    project.recipe("hello", path="src")
    for tag in ("v1", "v2"):
        commit(project.root / "src", {"CMakeLists.txt": NO_COMPILER + rule}, tag)
        project.doit("build")
        assert (project.made("version"), project.doit("build").steps) == (tag, set())


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
@pytest.mark.slow
def test_an_upgrade_behind_the_compilers_driver_counts_with_a_warm_ccache(project):
    real = subprocess.run(
        ["g++", "-print-prog-name=cc1plus"], capture_output=True, text=True, check=True
    ).stdout.strip()
    project.with_path(**{"word.h": ""})
    project.env |= {"CCACHE_DISABLE": None, "CXXFLAGS": f"-B{project.root}/parts"}
    for word in ("one", "two"):
        # Only when it compiles: the preprocessed text, which ccache hashes, stays the same.
        part = f'#!/bin/sh\ncase "$*" in -E*) exec {real} "$@" ;; esac\nexec {real} "$@" \'-DWORD="{word}"\'\n'
        project.write({"parts/cc1plus": part})
        project.doit("build")
        assert project.says() == f"{word} plain 0"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
@pytest.mark.parametrize("own_launcher", ["", "set(CMAKE_CUDA_COMPILER_LAUNCHER ccache)\n"])
def test_ccache_does_not_hide_a_change_in_a_cuda_files_host_code(project, own_launcher):
    lists = f"cmake_minimum_required(VERSION 3.24)\nproject(hello CUDA)\n{own_launcher}add_executable(hello main.cu)\n"
    main = '#include <cstdio>\nint main() {{\n#ifndef __CUDA_ARCH__\nstd::printf("{}");\n#endif\n}}\n'.format
    project.with_path(**{"CMakeLists.txt": lists}).env["CCACHE_DISABLE"] = None
    for word in ("one", "two", "one"):
        project.write({"src/main.cu": main(word)})
        assert "starts again" not in project.doit("build").stdout
        assert project.says() == word
    assert "preprocessed_cache_hit\t0\n" in subprocess.check_output(["ccache", "--print-stats"], text=True)


def test_a_static_program_is_named_once_and_runs_in_every_build(project):
    reader = '#include <stdio.h>\nint main() { FILE* in = fopen("data/word", "r");'
    reader += "for (int c; (c = getc(in)) > 0;) putchar(c); }"
    makefile = "word: reader\n\t./reader > word\nreader: reader.c\n\t$(CC) -static -o $@ $<\n"
    write(project.root / "src", {"Makefile": makefile, "reader.c": reader, "data/word": "one"})
    project.recipe("hello", path="src", outputs=["word"])
    assert "the files that reader reads cannot be observed" in project.doit("build").stdout
    project.write({"src/data/word": "two"})
    assert "note:" not in project.doit("build").stdout
    assert project.made("word") == "two"


@pytest.mark.slow
def test_where_nothing_can_be_observed_each_build_starts_from_nothing(project):
    project.with_make().write({"bin/cc": "#!/bin/sh\nexit 1\n"})
    project.env |= {"PATH": f"{project.root}/bin:{os.environ['PATH']}", "DOIT_CUDA_CACHE_DIR": "empty"}
    assert "every build is a full build" in project.doit("build").stdout
    project.write({"src/word.h": '#define WORD "two"\n'})
    assert "because what it reads cannot be observed" in project.doit("build").stdout
    assert project.says() == "two plain 0"


def test_the_build_sees_nothing_of_the_observer_and_may_run_a_sanitised_program(project):
    makefile = "all:\n\tenv > variables\n\t$(CC) -fsanitize=address -o checked checked.c\n\t./checked > said\n"
    checked = '#include <stdio.h>\n#include <stdlib.h>\nint main() { printf("%s", getenv("LD_PRELOAD") ?: "none"); }\n'
    write(project.root / "src", {"Makefile": makefile, "checked.c": checked})
    project.recipe("hello", path="src", env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert "cannot be observed" not in project.doit("build").stdout
    assert project.made("said") == "none"
    assert "DOIT_CUDA_OBSERVER" not in project.made("variables")
    assert "LD_PRELOAD" not in project.made("variables")


def test_a_compiler_warning_is_shown_once_and_in_short(project):
    noisy = HELLO["word.h"] + "".join(f"#warning number {number}\n" for number in range(7))
    project.with_make(
        **{"word.h": noisy, "other.cpp": '#include "word.h"\n' + HELLO["other.cpp"], "Makefile": MAKEFILE}
    )
    lines = [line for line in project.doit("build").stdout.splitlines() if "warning" in line]
    assert "word.h:2:2: warning: #warning number 0" in lines[0]
    assert lines[5:] == ["   build:hello: 2 more warnings are in .work/hello/build.log"]


@pytest.mark.parametrize(
    "makefile",
    [
        "word:\n\tcp -r words stage && cat stage/word > word\n",
        "word: stage\n\tcat stage/word > word\nstage:\n\tmkdir stage && cp words/word stage\n",
        "word: stage\n\tcat stage/word > word\nstage:\n\tmkdir stage\n\tcp words/word stage\n",
    ],
    ids=["copied into", "a target", "a target of two commands"],
)
@pytest.mark.slow
def test_a_folder_that_the_build_made_is_not_in_the_way_of_the_next(project, makefile):
    write(project.root / "src", {"Makefile": makefile, "words/word": "one"})
    project.recipe("hello", path="src", outputs=["word"])
    project.doit("build")
    project.write({"src/words/word": "two"})
    project.doit("build")
    assert project.made("word") == "two"


def test_a_readme_beside_sources_that_find_lists_compiles_nothing(project):
    makefile = "CPPFLAGS = -DNUMBER=0\nhello: $(patsubst %.cpp,%.o,$(shell find . -name '*.cpp'))\n\t$(CXX) $^ -o $@\n"
    project.with_make(Makefile=makefile).doit("build")
    project.write({"src/README.md": "words"})
    assert project.compiled() == []
    project.write({"src/more/new.cpp": "int more;"})
    assert "new.o" in project.compiled()
