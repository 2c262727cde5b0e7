"""Meson and autotools projects build as they are."""

import shutil
import subprocess

import pytest

import doit_cuda
from projects import HELLO, commit, git, write

MESON = """\
project('hello', 'cpp')
add_project_arguments('-DNUMBER=@0@'.format(get_option('number')), language: 'cpp')
other = shared_library('other', 'other.cpp', install: true)
install_headers('word.h')
test('runs', executable('hello', 'main.cpp', link_with: other, install: true))
"""
CONFIGURE_AC = """\
AC_INIT([hello], [1])
AC_CONFIG_SRCDIR([main.cpp])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CXX
AC_ARG_WITH([number], [], [], [with_number=0])
AC_DEFINE_UNQUOTED([NUMBER], [$with_number], [A number.])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"""
MAKEFILE_AM = """\
bin_PROGRAMS = hello
hello_SOURCES = main.cpp other.cpp
include_HEADERS = word.h
TESTS = hello
"""
FILES = {
    "meson": {"meson.build": MESON, "meson_options.txt": "option('number', type: 'integer', value: 0)\n"},
    "autotools": {"configure.ac": CONFIGURE_AC, "Makefile.am": MAKEFILE_AM},
}
OPTION = {"meson": "number", "autotools": "with-number"}
SAYS_WHEN_IT_CONFIGURES = {"meson": "The Meson build system", "autotools": "checking for"}

pytestmark = pytest.mark.slow


@pytest.fixture(params=FILES)
def system(request, project):
    if request.param == "autotools" and not shutil.which("automake"):
        pytest.skip("automake is not installed")
    write(project.root / "src", HELLO | FILES[request.param])
    (project.root / "src/CMakeLists.txt").unlink()
    project.recipe("hello", path="src", outputs=["hello"])
    return request.param


def test_an_edit_compiles_one_file_and_does_not_configure_again(project, system):
    log = project.root / ".work/hello/build.log"
    before = sorted(path.name for path in (project.root / "src").iterdir())
    project.doit("build")
    assert project.says() == "one plain 0"
    assert SAYS_WHEN_IT_CONFIGURES[system] in log.read_text()
    assert not project.doit("build").steps

    project.write({"src/main.cpp": HELLO["main.cpp"].replace("%s %s", "%s-%s")})
    (compiled,) = project.compiled()
    assert compiled.startswith("main") and project.says() == "one-plain 0"
    assert SAYS_WHEN_IT_CONFIGURES[system] not in log.read_text()
    assert sorted(path.name for path in (project.root / "src").iterdir()) == before


def test_a_define_is_an_option_and_leaves_nothing_behind_when_removed(project, system):
    project.recipe("hello", defines={OPTION[system]: 7})
    project.doit("build")
    assert project.says() == "one plain 7"
    project.recipe("hello", defines=None)
    project.doit("build")
    assert project.says() == "one plain 0"


@pytest.mark.parametrize("system", ["autotools"], indirect=True)
def test_a_define_in_small_letters_can_be_a_variable_of_configure(project, system):
    project.write({"src/configure.ac": CONFIGURE_AC.replace("[$with_number]", "[$gpu_arch]")})
    project.recipe("hello", defines={"gpu_arch": "{arch}"})
    project.doit("build", "arch=86")
    assert project.says() == "one plain 86"


def test_another_recipe_finds_what_it_installs(project, system):
    project.write({"user/use.c": "#include <word.h>\nWORD\n"})
    project.recipe("user", path="user", needs=["hello"], commands=[["cc", "-E", "-P", "-o", "out", "use.c"]])
    project.doit("build")
    assert project.made("out", "user") == '"one"'
    assert (project.root / ".work/hello/install/bin/hello").exists()


def test_a_meson_build_that_leaves_out_its_kernels_says_so(project):
    files = {"meson.build": "project('k', 'c')\nexecutable('k', 'k.c')\n", "k.c": "int main() {}\n", "k.cu": ""}
    write(project.root / "src", files)
    project.recipe("k", path="src")
    assert "compiled none of its kernels, such as k.cu" in project.doit("build").text


def test_meson_compiles_cuda_for_the_architectures_asked_for(project):
    kernel = (
        '#if __CUDA_ARCH__ == 860\n#pragma message "for " "Ampere"\n#endif\n__global__ void k() {}\nint main() {}\n'
    )
    project.write({"src/k.cu": kernel, "src/meson.build": "project('k', 'cpp', 'cuda')\nexecutable('k', 'k.cu')\n"})
    project.recipe("hello", path="src", outputs=["k"])
    said = project.doit("build", "arch=86").text
    assert "of nvcc's 6 phases" in said and "in one piece" not in said and "none of its kernels" not in said
    assert "for Ampere" in (project.root / ".work/hello/build.log").read_text()


