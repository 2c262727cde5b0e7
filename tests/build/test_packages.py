import os
import re
import shutil
import subprocess
import sys

import pytest

from projects import CMAKE, HELLO, write

MULTIARCH = f"{os.uname().machine}-linux-gnu"
needs_dpkg = pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg-deb")


def test_a_package_that_cannot_be_had_is_named(project):
    project.with_path().recipe("hello", packages=["libnothing-dev"])
    error = project.doit("build", "offline=true", code=2).stderr
    assert "Install libnothing-dev" in error
    assert "package_dir=" in error


def compile_in(folder, command):
    subprocess.run(command, shell=True, cwd=folder, check=True)


def carry_deb(project, folder, name):
    """Packs the folder as a Debian package, which the project's builds then find with no network."""
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n"
    write(folder, {"DEBIAN/control": control})
    folder.chmod(0o755)
    (project.root / "carried").mkdir()
    subprocess.run(["dpkg-deb", "--build", folder, project.root / "carried"], check=True, capture_output=True)
    project.env |= {"DOIT_CUDA_OFFLINE": "true", "DOIT_CUDA_PACKAGE_DIR": "carried"}


@needs_dpkg
@pytest.mark.slow
@pytest.mark.parametrize("system", ["cmake", "make"])
def test_a_library_brings_its_multiarch_headers_its_pkg_config_file_and_the_library_that_it_needs(
    project, tmp_path, system
):
    lib = tmp_path / "usr/lib" / MULTIARCH
    pkg_config = "prefix=/usr\nName: outer\nDescription:\nVersion: 1\nCflags: -I${prefix}/include/outer-1\n"
    files = {
        "usr/include/outer-1/outer.h": "#include <outer_cpu.h>\nint outer(void);\n",
        f"usr/include/{MULTIARCH}/outer_cpu.h": "#define EXTRA 2\n",
        f"usr/lib/{MULTIARCH}/pkgconfig/outer.pc": pkg_config,
        f"lib/{MULTIARCH}/inner.c": "int inner(void) { return 40; }\n",
        f"usr/lib/{MULTIARCH}/outer.c": "int inner(void);\nint outer(void) { return inner(); }\n",
    }
    write(tmp_path, files)
    compile_in(tmp_path / "lib" / MULTIARCH, "gcc -shared -fPIC inner.c -o libinner.so.1 -Wl,-soname,libinner.so.1")
    compile_in(lib, f"gcc -shared -fPIC outer.c -o libouter.so {tmp_path}/lib/{MULTIARCH}/libinner.so.1")
    carry_deb(project, tmp_path, "libouter-dev")
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(hello C)\nfind_package(PkgConfig)\n"
    lists += "pkg_check_modules(OUTER REQUIRED IMPORTED_TARGET outer)\nadd_executable(hello main.c)\n"
    source = {
        "main.c": '#include <outer.h>\n#include <stdio.h>\nint main() { printf("%d", outer() + EXTRA); }\n',
        "CMakeLists.txt": lists + "target_link_libraries(hello PkgConfig::OUTER outer)\n",
        "Makefile": "hello:\n\tgcc main.c `pkg-config --cflags outer` -louter -o hello\n",
    }
    write(project.root / "src", source)
    project.recipe("hello", path="src", system=system, packages=["libouter-dev"], outputs=["hello"])
    project.doit("install", "prefix=out")
    assert project.says() == "42"
    shutil.rmtree(f"{os.environ['XDG_CACHE_HOME']}/doit-cuda")
    assert subprocess.check_output([project.root / "out/hello"], env={}) == b"42"


@needs_dpkg
@pytest.mark.slow
def test_a_header_that_a_cmake_project_vendors_hides_a_packages(project, tmp_path):
    write(tmp_path, {"usr/include/word.h": '#define WORD "packaged"\n', "usr/include/extra.h": ""})
    carry_deb(project, tmp_path, "libword-dev")
    files = {
        "CMakeLists.txt": CMAKE + "target_include_directories(hello SYSTEM PRIVATE vendor)\n",
        "main.cpp": "#include <extra.h>\n" + HELLO["main.cpp"].replace('"word.h"', "<word.h>"),
        "vendor/word.h": '#define WORD "vendored"\n',
    }
    project.with_path(**files).recipe("hello", packages=["libword-dev"])
    project.doit("build")
    assert project.says() == "vendored plain 0"


