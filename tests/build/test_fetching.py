"""Archives, Git LFS and FetchContent."""

import hashlib
import io
import os
import shutil
import tarfile

import pytest

from projects import HELLO, commit, git, patch_to, write
from servers import serving

COPY = [["sh", "-c", "./tool > word"]]
FILES = {"tool": "#!/bin/sh\ncat other.cpp\n", "other.cpp": HELLO["other.cpp"], "döc.txt": ""}


def checksum(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def archive(folder, files, form="gztar"):
    write(folder / "tree/tool-1.0", files)
    return folder / shutil.make_archive(folder / "tool", form, folder / "tree")


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as httpd:
        yield httpd


@pytest.mark.slow
@pytest.mark.parametrize("form", ["gztar", "zip"])
def test_an_archive_is_unpacked_patched_and_built_and_edits_are_kept(project, tmp_path, form):
    path = archive(tmp_path, FILES, form)
    project.write({"fix.patch": patch_to("patched")})
    project.recipe("hello", url=path, sha256=checksum(path).upper(), patches=["fix.patch"], commands=COPY)
    project.doit("build")
    assert ("patched" in project.made("word"), project.doit("build").steps) == (True, set())
    assert "restored from the build cache" in project.beside("other").doit("build").stdout
    project.write({".work/hello/src/tool": "#!/bin/sh\necho mine\n"})
    project.doit("build")
    assert project.made("word") == "mine"
    assert "your edits (tool)" in project.doit("clean").stdout


def test_an_archive_that_is_not_the_one_named_is_refused(project, tmp_path, server):
    path = archive(tmp_path, FILES)
    project.env["no_proxy"] = "127.0.0.1"
    project.recipe("hello", url=f"{server.url}/{path.name}", sha256="0" * 64, commands=COPY)
    assert f"has the sha256 {checksum(path)}" in project.doit("build", code=2).stderr
    project.recipe("hello", url=f"{server.url}/gone.tar.gz")
    assert "404" in project.doit("build", code=2).stderr
    path.write_text("<html>Please sign in</html>")
    project.recipe("hello", url=f"{server.url}/{path.name}", sha256=checksum(path))
    assert "It must be a tar or zip file" in project.doit("build", code=2).stderr


@pytest.mark.parametrize("name", ["../../../escaped", "link/escaped"])
def test_an_archive_cannot_write_outside_its_folder(project, name):
    with tarfile.open(project.root / "bad.tar", "w") as tar:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(project.root)
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    project.recipe("hello", url="bad.tar", sha256=checksum(project.root / "bad.tar"))
    assert "would land outside" in project.doit("clone", code=2).stderr
    assert not (project.root / "escaped").exists()


@pytest.mark.slow
def test_archives_and_fetch_content_are_carried_to_a_machine_with_no_network(project, tmp_path, server):
    words = archive(tmp_path / "words", {"word": "fetched"})
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\ninclude(FetchContent)\n"
    lists += f"FetchContent_Declare(Words URL {server.url}/words/{words.name})\nFetchContent_MakeAvailable(Words)\n"
    lists += "add_custom_target(every ALL cp ${words_SOURCE_DIR}/word .)\n"
    path = archive(tmp_path, {"CMakeLists.txt": lists})
    project.env["no_proxy"] = "127.0.0.1"
    project.recipe("hello", url=f"{server.url}/{path.name}", sha256=checksum(path))
    # nvbandwidth's packages, which would be downloaded too.
    project.write({"carried/libboost.deb": "", "carried/nvidia_nvml_dev.whl": ""})
    said = project.doit("download", "package_dir=carried").stdout
    assert f"saving {server.url}/words/" in said and f"{path.name} (1 kB)" in said
    other = project.beside("offline")
    other.env |= {"DOIT_CUDA_OFFLINE": "true", "DOIT_CUDA_CACHE_DIR": "empty"}
    path.unlink()
    words.unlink()
    assert "offline=true" in other.doit("build", code=2).stderr
    other.doit("patch", "package_dir=carried")
    assert "needs words from FetchContent" in other.doit("build", code=2).stderr
    other.doit("build", "package_dir=carried")
    assert other.made("word") == "fetched"
    other.write({".work/hello/src/CMakeLists.txt": lists.replace("/words/", "/newer/")})
    assert f"The build needs {server.url}/newer/" in other.doit("build", "package_dir=carried", code=2).stderr


@pytest.mark.slow
def test_a_local_clone_gives_the_submodules_that_it_holds(project, tmp_path):
    commit(tmp_path / "server/deep", {"word": "deep"})
    for outer, inner in (("middle", "deep"), ("top", "middle")):
        commit(tmp_path / "server" / outer, {"README": ""})
        git(tmp_path / "server" / outer, "submodule", "add", f"../{inner}", f"extern/{inner}")
        commit(tmp_path / "server" / outer, {})
    git(project.root, "clone", "--recurse-submodules", tmp_path / "server/top", "carry/top")
    shutil.rmtree(tmp_path / "server")
    project.recipe("hello", git="carry/top", commands=[["cp", "extern/middle/extern/deep/word", "."]])
    project.doit("build", "offline=true")
    assert project.made("word") == "deep"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
@pytest.mark.slow
def test_git_lfs_files_arrive_whole_or_give_an_error(project, tmp_path):
    upstream = project.root.parent / "upstream"
    commit(upstream, {".gitattributes": "*.bin filter=lfs -text\n"})
    git(upstream, "lfs", "install", "--local", "--skip-repo")
    commit(upstream, {"word.bin": "large"})
    project.recipe("hello", git=upstream, commands=[["cp", "word.bin", "word"]])
    project.env["GIT_CONFIG_NOSYSTEM"] = "1"
    write(tmp_path, {"git-lfs": "#!/bin/sh\nexit 127\n"})
    error = project.doit("build", code=2, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}).stderr
    assert "keeps word.bin in Git LFS, and git-lfs was not found" in error
    project.doit("build", "offline=true")
    assert project.made("word") == "large"
    project.doit("clean")
    assert not (project.root / ".work").exists()
    shutil.rmtree(upstream / ".git/lfs/objects")
    assert "cannot fetch word.bin from Git LFS" in project.doit("build", code=2).stderr
    project.doit("build", env={"GIT_LFS_SKIP_SMUDGE": "1"})
    assert project.made("word").startswith("version https")