def test_meson_configures_again_where_it_has_measured_the_edited_file(project):
    script = "project('p')\nconfigure_file(output: 'size', configuration: {'SIZE': import('fs').size('data')})\n"
    project.write({"src/meson.build": script, "src/data": "1"})
    project.recipe("hello", path="src")
    project.doit("build")
    project.write({"src/data": "123"})
    project.doit("build")
    assert "SIZE 3" in project.made("size")


def test_ctest_runs_the_projects_own_tests(project, system):
    assert "1 passed, 0 skipped" in project.doit("ctest").text
    (project.root / "src/other.cpp").touch()
    project.write({"src/main.cpp": HELLO["main.cpp"] + "int more;\n"})
    project.doit("ctest")
    assert "other.cpp" not in (project.root / ".work/hello/ctest.log").read_text()
    project.doit("ctest", "tests=ru*", code=0 if system == "meson" else 3)
    project.write({"src/main.cpp": "int main() { return 1; }\n"})
    name = "runs" if system == "meson" else "hello"
    assert name in project.doit("ctest", code=2).text.partition("the tests of hello failed:")[2]


def test_an_installed_program_has_the_users_prefix_compiled_in(project, system):
    defines = {
        "meson": {"src/meson.build": MESON.replace("get_option('number')", "'\"' + get_option('prefix') + '\"'")},
        "autotools": {"src/configure.ac": CONFIGURE_AC.replace("[$with_number]", '["$prefix"]')},
    }
    project.write({**defines[system], "src/main.cpp": HELLO["main.cpp"].replace("%d", "%s")})
    project.doit("install", "prefix=out")
    assert project.says() == f"one plain {project.root}/.work/hello/install"
    project.doit("clean")
    installed = subprocess.run([project.root / "out/bin/hello"], capture_output=True, text=True)
    assert installed.stdout == f"one plain {project.root}/out"
    assert (project.root / "out/include/word.h").exists()


def test_meson_builds_a_test_program_that_is_no_default_target(project):
    project.write({"src/meson.build": "project('p', 'c')\nsubdir('tests')\n"})
    script = "test('extra', executable('extra', 'extra.c', build_by_default: false))\n"
    project.write({"src/tests/meson.build": script, "src/tests/extra.c": "int main(void) { return 0; }\n"})
    project.recipe("hello", path="src")
    assert "1 passed" in project.doit("ctest").text
    project.write({"src/tests/extra.c": "int main(void) { return 1; }\n"})
    assert "the tests of hello failed" in project.doit("ctest", code=2).text


@pytest.mark.downloads
def test_mesons_cuda_dependency_finds_the_libraries_of_packages_and_the_drivers_stub(project):
    script = "project('p', 'cpp', 'cuda')\ncuda = dependency('cuda', version: '>=12', modules: ['nvrtc'])\n"
    script += "executable('hello', 'main.cpp', dependencies: cuda)\ndependency('cuda', modules: ['cuda'])\n"
    program = "#include <nvrtc.h>\nint main() { int major, minor; return nvrtcVersion(&major, &minor); }\n"
    project.write({"src/meson.build": script, "src/main.cpp": program})
    project.recipe("hello", path="src", packages=["conda:cuda-nvrtc-dev"])
    project.doit("build")
    assert project.says() == ""
    assert not project.doit("build").steps


@pytest.mark.downloads
@pytest.mark.skipif(not shutil.which("apt-get"), reason="this is no Debian")
def test_debians_fortran_compiler_works_from_packages(project):
    script = "project('p', 'fortran')\nexecutable('hello', 'main.f90')\n"
    project.write({"src/meson.build": script, "src/main.f90": "print '(a)', 'fortran'\nend\n"})
    project.recipe("hello", path="src", packages=["apt:gfortran"])
    project.doit("build")
    assert project.says() == "fortran\n"


@pytest.mark.parametrize("system", ["autotools"], indirect=True)
def test_a_source_that_was_configured_by_hand_still_gets_the_recipes_options(project, system):
    subprocess.run("autoreconf -i && ./configure --with-number=1", shell=True, cwd=project.root / "src", check=True)
    assert "the Makefile that you configured" in project.doit("build").text
    assert project.says() == "one plain 1"
    project.recipe("hello", defines={"with-number": 2})
    project.doit("build")
    assert project.says() == "one plain 2"


