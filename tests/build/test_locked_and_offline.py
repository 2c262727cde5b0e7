"""What a build fetches for itself is fixed by the lock, carried by `doit download`, and never asked for offline."""

import hashlib
import json
import shutil
import sys
import zipfile

import pytest

import doit_cuda
from packages import fake_torch, own_environment
from projects import CMAKE, commit, git, write
from servers import serving

pytestmark = pytest.mark.slow
START = "cmake_minimum_required(VERSION 3.24)\n"
PROJECT = "project(hello NONE)\ninclude(FetchContent)\ninclude(ExternalProject)\n"
COPY = "configure_file(${part_SOURCE_DIR}/word word COPYONLY)\n"
EXTERNAL = 'CONFIGURE_COMMAND "" INSTALL_COMMAND "" BUILD_COMMAND cp <SOURCE_DIR>/word ${CMAKE_BINARY_DIR})\n'
CLONES = {
    "a branch": "FetchContent_Declare(part GIT_REPOSITORY <GIT> GIT_TAG main)\nFetchContent_MakeAvailable(part)\n"
    + COPY,
    "shallow": "FetchContent_Populate(part GIT_REPOSITORY <GIT> GIT_TAG origin/main GIT_SHALLOW ON)\n" + COPY,
    "a tag that moves": "ExternalProject_Add(part GIT_REPOSITORY <GIT> GIT_TAG latest " + EXTERNAL,
    "by hand": "execute_process(COMMAND git clone <GIT>)\nconfigure_file(${CMAKE_BINARY_DIR}/part/word word)\n",
}
DOWNLOADS = {
    "before project()": START + "FILE (\n  DOWNLOAD <URL>/word?key=secret ${CMAKE_BINARY_DIR}/word STATUS result)\n"
    'if(NOT result MATCHES "^0;")\nmessage(FATAL_ERROR failed)\nendif()\n' + PROJECT,
    "FetchContent": START + PROJECT + "FetchContent_Declare(part URL <URL>/part.zip)\n"
    "FetchContent_MakeAvailable(part)\n" + COPY,
    "ExternalProject": START + PROJECT + "ExternalProject_Add(part URL <URL>/part.zip " + EXTERNAL,
}
BACKEND = """\
import zipfile
def get_requires_for_build_wheel(config_settings=None):
    return ["asked-for"]
def build_wheel(folder, config_settings=None, metadata_directory=None):
    import asked_for, declared, indirect
    open("word", "w").write(declared.VERSION + indirect.VERSION + asked_for.VERSION)
    zipfile.ZipFile(f"{folder}/demo-1-py3-none-any.whl", "w").close()
    return "demo-1-py3-none-any.whl"
"""


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as httpd:
        yield httpd


@pytest.fixture
def app(project):
    """With these settings, the lock needs no conda channel."""
    project.env |= {"DOIT_CUDA_CUDA": str(doit_cuda.toolkit().root), "no_proxy": "127.0.0.1"}
    project.recipe("nvbandwidth", path="src", commands=[["true"]])
    project.recipe("hello", path="src")
    return project


def other_machine(project, name="other"):
    other = project.beside(name)
    other.env["DOIT_CUDA_CACHE_DIR"] = str(project.root.with_name(f"{name} cache"))
    return other


def lock_of(project):
    return (project.root / "doit-cuda.lock").read_text()


def release_commit(folder, word):
    commit(folder / "part", {"word": word})
    git(folder / "part", "tag", "--force", "--annotate", "--message", word, "latest")
    git(folder / "part", "update-server-info")


def release_files(folder, word):
    write(folder, {"word": word})
    with zipfile.ZipFile(folder / "part.zip", "w") as archive:
        archive.writestr("part/word", word)


def release_wheel(folder, name, version, requires="", files=None):
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in (files or {f"{name}.py": f"VERSION = '{version}'\n"}).items():
            wheel.writestr(path, text)
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", metadata + (requires and f"Requires-Dist: {requires}\n"))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.mark.parametrize("form", CLONES)
def test_a_clone_stays_at_the_locked_commit_until_the_lock_is_moved(app, tmp_path, form):
    release_commit(tmp_path, "one")
    app.write({"src/CMakeLists.txt": START + PROJECT + CLONES[form].replace("<GIT>", f"file://{tmp_path}/part")})
    app.doit("lock")
    release_commit(tmp_path, "two")
    other = other_machine(app)
    assert "warning" not in other.doit("build:hello").text
    assert (other.made("word"), other.doit("build:hello").steps) == ("one", set())
    other.doit("lock")
    assert lock_of(other) == lock_of(app)
    app.doit("lock", "update=true")
    other.write({"doit-cuda.lock": lock_of(app)})
    other.doit("build:hello")
    assert other.made("word") == "two"


