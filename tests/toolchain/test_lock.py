"""doit lock and doit env, with a conda channel of our own in a folder."""

import hashlib
import io
import json
import subprocess
import tarfile

import pytest

import doit_cuda
from doit_cuda._core.errors import Error
from doit_cuda._project.project import Project as Settings
from doit_cuda._toolchain.supplied_compiler import GCC, PLATFORM
from doit_cuda._toolchain.toolkit_download import CUDA
from projects import commit, write

MAKEFILE = "word:\n\techo $$(cat inside) $$(echo WORD | cc -E -P -include version.h -) > word\n"


def publish(channel, version, name="words", depends=(), file="include/version.h"):
    """A package whose one file gives its version."""
    index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends, "subdir": "noarch"}
    files = {file: f"#define WORD v{version}\n", "info/index.json": json.dumps(index), "info/files": f"{file}\n"}
    path = channel / f"conda-forge/noarch/{name}-{version}-0.tar.bz2"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:bz2") as archive:
        for inner, text in files.items():
            member = tarfile.TarInfo(inner)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    listing = path.with_name("repodata.json")
    packages = json.loads(listing.read_text())["packages"] if listing.exists() else {}
    packages[path.name] = index | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    listing.write_text(json.dumps({"packages": packages}))
    return path


@pytest.fixture
def locked(project, tmp_path):
    publish(tmp_path, "1")
    project.toolkit = doit_cuda.toolkit()
    project.write({"../condarc": f"channel_alias: file://{tmp_path}\n"})
    project.env |= {"CONDARC": str(project.root.parent / "condarc"), "DOIT_CUDA_CUDA": str(project.toolkit.root)}
    project.with_git(Makefile=MAKEFILE, inside="old")
    project.recipe("hello", rev=None, system="make", outputs=["word"], packages=["conda:words"])
    # The built-in recipe's packages are not in this channel.
    project.recipe("nvbandwidth", path=".", commands=[["true"]])
    project.doit("lock")
    return project


def colleague(project, name="colleague"):
    other = project.beside(name)
    other.env["DOIT_CUDA_CACHE_DIR"] = str(project.root.with_name(f"{name} cache"))
    return other


@pytest.mark.slow
def test_a_moved_branch_and_a_newer_package_change_nothing_until_the_lock_is_moved(locked, tmp_path):
    before = (locked.root / "doit-cuda.lock").read_text()
    assert str(tmp_path) not in before
    commit(locked.upstream, {"inside": "new"})
    publish(tmp_path, "2")
    other = colleague(locked)
    other.doit("lock", "build:hello")
    assert (other.made("word"), (other.root / "doit-cuda.lock").read_text()) == ("old v1", before)
    assert other.doit("build:hello").steps <= {"clone:hello"}
    other.doit("lock", "update=true")
    other.doit("build:hello")
    assert other.made("word") == "new v2"
    locked.doit("build:hello", "update=true")
    assert (locked.root / "doit-cuda.lock").read_text() == (other.root / "doit-cuda.lock").read_text()
    assert locked.made("word") == "new v2"


@pytest.mark.slow
def test_workers_that_are_processes_keep_each_others_entries(locked, tmp_path):
    names = ["hello", "second", "third"]
    for name in names[1:]:
        locked.recipe(name, git=locked.upstream, system="make")
    locked.doit("lock")
    commit(locked.upstream, {"inside": "new"})
    newest = subprocess.check_output(["git", "-C", locked.upstream, "rev-parse", "HEAD"], text=True).strip()
    locked.doit("run", "-n", "3", "-P", "process", *(f"clone:{name}" for name in names), "update=true")
    commits = json.loads((locked.root / "doit-cuda.lock").read_text())["commits"]
    assert [commits[name]["commit"] for name in names] == [newest] * 3
    publish(tmp_path, "2")
    locked.doit("run", "-n", "3", "-P", "process", "build:hello", "update=true")
    assert locked.made("word") == "new v2"
    moved = (locked.root / "doit-cuda.lock").read_text()
    (locked.root / "doit-cuda.lock").unlink()
    locked.doit("run", "-n", "3", "-P", "process", "lock")
    assert (locked.root / "doit-cuda.lock").read_text() == moved
    locked.doit("clean")
    assert not (locked.root / ".work").exists()


