"""After `doit develop`, an edit reaches the package, whatever the backend does with what it compiles."""

import pytest

from packages import DEMO, MODULE, SETUP, TABLE, own_environment, prints, with_setuptools
from projects import write

pytestmark = pytest.mark.slow

NUMBER = "import demo; print(demo.NUMBER)"
INSTALL = 'subprocess.check_call(["cmake", "--install", self.build_temp, "--prefix", self.build_lib])'
PLAIN = """\
import os
from setuptools import Extension, setup
sources = ["module.cpp", "number.cpp"]
setup(packages=["demo"], ext_modules=[Extension("demo._core", sources, define_macros=[("EXTRA", "0")])])
"""
SCIKIT = '[build-system]\nrequires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"\n' + TABLE
BUILT = "built = glob.glob(f'{self.build_temp}/*.so')[0]; packed = f'{self.build_lib}/demo/{os.path.basename(built)}'"


def instead_of_the_install(*lines):
    return "import glob, shutil\n" + SETUP.replace(INSTALL, "\n        ".join([BUILT, *lines]))


def developed(project, **files):
    own_environment(with_setuptools(project, **files))
    project.doit("develop")
    return project


def check_an_edit(project, number, code=NUMBER):
    """Edits the header and builds, which must give the new number."""
    write(project.root / "src", {"number.h": f"#define NUMBER {number}\n"})
    assert "built again" not in project.doit("build").text
    assert prints(project, code) == str(number)
    again = project.doit("build")
    assert again.steps == set(), again.text


@pytest.mark.parametrize(
    "setup",
    [
        pytest.param(SETUP, id="CMake installs it"),
        pytest.param(SETUP.replace("-GNinja", "-GUnix Makefiles"), id="make builds it"),
        pytest.param(PLAIN, id="setuptools compiles it"),
        pytest.param(instead_of_the_install("shutil.copy(built, packed)"), id="setup.py copies it"),
        pytest.param(instead_of_the_install("os.symlink(os.path.abspath(built), packed)"), id="setup.py links to it"),
    ],
)
def test_an_edit_and_its_undoing_are_built(project, setup):
    developed(project, **{"setup.py": setup})
    check_an_edit(project, 7)
    check_an_edit(project, 1)


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        pytest.param(["os.rename(built, packed)"], NUMBER, id="moves it"),
        pytest.param(["subprocess.check_call(['objcopy', '--strip-all', built, packed])"], NUMBER, id="converts it"),
        pytest.param(["open(packed, 'wb').write(open(built, 'rb').read() + b'signed')"], NUMBER, id="adds to it"),
        pytest.param(
            [
                "shutil.copy(built, packed); sys.path.append(self.build_temp); import _core",
                "open(f'{self.build_lib}/demo/facts.py', 'w').write(f'NUMBER = {_core.NUMBER}')",
            ],
            "import demo.facts; print(demo.facts.NUMBER)",
            id="imports it",
        ),
        pytest.param(
            [INSTALL, "open(f'{self.build_lib}/demo/facts.py', 'w').write(f'SUM = {sum(open(built, \"rb\").read())}')"],
            "from demo import facts, _core; assert facts.SUM == sum(open(_core.__file__, 'rb').read()); " + NUMBER,
            id="sums it",
        ),
        pytest.param(
            ["shutil.copy(built, 'debug'); shutil.copy(built, packed)", "subprocess.check_call(['strip', packed])"],
            NUMBER,
            id="strips one of its copies",
        ),
        pytest.param(
            [INSTALL, "open(f'{self.build_lib}/demo/facts.py', 'w').write('NUMBER = ' + open('number.h').read()[15:])"],
            "import demo.facts; print(demo.facts.NUMBER)",
            id="reads the source",
        ),
    ],
)
def test_an_edit_reaches_all_that_a_backend_makes_of_a_binary(project, lines, code):
    developed(project, **{"setup.py": instead_of_the_install(*lines)})
    check_an_edit(project, 7, code)


def test_a_header_that_setup_py_has_only_while_it_builds_is_there_for_an_edit_that_includes_it(project):
    setup = "import os\nopen('passing.h', 'w').write('#define NUMBER 4')\n"
    setup += SETUP.replace(INSTALL, f"{INSTALL}; os.remove('passing.h')")
    developed(project, **{"setup.py": setup})
    write(project.root / "src", {"number.h": '#include "passing.h"\n'})
    project.doit("build")
    assert prints(project, NUMBER) == "4"


def test_a_header_that_an_edit_brings_in_is_followed_from_then_on(project):
    developed(project, **{"setup.py": PLAIN, "other.h": "#define NUMBER 3\n"})
    for number, files in ((3, {"number.h": '#include "other.h"\n'}), (4, {"other.h": "#define NUMBER 4\n"})):
        write(project.root / "src", files)
        project.doit("build")
        assert prints(project, NUMBER) == str(number)


def test_a_compile_error_leaves_the_last_good_build_until_it_is_fixed(project):
    developed(project)
    write(project.root / "src", {"number.h": "#error not now\n", "module.cpp": MODULE.replace("FILE", "NAME", 1)})
    for _ in range(2):
        assert "not now" in project.doit("build", code=2).stderr
    assert prints(project, NUMBER) == "1"
    check_an_edit(project, 7, "import demo; print(demo.NAME and demo.NUMBER)")


def test_edits_of_a_header_a_module_and_a_variable_may_follow_each_other(project):
    developed(project)
    check_an_edit(project, 7)
    write(project.root / "src", {"demo/new.py": ""})
    assert project.compiled() == []
    assert (project.root / ".work/demo/develop/demo/new.py").exists()
    check_an_edit(project, 8)
    write(project.root / "src", {"number.h": "#define NUMBER 9\n"})
    project.doit("build", env={"EXTRA": "10"})
    assert prints(project, NUMBER) == "19"


