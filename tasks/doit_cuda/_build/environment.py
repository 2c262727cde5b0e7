"""The environment of the build tools and the compilers. Everything in it points at the one toolkit."""

import filecmp
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._store import programs
from . import header_links, placeholders
from .plan import Build
from .stamps import Dependencies

#: The variables by which we ourselves choose the tools' options. Those that the tools ask for are observed.
VARIABLES = (
    *("CMAKE_GENERATOR", "CXX", "CUDAHOSTCXX"),
    *("CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER"),
)
#: Hooks and `git rebase --exec` set these, which would point git at the user's repository wherever it runs.
GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_DROPPED = (*GIT_LOCATIONS, "MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CUDAARCHS", "DESTDIR", "CCACHE_DIRECT")
# These describe a terminal or a login, or are our own. A build does not get them, so they cannot change its result.
WITHHELD = re.compile(
    r"TERM(CAP|INFO\w*|_\w+|INAL_EMULATOR)?|COLORTERM|COLUMNS|LINES|(NO|FORCE)_COLOR|CLICOLOR(_FORCE)?"
    r"|(GCC|GREP|LS)_COLORS|LANG|LANGUAGE|LC_\w+|(WAYLAND_)?DISPLAY|XAUTHORITY|WINDOW(ID)?|STY|TMUX(_PANE)?|GPG_TTY"
    r"|PS[1-4]|PWD|OLDPWD|SHLVL|_|SSH_(CLIENT|CONNECTION|TTY)|XDG_(SESSION_\w+|SEAT|VTNR)|DBUS_SESSION_BUS_ADDRESS"
    r"|_?DOIT_CUDA_\w+"
)
#: While this is set, Python does not import what `doit develop` installed from this project.
BUILDING = "_DOIT_CUDA_BUILDING"
# Debian's bison and flex have these paths compiled in, below /usr. A conda package has no such folder.
_PATHS_IN_DEBIANS_PROGRAMS = {"BISON_PKGDATADIR": "usr/share/bison", "M4": "usr/bin/m4"}
_NVCC_DEBUG_FLAGS = {"Debug": "-g -G", "RelWithDebInfo": "-g -lineinfo"}
_PATHS_TO_NEEDS = frozenset(
    {"CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH", "LIBRARY_PATH", "LD_RUN_PATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"}
)
_HOST_DEBUG_FLAGS = "-g -O0 -UNDEBUG"


class PythonTools(NamedTuple):
    """What the configure step leaves in python/tools.json."""

    interpreter: str = ""
    #: The folder of torch, if the recipe is built against it.
    torch: str = ""
    variables: Mapping[str, str] = {}
    #: Folders for the ends of the search paths of these names.
    appended: Mapping[str, Sequence[str]] = {}


def python_tools_file(build: Build) -> Path:
    return build.python_dir / "tools.json"


def python_tools(build: Build) -> PythonTools:
    """The result is empty for a recipe that is given no Python."""
    return PythonTools(*fs.load(python_tools_file(build)) or ())


def find_ccache() -> str | None:
    home = os.environ.get("CCACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~")
    is_usable = os.access(home if os.path.exists(home) else os.path.dirname(home), os.W_OK)
    return shutil.which("ccache") if is_usable and not os.environ.get("CCACHE_DISABLE") else None


def sentinel_dir(build: Build) -> Path:
    """An empty folder at the start of PATH, by which the observer learns which programs are searched for."""
    return build.deps_dir / "path" / "bin"


def compilers_dir(build: Build) -> Path:
    """Where we chose the compilers, this holds them as gcc and g++, for nvcc and for Makefiles that name no other."""
    return build.deps_dir / "compilers"


def linker_dir(build: Build) -> Path:
    """Holds the names for the linker that the toolkit lacks."""
    return build.deps_dir / "link"


def programs_dir(build: Build) -> Path:
    """Holds a script for each program of the recipe's packages."""
    return build.deps_dir / "programs"


def _list_needs(*builds: Build) -> list[Build]:
    return list({need.name: need for build in builds for need in build.needs}.values())


def all_dependencies(build: Build, others: Sequence[Build] = ()) -> Dependencies:
    """Returns the packages of this recipe, of `others`, and of the recipes that they need."""
    every = [each.deps for each in (build, *_list_needs(build, *others), *others)]
    return Dependencies(
        id=" ".join(each.id for each in every),
        prefixes=[folder for each in every for folder in each.prefixes],
        includes=[folder for each in every for folder in each.includes],
        libs=[folder for each in every for folder in each.libs],
    )


def has_static_programs(build: Build) -> bool:
    """Whether CMake's programs are to carry their C++ library. A library never does, as it shares its process."""
    return build.is_portable and not all_dependencies(build).libs


