import base64
import hashlib
import os
import subprocess
import sys
import zipfile

import pytest

from projects import write

NAME = "pkg-1.0-cp310-abi3-linux_x86_64"


def make(project, version, files=None, name=NAME, tamper=None):
    info = "-".join(name.split("-")[:2]) + ".dist-info"
    content = {
        "pkg/__init__.py": "shared",
        f"pkg/deep/{version}/lib/x.so": version,
        f"{info}/WHEEL": f"Tag: {name.split('-', 2)[2]}\n",
    }
    content |= {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: pkg\nVersion: 1.0\nRequires-Dist: runtime-{version}\n",
        **(files or {}),
    }
    record = "".join(f"{path},{digest(text.encode())},{len(text)}\n" for path, text in content.items())
    path = project.root / f"{name}.{version}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in (content | {f"{info}/RECORD": record} | (tamper or {})).items():
            entry = zipfile.ZipInfo(member, (2020, 1, 1, 0, 0, 0))
            entry.external_attr = (0o100755 if member.endswith(".so") else 0o100644) << 16
            wheel.writestr(entry, text)
    return path.name


def digest(content):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def test_merging_keeps_both_variants_the_modes_and_a_true_record(project):
    wheels = [make(project, "cu12"), make(project, "cu13")]
    project.write({"dist/zzz-9-py3-none-any.whl": "another's"})
    assert project.doit("merge_wheels", *wheels).stdout == f"dist/{NAME}.whl\n"
    project.doit("merge_wheels", "--output-dir", "a=b", *reversed(wheels))
    project.doit("merge_wheels", *wheels, "-o", "c")
    assert len({(project.root / folder / f"{NAME}.whl").read_bytes() for folder in ("dist", "a=b", "c")}) == 1
    with zipfile.ZipFile(project.root / f"dist/{NAME}.whl") as wheel:
        rows = dict(line.split(",")[:2] for line in wheel.read("pkg-1.0.dist-info/RECORD").decode().splitlines())
        assert rows == {name: "" if name.endswith("RECORD") else digest(wheel.read(name)) for name in wheel.namelist()}
        assert [wheel.getinfo(f"pkg/deep/cu{major}/lib/x.so").external_attr >> 16 for major in (12, 13)] == [
            0o100755
        ] * 2
        assert wheel.read("pkg-1.0.dist-info/METADATA").count(b"Requires-Dist") == 2
    project.doit("clean")
    assert os.listdir(project.root / "dist") == ["zzz-9-py3-none-any.whl"]


def test_one_wheel_alone_just_loses_its_suffix(project):
    project.doit("merge_wheels", wheel := make(project, "cu12"))
    assert (project.root / f"dist/{NAME}.whl").read_bytes() == (project.root / wheel).read_bytes()


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"name": NAME.replace("pkg", "other")}, "different names"),
        ({"name": NAME.replace("1.0", "1.1")}, "different versions"),
        ({"name": NAME.replace("cp310", "cp311")}, "different tags"),
        ({"version": "cu12"}, "given twice"),
        ({"files": {"pkg/__init__.py": "changed"}}, "pkg/__init__.py differs"),
        ({"tamper": {"pkg/__init__.py": "changed"}}, "does not match its RECORD"),
        ({"files": {"../evil.py": ""}}, "leaves the wheel"),
        ({"files": {"/evil.py": ""}}, "leaves the wheel"),
        (None, "damaged wheel"),
    ],
)
def test_a_merge_that_would_be_wrong_is_refused_and_writes_nothing(project, second, message):
    wheels = [make(project, "cu12"), make(project, **{"version": "cu13", **(second or {})})]
    if not second:
        os.truncate(project.root / wheels[1], 200)
    assert message in project.doit("merge_wheels", *wheels, code=2).stderr
    assert not (project.root / "dist").exists()


def test_bad_usage_is_refused(project):
    assert ".cu12.whl" in project.doit("merge_wheels", "plain.whl", code=3).stderr
    project.doit("merge_wheels", code=3)


@pytest.mark.slow
@pytest.mark.interpreter
def test_our_wheel_installs_and_runs_in_an_empty_environment(built, tmp_path, device):
    if not list(built.root.glob(".work/extension/build/python/*/cu*/_native*")):
        pytest.skip("this Python has no headers")
    wheel = built.root / built.doit("wheel").stdout.splitlines()[-1]
    assert "-cp310-abi3-manylinux_" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
        assert not [name for name in archive.namelist() if "libcuda" in name]
    command = [sys.executable, "-S", "-m", "doit_cuda_probe", *(["--cpu"] if device == "cpu" else [])]
    assert "Done: every byte" in subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True).stdout


def test_a_users_recipe_becomes_a_wheel(project):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(mine CXX)\nadd_library(core SHARED core.cpp)\n"
    lists += (
        "install(TARGETS core DESTINATION mine COMPONENT python)\n"
        "install(FILES __init__.py DESTINATION mine COMPONENT python)\n"
    )
    files = {
        "CMakeLists.txt": lists,
        "core.cpp": "int core;\n",
        "__init__.py": "",
        "pyproject.toml": '[project]\nname = "mine"\nversion = "2"\n',
    }
    write(project.root / "src", files)
    project.recipe("mine", path="src", wheel="python")
    wheel = project.doit("wheel").stdout.splitlines()[-1]
    assert wheel.startswith("dist/mine-2-py3-none-manylinux")
    assert "mine/libcore.so" in zipfile.ZipFile(project.root / wheel).namelist()
