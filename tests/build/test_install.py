"""`doit install`, and choosing among ctest's tests."""

import subprocess

import pytest

from projects import CMAKE, MAKEFILE, commit

HEAD = "cmake_minimum_required(VERSION 3.24)\n"
LIBRARY = {
    "base/CMakeLists.txt": f"""{HEAD}project(base CXX)
add_library(base SHARED base.cpp)
set_target_properties(base PROPERTIES VERSION 1.2 SOVERSION 1)
install(TARGETS base)
file(WRITE ${{CMAKE_BINARY_DIR}}/base.pc "prefix=${{CMAKE_INSTALL_PREFIX}}")
install(FILES ${{CMAKE_BINARY_DIR}}/base.pc DESTINATION ${{CMAKE_INSTALL_PREFIX}}/lib/pkgconfig)
""",
    "base/base.cpp": "int base() { return 40; }\n",
}
PROGRAM = {
    "app/CMakeLists.txt": f"""{HEAD}project(app CXX)
find_package(CUDAToolkit REQUIRED)
find_library(BASE base REQUIRED)
add_library(helper SHARED helper.cpp)
add_executable(app main.cpp)
target_link_libraries(app helper ${{BASE}} CUDA::cudart)
install(TARGETS app)
""",
    "app/helper.cpp": "int helper() { return 2; }\n",
    "app/main.cpp": "#include <cstdio>\n#include <cuda_runtime_api.h>\nint base(), helper();\n"
    'int main() { int version; cudaRuntimeGetVersion(&version); std::printf("%d", base() + helper()); }\n',
}


def output_of(program):
    return subprocess.run([program], capture_output=True, text=True, env={}, check=True).stdout


@pytest.mark.slow
def test_an_installed_program_starts_after_a_clean_and_the_prefix_loses_nothing(project, tmp_path):
    prefix = tmp_path / "my prefix"
    project.write(LIBRARY | PROGRAM)
    project.recipe("base", path="base")
    project.recipe("app", path="app", needs=["base"])
    (prefix / "lib").mkdir(parents=True)
    (prefix / "lib/libhelper.so").write_text("the user's own")
    project.doit("install:app", f"prefix={prefix}")
    assert output_of(prefix / "bin/app") == "42"
    project.write({"app/helper.cpp": "int helper() { return 3; }\n"})
    project.doit("install", f"prefix={prefix}")
    assert project.doit("build").steps == set()
    project.doit("clean")
    assert not (project.root / ".work").exists()
    assert (prefix / "lib/libhelper.so").read_text() == "the user's own"
    assert (prefix / "lib/pkgconfig/base.pc").read_text() == f"prefix={prefix}"
    assert output_of(prefix.rename(tmp_path / "moved") / "bin/app") == "43"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["with_path", "with_make"])
def test_a_project_with_no_rule_to_install_gives_its_outputs(project, kind):
    getattr(project, kind)().doit("install", "prefix=out")
    project.doit("clean")
    (program,) = (project.root / "out").rglob("hello")
    assert output_of(program) == "one plain 0"


@pytest.mark.slow
def test_a_build_from_the_build_cache_installs_too(project):
    project.with_git()
    commit(
        project.upstream,
        {"CMakeLists.txt": (project.upstream / "CMakeLists.txt").read_text() + "install(TARGETS hello)"},
        "v2",
    )
    project.recipe("hello", rev="v2")
    project.doit("build")
    other = project.beside("other")
    assert "restored" in other.doit("install", "prefix=out").stdout
    assert output_of(other.root / "out/bin/hello") == "one plain 0"


@pytest.mark.slow
def test_a_wrong_prefix_or_nothing_to_install_is_an_error(project):
    project.write({"app/file": ""})
    project.recipe("app", path="app", commands=[["true"]])
    run = project.doit("install", code=3)
    assert ("prefix=FOLDER" in run.stderr, run.steps) == (True, set())
    assert "inside .work" in project.doit("install", "prefix=.work/app/build", code=3).stderr
    assert "cannot install in" in project.doit("install", "prefix=app/file", code=2).stderr
    assert "installed nothing" in project.doit("install", "prefix=out", code=2).stderr