@pytest.mark.parametrize("changed", ["the lock", "the package"])
def test_a_changed_hash_is_refused(locked, tmp_path, changed):
    path, package = locked.root / "doit-cuda.lock", tmp_path / "conda-forge/noarch/words-1-0.tar.bz2"
    if changed == "the lock":
        locked.doit("build:hello")
        path.write_text(path.read_text().replace(hashlib.sha256(package.read_bytes()).hexdigest(), "0" * 64))
    else:
        package.write_bytes(package.read_bytes() + b"\0")
    assert "words-1-0.tar.bz2 is refused" in locked.doit("build:hello", code=2).stderr


def test_what_the_lock_lacks_or_contradicts_is_refused_with_the_fix(locked):
    path = locked.root / "doit-cuda.lock"
    good = path.read_text()
    for text, said in (
        (good.replace('"hello"', '"other"'), "Run `doit lock`"),
        (good.replace('"system": "g++ ', '"system": "g++ 9'), "and this machine has g++"),
        (good.replace(locked.toolkit.version, "12.0.1"), "names CUDA 12.0.1"),
        ("<<<<<<< HEAD\n" + good, "is damaged"),
    ):
        path.write_text(text)
        assert said in locked.doit("build:hello", code=2).stderr


@pytest.mark.slow
def test_the_locks_packages_are_carried_offline_and_clean_keeps_the_lock(locked, tmp_path):
    publish(tmp_path, "2")
    locked.doit("download", "package_dir=carried")
    other = colleague(locked)
    other.doit("build:hello", "offline=true", "package_dir=carried")
    assert other.made("word") == "old v1"
    assert "keeping" not in locked.doit("clean").stdout
    assert (locked.root / "doit-cuda.lock").exists()


def test_env_gives_a_shell_the_toolkit_and_the_packages(locked):
    exports = locked.doit("env").stdout
    assert all(line.startswith("export ") for line in exports.splitlines())
    script = f"{exports}echo WORD | cc -E -P -include version.h -; echo $CUDA_HOME $CUDAARCHS"
    assert subprocess.check_output(["sh", "-c", script], text=True).split()[:2] == ["v1", str(locked.toolkit.root)]


@pytest.mark.downloads
def test_by_default_the_lock_names_a_toolkit_and_a_compiler_that_any_machine_can_have(example):
    example.env["DOIT_CUDA_COMPILER"] = None
    write(
        example.root,
        {
            "native/CMakeLists.txt": (example.root / "native/CMakeLists.txt").read_text()
            + "enable_language(CXX)\nfind_package(CUDA REQUIRED)\n"
        },
    )
    example.doit("lock")
    lock = json.loads((example.root / "doit-cuda.lock").read_text())
    assert "cuda-nvcc-tools" in [each["name"] for each in lock["toolkits"]["the default"]["archives"]]
    said = example.doit("demo").stdout
    assert all(part in said for part in ("(by the lock)", "/compilers/gcc-13-", "42 on the"))


def test_the_lock_says_when_it_cannot_name_the_release_that_is_here(project, tmp_path):
    major = doit_cuda.toolkit().major
    for spec in CUDA.specs(str(major)):
        publish(tmp_path, f"{major}.99", spec.split()[0])
    project.write({"../condarc": f"channel_alias: file://{tmp_path}\n"})
    project.with_path().recipe("nvbandwidth", path=".", commands=[["true"]])
    run = project.doit("lock", env={"CONDARC": str(project.root.parent / "condarc")}, code=2)  # they hold no nvcc
    assert f"so the lock names {major}.99" in run.stdout