@pytest.mark.parametrize("form", DOWNLOADS)
def test_a_download_is_held_to_its_locked_checksum(app, tmp_path, server, form):
    release_files(tmp_path, "one")
    url = server.url.replace("//", "//someone:secret@")
    app.write({"src/CMakeLists.txt": DOWNLOADS[form].replace("<URL>", url)})
    assert "secret" not in app.doit("lock").text + lock_of(app)
    release_files(tmp_path, "two")
    assert "is refused: it has the sha256" in other_machine(app).doit("build:hello", code=2).stderr
    shutil.rmtree(app.root / ".work")
    server.requests.clear()
    app.doit("build:hello")  # this machine still has the file
    assert (app.made("word"), server.requests) == ("one", [])
    app.doit("build:hello", "update=true")
    assert app.made("word") == "two"


@pytest.mark.parametrize("form", DOWNLOADS)
def test_a_download_is_carried_and_is_named_where_it_is_missing(app, tmp_path, server, form):
    release_files(tmp_path, "one")
    app.write({"src/CMakeLists.txt": DOWNLOADS[form].replace("<URL>", server.url)})
    app.doit("download", "package_dir=carry")
    other = other_machine(app)
    server.requests.clear()
    error = other.doit("build:hello", "offline=true", code=2).stderr
    assert "doit download" in error and (f"The build needs {server.url}/" in error or "needs part from" in error)
    other.doit("build:hello", "offline=true", "package_dir=carry")
    assert (other.made("word"), server.requests) == ("one", [])


def test_a_download_with_its_own_checksum_is_carried_to_a_folder_with_an_odd_name(app, tmp_path, server):
    release_files(tmp_path, "one")
    checksum = hashlib.sha256(b"one").hexdigest()
    fetch = f"file(DOWNLOAD {server.url}/word ${{CMAKE_BINARY_DIR}}/word EXPECTED_HASH SHA256={checksum})\n"
    app.write({"src/CMakeLists.txt": START + fetch + PROJECT})
    assert f"The build needs {server.url}/word" in app.doit("build:hello", "offline=true", code=2).stderr
    app.doit("download", "package_dir=100% there")
    other = other_machine(app)
    other.doit("build:hello", "offline=true", "package_dir=100% there")
    assert (other.made("word"), server.requests) == ("one", ["/word"])


def test_a_python_backends_cmake_is_locked_too(app, tmp_path):
    release_commit(tmp_path, "one")
    table = '[build-system]\nrequires = []\nbuild-backend = "scikit_build_core.build"\n'
    lists = START + PROJECT + CLONES["a branch"].replace("<GIT>", f"file://{tmp_path}/part")
    app.write({"src/pyproject.toml": table + '[project]\nname = "demo"\nversion = "1"\n', "src/CMakeLists.txt": lists})
    app.recipe("hello", system="python")
    app.doit("lock")
    release_commit(tmp_path, "two")
    other = other_machine(app)
    other.doit("build:hello")
    assert other.made(".doit-cuda/build/word") == "one"


def test_a_clone_is_carried_with_its_submodules_and_without_its_token(app, tmp_path, server):
    commit(tmp_path / "inner", {"word": "deep"})
    git(tmp_path / "inner", "update-server-info")
    commit(tmp_path / "part", {"README": ""})
    git(tmp_path / "part", "submodule", "add", "../inner", "inner")
    git(tmp_path / "part", "config", "--file=.gitmodules", "submodule.inner.url", "../../inner/.git")
    release_commit(tmp_path, "one")
    lists = CLONES["a branch"].replace("<GIT>", server.url.replace("//", "//someone:secret@") + "/part/.git")
    app.write({"src/CMakeLists.txt": START + PROJECT + lists.replace("}/word", "}/inner/word")})
    app.env["GIT_ALLOW_PROTOCOL"] = "file:http"
    app.doit("lock", "download", "package_dir=carry")
    ours = [app.root / "doit-cuda.lock", *app.root.glob("carry/**/*"), *app.root.glob(".work/*/*.log")]
    assert [path for path in ours if path.is_file() and b"secret" in path.read_bytes()] == []
    other = other_machine(app)
    server.requests.clear()
    assert f"The build needs {server.url}/part/.git" in other.doit("build:hello", "offline=true", code=2).stderr
    other.doit("build:hello", "offline=true", "package_dir=carry")
    assert (other.made("word"), server.requests) == ("deep", [])


