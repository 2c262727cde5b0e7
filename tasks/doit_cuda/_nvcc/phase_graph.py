"""One compile as a graph of its phases, each of which starts as soon as its inputs are there.

    preprocessor ─ cudafe++ ───────────────────── host compiler ─┐
    preprocessor ─ cicc ─┬─ (the last cicc's stub) ─┘            ├─ assembler
    preprocessor ─ cicc ─┴─ ptxas … ─ fatbinary ─────────────────┘

The first attempt takes two short cuts, and is made again without the one that does not hold. cicc starts beside
cudafe++, with the module id of the last compile. And results are reused from when the code stood on other lines,
which will do unless the host compiler then has to run, or a message would name those lines.
"""

import os
import re
import threading
import time
import zlib
from pathlib import Path

from .dry_run import DryRun, Phase, Tool
from .fatbin import join_parts, leave_device_code_to_assembler
from .history import Costs
from .host_compiler import HostCompiler
from .launcher_setup import Setup
from .phase_cache import PhaseCache, choose_mode
from .phase_keys import KeyMaker, Keys, Scope
from .phase_runner import Abandoned, PhaseRunner, list_results
from .preprocessed import Preprocessed
from .reports import Timing
from .spawn import Finished, run_captured
from .store import Store, make_key
from .unsupported import Unsupported

_FIRST_RELEASE_WITH_SEED = (12, 9)
_ID_WITH_PROCESS_ID = re.compile(rb".*_[0-9a-f]{8}_\d+")


class _ShortCutFailed(Exception):
    """The attempt is to be made again, with what it has learnt."""