class Environment(dict[str, str]):
    def prepend_path(self, name: str, *folders: str | Path) -> None:
        self._set_path(name, *folders, self.get(name, ""))

    def append_path(self, name: str, *folders: str | Path) -> None:
        self._set_path(name, self.get(name, ""), *folders)

    def _set_path(self, name: str, *parts: str | Path) -> None:
        if any(parts):
            self[name] = ":".join(str(part) for part in parts if part)

    def append_flags(self, name: str, flags: str) -> None:
        self[name] = f"{self.get(name, '')} {flags}".strip()


def find_foreign_headers(build: Build) -> list[tuple[str, str]]:
    """Returns each search path of the user's with the folder in it that holds another toolkit's headers."""
    own_header = build.toolkit.include / "cuda_runtime_api.h"
    found = []
    for name in ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"):
        for folder in filter(None, os.environ.get(name, "").split(":")):
            header = Path(folder, own_header.name)
            if os.path.isfile(header) and not filecmp.cmp(header, own_header):
                found.append((name, folder))
    return found


def base_environment(build: Build) -> Environment:
    """Returns the user's variables, with those that name the toolkit and the compilers."""
    toolkit, chosen = build.toolkit, build.compilers.programs
    env = Environment({name: value for name, value in os.environ.items() if name not in _DROPPED})
    env.update(CUDACXX=str(toolkit.nvcc), CUDA_HOME=str(toolkit.root), CUDA_PATH=str(toolkit.root))
    for name, folder in find_foreign_headers(build):
        env[name] = ":".join(other for other in env[name].split(":") if other != folder)
    if "g++" in chosen:
        env.update(CXX=chosen["g++"], CUDAHOSTCXX=chosen["g++"], NVCC_CCBIN=chosen["g++"])
    if "gcc" in chosen:
        env["CC"] = chosen["gcc"]
    return env


def tool_environment(build: Build, system: str) -> Environment:
    """Returns the whole environment in which a recipe is configured and built."""
    python = python_tools(build)
    env = Environment({name: value for name, value in base_environment(build).items() if not WITHHELD.fullmatch(name)})
    if build.is_needed:
        _leave_out_own_results(env, build)
    env["LANG"] = "C.UTF-8"
    env[BUILDING] = str(build.folder)
    env.update(python.variables)
    if system != "cmake" or build.source != build.origin:  # git must not leave our copy for a repository around it
        env["GIT_CEILING_DIRECTORIES"] = str(build.folder)
    env["PYTHONDONTWRITEBYTECODE"] = "1"  # Python would write into the source
    env["CCACHE_NODIRECT"] = "1"  # ccache's direct mode skips the preprocessor, and so misses a new header
    env["CCACHE_PREFIX_CPP"] = f"/bin/sh {Path(__file__).parent}/builders/ccache_cpp.sh"
    env.setdefault("CCACHE_BASEDIR", str(build.project.root))
    env.setdefault("CMAKE_POLICY_VERSION_MINIMUM", "3.5")  # CMake 4 refuses a sub-build that asks for an older one
    for name, value in placeholders.fill_env(build).items():
        env[name] = placeholders.fill_jobs(build, value)
    add_search_paths(env, build, system)
    for name, folders in python.appended.items():
        env.append_path(name, *folders)
    if python.interpreter:
        sentinel, _, rest = env["PATH"].partition(":")
        env["PATH"] = f"{sentinel}:{build.python_dir}/bin:{rest}"
    return env


def _leave_out_own_results(env: Environment, build: Build) -> None:
    """In a shell that has run `doit env`, the search paths lead to a needed recipe's results, even for that recipe."""
    results = tuple(f"{folder}/" for folder in (build.install_dir, build.build_dir, build.headers_dir))
    for name in env.keys() & _PATHS_TO_NEEDS:
        env[name] = ":".join(folder for folder in env[name].split(":") if not f"{folder}/".startswith(results))