@pytest.mark.slow
def test_the_command_line_chooses_ctests_tests(project):
    tests = {"host": "true", "host_fails": "false", "Suite/0.a-b[1]": "true", "Suite/1.c": "true"}
    lines = "".join(f'add_test(NAME "{name}" COMMAND {command})\n' for name, command in tests.items())
    project.write({"a/CMakeLists.txt": f"{HEAD}project(a NONE)\nenable_testing()\n{lines}"})
    project.write({"b/CMakeLists.txt": f"{HEAD}project(b NONE)\nenable_testing()\nadd_test(NAME b COMMAND false)\n"})
    project.recipe("a", path="a")
    project.recipe("b", path="b")
    assert "1 passed" in project.doit("ctest", "tests=host").stdout
    assert "1 passed" in project.doit("ctest:a", "tests=Suite/0.a-b[1]").stdout
    assert "3 passed" in project.doit("ctest", "tests=host,Suite/*").stdout
    assert "Did you mean host?" in project.doit("ctest", "tests=hots", code=3).stderr
    assert "host_fails" in project.doit("ctest:a", env={"DOIT_CUDA_TESTS": "host"}, code=2).stderr


@pytest.mark.slow
def test_a_cmake_project_that_compiles_its_prefix_in_is_built_for_the_users(project):
    rules = 'target_compile_definitions(hello PRIVATE DATA="${CMAKE_INSTALL_PREFIX}/share")\ninstall(TARGETS hello)\n'
    rules += "install(DIRECTORY DESTINATION var/cache)\n"
    # The optimiser copies this string in pieces, so the binary does not show it.
    other = "#include <string>\nconst char* other() { static std::string data = DATA; return data.c_str(); }\n"
    project.with_path(**{"CMakeLists.txt": CMAKE + rules, "other.cpp": other})
    assert "warning" not in project.doit("install", "prefix=out").text
    assert output_of(project.root / "out/bin/hello") == f"one {project.root}/out/share 0"
    assert (project.root / "out/var/cache").is_dir()
    project.doit("build")
    assert project.says() == f"one {project.root}/.work/hello/install/share 0"


@pytest.mark.slow
def test_what_a_makefile_puts_in_its_prefix_is_installed(project):
    rule = "install: hello\n\tinstall -D hello $(PREFIX)/bin/hello\n\tln -s $(PREFIX)/bin/hello $(PREFIX)/bin/hi\n"
    project.with_make(Makefile=MAKEFILE + rule)
    project.recipe("hello", targets=["install"], defines={"PREFIX": "{prefix}"})
    project.doit("install", "prefix=out")
    assert [path.name for path in (project.root / "out").iterdir()] == ["bin"]
    project.doit("clean")
    assert output_of(project.root / "out/bin/hi") == "one plain 0"


@pytest.mark.slow
def test_a_python_package_is_installed_as_pip_would(project):
    project.write({"src/setup.py": "import setuptools\nsetuptools.setup(name='small', py_modules=['small'])\n"})
    project.write({"src/small.py": "ANSWER = 42\n"})
    project.recipe("small", path="src")
    project.doit("install", "prefix=out")
    (module,) = (project.root / "out").glob("lib/python*/site-packages/small.py")
    assert module.read_text() == "ANSWER = 42\n"


@pytest.mark.slow
def test_an_installed_program_finds_a_plugin_that_it_loads_by_name(project):
    rules = "project(p C)\nadd_library(plugin MODULE plugin.c)\nadd_executable(app app.c)\ninstall(TARGETS app)\n"
    rules += "target_link_libraries(app ${CMAKE_DL_LIBS})\ninstall(TARGETS plugin DESTINATION lib)\n"
    program = '#include <dlfcn.h>\nint main(void) { return !dlopen("libplugin.so", RTLD_NOW); }\n'
    project.write({"src/CMakeLists.txt": HEAD + rules, "src/plugin.c": "int plugin;\n", "src/app.c": program})
    project.recipe("app", path="src")
    project.doit("install", "prefix=out")
    assert subprocess.run([project.root / "out/bin/app"]).returncode == 0