@needs_dpkg
@pytest.mark.slow
def test_the_programs_of_a_debian_package_run_with_their_libraries_modules_and_data(project, tmp_path):
    files = {
        "DEBIAN/postinst": "#!/bin/sh\nv=2\nupdate-alternatives --install /usr/bin/say say \\\n /usr/bin/say-$v 10\n",
        "usr/bin/say-2": "#!/bin/sh\n/usr/bin/env cat /usr/share/say/word\n",
        "usr/share/say/word": "data\n",
        "usr/bin/say-perl": "#!/usr/bin/perl -w\nuse Say;\n",
        "usr/share/perl5/Say.pm": 'print "perl\\n";\n',
        "usr/bin/say-python": f"#!{sys.executable}\nimport say_module\n",
        "usr/lib/python3/dist-packages/say_module.py": "print('python')\n",
        "usr/lib/say.c": '#include <stdio.h>\nvoid say(void) { puts("library"); }\n',
        "usr/lib/main.c": "void say(void);\nint main() { say(); }\n",
    }
    write(tmp_path, files)
    compile_in(tmp_path / "usr/lib", "gcc -shared -fPIC say.c -o libsay.so && gcc main.c -L. -lsay -o ../bin/say-c")
    carry_deb(project, tmp_path, "say")
    project.write({"src/file": ""})
    command = ["sh", "-c", "(say && say-perl && say-python && say-c) > said"]
    project.recipe("hello", path="src", packages=["say"], commands=[command])
    project.doit("build")
    assert project.made("said").split() == ["data", "perl", "python", "library"]
    shell = f"{project.doit('env').stdout}\nsay"
    assert subprocess.check_output(["sh", "-c", shell], text=True) == "data\n"


@pytest.mark.downloads
@pytest.mark.parametrize("manager", ["conda", pytest.param("apt", marks=needs_dpkg)])
def test_autotools_bison_and_meson_work_from_packages_and_hide_no_python(project, tmp_path, manager):
    tools = ["autoconf", "automake", "bison", "meson"]
    write(tmp_path, dict.fromkeys([*tools, "autoreconf", "aclocal", "autom4te"], "#!/bin/sh\nexit 1\n"))
    write(tmp_path, {"dpkg-query": "#!/bin/sh\nexit 1\n", "python3": "#!/bin/sh\necho mine\n"})
    project.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    grammar = "%{\nint yylex(void) { return 0; }\nvoid yyerror(const char* s) {}\n%}\n%%\nstart: ;\n%%\n"
    files = {
        "configure.ac": "AC_INIT([p],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_PROG_YACC\n"
        "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        "Makefile.am": "bin_PROGRAMS = parser\nparser_SOURCES = grammar.y\n",
        "grammar.y": grammar + "int main(void) { return yyparse(); }\n",
        "meson.build": "project('m')\n"
        "custom_target('w', output: 'word', command: ['echo', 'meson'], capture: true, build_by_default: true)\n",
    }
    write(project.root / "src", files)
    script = "autoreconf -i && ./configure && make && ./parser && meson setup m && ninja -C m && python3 > python"
    project.recipe(
        "hello", path="src", packages=[f"{manager}:{tool}" for tool in tools], commands=[["sh", "-c", script]]
    )
    project.doit("build")
    assert (project.made("m/word"), project.made("python")) == ("meson", "mine")


@needs_dpkg
def test_a_folder_of_packages_filled_elsewhere_supplies_headers_and_a_shared_library(project, tmp_path):
    write(tmp_path, {"usr/include/word.h": '#define WORD "packed"\n', "usr/lib/other.cpp": HELLO["other.cpp"]})
    compile_in(tmp_path / "usr/lib", "g++ -shared -fPIC other.cpp -o libwords.so")
    carry_deb(project, tmp_path, "libwords-dev")
    lists = CMAKE.replace(" other.cpp", "") + "target_link_libraries(hello words)\n"
    write(project.root / "src", {"CMakeLists.txt": lists, "main.cpp": HELLO["main.cpp"]})
    project.recipe("hello", path="src", packages=["libwords-dev"])
    project.doit("build")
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


@pytest.mark.slow
@pytest.mark.downloads
def test_condas_fortran_compiler_links_a_program_that_finds_its_packages(project):
    main = """\
program hello
  use iso_c_binding
  interface
    integer(c_int) function bound(size) bind(c, name="LZ4_compressBound")
      import
      integer(c_int), value :: size
    end function
  end interface
  print "(i0)", bound(0_c_int)
end program
"""
    write(project.root / "src", {"main.f90": main, "Makefile": "hello:\n\tgfortran main.f90 -llz4 -o hello\n"})
    project.recipe("hello", path="src", packages=["conda:gfortran", "conda:lz4-c"], outputs=["hello"])
    project.doit("build")
    assert project.says() == "16\n"
    loaded = subprocess.check_output(["ldd", project.root / ".work/hello/build/hello"], text=True)
    assert re.search(r"liblz4\S+ => \S+/doit-cuda/packages/", loaded)
