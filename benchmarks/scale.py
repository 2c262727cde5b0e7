"""How time and memory grow: python benchmarks/scale.py [judge] [cells] [fleet] [idle] [flood]"""

import json
import os
import random
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from statistics import median

from timing import DOIT, RELEASED, REPOSITORY, bare_project, median_seconds, run

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
import doit_cuda
import machines
from projects import write

LISTS = "cmake_minimum_required(VERSION 3.24)\nproject(p CXX)\n"


def project(top, name, files=None, recipes=()):
    tables = "".join(f'[tool.doit-cuda.recipes.{each}]\npath = "src"\n' for each in recipes)
    write(top / name, {"dodo.py": "from doit_cuda.dodo import *\n", "pyproject.toml": tables, **(files or {})})
    return top / name


def timed(root, *arguments):
    results = []
    seconds = median_seconds(lambda: results.append(run([*DOIT, *arguments], root, codes=(0, 1, 2))), 1)
    return seconds, *results[0]


def nodes(root, count, faults=0):
    generator = random.Random(1)
    faulty = set(generator.sample(range(count), faults))
    for number in range(count):
        machine = machines.h100s(7 if number in faulty and number % 5 == 0 else 8, f"gpu{number:05}", number)
        if number in faulty and number % 5 == 1:
            machine.host = [value * 0.66 for value in machine.host]
        elif number in faulty and number % 5:
            machines.plant(generator, machine, generator.choice(machines.faults_for(machine)))
        write(root, {f"logs/{machine.name}.txt": machine.text()})
    return {f"gpu{number:05}" for number in faulty}


def released(top):
    """The variables with which doit takes the released commit's code."""
    subprocess.run(["git", "archive", "-o", top / "released.tar", RELEASED], cwd=REPOSITORY, check=True)
    with tarfile.open(top / "released.tar") as archive:
        archive.extractall(top / "released")
    return os.environ | {"PYTHONPATH": str(top / "released/tasks")}


def judge(top):
    before = released(top)
    for count in (1000, 10_000):
        nodes(root := project(top, f"judge{count}"), count)
        rounds = []
        for _ in range(3):
            seconds, _, memory = timed(root, "judge", "logs")
            rounds.append((seconds, median_seconds(lambda root=root: run([*DOIT, "judge", "logs"], root, before), 1)))
        ours, theirs = map(median, zip(*rounds, strict=True))
        print(f"judge {count:6} logs of 8 GPUs: {ours:5.1f} s, {memory:.0f} MB; {ours / theirs:.2f}x the release")


def cells(_):
    generator = random.Random(1)
    for count in (72, 144, 288, 576):
        machine = machines.healthy(generator, "grace", count, "NVIDIA GB200")
        for a, b in generator.sample(machine.nvlink_pairs, len(machine.nvlink_pairs) // 2):
            machine.peer[a, b] /= 2
        log = machine.text([machines.PEER]).encode()
        seconds = median_seconds(lambda log=log: doit_cuda.judge(log), 3)
        print(f"{count:3} GPUs with half the pairs slow: {seconds:.2f} s, {seconds / count**2 * 1e6:.1f} us a cell")


def fleet(top):
    planted = nodes(root := project(top, "fleet"), 10_000, 20)
    seconds, text, memory = timed(root, "report", "logs")
    print(f"judge and report 10000 nodes: {seconds:.1f} s, {memory:.0f} MB; {text.strip()}")
    lines = timed(root, "judge", "logs", "format=json")[1].splitlines()
    records = (json.loads(line) for line in lines if line.startswith("{"))
    named = {record["host"] for record in records if record["verdict"] != "pass"}
    print(f"named {len(named & planted)} of {len(planted)} planted faults, and {len(named - planted)} healthy nodes")
    page = root / "Outputs/report.html"
    print(f"the report has {page.stat().st_size / 1e6:.0f} MB", end="", flush=True)
    from shutil import which

    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=which("chromium")).new_page()
        print(f" and opens in {median_seconds(lambda: (tab.goto(page.as_uri()), tab.screenshot()), 1):.1f} s")


def idle(top):
    for recipes, headers in ((1, 1), (5, 1), (50, 1), (1, 1000), (1, 10_000)):
        files = {f"src/h/{number}.h": f"// {number}\n" for number in range(headers)}
        files["src/main.cpp"] = "".join(f'#include "h/{number}.h"\n' for number in range(headers)) + "int main() {}\n"
        files["src/CMakeLists.txt"] = f"{LISTS}add_executable(p main.cpp)\n"
        root = project(top, f"idle{recipes}-{headers}", files, [f"r{number}" for number in range(recipes)])
        run([*DOIT, "build"], root)
        alone = bare_project(top)
        rounds = [(timed(root, "build")[0], timed(alone)[0]) for _ in range(101)]
        seconds, bare = map(median, zip(*rounds, strict=True))
        print(
            f"nothing to do, {recipes:2} recipes of {headers:5} files: {seconds:.3f} s, {seconds / bare:.2f}x bare doit"
        )


def flood(top):
    step = 'add_custom_target(flood ALL sh -c "yes | head -c 3000000000" USES_TERMINAL VERBATIM)\n'
    root = project(top, "flood", {"src/CMakeLists.txt": LISTS + step}, ["p"])
    seconds, _, memory = timed(root, "build")
    print(f"a step that prints 3 GB: {seconds:.1f} s, {memory:.0f} MB in the largest process")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # A child starts with our own memory counted as its peak, so those that make us large come last.
        for benchmark in (flood, judge, idle, fleet, cells):
            if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
                benchmark(Path(scratch))