def add_search_paths(env: Environment, build: Build, system: str, others: Sequence[Build] = ()) -> None:
    """Leads the tools to the toolkit, and to the packages and needed recipes of `build` and `others`."""
    toolkit, compilers, packages = build.toolkit, build.compilers, all_dependencies(build, others)
    needs = _list_needs(build, *others)
    needed = [folder for need in needs for folder in need.prefixes]
    env.setdefault("PATH", os.defpath)
    env.append_path("PATH", *(os.path.dirname(programs.find(name)) for name in ("cmake", "ninja")))
    _add_programs_of_packages(env, [build, *needs, *others], packages)
    if toolkit.root != Path("/usr"):
        env.prepend_path("PATH", toolkit.nvcc.parent)
    if compilers.programs:
        env.prepend_path("PATH", compilers_dir(build))
    env.prepend_path("PATH", sentinel_dir(build))
    env.prepend_path("LIBRARY_PATH", linker_dir(build), toolkit.lib)  # CMake keeps these folders out of the run path
    _add_headers(env, build, system, others)
    env.prepend_path("CMAKE_INCLUDE_PATH", *packages.includes)
    env.prepend_path("PKG_CONFIG_PATH", *_find_in_packages(packages, "share/pkgconfig"))
    env.prepend_path("PKG_CONFIG_PATH", *(f"{folder}/pkgconfig" for folder in packages.libs))
    env.prepend_path("CMAKE_PREFIX_PATH", *needed, *packages.prefixes)
    if (toolkit.include / "cccl").is_dir():
        # CUDA 13 moved Thrust, CUB and libcu++ there, and only nvcc knows. A project's own copy of them comes first.
        env.append_path("CPLUS_INCLUDE_PATH", toolkit.include / "cccl")

    # What the supplied compiler builds needs its C++ library, unless that is linked in.
    links_libstdcxx_in = system == "cmake" and has_static_programs(build)
    runtime = [f"{compilers.supplied_folder}/lib"] if compilers.supplied_folder and not links_libstdcxx_in else []
    if system == "cmake":
        flags = [flag for folder in packages.libs for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")]
        flags += [f"-Wl,-rpath,{folder}" for folder in runtime]
        env.append_flags("LDFLAGS", shlex.join(flags))
        env.append_flags("LDFLAGS", f'-Xlinker "-rpath-link={linker_dir(build)}/indirect"')  # quoted alike everywhere
        return
    if system == "python" and build.type == "Debug":  # setuptools takes Python's own flags, -O3 among them
        env.append_flags("CFLAGS", _HOST_DEBUG_FLAGS)
        env.append_flags("CXXFLAGS", _HOST_DEBUG_FLAGS)
    _add_compilers_own_variables(env, build, needed, packages, runtime)


def _add_headers(env: Environment, build: Build, system: str, others: Sequence[Build]) -> None:
    """CPATH will not do, as it is searched before a project's -isystem. CMake finds the toolkit and recipes itself."""
    needs = _list_needs(build, *others)
    folders = [folder for need in needs if system != "cmake" for folder in header_links.list_folders_of_need(need)]
    for each in (build, *needs, *others):
        folders += header_links.list_folders_of_packages(each)
    # The linker takes the libraries of these first, so the user's CPATH must not bring another version's headers.
    users_folders = env.get("CPATH", "").split(":")
    rivals = [folder for folder in users_folders if os.path.isabs(folder) and _shares_a_name(folder, folders)]
    if rivals:
        env["CPATH"] = ":".join(folder for folder in users_folders if folder not in rivals)
    if system != "cmake" and build.toolkit.include != Path("/usr/include"):
        folders.insert(0, header_links.folder_of_toolkit(build))
    for name in ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"):
        env.prepend_path(name, *folders, *rivals)


def _shares_a_name(folder: str, others: Sequence[Path]) -> bool:
    names = (name for other in others if other.is_dir() for name in os.listdir(other))
    return any(os.path.exists(f"{folder}/{name}") for name in names)


def _find_in_packages(packages: Dependencies, name: str) -> list[str]:
    return [f"{prefix}/{name}" for prefix in packages.prefixes if os.path.exists(f"{prefix}/{name}")]


def _add_programs_of_packages(env: Environment, builds: Sequence[Build], packages: Dependencies) -> None:
    """A package's own programs come first. Those that merely came with it, such as a Python, hide no others."""
    env.prepend_path("PATH", *(programs_dir(build) for build in builds if programs_dir(build).is_dir()))
    env.append_path("PATH", *_find_in_packages(packages, "bin"))
    for variable, name in _PATHS_IN_DEBIANS_PROGRAMS.items():
        for path in _find_in_packages(packages, name)[:1]:
            env[variable] = path
    if macros := _find_in_packages(packages, "share/aclocal"):
        env.prepend_path("ACLOCAL_PATH", *macros)
        env.append_path("ACLOCAL_PATH", "/usr/share/aclocal")  # a package's aclocal would miss pkg-config's macros


def _add_compilers_own_variables(
    env: Environment, build: Build, needed: list[Path], packages: Dependencies, runtime: list[str]
) -> None:
    """A Makefile may ignore LDFLAGS, but the compiler and the linker read these variables themselves."""
    toolkit = build.toolkit
    libs = [*(str(folder / name) for folder in needed for name in ("lib", "lib64", "")), *packages.libs]
    env.prepend_path("PKG_CONFIG_PATH", *(folder / "lib/pkgconfig" for folder in needed))
    env.prepend_path("LIBRARY_PATH", *libs)
    if not toolkit.lib.is_relative_to("/usr/lib"):
        env.prepend_path("LD_RUN_PATH", toolkit.lib)
    env.prepend_path("LD_RUN_PATH", *libs, *runtime)
    env.setdefault("COMPILER_PATH", str(linker_dir(build)))
    if env.get("CUDAHOSTCXX"):
        env.setdefault("NVCC_CCBIN", env["CUDAHOSTCXX"])
    if build.type in _NVCC_DEBUG_FLAGS:
        env.append_flags("NVCC_APPEND_FLAGS", _NVCC_DEBUG_FLAGS[build.type])