def test_what_the_lock_lacks_is_named(app, tmp_path):
    release_commit(tmp_path, "one")
    app.write({"src/CMakeLists.txt": START + PROJECT})
    app.doit("lock")
    lists = START + PROJECT + CLONES["a branch"].replace("<GIT>", f"{tmp_path}/part")
    app.write({"src/CMakeLists.txt": lists})
    assert f"warning: doit-cuda.lock does not name {tmp_path}/part" in app.doit("build:hello").text
    app.doit("lock")
    app.write({"src/CMakeLists.txt": lists.replace("main", commit(tmp_path / "part", {"word": "two"}))})
    assert "Run `doit lock`" in app.doit("build:hello", code=2).stderr
    app.doit("lock")
    app.doit("build:hello")
    assert app.made("word") == "two"
    damaged = json.loads(lock_of(app))
    damaged["fetched"]["hello: configure"]["files"] = {"address": "short"}
    app.write({"doit-cuda.lock": json.dumps(damaged)})
    assert "has no valid sha256" in app.doit("build:hello", code=2).stderr


def test_a_makefiles_clone_is_locked_too(app, tmp_path):
    release_commit(tmp_path, "one")
    app.write({"src/Makefile": f"word:\n\tgit clone --depth 1 -b main file://{tmp_path}/part\n\tcp part/word .\n"})
    app.doit("build:hello")
    app.doit("lock")
    release_commit(tmp_path, "two")
    other = other_machine(app)
    other.doit("build:hello")
    assert other.made("word") == "one"


def test_a_script_with_a_download_is_copied_and_hashed_as_it_is(app):
    script = "if(NEVER)\nfile(DOWNLOAD a b)\nendif()\n"
    lists = START + PROJECT + "include(get.cmake)\nconfigure_file(get.cmake copy COPYONLY)\n"
    lists += 'file(READ get.cmake text)\nfile(WRITE ${CMAKE_BINARY_DIR}/read "${text}")\n'
    lists += "file(SHA256 ${CMAKE_SOURCE_DIR}/get.cmake sum)\nfile(WRITE ${CMAKE_BINARY_DIR}/sum ${sum})\n"
    lists += "file(COPY get.cmake DESTINATION .)\nconfigure_file(get.cmake configured)\n"
    lists += "execute_process(COMMAND ${CMAKE_COMMAND} -E cat ${CMAKE_SOURCE_DIR}/get.cmake OUTPUT_FILE shown)\n"
    app.write({"src/CMakeLists.txt": lists, "src/get.cmake": script})
    app.doit("build:hello", "offline=true")
    assert {app.made(name) for name in ("copy", "read", "get.cmake", "configured", "shown")} == {script.strip()}
    assert app.made("sum") == hashlib.sha256(script.encode()).hexdigest()


def test_offline_no_program_of_a_build_makes_a_request(app, tmp_path, server):
    release_files(tmp_path, "one")
    fetch = f"import urllib.request as r; r.urlretrieve('{server.url}/word', 'word')"
    app.write({"src/fetch.py": fetch, "src/Makefile": f"word:\n\t{sys.executable} fetch.py\n"})
    assert (
        "The build needs 127.0.0.1, and offline=true forbids" in app.doit("build:hello", "offline=true", code=2).stderr
    )
    app.write({"src/Makefile": f"word:\n\t{sys.executable} fetch.py 2>/dev/null || echo none > word\n"})
    assert "blocked 127.0.0.1" in app.doit("build:hello", "offline=true").text
    assert (app.made("word"), server.requests) == ("none", [])
    app.doit("lock")
    assert "doit-cuda.lock cannot pin what python" in app.doit("build:hello").text
    assert app.made("word") == "one"


def test_offline_setup_py_and_pip_make_no_request(app, server):
    app.write({"src/setup.py": f"import urllib.request as r; r.urlopen('{server.url}')\n"})
    assert "unreachable" in app.doit("build:hello", "offline=true", code=2).stderr
    app.write({"src/pyproject.toml": '[build-system]\nrequires = ["absent-from-here"]\n'})
    error = app.doit("build:hello", "offline=true", env={"PIP_FIND_LINKS": server.url}, code=2).stderr
    assert "cannot install absent-from-here" in error and "doit download" in error
    assert server.requests == []


