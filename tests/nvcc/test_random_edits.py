"""After any edit under any options, the launcher gives the object, dependency file and messages of `nvcc --keep`.

TEST_PROGRAMS=50 makes a long run, and TEST_SEED another one. Each program is compared 10 times.
"""

import os
import shutil
from random import Random

import pytest

from cuda_programs import CudaProgram

FIRST_SEED = int(os.environ.get("TEST_SEED", "0")) * 10_000
PROGRAMS = int(os.environ.get("TEST_PROGRAMS", "3"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
@pytest.mark.parametrize("cuda", ["13", pytest.param("12", marks=pytest.mark.downloads)])
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + PROGRAMS))
def test_the_launcher_gives_what_nvcc_gives(open_shell, tmp_path, cuda, seed):
    shell = open_shell(f"cuda={cuda}")
    program = CudaProgram(Random(f"{seed} {cuda}"), tmp_path / "here")
    story = []
    for _ in range(10):
        arguments = program.save()
        story.append((program.folder / "rsp").read_text().replace("\n", " "))
        expected = shell.compile_with_nvcc(program.folder, arguments)
        outcome = shell.compile(program.folder, arguments)
        story.append(f"exit {outcome.code}; ran {shell.ran}; reused {len(shell.reused)}")
        assert outcome[:3] == expected[:3], "\n".join(story)
        different = {name for name, _ in outcome.files.items() ^ expected.files.items()}
        assert not different, "\n".join(story)
        assert not shell.reason or expected.code, "\n".join(story)
        story.append(program.edit())
    print("\n".join(story))
