"""./doit, in a copy of the repository that has no .venv yet."""

import os
import shutil
import subprocess

import pytest

from projects import REPOSITORY, write


@pytest.fixture
def clone(tmp_path):
    root = tmp_path / "a clone"
    for name in ("tasks", "patches", "extension"):
        shutil.copytree(REPOSITORY / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("doit", "dodo.py", "pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, root)
    return root


def launch(launcher, *arguments, code=0, **variables):
    env = {name: value for name, value in (os.environ | variables).items() if name != "PYTHONPATH"}
    run = subprocess.run([launcher, *arguments], cwd=launcher.parent, env=env, capture_output=True, text=True)
    assert run.returncode == code, run.stderr
    return run


def with_uv(folder, script):
    write(folder, {"bin/uv": f"#!/bin/sh\n{script}\n"})
    return f"{folder}/bin:{os.environ['PATH']}"


def installer(clone, package="doit_cuda"):
    """Who installed it, or None."""
    files = clone.glob(f".venv/lib/*/site-packages/{package}-*/INSTALLER")
    return next((path.read_text().strip() for path in files), None)


def test_through_a_link_uv_fills_the_clones_environment_with_pips_settings(clone, tmp_path):
    (tmp_path / "link").symlink_to(clone / "doit")
    # It stands for the install, too.
    path = with_uv(tmp_path, f'echo "$*" > {tmp_path}/asked; echo "print(42)" > {tmp_path}/doit_cuda.py')
    assert launch(tmp_path / "link", PATH=path, PIP_NO_INDEX="1", PIP_FIND_LINKS="wheels").stdout == "42\n"
    asked = (tmp_path / "asked").read_text()
    assert all(part in asked for part in ("--no-index", "--find-links=wheels", f"--python {clone}/.venv/bin/python"))


@pytest.mark.downloads
@pytest.mark.slow
def test_uv_installs_once_and_the_test_tools_come_only_when_asked_for(clone):
    assert "Installing" in launch(clone / "doit", "list").stderr
    assert (installer(clone), installer(clone, "pytest")) == ("uv", None)
    assert not launch(clone / "doit", "list").stderr
    launch(clone / "doit", "help", "test")
    assert installer(clone, "pytest") == "uv"


@pytest.mark.downloads
@pytest.mark.slow
def test_pip_installs_where_uv_fails(clone, tmp_path):
    assert "doctor" in launch(clone / "doit", "list", PATH=with_uv(tmp_path, "exit 1")).stdout
    assert installer(clone) == "pip"
