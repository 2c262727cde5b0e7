"""The editable install of `doit develop`.

Each build brings the unpacked wheel in .work/NAME/develop/ up to date. pip installs only a small wheel, which holds the
package's metadata and an import hook (editable.py) that leads Python to that folder and to the source.
"""

import re
import sys
import sysconfig
from pathlib import Path

from .._build.plan import Build
from .._core import console, fs
from .._core.log import Log
from .._python.pip import EditableInstall, load_installs, pip_install_command, save_installs
from .._store.programs import running_python
from .._trace.inputs import Kind, States, states_of
from . import built_with, contents, unpacked
from .binaries import find_binaries, set_run_path
from .source_map import map_sources
from .wheel_file import Entries, make_entry, write_wheel


def refresh_package(build: Build, log: Log) -> States:
    """Puts the build's package into .work/NAME/develop/, and returns what was read and made for that."""
    tree = build.develop_dir
    new_tree = tree.with_suffix(".partial")
    old_tree = tree.with_suffix(".old")
    source_map = tree.with_suffix(".json")
    states = contents.unpack_package(build, new_tree, log)
    if build.configuration.system == "cmake":  # CMake's install drops the run paths of the build
        for name, binary in find_binaries(new_tree).items():
            set_run_path(new_tree / name, binary, [*binary.run_path, *built_with.list_library_folders(build)], log)
    fs.save(source_map, map_sources(build, new_tree, states))
    copied_by_pip = _digest_data_files(build, tree)
    if copied_by_pip and copied_by_pip != _digest_data_files(build, new_tree):
        log.say("warning: its programs or other files outside the package have changed; run `doit develop` again")
    # The files are replaced and never rewritten, so that a running program keeps the libraries that it has loaded.
    fs.remove(old_tree)
    tree.rename(old_tree)
    new_tree.rename(tree)
    fs.remove(old_tree)
    return states | states_of(
        build.project, Kind.OUTPUT, [source_map, *(tree / name for name in unpacked.list_files(tree))]
    )


def _digest_data_files(build: Build, tree: Path) -> dict[str, str]:
    """Returns the digests of the files that pip installs outside the packages, such as the programs for bin/."""
    names = [name for name in unpacked.list_files(tree) if name.partition("/")[0].endswith(".data")]
    return {name: build.project.cache.digest(f"{tree}/{name}") for name in names}


def install_package(build: Build) -> None:
    """Installs the import hook in the environment that runs doit, unless the same hook is there already."""
    project = build.project
    tree = build.develop_dir
    files = unpacked.list_files(tree)
    dist_info = unpacked.find_dist_info(tree).name
    top_level = sorted({re.split(r"[./]", name)[0] for name in files if re.fullmatch(r"\w+(/.*|\.py|\..*so)", name)})
    module = f"_doit_cuda_develop_{unpacked.read_name(tree).replace('.', '_')}"
    hook = f"import {module}; {module}.install({str(tree)!a}, {top_level!a})\n"

    entries = unpacked.read_entries(tree, [name for name in files if not unpacked.is_importable(name)])
    entries[f"{module}.py"] = make_entry(Path(__file__).with_name("editable.py").read_bytes())
    entries[f"{module}.pth"] = make_entry(hook)
    entries[f"{dist_info}/WHEEL"] = make_entry("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    site = sysconfig.get_path("purelib")
    install = EditableInstall(
        name=str(unpacked.read_metadata(tree)["Name"]),
        python=running_python(),
        files=[f"{site}/{module}.pth", f"{site}/{module}.py", f"{site}/{dist_info}"],
        hook=fs.digest(hook.encode()),
        content=fs.digest(ascii([(name, entry.digest) for name, entry in entries.items()]).encode()),
        tree=str(tree),
    )

    installs = load_installs(project)
    key = f"{build.name} {site}"
    if installs.get(key) != install or not install.is_in_place():
        log = Log(build.log("develop"), f"develop:{build.name}")
        if key in installs:
            installs[key].uninstall(log)
        # The install is listed as unfinished first, so that `doit clean` undoes an interrupted install too.
        save_installs(project, installs | {key: install._replace(content="")})
        _install_with_pip(build, install.name, entries, log)
        save_installs(project, installs | {key: install})
    console.say(f"{install.name} is installed in {project.shown(sys.prefix)}: import {', '.join(top_level)}")


def _install_with_pip(build: Build, name: str, entries: Entries, log: Log) -> None:
    tree = build.develop_dir
    wheel = tree.with_suffix(".partial") / f"{unpacked.read_stem(tree)}-py3-none-any.whl"
    pip = [*pip_install_command(build.project, running_python()), "--no-user"]
    try:
        write_wheel(wheel, entries)
        advice = "Run doit from a virtual environment that you can write to."
        log.run([*pip, "--no-deps", "--force-reinstall", wheel], f"cannot install {name} in {sys.prefix}", advice)
        if unpacked.read_metadata(tree)["Requires-Dist"]:
            log.run([*pip, wheel], f"cannot install the dependencies of {name}")
    finally:
        fs.remove(wheel.parent)