def release_packages(folder, version):
    release_wheel(folder, "declared", version, requires="indirect")
    release_wheel(folder, "indirect", version)
    release_wheel(folder, "asked_for", version)


@pytest.fixture
def package(app, tmp_path):
    release_packages(tmp_path, "1")
    table = '[build-system]\nrequires = ["declared"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    app.write({"src/pyproject.toml": table, "src/backend.py": BACKEND})
    app.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    return app


def test_python_packages_stay_at_their_locked_files_whatever_is_installed(package, tmp_path):
    package.doit("lock")
    release_packages(tmp_path, "2")
    other = other_machine(package)
    shutil.unpack_archive(tmp_path / "declared-2-py3-none-any.whl", own_environment(other), "zip")
    other.doit("build:hello")
    assert other.made("word") == "111"
    release_wheel(tmp_path, "indirect", "1", files={"indirect.py": "replaced = True"})
    assert "cannot install declared" in other_machine(package, "third").doit("build:hello", code=2).stderr
    other.doit("build:hello", "update=true")
    assert other.made("word") == "222"


def test_python_packages_are_carried(package, tmp_path):
    table = (package.root / "src/pyproject.toml").read_text()
    package.write({"src/pyproject.toml": table + '[project]\nname = "demo"\ndependencies = ["later", "absent"]\n'})
    release_wheel(tmp_path, "later", "1")
    assert "absent is not saved" in package.doit("download", "package_dir=carry").text
    assert (package.root / "carry/wheels/later-1-py3-none-any.whl").exists()
    other = other_machine(package)
    other.doit("build:hello", "offline=true", "package_dir=carry", env={"PIP_FIND_LINKS": None})
    assert other.made("word") == "111"


def test_a_lock_with_no_python_packages_still_builds_and_says_so(package):
    package.doit("lock")
    package.write({"doit-cuda.lock": json.dumps({**json.loads(lock_of(package)), "python": {}})})
    assert "doit-cuda.lock does not name declared" in package.doit("build:hello").text
    assert package.made("word") == "111"


def test_another_machine_gets_the_locked_torch(app, tmp_path):
    fake_torch(packages := own_environment(app), None)
    lists = START + "project(hello NONE)\nfind_package(Torch REQUIRED)\n"
    app.write({"src/CMakeLists.txt": lists + "configure_file(${Torch_DIR}/../../../version.py word)\n"})
    app.doit("lock")
    files = {
        str(path.relative_to(packages)): path.read_text()
        for path in packages.glob("torch/**/*.[pc][ym]*")
        if path.suffix != ".pyc"
    }
    for version in ("2.10.0", "2.11.0"):
        release_wheel(
            tmp_path, "torch", version, files={name: files[name].replace("2.10.0", version) for name in files}
        )
    other = other_machine(app)
    other.doit("build:hello", env={"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)})
    assert "2.10.0" in other.made("word")


def test_a_new_checkout_of_a_locked_project_is_restored_and_follows_edits(app, tmp_path):
    release_commit(tmp_path, "one")
    fetch = CLONES["a branch"].replace("<GIT>", f"file://{tmp_path}/part")
    app.with_path(**{"CMakeLists.txt": CMAKE + "include(FetchContent)\n" + fetch})
    app.env |= {"CCACHE_DISABLE": None, "CCACHE_DIR": str(tmp_path / "ccache"), "RUN_ID": "1"}
    app.doit("lock")
    app.doit("build:hello")
    checkout = app.beside("checkout")
    checkout.env["RUN_ID"] = "2"
    assert "restored from the build cache" in checkout.doit("build:hello").stdout
    assert (checkout.says(), checkout.doit("build:hello").steps) == ("one plain 0", set())
    checkout.write({"src/word.h": '#define WORD "two"\n'})
    edited = checkout.beside("edited")
    for each in (checkout, edited):
        assert "restored" not in each.doit("build:hello").stdout
        assert each.says() == "two plain 0"


def test_a_download_that_fails_while_the_lock_is_made_is_named(app, server):
    url = f"http://127.0.0.1:{server.server_port}/absent"
    app.write({"src/CMakeLists.txt": f"{START}file(DOWNLOAD {url} ${{CMAKE_BINARY_DIR}}/word)\n{PROJECT}"})
    assert f"{url} could not be downloaded" in app.doit("lock").text
