"""The deps step: names the tools that were chosen, and fills .work/NAME/deps/ with what the machine lacks."""

from itertools import takewhile

from ..._core import console, fs
from ..._core.log import Log
from ..._store.keys import digest_of
from ..._toolchain import toolkit_choice
from ..._toolchain.architecture_choice import arch_variable
from ..._trace import observer
from ..._trace.inputs import Kind, states_of
from .. import header_links
from ..environment import compilers_dir, sentinel_dir
from ..plan import Build
from ..stamps import Dependencies, Outcome
from ..steps import deps_settings
from . import linker_folder, package_programs, supply


def run(build: Build, log: Log) -> Outcome:
    _name_the_tools(build)
    fs.remove(build.deps_dir)
    sentinel_dir(build).mkdir(parents=True)
    compilers_dir(build).mkdir()
    for name, path in build.compilers.programs.items():
        (compilers_dir(build) / name).symlink_to(path)
    observer.compile_library(build.project)  # now, while the clone is under way
    if build.recipe.packages and build.name in build.plan.errors:
        raise build.plan.errors[build.name]  # the clone has failed meanwhile, so the packages are of no use
    packages = [supply.supply_package(name, build, log) for name in build.recipe.packages]
    includes = [folder for package in packages for folder in package.includes]
    links = linker_folder.fill(build, includes, log)
    links += header_links.link_dependencies(build, includes)
    programs = package_programs.write_scripts(build, [path for package in packages for path in package.programs])
    result = Dependencies(
        id=digest_of([deps_settings(build)._replace(lock="", list_of_toolkit_headers=""), packages]),
        prefixes=[prefix for package in packages for prefix in package.prefixes],
        includes=includes,
        libs=[folder for package in packages for folder in package.libs],
    )
    present = [sentinel_dir(build), *compilers_dir(build).iterdir(), *links, *programs]
    key_files = [path for package in packages for path in package.key_files]
    return Outcome(result, states_of(build.project, Kind.EXISTENCE, [*present, *key_files]))


def _name_the_tools(build: Build) -> None:
    project, plan, toolkit = build.project, build.plan, build.toolkit
    if plan.is_first_mention(str(toolkit)):
        if project.lock.in_force:
            console.say(f"   using {toolkit} (by the lock)")
        else:
            candidates = list(toolkit_choice.list_candidates(project, build.requested_cuda))
            lines = [f"   using {each}" for each in candidates if each.toolkit == toolkit]
            # The user may have expected a toolkit that comes earlier in the search. `doit doctor` lists the later ones.
            lines += [f"   passed over {each}" for each in takewhile(lambda each: each.toolkit != toolkit, candidates)]
            console.say("\n".join(lines))
    if build.compilers.programs and plan.is_first_mention(str(build.compilers.cxx)):
        console.say(f"   using {build.compilers.cxx}")
    if arch_variable(project) and plan.is_first_mention("architectures"):
        console.say(f"   building for {', '.join(build.cmake_architectures)} (by {arch_variable(project)})")
