import os
import shutil
import subprocess

import pytest

from projects import CMAKE, HELLO, write


def test_a_package_that_cannot_be_had_is_named(project):
    project.with_path().recipe("hello", packages=["libnothing-dev"])
    error = project.doit("build", "offline=true", code=2).stderr
    assert "Install libnothing-dev" in error
    assert "package_dir=" in error


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg-deb")
def test_a_folder_of_packages_filled_elsewhere_supplies_headers_and_a_shared_library(project, tmp_path):
    control = "Package: libwords-dev\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n"
    write(
        tmp_path,
        {
            "DEBIAN/control": control,
            "usr/include/word.h": '#define WORD "packed"\n',
            "usr/lib/other.cpp": HELLO["other.cpp"],
        },
    )
    tmp_path.chmod(0o755)
    subprocess.run(["g++", "-shared", "-fPIC", "other.cpp", "-o", "libwords.so"], cwd=tmp_path / "usr/lib", check=True)
    (project.root / "carried").mkdir()
    subprocess.run(["dpkg-deb", "--build", tmp_path, project.root / "carried"], check=True, capture_output=True)
    lists = CMAKE.replace(" other.cpp", "") + "target_link_libraries(hello words)\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "main.cpp": HELLO["main.cpp"]})
    project.recipe("hello", path="src", packages=["libwords-dev"])
    project.doit("build", "offline=true", "package_dir=carried")
    assert project.says() == "packed plain 0"


@pytest.mark.downloads
@pytest.mark.parametrize("debian", [True, False])
def test_boost_and_nvml_are_supplied_with_or_without_apt(project, tmp_path, debian):
    lists = (
        "set(Boost_USE_STATIC_LIBS ON)\nfind_package(Boost REQUIRED COMPONENTS program_options)\n"
        "target_link_libraries(hello Boost::program_options)\n"
    )
    other = '#include <nvml.h>\n#include <boost/program_options/config.hpp>\nconst char* other() { return "boost"; }\n'
    other += (
        "namespace boost::program_options { extern std::string arg; }\nvoid* used = &boost::program_options::arg;\n"
    )
    project.with_path(**{"CMakeLists.txt": CMAKE + lists, "other.cpp": "#include <string>\n" + other})
    project.recipe("hello", packages=["boost-program-options", "nvml"])
    if not debian:
        write(tmp_path, {"apt-get": "#!/bin/sh\nexit 1\n"})
        project.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    project.doit("download", "package_dir=carried")
    project.doit("build", "offline=true", "package_dir=carried")
    assert project.says() == "one boost 0"
