"""The headers of the toolkit, the packages and the needed recipes are found, and hide none that the project names."""

import shutil

import pytest

from projects import write

pytestmark = pytest.mark.slow

COMPILERS = ["gcc -xc", "g++", "clang -xc", "clang++"]
WORD = "#include <word.h>\nWORD\n"


def preprocess(project, command, source, **options):
    """Returns the last line that the compiler makes of the source."""
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command.split()[0]}")
    write(project.root / "src", {"a.cpp": source, "Makefile": f"out:\n\t{command} -E a.cpp -o out\n"})
    project.recipe("hello", path="src")
    project.doit("build", **options)
    return [line for line in project.made("out").splitlines() if line.strip() and line[0] != "#"][-1].strip()


def need_words(project, files, **keys):
    write(project.root / "words", files)
    project.recipe("words", **{"path": "words", "commands": [["true"]], **keys})
    project.recipe("hello", needs=["words"])


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_vendored_header_hides_the_toolkits_and_may_go_on_to_it(project, compiler):
    project.write({"src/vendor/cuda.h": "#include_next <cuda.h>\n#define WORD vendored\n"})
    source = "#include <cuda.h>\n#if CUDA_VERSION\nWORD\n#endif\n"
    assert preprocess(project, f"{compiler} -isystem vendor", source) == "vendored"


@pytest.mark.parametrize("command", ["g++ -I$(CUDA_HOME)/include -Ivendor", "nvcc -x cu -isystem vendor"])
def test_the_toolkit_keeps_the_place_that_the_command_gives_it(project, command):
    project.write({"src/vendor/cuda.h": "#define WORD vendored\n"})
    assert preprocess(project, command, "#include <cuda.h>\nWORD\n") == "WORD"


@pytest.mark.parametrize(
    ("options", "word"), [("", "needed"), ("-isystem vendor", "vendored"), ("-I../../words/build -Ivendor", "needed")]
)
def test_a_needed_recipes_header_comes_after_those_that_the_command_names(project, options, word):
    need_words(project, {"word.h": "#define WORD needed\n"})
    project.write({"src/vendor/word.h": "#define WORD vendored\n"})
    assert preprocess(project, f"g++ {options}", WORD) == word


def test_a_needed_recipes_header_hides_an_older_one_on_the_users_cpath(project, tmp_path):
    need_words(project, {"word.h": "#include <extra.h>\n#define WORD needed EXTRA\n"})
    write(tmp_path, {"old/word.h": "#define WORD old\n", "old/extra.h": "#define EXTRA extra\n"})
    assert preprocess(project, "g++", WORD, env={"CPATH": f"{tmp_path}/old"}) == "needed extra"


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_needed_recipes_program_or_note_hides_no_standard_header(project, compiler):
    files = {"version": "#error 1.0\n", "word.h": "#define WORD needed\n"}
    need_words(project, files, commands=[["cp", "/bin/true", "cstddef"]])
    source = "#include <version>\n#include <cstddef>\n#ifdef offsetof\n" + WORD + "#endif\n"
    assert preprocess(project, compiler, source) == "needed"


def test_a_needed_recipes_headers_may_come_later_and_include_those_above_them(project):
    need_words(project, {"common.h": "#define WORD common\n", "lib/README": ""}, subdir="lib")
    source = f"start\n#if __has_include(<word.h>)\n{WORD}#endif\n"
    assert preprocess(project, "g++", source) == "start"
    project.write({"words/lib/include/word.h": '#include "../../common.h"\n'})
    assert preprocess(project, "g++", source) == "common"
    assert not project.doit("build").steps
    project.doit("clean")
    assert not (project.root / ".work/words").exists()