@pytest.mark.downloads
@pytest.mark.parametrize("kind", ["path", "git"])
def test_a_wrap_is_cloned_once_and_an_edit_of_it_is_never_ignored(project, kind):
    part, source = project.root.with_name("part"), project.root / "src"
    for number in (1, 2):
        commit(part, {"meson.build": f"project('part')\nnumber = {number}\n"}, f"v{number}")
    script = "project('p', 'cpp')\nnumber = subproject('part').get_variable('number')\n"
    script += "executable('hello', 'main.cpp', 'other.cpp', cpp_args: '-DNUMBER=@0@'.format(number))\n"
    files = {name: HELLO[name] for name in ("main.cpp", "other.cpp", "word.h")} | {"meson.build": script}
    commit(source, files | {"subprojects/part.wrap": f"[wrap-git]\nurl = file://{part}\nrevision = v1\n"})
    project.recipe("hello", **{kind: "src"})
    project.doit("build")
    tree = source if kind == "path" else project.root / ".work/hello/src"
    write(tree, {"word.h": '#define WORD "two"\n'})
    project.doit("build")
    assert project.says() == "two plain 1"
    assert "Cloning" not in (project.root / ".work/hello/build.log").read_text()
    assert f"locked file://{part}" in project.doit("lock").text

    (project.root / "doit-cuda.lock").unlink()
    write(tree, {"subprojects/part.wrap": f"[wrap-git]\nurl = file://{part}\nrevision = v2\n"})
    if kind == "path":
        assert "Remove src/subprojects/part" in project.doit("build", code=2).text
        shutil.rmtree(source / "subprojects/part")
    project.doit("build")
    assert project.says() == "two plain 2"


@pytest.mark.parametrize("revision", ["main", "HEAD"])
def test_a_wrap_that_is_cloned_already_is_locked_at_its_commit(project, revision):
    part, clone = project.root.with_name("part"), project.root / "src/subprojects/part"
    commit(part, {"meson.build": "project('part')\nnumber = 1\n"})
    script = (
        "project('p')\nconfigure_file(output: 'n', configuration: {'N': subproject('part').get_variable('number')})"
    )
    wrap = f"[wrap-git]\nurl = file://{part}\nrevision = {revision}\n"
    project.write({"src/meson.build": script, "src/subprojects/part.wrap": wrap})
    project.recipe("hello", path="src")
    project.recipe("nvbandwidth", path="src", commands=[["true"]])  # with these two, the lock needs no conda channel
    project.env["DOIT_CUDA_CUDA"] = str(doit_cuda.toolkit().root)
    project.doit("build")
    commit(part, {"meson.build": "project('part')\nnumber = 2\n"})
    project.doit("lock")
    shutil.rmtree(clone)
    project.doit("build")
    assert "N 1" in project.made("n")
    git(clone, "pull", part, "main")
    assert f"does not name file://{part} at" in project.doit("build", code=2).stderr


def test_a_prefix_in_a_define_is_the_users_in_an_installed_program(project, system):
    defines = {
        "meson": {"src/meson.build": MESON.replace("get_option('number')", "'\"' + get_option('bindir') + '\"'")},
        "autotools": {"src/configure.ac": CONFIGURE_AC.replace("[$with_number]", '["$bindir"]')},
    }
    project.write({**defines[system], "src/main.cpp": HELLO["main.cpp"].replace("%d", "%s")})
    project.recipe("hello", defines={"bindir": "{prefix}/tools"})
    assert "warning" not in project.doit("install", "prefix=out").text
    installed = subprocess.run([project.root / "out/tools/hello"], capture_output=True, text=True)
    assert installed.stdout.endswith("tools") and ".work" not in installed.stdout


def test_a_debug_build_keeps_the_users_flags(project, system):
    project.write({"src/other.cpp": '#ifndef MINE\n#error no flags\n#endif\nconst char* other() { return "mine"; }\n'})
    project.recipe("hello", env={"CXXFLAGS": "-DMINE"})
    project.doit("build", "build_type=Debug")
    assert b".debug_info" in (project.root / ".work/hello/debug/build/hello").read_bytes()


def test_mesons_cuda_args_leave_the_architectures_alone(project):
    script = "project('p', 'cuda', default_options: ['cuda_args=-DMINE'])\nstatic_library('k', 'k.cu')\n"
    kernel = "#if !defined(MINE) || __CUDA_ARCH_LIST__ != 860\n#error other options\n#endif\n__global__ void k() {}\n"
    project.write({"src/meson.build": script, "src/k.cu": kernel})
    project.recipe("hello", path="src")
    assert "warning" not in project.doit("build", "arch=86").text


@pytest.mark.parametrize("builder", ["meson", "cmake"])
def test_an_install_of_what_the_targets_leave_out_gets_advice(project, builder):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(p C)\n"
    lists += "add_executable(a a.c)\nadd_executable(b a.c)\ninstall(TARGETS a b)\n"
    script = "project('p', 'c')\nexecutable('a', 'a.c', install: true)\nexecutable('b', 'a.c', install: true)\n"
    project.write({"src/CMakeLists.txt": lists, "src/meson.build": script, "src/a.c": "int main() {}\n"})
    project.recipe("hello", path="src", system=builder, targets=["a"])
    assert "add that file's target" in project.doit("install", "prefix=out", code=2).text
    project.recipe("hello", targets=["a", "b"])
    project.doit("install", "prefix=out")
    assert (project.root / "out/bin/b").exists()