@pytest.mark.slow
def test_a_download_of_fetch_content_is_patched_anew_when_its_patch_changes(project, tmp_path, server):
    words = archive(tmp_path / "words", {"word": "fetched\n"})
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\ninclude(FetchContent)\n"
    lists += f"FetchContent_Declare(Words URL {server.url}/words/{words.name}"
    lists += " PATCH_COMMAND sh ${CMAKE_SOURCE_DIR}/patch.sh)\nFetchContent_MakeAvailable(Words)\n"
    lists += "add_custom_target(every ALL cp ${words_SOURCE_DIR}/word .)\n"
    project.env["no_proxy"] = "127.0.0.1"
    project.recipe("hello", path="src")
    for word, remark in (("one", ""), ("one", "# only configured again"), ("two", "# only configured again")):
        write(project.root / "src", {"CMakeLists.txt": lists + remark, "patch.sh": f"echo {word} >> word\n"})
        project.doit("build")
        assert project.made("word").split() == ["fetched", word]
    project.write({"src/CMakeLists.txt": lists.replace("PATCH_COMMAND sh ${CMAKE_SOURCE_DIR}/patch.sh", "")})
    project.doit("build")
    assert project.made("word") == "fetched"


def test_a_newer_archive_finds_nothing_that_was_generated_from_the_older(project, tmp_path):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\nif(NOT EXISTS ${CMAKE_SOURCE_DIR}/made)\n"
    lists += "configure_file(word ${CMAKE_SOURCE_DIR}/made)\nendif()\nconfigure_file(made word)\n"
    for word in ("one", "two"):
        path = archive(tmp_path / word, {"CMakeLists.txt": lists, "word": word})
        project.recipe("hello", url=path, sha256=checksum(path))
        project.doit("build")
        assert project.made("word") == word


@pytest.mark.slow
def test_a_download_that_the_project_itself_has_changed_is_not_used_again(project, tmp_path, server):
    words = archive(tmp_path / "words", {"word": "fetched"})
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\ninclude(FetchContent)\n"
    lists += f"FetchContent_Declare(Words URL {server.url}/words/{words.name})\nFetchContent_MakeAvailable(Words)\n"
    lists += "if(MORE)\nfile(APPEND ${words_SOURCE_DIR}/word ${MORE})\nendif()\n"
    write(project.root / "src", {"CMakeLists.txt": lists + "configure_file(${words_SOURCE_DIR}/word word)\n"})
    project.env["no_proxy"] = "127.0.0.1"
    for more in ("-one", "-two", "", ""):
        project.recipe("hello", path="src", defines={"MORE": more})
        project.doit("build")
        assert project.made("word") == f"fetched{more}"
    words.unlink()  # an unchanged download is kept
    project.recipe("hello", defines={"MORE": "-three"})
    project.doit("build")
    assert project.made("word") == "fetched-three"


@pytest.mark.slow
def test_of_the_downloads_only_those_are_kept_that_a_server_sent_and_nothing_changed(project, tmp_path, server):
    plain, patched = (archive(tmp_path / name, {"word": name}) for name in ("plain", "patched"))
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello NONE)\ninclude(FetchContent)\n"
    lists += f"FetchContent_Declare(plain URL {server.url}/plain/{plain.name})\n"
    lists += f"FetchContent_Declare(patched URL {server.url}/patched/{patched.name}\n"
    lists += "PATCH_COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_SOURCE_DIR}/overlay .)\n"
    lists += f"FetchContent_Declare(local URL {tmp_path}/local/{plain.name})\n"
    lists += "foreach(name plain patched local)\nFetchContent_Populate(${name})\nendforeach()\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "overlay/one": ""})
    archive(tmp_path / "local", {"word": "one"})
    project.env["no_proxy"] = "127.0.0.1"
    project.recipe("hello", path="src")
    project.doit("build")
    plain.unlink()
    archive(tmp_path / "local", {"word": "two"})
    project.write({"src/overlay/two": "two"})
    project.doit("build")
    made = [project.made(f"_deps/{name}") for name in ("plain-src/word", "patched-src/two", "local-src/word")]
    assert made == ["plain", "two", "two"]


def test_a_backslash_in_a_patch_command_reaches_its_program(project, tmp_path):
    words = archive(tmp_path / "words", {"word": "1.0"})
    lists = "cmake_minimum_required(VERSION 3.30)\nproject(hello NONE)\ninclude(FetchContent)\n"
    lists += f"FetchContent_Declare(Words URL {words} PATCH_COMMAND sed -i [[s/\\(1\\)./\\1-/]] word)\n"
    project.write({"src/CMakeLists.txt": lists + "FetchContent_MakeAvailable(Words)\n"})
    project.recipe("hello", path="src")
    project.doit("build")
    assert project.made("_deps/words-src/word") == "1-0"
