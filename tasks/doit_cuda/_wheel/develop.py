"""The editable install of `doit develop`.

Each build brings the unpacked wheel in .work/NAME/develop/ up to date. pip installs only a small wheel, which holds the
package's metadata and an import hook (editable.py) that leads Python to that folder and to the source.
"""

import os
import re
import shutil
import sys
import sysconfig
from functools import partial
from pathlib import Path

from .._build.dynamic_linking import point_to_folder, set_run_path
from .._build.plan import Build
from .._build.sources.users_files import UsersFiles
from .._core import console, fs
from .._core.libraries import locate_libraries
from .._core.log import Log
from .._python.pip import EditableInstall, load_installs, run_pip, save_installs
from .._store.folders import scratch_folder
from .._store.programs import running_python
from .._trace.inputs import Kind, States, states_of
from . import built_with, contents
from .binaries import find_binaries
from .source_map import map_sources
from .wheel_file import Wheel, is_importable, list_files, read_tree

_LIBRARIES = ".libraries"


def refresh_package(build: Build, build_states: States, log: Log) -> States:
    """Puts the build's package into .work/NAME/develop/, and returns what was read and made for that."""
    tree = build.develop_dir
    new_tree = tree.with_suffix(".partial")
    old_tree = tree.with_suffix(".old")
    source_map = tree.with_suffix(".json")
    states = contents.unpack_package(build, new_tree, log)
    if build.configuration.system == "cmake":  # CMake's install drops the run paths of the build
        for name, binary in find_binaries(new_tree).items():
            set_run_path(new_tree / name, binary, [*binary.run_path, *built_with.list_library_folders(build)], log)
    _copy_built_libraries(build, new_tree, log)
    fs.save(source_map, map_sources(build, new_tree, build_states | states))
    copied_by_pip = _read_data_files(tree)
    if copied_by_pip and copied_by_pip != _read_data_files(new_tree):
        log.say("warning: scripts or data files outside the package have changed; run `doit develop` again")
    # The files are replaced and never rewritten, so that a running program keeps the libraries that it has loaded.
    fs.remove(old_tree)
    with UsersFiles(build, tree).saved_first(log):
        tree.rename(old_tree)
        new_tree.rename(tree)
    fs.remove(old_tree)
    if build.type_dir != build.folder:
        log.say(f"note: Python now imports this {build.type} build, until you build another type")
    return states | states_of(build.project, Kind.OUTPUT, [source_map, *(tree / name for name in list_files(tree))])


def _copy_built_libraries(build: Build, tree: Path, log: Log) -> None:
    """Each build, also of a needed recipe, starts with empty folders, and the package must outlast one that fails."""
    binaries = [tree / name for name in find_binaries(tree)]
    folders = tuple(f"{os.path.realpath(folder)}/" for each in (build, *build.needs) for folder in each.own_folders)
    linked = locate_libraries(binaries, built_with.list_library_folders(build)) if binaries else {}
    originals = {
        f"{_LIBRARIES}/{name}": path for name, path in linked.items() if os.path.realpath(path).startswith(folders)
    }
    if not originals:
        return
    (tree / _LIBRARIES).mkdir()
    for name, path in originals.items():
        shutil.copy(path, tree / name)
    for name, binary in find_binaries(tree).items():
        run_path = binary.run_path
        if name in originals:
            run_path = [each.replace("$ORIGIN", os.path.dirname(originals[name])) for each in run_path]
        copies = point_to_folder(tree / name, tree / _LIBRARIES)
        set_run_path(tree / name, binary, [copies, *run_path], log)


def _read_data_files(tree: Path) -> dict[str, bytes]:
    """Returns the files that pip installs outside the packages, such as the programs for bin/."""
    return {name: (tree / name).read_bytes() for name in list_files(tree) if re.match(r"[^/]*\.data/", name)}


def install_package(build: Build) -> None:
    """Installs the import hook in the environment that runs doit, unless the same hook is there already."""
    project = build.project
    tree = build.develop_dir
    files = read_tree(tree)
    top_level = sorted({re.split(r"[./]", name)[0] for name in files if re.fullmatch(r"\w+(/.*|\.py|\..*so)", name)})
    module = f"_doit_cuda_develop_{files.project_name.replace('.', '_')}"
    hook = f"import {module}; {module}.install({str(tree)!a}, {top_level!a})\n".encode()

    wheel = Wheel({name: entry for name, entry in files.items() if not is_importable(name)})
    wheel.put(f"{module}.py", Path(__file__).with_name("editable.py").read_bytes())
    wheel.put(f"{module}.pth", hook)
    wheel.retag("py3-none-any")
    metadata = wheel.read_headers("METADATA")
    name = str(metadata["Name"])
    site = sysconfig.get_path("purelib")
    installed_files = [f"{site}/{module}.pth", f"{site}/{module}.py", f"{site}/{wheel.dist_info}"]

    installs = load_installs(project)
    key = f"{build.name} {site}"
    with scratch_folder(tree.with_suffix(".partial")) as scratch:
        path = scratch / f"{wheel.stem}-py3-none-any.whl"
        wheel.write(path)
        install = EditableInstall(name, running_python(), installed_files, fs.digest(hook), fs.sha256(path), str(tree))
        if installs.get(key) != install or not install.is_in_place():
            log = Log(build.log("develop"), f"develop:{build.name}")
            if key in installs:
                installs[key].uninstall(log)
            # The install is listed as unfinished first, so that `doit clean` undoes an interrupted install too.
            save_installs(project, installs | {key: install._replace(content="")})
            pip = partial(run_pip, project, running_python(), "install")
            advice = "Run doit from a virtual environment that you can write to."
            pip(
                ["--no-user", "--no-deps", "--force-reinstall", path],
                log,
                f"cannot install {name} in {sys.prefix}",
                advice,
            )
            if metadata["Requires-Dist"]:
                pip(["--no-user", path], log, f"cannot install the dependencies of {name}")
            save_installs(project, installs | {key: install})
    console.say(f"{name} is installed in {project.shown(sys.prefix)}: import {', '.join(top_level)}")