class PhaseGraph:
    def __init__(self, setup: Setup, dry_run: DryRun, cache: Store | None, notes: Store) -> None:
        self._dry_run, self._notes = dry_run, notes
        self._cache = PhaseCache(cache) if cache else None
        self.host = HostCompiler(dry_run)
        self.keys = KeyMaker(dry_run, self.host, notes)
        (cudafe,) = dry_run.list_phases(Tool.CUDAFE)
        source, object_file = cudafe.get_value("--orig_src_path_name"), os.path.abspath(self.host.object_file)
        self._costs = Costs(notes, source, object_file)
        self.runner = PhaseRunner(setup, dry_run, self._costs)
        self._key_of_module_id = make_key("module id", source, object_file)
        self._module_id_file = cudafe.get_value("--module_id_file_name")
        self._phases = self._rearrange_phases(object_file)
        #: What each preprocessor wrote, by the file's path.
        self._texts: dict[str, Preprocessed] = {}
        self._results: dict[Phase, Finished | Exception] = {}
        #: The phases that each phase waits for.
        self._earlier: dict[Phase, list[Phase]] = {}
        self._with_old_lines: set[Phase] = set()
        self._expected_module_id = os.fsencode(notes.load_value(self._key_of_module_id) or "")
        self._needs_todays_lines = self.host.has_debug_information

    def _rearrange_phases(self, object_file: str) -> list[Phase]:
        dry_run = self._dry_run
        (cudafe,), (fatbinary,) = dry_run.list_phases(Tool.CUDAFE), dry_run.list_phases(Tool.FATBINARY)
        stub = f"{dry_run.scratch}/{cudafe.get_value('--stub_file_name')}"
        if not any(stub in phase.outputs for phase in dry_run.list_phases(Tool.CICC)):
            raise Unsupported("no cicc in its dry run writes the host's stubs")
        replacements = {cudafe: [self._adapt_cudafe(cudafe, object_file)]}
        parts_of_fatbin = []
        if not self.host.needs_device_code:
            replacements[fatbinary] = leave_device_code_to_assembler(fatbinary, dry_run)
            parts_of_fatbin = [phase.outputs[0] for phase in replacements[fatbinary]]
        phases = [each for phase in dry_run.phases[:-1] for each in replacements.get(phase, [phase])]
        return phases + self.host.make_phases(stub, fatbinary.get_value("--embedded-fatbin"), parts_of_fatbin)

    def _adapt_cudafe(self, cudafe: Phase, object_file: str) -> Phase:
        """cudafe++ writes its module id apart from the one that cicc may already be reading.

        The id holds the file's first external symbol. If there is none, a seed takes the place of the process id.
        """
        own_file = {self._module_id_file: f"{self._module_id_file}.made"}
        program, *words = (own_file.get(word, word) for word in cudafe.words)
        if self._dry_run.release >= _FIRST_RELEASE_WITH_SEED and not any("frandom-seed" in word for word in words):
            macros = re.findall(r'-D "(?:[^"\\]|\\.)*"', self._dry_run.phases[0].words[-1])
            words.insert(0, f"--frandom-seed={zlib.crc32(os.fsencode(' '.join([object_file, *macros])))}")
        outputs = tuple(own_file.get(path, path) for path in cudafe.outputs)
        return cudafe._replace(words=(program, *words), outputs=outputs)

    @property
    def texts(self) -> list[Preprocessed]:
        """What the preprocessors wrote, in nvcc's order. There is nothing if one of them has failed."""
        paths = [phase.outputs[0] for phase in self._dry_run.list_phases(Tool.PREPROCESSOR)]
        return [self._texts[path] for path in paths] if len(paths) == len(self._texts) else []

    def run(self) -> Finished:
        """Returns what nvcc would: the phases' messages in its order, up to the first phase that fails."""
        try:
            while True:
                try:
                    return self._attempt()
                except _ShortCutFailed:
                    self._results = {each: self._results[each] for each in self._dry_run.list_phases(Tool.PREPROCESSOR)}
        finally:
            self._costs.save()

    def _attempt(self) -> Finished:
        self._with_old_lines.clear()
        self.runner.is_stopping = False
        Path(self._module_id_file).write_bytes(self._expected_module_id)
        self._earlier = {phase: self._list_earlier(phase) for phase in self._phases}
        threads: dict[Phase, threading.Thread] = {}
        for phase in sorted(self._phases, key=self._expect_chain_seconds, reverse=True):  # the first to ask gets a CPU
            earlier = [threads[each] for each in self._earlier[phase]]
            threads[phase] = threading.Thread(target=self._work_on, args=[phase, earlier], daemon=True)
            threads[phase].start()
        try:
            return self._gather(threads)
        finally:
            self.runner.is_stopping = True
            for thread in threads.values():
                thread.join()

    def _gather(self, threads: dict[Phase, threading.Thread]) -> Finished:
        stdout, stderr = b"", self._dry_run.warnings
        for phase in self._phases:
            threads[phase].join()
            result = self._results[phase]
            if isinstance(result, Exception):
                raise result
            stdout, stderr = stdout + result.stdout, stderr + result.stderr
            if result.code:
                return Finished(result.code, stdout, stderr)
        return Finished(0, stdout, stderr)

    def _list_earlier(self, phase: Phase) -> list[Phase]:
        needed = set(phase.inputs)
        if self._module_id_file in needed and not self._expected_module_id:
            needed.add(f"{self._module_id_file}.made")
        return [other for other in self._phases if needed.intersection(other.outputs)]

    def _expect_chain_seconds(self, phase: Phase) -> float:
        later = (other for other in self._phases if phase in self._earlier[other])
        return self._costs.expect(phase.tool, phase.name)[0] + max(map(self._expect_chain_seconds, later), default=0)

    def _work_on(self, phase: Phase, earlier: list[threading.Thread]) -> None:
        try:
            for thread in earlier:
                thread.join()
            results = (self._results[each] for each in self._earlier[phase])
            if any(isinstance(result, Exception) or result.code for result in results):
                raise Abandoned
            if not isinstance(self._results.get(phase), Finished):
                self._results[phase] = self._get_result(phase)
        except Exception as error:
            self._results[phase] = error

    def _get_result(self, phase: Phase) -> Finished:
        if phase.tool is Tool.PREPROCESSOR:
            return self._preprocess(phase)
        start = time.time()
        keys = self._make_keys(phase)
        finished = self._restore(phase, keys)
        if phase.tool is Tool.HOST and (not finished or finished.messages or Scope.ANYWHERE not in keys.by_scope):
            self._insist_on_todays_lines(phase)
        if finished:
            self.runner.timings.append(Timing(phase.name, start, time.time() - start, outcome="reused"))
        else:
            finished = self._run_and_keep(phase, keys)
        if phase.tool is Tool.ASSEMBLER and finished.messages:
            self._insist_on_todays_lines(phase)
        if phase.tool is Tool.CUDAFE and not finished.code:
            self._take_module_id()
        return finished

    def _preprocess(self, phase: Phase) -> Finished:
        finished = self.runner.run(phase, self._expect_chain_seconds(phase), outcome="read")
        if not finished.code:
            self._texts[phase.outputs[0]] = Preprocessed(Path(phase.outputs[0]).read_bytes())
        return finished

    def _make_keys(self, phase: Phase) -> Keys:
        if phase.tool is Tool.HOST:
            self.host.name_stub_as_included(phase.inputs[1])
        if not self._cache:
            return Keys({})
        if phase.tool is Tool.HOST:
            finished = run_captured(self.host.make_preprocess_command(), self._dry_run.env)
            if finished.code:
                raise Unsupported("the host's code cannot be preprocessed")
            return self.keys.for_host(phase, Preprocessed(finished.stdout))
        if phase.tool not in (Tool.CUDAFE, Tool.CICC):
            return self.keys.for_back_end(phase)
        (text,) = (self._texts[path] for path in phase.inputs if path in self._texts)
        module_id = Path(self._module_id_file).read_bytes() if phase.tool is Tool.CICC else b""
        return self.keys.for_front_end(phase, text, module_id)

    def _restore(self, phase: Phase, keys: Keys) -> Finished | None:
        if not self._cache:
            return None
        passes_lines_on = self._passes_lines_on(phase)
        needs_todays_lines = passes_lines_on and self._needs_todays_lines
        reused = self._cache.restore(keys, list_results(phase), needs_todays_lines=needs_todays_lines)
        if not reused:
            return None
        if passes_lines_on and (reused.has_old_lines or self._gets_old_lines(phase)):
            self._with_old_lines.add(phase)
        return reused.finished

    def _passes_lines_on(self, phase: Phase) -> bool:
        """Whether the host compiler or the assembler reads line markers that this phase wrote."""
        host = next(each for each in self._phases if each.tool is Tool.HOST)
        return phase is host or (phase.tool in (Tool.CUDAFE, Tool.CICC) and phase in self._earlier[host])

    def _gets_old_lines(self, phase: Phase) -> bool:
        return bool(self._with_old_lines.intersection(self._earlier[phase]))

    def _insist_on_todays_lines(self, phase: Phase) -> None:
        if self._gets_old_lines(phase):
            self._needs_todays_lines = True
            raise _ShortCutFailed

    def _run_and_keep(self, phase: Phase, keys: Keys) -> Finished:
        if phase.tool is Tool.ASSEMBLER and not self.host.needs_device_code:
            join_parts(phase.inputs[1:], self._dry_run.scratch)
        finished = self.runner.run(phase, self._expect_chain_seconds(phase))
        if not finished.code:
            results = self.runner.read_results(phase)
            if self._cache:
                self._cache.keep(keys, results, finished, self._mode_of_entries)
        return finished

    def _take_module_id(self) -> None:
        expected, made = self._expected_module_id, Path(f"{self._module_id_file}.made").read_bytes()
        if made == expected:
            return
        self._notes.save(self._key_of_module_id, "" if _ID_WITH_PROCESS_ID.fullmatch(made) else os.fsdecode(made))
        if expected:
            self._expected_module_id = b""
            raise _ShortCutFailed
        Path(self._module_id_file).write_bytes(made)

    @property
    def _mode_of_entries(self) -> int:
        return choose_mode({path for text in list(self._texts.values()) for path in text.files})