def test_a_damaged_entry_is_named_and_never_builds_unlocked(locked):
    path = locked.root / "doit-cuda.lock"
    good = path.read_text()
    for damage, said in (
        (lambda lock: next(iter(lock["packages"].values())).clear(), "has no valid archives"),
        (lambda lock: next(iter(lock["packages"].values()))["archives"][0].update(file=3), "has no valid file"),
        (lambda lock: next(iter(lock["toolkits"].values())).clear(), "has no valid version"),
        (lambda lock: lock["commits"]["hello"].update(commit="main"), "hello has no valid commit"),
    ):
        damage(lock := json.loads(good))
        path.write_text(json.dumps(lock))
        assert said in locked.doit("build:hello", code=2).stderr


def publish_compiler(channel, version):
    """Its three archives, as the supplied compiler is made up."""
    return [
        publish(channel, version, f"gxx_impl_{PLATFORM}", ["binutils"], "bin/version"),
        publish(channel, "2.28", f"sysroot_{PLATFORM}"),
        publish(channel, "2", "binutils", file="bin/ld"),
    ]


def test_a_half_copied_package_dir_is_refused_and_leaves_nothing_in_the_store(project, tmp_path):
    folder = project.root / "carried/gcc-13"
    *first, last = publish_compiler(tmp_path, "13.1")
    write(folder, {path.name: path.read_bytes() for path in first})
    settings = Settings(project.root, {"package_dir": "carried", "offline": True})
    with pytest.raises(Error, match=r"(?s)does not hold a complete download.*binutils"):
        GCC.install(settings, "13")
    write(folder, {last.name: last.read_bytes()[:50]})
    with pytest.raises(Error, match="does not hold a complete download"):
        GCC.install(settings, "13")
    write(folder, {path.name: path.read_bytes() for path in publish_compiler(tmp_path, "13.10")})
    assert "v13.10" in (GCC.install(settings, "13") / "bin/version").read_text()


def test_the_doctor_finds_all_that_the_lock_lacks(locked):
    locked.env["CUDA_VISIBLE_DEVICES"] = None  # a driver that sees no GPU would be a problem too
    assert not locked.doit("doctor", "format=json").records[0]["problems"]
    path = locked.root / "doit-cuda.lock"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"commits": {}, "compilers": {}, "packages": {}}))
    problems = locked.doit("doctor", "format=json").records[0]["problems"]
    assert sorted(each["problem"].split()[-1] for each in problems) == ["commits.", "compilers.", "packages."]


def test_after_doit_env_the_supplied_compiler_is_still_locked_by_its_archives(locked, tmp_path):
    publish_compiler(tmp_path, "13.1")
    # As `doit env` leaves it.
    write(tmp_path, {"gcc-13-0/.complete": "", "gcc-13-0/programs/g++": '#!/bin/sh\nexec g++ "$@"\n'})
    env = dict.fromkeys(("CXX", "CUDAHOSTCXX"), str(tmp_path / "gcc-13-0/programs/g++"))
    locked.doit("lock", "update=true", "compiler=auto", env=env)
    (entry,) = json.loads((locked.root / "doit-cuda.lock").read_text())["compilers"].values()
    assert entry.get("version") == "13.1"


def test_a_second_download_fetches_only_what_is_missing_or_damaged(project, tmp_path, monkeypatch):
    project.write({"condarc": f"channel_alias: file://{tmp_path}\n"})
    monkeypatch.setenv("CONDARC", str(project.root / "condarc"))
    *others, damaged = publish_compiler(tmp_path, "13.1")
    settings = Settings(project.root, {})
    GCC.carry(settings, entry := GCC.solve(settings, "13"), project.root)
    for path in others:
        path.unlink()
    (project.root / "gcc-13" / damaged.name).write_text("")
    GCC.carry(settings, entry, project.root)
    assert (project.root / "gcc-13" / damaged.name).read_bytes() == damaged.read_bytes()