@pytest.mark.slow
def test_a_library_that_is_copied_brings_the_libraries_that_it_opens_at_run_time(project):
    rules = "project(p C)\nadd_executable(app app.c)\ninstall(TARGETS app)\nadd_library(dnn SHARED dnn.c)\n"
    rules += "target_link_libraries(app dnn ${CMAKE_DL_LIBS})\n"
    rules += "".join(f"add_library({name} SHARED part.c)\n" for name in ("builtins", "dnn_graph", "unused"))
    rules += "set_target_properties(dnn dnn_graph PROPERTIES VERSION 9.1 SOVERSION 9)\n"
    library = "#include <dlfcn.h>\n#include <stdio.h>\nint load(const char* part) { char name[99];\n"
    library += 'sprintf(name, "libdnn_%s.so.9", part);\n'
    library += 'return dlopen(name, RTLD_NOW) && dlopen("libbuiltins.so", RTLD_NOW); }\n'
    program = 'int load(const char*);\nint main(void) { return !load("graph"); }\n'
    project.write({"src/CMakeLists.txt": HEAD + rules, "src/part.c": "int part;\n", "src/dnn.c": library})
    project.write({"src/app.c": program})
    project.recipe("app", path="src")
    project.doit("install", "prefix=out")
    project.doit("clean")
    assert output_of(project.root / "out/bin/app") == ""
    copies = (path for path in (project.root / "out/lib/doit-cuda/app").iterdir() if not path.is_symlink())
    assert sorted(path.name.partition(".")[0] for path in copies) == ["libbuiltins", "libdnn", "libdnn_graph"]


@pytest.mark.slow
def test_only_the_projects_files_count_as_installed_also_behind_a_link_in_the_prefix(project, tmp_path):
    rules = f"install(TARGETS hello)\ninstall(FILES word.h DESTINATION {tmp_path}/etc)\n"
    rules += f'install(CODE "file(WRITE {project.root}/out/server.log {project.root}/.work/hello/install)")\n'
    project.with_path(**{"CMakeLists.txt": CMAKE + rules}).write({"out/server.log": "", "elsewhere/mine": ""})
    (project.root / "out/bin").symlink_to("../elsewhere")
    text = project.doit("install", "prefix=out").text
    assert "install:hello: bin/hello in out" in text
    assert f"left out {tmp_path}/etc/word.h" in text and not (tmp_path / "etc").exists()
    assert (project.root / "out/server.log").read_text().endswith("/.work/hello/install")
    assert output_of(project.root / "elsewhere/hello") == "one plain 0"


@pytest.mark.slow
def test_an_output_that_is_a_folder_is_installed_whole(project):
    project.write({"src/tables/deep/one": "1"})
    project.recipe("data", path="src", commands=[["true"]], outputs=["tables"])
    project.doit("install", "prefix=out")
    assert (project.root / "out/tables/deep/one").read_text() == "1"


@pytest.mark.slow
def test_a_program_loads_neither_a_stub_nor_the_copy_of_an_earlier_install(project):
    rules = f"{HEAD}project(app C)\nadd_executable(app app.c)\ninstall(TARGETS app)\n"
    rules += "add_library(a SHARED a.c)\nadd_library(b SHARED b.c)\ntarget_link_libraries(app a b)\n"
    program = '#include <stdio.h>\nint a(), b();\nint main() { printf("%d", a() + b()); }\n'
    project.write({"src/CMakeLists.txt": rules, "src/app.c": program, "src/stub.c": "int b() { return -1; }\n"})
    project.write({"src/a.c": "int a() { return 0; }\n", "src/b.c": "int b() { return 1; }\n"})
    project.recipe("app", path="src")
    project.doit("install", "prefix=out")
    rules += "install(TARGETS b)\nadd_library(stub SHARED stub.c)\ninstall(TARGETS stub DESTINATION lib/stubs)\n"
    rules += "set_target_properties(stub PROPERTIES OUTPUT_NAME b LIBRARY_OUTPUT_DIRECTORY stubs)\n"
    project.write({"src/CMakeLists.txt": rules, "src/b.c": "int b() { return 2; }\n"})
    project.doit("install", "prefix=out")
    assert output_of(project.root / "out/bin/app") == "2"
