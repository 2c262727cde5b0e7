"""After any edit of any program, a rerun gives what a build by hand gives from nothing.

With TEST_SLOW=1, TEST_PROGRAMS=200 makes a long run, and TEST_SEED another one. Each program is compared 12 times.
"""

import os
from random import Random

import pytest

from programs import SYSTEMS, Program, read_tree
from projects import commit, git

BUILD_TOOLS_OWN = (
    ".git",
    "CMakeFiles",
    "CMakeCache.txt",
    "build.ninja",
    "cmake_install.cmake",
    "compile_commands.json",
)
BUILD_TOOLS_OWN += (".ninja_log", ".ninja_deps")
FIRST_SEED = int(os.environ.get("TEST_SEED", "0")) * 10_000
PROGRAMS = int(os.environ.get("TEST_PROGRAMS", "12"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + PROGRAMS))
def test_a_rerun_equals_a_build_from_nothing_and_leaves_the_source_alone(project, tmp_path, seed):
    random = Random(seed)
    source = tmp_path / "source"
    program = Program(random, SYSTEMS[seed % 3], source, tmp_path / "outside")
    commit(source, {}, tag="v1")
    is_cloned = seed % 4 == 3  # only such a recipe goes into the build cache
    story = []
    for round in range(12):
        if round:
            story += [program.edit() for _ in range(random.randint(1, 2))]
        if is_cloned or random.random() < 0.15:
            commit(source, {})
            story.append("commit")
        origin = {"git": source, "rev": git(source, "rev-parse", "HEAD")} if is_cloned else {"path": source}
        project.recipe("app", commands=program.commands, **origin)
        before = read_tree(source)
        run = project.doit("build", env=program.env)
        if is_cloned and random.random() < 0.5:
            project = project.beside(f"project{round}")
            run = project.doit("build", env=program.env)
            story.append("another project")
        assert read_tree(source) == before, story
        assert "warning" not in run.text
        program.build_by_hand(tmp_path / "by hand")
        built = read_tree(project.root / ".work/app/build", BUILD_TOOLS_OWN)
        assert built == read_tree(tmp_path / "by hand", BUILD_TOOLS_OWN), "\n".join([*program.steps, *story, run.text])
