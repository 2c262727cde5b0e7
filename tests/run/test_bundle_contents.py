"""A bundle holds the code that the plain build has."""

import subprocess

import pytest

from projects import commit, git, write

pytestmark = pytest.mark.slow

FILES = {
    "Makefile": "app: main.c libk.so\n\t$(CC) -o $@ main.c -L. -lk -Wl,-rpath,'$$ORIGIN'\n"
    "libk.so: k/k.c\n\t$(CC) -shared -fPIC -o $@ $<\n",
    "main.c": '#include <stdio.h>\nint k(void);\nint main() { printf("value %d", k()); }\n',
}


def library(value):
    return f"int k(void) {{ return {value}; }}\n"


def declare(project, *names):
    with open(project.root / "pyproject.toml", "a") as file:
        for name in names:
            file.write(f'[tool.doit-cuda.benchmarks.{name}]\nrecipe = "{name}"\ncommand = ["{{build}}/app"]\n')
            file.write("metrics.n = { pattern = 'value (\\d+)' }\n")


def on_a_node(project, *names, env=None):
    bundle = project.root / project.doit("bundle", env=env).stdout.splitlines()[-1]
    node = project.root.with_name("node")
    node.mkdir(exist_ok=True)
    subprocess.run(["tar", "-xzf", bundle, "--strip-components=1"], cwd=node, check=True)
    return [subprocess.check_output([node / "run", "--bench", name], text=True) for name in names]


def test_two_revisions_each_keep_their_library_whatever_the_users_search_path_holds(project):
    for name, value in (("old", 1), ("new", 2)):
        write(project.root / name, FILES | {"k/k.c": library(value)})
        project.recipe(name, path=name, outputs=["app"])
    declare(project, "old", "new")
    project.doit("build")
    project.write({"new/k/k.c": library(3)})
    env = {"LD_LIBRARY_PATH": str(project.root / ".work/new/build")}
    assert on_a_node(project, "old", "new", env=env) == ["value 1", "value 3"]


def test_a_commit_in_a_submodule_of_the_source_reaches_the_bundle(project, tmp_path):
    commit(tmp_path / "k", {"k.c": library(1)})
    commit(tmp_path / "upstream", FILES)
    git(tmp_path / "upstream", "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "k", "k")
    commit(tmp_path / "upstream", {})
    project.recipe("a", git=tmp_path / "upstream", outputs=["app"])
    declare(project, "a")
    project.doit("build")
    commit(project.root / ".work/a/src/k", {"k.c": library(2)})
    assert on_a_node(project, "a") == ["value 2"]


def test_an_edit_that_became_a_patch_gives_way_to_the_revised_patch(project, tmp_path):
    commit(tmp_path / "upstream", FILES | {"k/k.c": library(1)})
    project.recipe("a", git=tmp_path / "upstream", outputs=["app"])
    project.doit("build")
    project.write({".work/a/src/k/k.c": library(2)})
    project.write({"k.patch": f"--- a/k/k.c\n+++ b/k/k.c\n@@ -1 +1 @@\n-{library(1)}+{library(3)}"})
    project.recipe("a", patches=["k.patch"])
    declare(project, "a")
    assert on_a_node(project, "a") == ["value 3"]