def test_without_develop_an_edit_compiles_one_file_too(project):
    with_setuptools(project).doit("build")
    write(project.root / "src", {"number.h": "#define NUMBER 7\n"})
    assert project.compiled() == ["number.cpp.o"]


def test_a_library_is_renewed_under_each_of_its_names(project):
    lists = DEMO["CMakeLists.txt"].replace(" number.cpp", "") + (
        "add_library(number SHARED number.cpp)\ntarget_compile_definitions(number PRIVATE EXTRA=0)\n"
        "set_target_properties(number PROPERTIES VERSION 1.2.3 SOVERSION 1)\ninstall(TARGETS number DESTINATION demo)\n"
        "target_link_libraries(_core PRIVATE number)\nset_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)\n"
    )
    developed(project, **{"pyproject.toml": SCIKIT, "CMakeLists.txt": lists})
    check_an_edit(project, 7)


def test_extensions_that_compile_one_source_to_one_object_each_get_their_own(project):
    other = 'Extension("demo._other", ["other.cpp", "number.cpp"], define_macros=[("EXTRA", "10")])'
    setup = PLAIN.replace('"0")])])', f'"0")]), {other}])')
    developed(project, **{"setup.py": setup, "other.cpp": MODULE.replace("_core", "_other")})
    both = "from demo import _core, _other; print(_core.NUMBER, _other.NUMBER)"
    for files, numbers in (
        ({"module.cpp": MODULE.replace("number())", "number() + 100)")}, "101 11"),
        ({"number.cpp": DEMO["number.cpp"].replace("EXTRA", "10")}, "111 11"),
    ):
        write(project.root / "src", files)
        project.doit("build")
        assert prints(project, both) == numbers


def test_a_command_whose_output_setup_py_reads_sees_an_edit(project):
    setup = "import subprocess\nnumber = subprocess.check_output(['make', '-s'], text=True)\n"
    setup += "open('demo/facts.py', 'w').write(f'NUMBER = {number}')\n"
    developed(project, **{"setup.py": setup + PLAIN, "Makefile": "all:\n\t@cut -c16- number.h\n"})
    check_an_edit(project, 7, "import demo.facts; print(demo.facts.NUMBER)")


@pytest.mark.parametrize("command", [["make"], ["g++", "-MMD", "-c", "trial.cpp"]], ids=["make", "a compiler"])
def test_a_command_whose_failure_setup_py_takes_for_an_answer_sees_an_edit(project, command):
    setup = f"import subprocess\nopen('demo/facts.py', 'w').write(f\"WORKS = {{not subprocess.call({command})}}\")\n"
    trial = '#include "number.h"\nstatic_assert(NUMBER == 7);\n'
    developed(project, **{"setup.py": setup + PLAIN, "Makefile": "all: trial.o\n", "trial.cpp": trial})
    check_an_edit(project, 7, "import demo.facts; print(demo.facts.WORKS and demo.NUMBER)")


@pytest.mark.parametrize("pyproject", [TABLE, SCIKIT], ids=["into the build folder", "into a temporary folder"])
def test_a_file_that_is_no_longer_installed_leaves_the_package(project, pyproject):
    code = "file(STRINGS ${CMAKE_SOURCE_DIR}/number.h one REGEX 1)\nif(one)\n"
    code += "file(WRITE \\${CMAKE_INSTALL_PREFIX}/demo/one.txt one)\nendif()"
    lists = DEMO["CMakeLists.txt"] + f'install(CODE "{code}")\n'
    developed(project, **{"pyproject.toml": pyproject, "CMakeLists.txt": lists})
    path = project.root / ".work/demo/develop/demo/one.txt"
    assert path.exists()
    check_an_edit(project, 7)
    assert not path.exists()


def test_a_check_that_fails_while_cmake_configures_does_not_have_all_built_again(project):
    check = "include(CheckIncludeFileCXX)\ncheck_include_file_cxx(absent.h HAS_IT)\n"
    developed(project, **{"CMakeLists.txt": DEMO["CMakeLists.txt"] + check})
    check_an_edit(project, 7)


def test_a_command_that_reads_a_temporary_file_of_setup_py_finds_it_after_an_edit(project):
    setup = "import tempfile\nfolder = tempfile.TemporaryDirectory()\n"
    setup += "open(f'{folder.name}/extra.h', 'w').write('#define EXTRA 0')\n"
    setup += PLAIN.replace('define_macros=[("EXTRA", "0")]', "include_dirs=[folder.name]") + "folder.cleanup()\n"
    number = '#if __has_include("extra.h")\n#include "extra.h"\n#else\n#define EXTRA 50\n#endif\n' + DEMO["number.cpp"]
    developed(project, **{"setup.py": setup, "number.cpp": number})
    check_an_edit(project, 7)


def test_a_file_that_setup_py_builds_twice_and_copies_each_time_gets_an_edit(project):
    setup = "import shutil, subprocess\nfrom setuptools import setup\nfor extra in 0, 10:\n"
    setup += "    subprocess.check_call(['g++', '-shared', f'-DEXTRA={extra}', 'number.cpp', '-o', 'it.so'])\n"
    setup += "    shutil.copy('it.so', f'demo/{extra}.so')\nsetup(packages=['demo'], package_data={'demo': ['*.so']})\n"
    developed(project, **{"setup.py": setup, "demo/__init__.py": ""})
    check_an_edit(project, 7, "import ctypes, demo; print(ctypes.CDLL(demo.__path__[0] + '/0.so')._Z6numberv())")
