"""Holds what one step fetches to the lock, adds it to the lock or to package_dir, and names what it cannot fix."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..._core.errors import Error
from ..._core.log import Log
from ..._project import lockfile
from ..._project.lockfile import Entry
from ..._store.downloads import OFFLINE_ADVICE
from ..._store.folders import scratch_folder
from ..._store.keys import digest_of
from ..._trace.events import Process
from ..._trace.inputs import Input, Kind
from ..._trace.jobs import Trace
from ..plan import Build
from . import files, pins
from .clones import Clone, parse_clone
from .mirrors import Mirrors

_LOCK_ADVICE = "Run `doit lock` with the same settings, or build once with update=true."
_OTHER_DOWNLOADS = "Make that download a `git` or `url` recipe, and list the recipe in needs."


class StepFetches:
    """With no lock, no package_dir and a network, this does nothing, and the tools fetch as they would by hand."""

    def __init__(self, build: Build, step: str, log: Log) -> None:
        self._build, self._project, self._step, self._log = build, build.project, step, log
        project = build.project
        locked, carried = pins.find_locked(build, step), pins.find_carried(build, step)
        self._pinned = locked or carried or Entry()
        self._is_carried = bool(carried)
        self._is_recording = pins.is_being_recorded(build)
        #: The lock has seen this step's fetches, so a fetch that it lacks is an error.
        self._is_strict = bool(locked) and not project.lock.may_grow
        #: The step is to fetch everything through us, and must not be given an earlier run's downloads.
        self.starts_afresh = bool(locked or carried) or self._is_recording
        self._is_active = self.starts_afresh or project.lock.in_force or project.settings.offline
        self._folder = build.type_dir / ".fetches.partial"
        self._files, self._mirrors = files.Files(project, self._folder), Mirrors(project, self._folder, log)
        self._clones: list[Clone] = []
        self._missing: set[str] = set()
        self._fetched = Entry()
        self._said: set[str] = set()

    @contextmanager
    def following(self, trace: Trace) -> Iterator[None]:
        """Covers one round of the step."""
        self._trace = trace
        if not self._is_active:
            yield
            return
        self._clones, self._missing, self._fetched = [], set(), Entry()
        self._mirrors.used.clear()
        # The lock stands for what is read in these, through the step's settings.
        stores = [self._project.writable_cache(name) for name in ("sources", "repositories")]
        if self._project.settings.package_dir:
            stores.append(self._project.package_dir / "repositories")
        trace.events.ignored_folders += tuple(os.path.normpath(folder) for folder in (self._folder, *stores))
        with scratch_folder(self._folder):
            self._folder.chmod(0o700)  # git's settings there hold addresses with their tokens
            self._files.offer(self._pinned.files, is_strict=self._is_strict)
            yield

    def list_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """A job that has fetched rests on these variables, and so is replayed only while the same is pinned."""
        if not self._is_active:
            return {}
        state = [self._pinned, self._is_strict, self._project.settings.offline, self._is_recording and os.urandom(8)]
        include = "'include.path={}'".format(str(self._mirrors.config_file).replace("'", r"'\''"))
        return {
            "_DOIT_CUDA_FETCHES": f"{digest_of(state)}:{self._folder}",
            "_DOIT_CUDA_DOWNLOAD_SCRIPT": str(files.SCRIPT),
            "GIT_CONFIG_PARAMETERS": f"{env.get('GIT_CONFIG_PARAMETERS', '')} {include}".lstrip(),
        }

    def _is_of_the_project(self, clone: Clone) -> bool:
        own_folders = tuple(f"{folder}/" for folder in (self._project.root, self._build.source))
        return clone.url.removeprefix("file://").startswith(own_folders)

    def take_over(self, clone: Clone) -> None:
        """Counts a clone that is there already, and that the build will use as it is, as one of this round."""
        if not self._is_active or self._is_of_the_project(clone):
            return
        checkout = self._mirrors.read_references(clone.folder) if self._is_recording else {}
        if checkout:
            mirror = self._mirrors.find(clone, checkout, wants_newest=False)
            if not mirror:
                shown = self._project.shown(clone.folder)
                raise Error(
                    f"cannot fetch the commit of {shown} from {clone.name}, so no other machine could.",
                    f"Check the address and the network, push the commit, or remove {shown}.",
                )
            if not self._mirrors.uses_large_files(mirror):
                self._mirrors.lead_to(clone, mirror, checkout)
            elif self._project.downloading:
                self._warn(f"{clone.name} is not saved in package_dir, as it uses Git LFS")
        self._clones.append(clone)

    def before_git(self, process: Process) -> None:
        """Call this while git waits to start."""
        clone = parse_clone(process.arguments, process.folder)
        if not clone or not self._is_active:
            return
        if self._is_of_the_project(clone):
            self._mirrors.pass_by(clone)
            return
        self._clones.append(clone)
        for job in self._trace.job_of(process).lineage():  # a replay would hide the clone from us
            job.is_distrusted = True
        pinned, mirror = self._pinned.repositories.get(clone.name, {}), self._mirrors.used.get(clone.name)
        is_out_of_reach = self._project.settings.offline and not clone.is_local
        if clone.is_submodule:  # the lock need not name it
            wants_mirror = self._project.downloading or self._is_carried
        else:
            wants_mirror = bool(pinned) or self._is_recording
        if not mirror and (wants_mirror or is_out_of_reach):
            mirror = self._mirrors.find(clone, pinned, wants_newest=self._is_recording)
        if mirror and not self._mirrors.uses_large_files(mirror):
            self._mirrors.lead_to(clone, mirror, pinned)
            return
        self._mirrors.pass_by(clone)
        if is_out_of_reach:
            self._missing.add(clone.name)
        elif self._project.downloading:
            self._warn(f"{clone.name} is not saved in package_dir, as it uses Git LFS or could not be mirrored")

    def check(self, *, succeeded: bool) -> None:
        """Call this after each command. Raises an error if the command has taken what the lock does not allow."""
        if not self._is_active:
            return
        checksums, missing, failed = self._files.take_downloads()
        for name in sorted(failed) if self._is_recording else ():
            self._warn(f"{name} could not be downloaded, and so is left out; run again when its server has it")
        self._missing |= missing
        self._trace.root.inputs.update(Input(Kind.OFFLINE, name) for name in missing)
        for name, checksum in checksums.items():
            self._check_file(name, checksum)
            self._files.keep(checksum)
        self._fetched = self._fetched.joined(Entry(files=checksums))
        if not succeeded:
            return
        for clone in self._clones:
            checkout = {} if clone.is_submodule else self._mirrors.read_checkout(clone)
            if checkout is None and self._project.lock.in_force and clone.name not in self._missing:
                self._warn(f"{lockfile.NAME} cannot pin {clone.name}, as the build leaves no checkout of it")
            elif checkout:
                self._check_commit(clone.name, checkout)
                self._fetched = self._fetched.joined(Entry(repositories={clone.name: checkout}))
        self._record()
        self._name_what_is_not_fixed()

    def _check_file(self, name: str, checksum: str) -> None:
        expected = self._pinned.files.get(name)
        if expected and checksum != expected:
            raise Error(
                f"{name} is refused: it has the sha256 {checksum}, not {expected}.",
                "Find out why it changed. To take the new file, run `doit lock update=true`.",
            )
        if not expected:
            self._note_unlocked(name)

    def _check_commit(self, name: str, checkout: Mapping[str, str]) -> None:
        (commit,) = set(checkout.values())
        if commit not in self._pinned.repositories.get(name, {}).values():
            self._note_unlocked(f"{name} at {commit:.12}")

    def _note_unlocked(self, what: str) -> None:
        problem = f"{lockfile.NAME} does not name {what}, which {self._build.name} fetches"
        if self._is_strict:
            raise Error(f"{problem}.", _LOCK_ADVICE)
        if self._project.lock.in_force and not self._project.lock.may_grow:
            self._warn(f"{problem}. {_LOCK_ADVICE}")

    def _record(self) -> None:
        project, fetched = self._project, self._fetched
        if not self._is_recording or not (fetched.files or fetched.repositories or self._mirrors.used):
            return
        if project.lock.may_grow and (fetched.files or fetched.repositories):
            project.lock.extend("fetched", lockfile.fetch_key(self._build.recipe.name, self._step), fetched)
        if project.downloading:
            for name in self._mirrors.used:
                self._mirrors.carry(name)
            pins.save_carried(self._build, self._step, fetched)
        for name in sorted({*fetched.files, *fetched.repositories}):
            self._say(f"saving {name} in package_dir" if project.downloading else f"locked {name}")

    def _list_other_network_users(self) -> list[str]:
        """Returns the programs that used the network for something other than a fetch that we know of."""
        has_direct_clone = any(clone.name not in self._mirrors.used for clone in self._clones)
        known = ("cmake",) * bool(self._fetched.files) + ("git", "ssh") * has_direct_clone
        return sorted(name for name in self._trace.network_users if not name.startswith((*known, "sccache")))

    def _name_what_is_not_fixed(self) -> None:
        project = self._project
        if lacking := self._list_lacking():
            self._warn(f"offline=true blocked {lacking}, and the build went on without that download")
        if project.settings.offline and (unobserved := ", ".join(sorted(self._trace.root.unobserved))):
            self._warn(f"offline=true cannot keep {unobserved} from the network, as it cannot be observed")
        if (users := ", ".join(self._list_other_network_users())) and (project.lock.in_force or project.downloading):
            unable = "package_dir cannot hold" if project.downloading else f"{lockfile.NAME} cannot pin"
            self._warn(f"{unable} what {users} took from the network. {_OTHER_DOWNLOADS}")

    def _list_lacking(self) -> str:
        return ", ".join(sorted(self._missing or self._trace.refused_hosts))

    def explain_failure(self) -> tuple[str, ...]:
        """Returns the advice for a command that failed for want of a download, or nothing."""
        lacking = self._list_lacking()
        if lacking:
            advice = OFFLINE_ADVICE if self._missing else _OTHER_DOWNLOADS
            return (f"The build needs {lacking}, and offline=true forbids downloading. {advice}",)
        for clone in self._clones:
            is_checked_out = clone.is_submodule or (clone.folder / ".git/index").exists()
            if clone.name in self._pinned.repositories and not is_checked_out and not self._is_recording:
                advice = _LOCK_ADVICE if self._is_strict else "Run `doit download` again."
                return (f"The build may need a newer revision of {clone.name} than the pinned commit. {advice}",)
        return ()

    def settle_network_use(self) -> None:
        """Call this after a round. What the lock fixes is as good as an input, and no other fetch is."""
        if self._clones or self._fetched.files:
            self._trace.root.used_network = not self._is_strict or bool(self._list_other_network_users())

    def _warn(self, text: str) -> None:
        self._say(f"warning: {text}")

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._log.say(text)
