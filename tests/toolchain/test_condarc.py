"""A site's mirror is found wherever conda would find it."""

import pytest

from doit_cuda._store import condarc
from projects import write


@pytest.fixture
def places(tmp_path, monkeypatch):
    for name in ("CONDARC", "MAMBARC", "CONDA_CHANNEL_ALIAS", "CONDA_ROOT"):
        monkeypatch.delenv(name, raising=False)
    folders = {"HOME": "home", "XDG_CONFIG_HOME": "xdg", "CONDA_PREFIX": "prefix", "CONDA_EXE": "root/bin/conda"}
    for name, folder in folders.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    return tmp_path


def test_each_place_wins_over_those_before_it(places):
    folders = ("root", "xdg/conda", "home/.config/conda", "home/.conda", "prefix")
    names = (".condarc", "condarc", "condarc.d/a.yml", "condarc.d/b.yaml")
    for path in (f"{folder}/{name}" for folder in folders for name in names):
        write(places, {path: f"channel_alias: file:///{path}\n", "prefix/condarc.d/notes.txt": "channel_alias: no\n"})
        assert condarc.find_channel() == f"file:///{path}/conda-forge"


def test_a_later_files_table_adds_to_an_earlier_one(places):
    write(places, {"root/.condarc": "custom_channels: {conda-forge: 'file:///site'}\n"})
    write(places, {"home/.condarc": "custom_channels: {mine: 'file:///mine'}\n"})
    assert condarc.find_channel() == "file:///site/conda-forge"
