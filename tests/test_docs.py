"""The docs say what the product does: their commands run, and the reference is current."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import pytest

import doit_cuda
import transcripts
from markdown_pages import list_anchors
from projects import DATA, REPOSITORY


def test_the_reference_is_what_the_code_gives(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "docs")
    for name, page in runpy.run_path(REPOSITORY / "docs/generate.py")["PAGES"].items():
        assert (REPOSITORY / "docs" / name).read_text() == page(), "run: python docs/generate.py"


def test_the_docs_show_the_example_every_public_name_and_every_command(project):
    assert (REPOSITORY / "examples/saxpy/pyproject.toml").read_text() in (REPOSITORY / "docs/building.md").read_text()
    api = (REPOSITORY / "docs/python-api.md").read_text()
    assert [name for name in doit_cuda.__all__ if f"`{name}" not in api] == []
    commands = project.doit("list", "--quiet").stdout.split()
    assert set(commands) - set(list_anchors(REPOSITORY / "docs/commands.md")) == set()


@pytest.fixture
def clone(tmp_path):
    """The repository's files as they are now, with no .venv."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=REPOSITORY, text=True).split("\0")
    root = tmp_path / "doit-cuda"
    for name in names:
        if (REPOSITORY / name).is_file():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, root / name)
    return root


@pytest.fixture
def newcomers_env(tmp_path):
    """No GPU, and no build that is cached already."""
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    return env | {"CUDA_VISIBLE_DEVICES": "", "DOIT_CUDA_BUILD_CACHE": str(tmp_path / "builds")}


@pytest.mark.slow
@pytest.mark.downloads
@pytest.mark.parametrize("name", ["README.md", "docs/tutorial-build.md", "docs/tutorial-operate.md"])
def test_each_command_prints_what_the_page_shows(clone, newcomers_env, name):
    steps = transcripts.list_steps_to_run((clone / name).read_text())
    results = transcripts.run(steps, clone, newcomers_env)
    assert steps and len(results) == len(steps)
    for step, (printed, code) in zip(steps, results, strict=True):
        shows_failure = "Verdict: fail" in step.output or "open fault(s)" in step.output
        assert transcripts.list_differences(step.output, printed) == [], f"$ {step.command}\n{printed}"
        assert code == int(shows_failure), f"$ {step.command}\n{printed}"


def test_the_readmes_run_on_a_gpu_is_the_recorded_one():
    shown = transcripts.list_recorded_steps((REPOSITORY / "README.md").read_text())
    recorded = transcripts.read_steps((REPOSITORY / shown[0][0]).read_text())
    for (_, step), real in zip(shown, recorded, strict=True):
        assert (step.command, transcripts.list_differences(step.output, real.output)) == (real.command, [])


def test_the_recorded_run_is_still_judged_and_shown_as_in_the_readme(project):
    shown = dict(step for _, step in transcripts.list_recorded_steps((REPOSITORY / "README.md").read_text()))
    table = re.search(r"(?ms)^vm, .*^…\n", shown["./doit run_bandwidth"])[0]
    printed = project.doit("judge", DATA / "readme/nvbandwidth.txt").stdout
    assert transcripts.list_differences(f"{table}Verdict: pass …\n", printed) == []


def test_a_transcript_that_differs_is_noticed():
    assert transcripts.list_differences("a 1 s\nb…\n", "b c\na 2.5 s\n") == []
    assert transcripts.list_differences("a\n", "a\nb\n") == ["not shown: b"]
    assert transcripts.list_differences("…\na\na\n", "a\nb\n") == ["not printed: a"]


@pytest.mark.slow
@pytest.mark.downloads
@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_an_install_works_outside_the_checkout(clone, newcomers_env, tmp_path, source):
    def run(*command, folder=tmp_path):
        done = subprocess.run(command, cwd=folder, env=newcomers_env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "env")
    if source == "wheel":
        run("env/bin/pip", "wheel", "--no-deps", "--wheel-dir=wheels", clone)
        (requirement,) = (tmp_path / "wheels").iterdir()
    else:
        commit = ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "--message=all"]
        for words in (["init"], ["add", "--all"], commit):
            run("git", *words, folder=clone)
        requirement = f"git+{clone.as_uri()}"
    run("env/bin/pip", "install", requirement)
    shutil.rmtree(clone)
    (tmp_path / "dodo.py").write_text("from doit_cuda.dodo import *\n")
    said = run("env/bin/doit", "probe", "device=cpu")
    version = run("env/bin/python", "-c", "from importlib.metadata import version; print(version('doit-cuda'))")
    assert "Verdict: pass" in said and f"doit-cuda-probe {version.strip()}" in said
