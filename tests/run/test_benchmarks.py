"""Benchmarks of the user's own."""

import re
import shutil
import subprocess

import pytest

import gpus
from projects import CMAKE, DATA, HELLO, REPOSITORY, toml

SPEED = {"pattern": r"speed (\S+)", "unit": "GB/s", "least": 10}
ERRORS = {"pattern": r"errors: (\d+)", "most": 0}
SAVED = '[tool.doit-cuda.benchmarks.mine]\ncommand = ["true"]\n'


def declare(project, script, name="mine", **keys):
    """A script that counts its calls in NAME.calls."""
    keys = {"command": [f"./{name}"], "metrics": {"speed": SPEED, "errors": ERRORS}, **keys}
    project.benchmarks = {**getattr(project, "benchmarks", {}), name: keys}
    tables = (
        f"[tool.doit-cuda.benchmarks.{each}]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in table.items())
        for each, table in project.benchmarks.items()
    )
    project.write({"pyproject.toml": "".join(tables), name: f"#!/bin/sh\necho >> {name}.calls\n{script}\n"})
    return project


def calls(project, name="mine"):
    return len((project.root / f"{name}.calls").read_text())


def figures(record):
    return [(each["test"], each["row"], each["column"], each["value"]) for each in record["measurements"]]


@pytest.mark.slow
def test_the_example_is_built_measured_skipped_while_fresh_and_judged_again_after_an_edit(project):
    shutil.copytree(REPOSITORY / "examples/stream", project.root, dirs_exist_ok=True, ignore=lambda *_: [".work"])
    first = project.doit("bench", "format=json")
    (record,) = first.records
    assert "build:stream" in first.steps
    assert (record["verdict"], record["benchmark"]) == ("pass", "stream")
    assert {each["test"] for each in record["measurements"]} == {"triad", "errors"}
    assert "Triad" in (project.root / record["source"]).read_text()
    assert "Triad" in next((project.root / "Outputs").glob("stream_*.txt")).read_text()
    again = project.doit("bench:stream", "format=json")
    assert (again.records, again.steps, len(project.runs())) == ([record], set(), 1)

    source = project.root / "native/stream.cu"
    source.write_text(source.read_text().replace("b[index] + kScale", "b[index] - kScale"))
    run = project.doit("bench", code=1)
    assert run.steps == {"build:stream"}
    assert re.search(r"fail: errors is \d+, and must be at most 0", run.stdout)
    assert len(project.runs()) == 2  # counted errors are not measured again


def test_each_match_is_a_measurement_on_either_stream_and_without_colours(project):
    declare(project, r"printf 'speed 11\rspeed \033[1m1.5e1\033[0m\n'; echo errors: 0 >&2")
    (record,) = project.doit("bench", "format=json").records
    assert figures(record) == [("speed", 0, 0, 11), ("speed", 0, 1, 15), ("errors", 0, 0, 0)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "code", "message", "runs"),
    [
        ("echo speed 10 errors: 0", 0, "Verdict: pass", 1),
        ("echo speed 20 speed 9.9 errors: 0", 1, "speed is 9.9 GB/s, and must be at least 10 (match 1", 2),
        ("echo speed $(($(wc -l < mine.calls) * 9)) errors: 0", 0, "did not confirm", 2),
        ("echo speed 9", 1, "errors was not measured", 2),
        ("echo speed 20 errors: 3; exit 1", 1, "errors is 3", 1),
        ("echo speed 20", 2, r"nothing in the output matches 'errors: (\d+)'", 1),
        ("echo speed 1,500 errors: 0", 2, "gave '1,500', which is not a plain number", 1),
        ("echo speed nan errors: 0", 2, "not a plain number", 1),
        ("echo speed 0 errors: 0; echo no device >&2; exit 3", 2, "not be judged: it exited with code 3: no device", 1),
        ("printf 'errors: 0\\nspeed 1'; exec sleep 30", 2, "timeout of 1 s", 1),
        ("yes speed 20 | head -10001; echo errors: 0", 2, "more than 10000 times", 1),
    ],
)
def test_the_verdict_follows_the_limits_and_how_the_program_ended(project, script, code, message, runs):
    assert message in declare(project, script, timeout=1).doit("bench", code=code).stdout
    assert calls(project) == len(project.runs()) == runs
    project.doit("judge", "Outputs/runs", code=code)


@pytest.mark.slow
def test_a_pass_is_fresh_until_the_declaration_or_a_file_that_it_names_changes(project):
    keys = {"command": ["sh", "mine", "--data=input", "$HOME; x", "data"], "env": {"SPEED": 20}}
    script = 'echo "$2" > seen; echo speed $SPEED errors: 0'
    declare(project, script, **keys).write({"input": "1", "data/deep/table": "1"})
    changes = [
        lambda: None,
        lambda: project.write({"input": "2"}),
        lambda: declare(project, f"{script} # edited", **keys),
        lambda: declare(project, f"{script} # edited", **keys, metrics={"speed": SPEED | {"least": 11}}),
        lambda: project.write({"data/deep/table": "2"}),
        lambda: project.doit("forget", "bench"),
    ]
    for count, change in enumerate(changes, 1):
        change()
        project.doit("bench")
        assert "fresh" in project.doit("bench").stdout
        assert calls(project) == count
    project.doit("--always-execute", "bench")
    assert calls(project) == len(changes) + 1
    assert (project.root / "seen").read_text() == "$HOME; x\n"
    assert "must be at least 30" in project.doit("bench", "floors=speed:30", code=1).stdout
    assert "Did you mean speed?" in project.doit("bench", "floors=sped:30", code=3).stderr


@pytest.mark.parametrize("options", [[], ["-n", "2", "-P", "process"]])
def test_a_benchmark_that_fails_stops_no_other_benchmark(project, options):
    declare(project, "exit 1", "a")
    declare(project, "echo speed 1 errors: 0", "b")
    declare(project, "", "c", command=["absent"])
    declare(project, "echo speed 20 errors: 0", "d")
    run = project.doit(*options, "bench", "format=json", "prometheus=gpu.prom", code=1)
    verdicts = {"a": "unknown", "b": "fail", "c": "unknown", "d": "pass"}
    assert {each["benchmark"]: each["verdict"] for each in run.records} == verdicts
    assert "absent was not found on PATH" in run.stderr
    shown = re.findall(r'verdict\{benchmark="(\w)".*verdict="(\w+)"\} 1', (project.root / "gpu.prom").read_text())
    assert dict(shown) == verdicts


def test_a_task_after_a_failed_benchmark_does_not_run(project):
    declare(project, "echo speed 1 errors: 0")
    project.write({"dodo.py": "from doit_cuda.dodo import *\ndef task_ship(): return {'actions': ['touch shipped']}\n"})
    project.doit("bench", "ship", code=1)
    assert not (project.root / "shipped").exists()


def test_compare_report_and_prometheus_take_a_metric_for_what_it_was_declared_as(project):
    metrics = {
        "host_to_device_memcpy_ce": {"pattern": r"a (\d+)", "unit": "ms"},
        "latency": {"pattern": r"b (\d+)", "unit": "GB/s"},
        "size": {"pattern": r"c (\d+)", "unit": "<b>"},
    }
    for figure in (10, 20):
        declare(project, f"echo a {figure} b {figure} c {figure}", metrics=metrics).doit("bench", "prometheus=m.prom")
    old, new = sorted((project.root / "Outputs/runs").glob("*.json"))
    changes = project.doit("compare", old, new, "format=json").records
    assert [each["outcome"] for each in changes] == ["worse", "better", "changed"]
    project.doit("report")
    page = (project.root / "Outputs/report.html").read_text()
    assert "Trend of latency" in page
    assert "&lt;b&gt;" in page
    exported = (project.root / "m.prom").read_text()
    assert re.search(r'doit_cuda_metric\{benchmark="mine",.*test="latency",.*unit="GB/s"\} 20\n', exported)
    assert "bytes_per_second" not in exported


def test_it_runs_beside_another_process_and_says_so(project):
    gpus.pretend(declare(project, "echo speed 20 errors: 0"), {"compute": {9_000_001: "python"}})
    assert "also in use by python (pid 9000001)" in project.doit("bench").stdout


@pytest.mark.slow
def test_a_library_that_its_recipe_needs_ends_a_fresh_pass_and_travels_in_the_bundle(project, tmp_path):
    library = "cmake_minimum_required(VERSION 3.24)\nproject(w CXX)\nadd_library(words SHARED other.cpp)\n"
    user = CMAKE.replace(" other.cpp", "") + "find_library(W words)\ntarget_link_libraries(hello ${W})\n"
    project.with_path(**{"CMakeLists.txt": user}).recipe("hello", needs=["words"])
    project.recipe("words", path="words")
    project.write({"words/CMakeLists.txt": library + "install(TARGETS words)\n", "start": '#!/bin/sh\nexec "$1"\n'})
    with open(project.root / "pyproject.toml", "a") as file:
        file.write(f"""[tool.doit-cuda.benchmarks.hi]
recipe = "hello"
command = ["{project.root}/start", "{{build}}/hello"]
env.LD_LIBRARY_PATH = "/opt/nccl/lib"
metrics.n = {{ pattern = 'one (\\d+)', least = 50 }}
""")
    for speed, code in ((100, 0), (1, 1)):
        project.write({"words/other.cpp": HELLO["other.cpp"].replace("plain", str(speed))})
        project.doit("bench", code=code)
    bundle = project.root / project.doit("bundle").stdout.splitlines()[-1]
    subprocess.run(["tar", "-xzf", bundle, "--strip-components=1"], cwd=tmp_path, check=True)
    project.root.rename(project.root.with_name("gone"))
    assert subprocess.run([tmp_path / "run"], cwd="/", capture_output=True, text=True).stdout == "one 1 0"


def test_one_declared_in_code_can_name_its_build_folder_and_runs_from_the_bundle(project, tmp_path):
    project.with_path().write({"wrap it": 'echo "$GREETING $("$1") $2"\n'})
    project.write(
        {
            "dodo.py": """\
from doit_cuda import Benchmark, Metric, add_benchmark
from doit_cuda.dodo import *
command = ["sh", "wrap it", "{build}/hello", "'$x'"]
add_benchmark(Benchmark("hi", command, "hello", {"n": Metric(r"plain (\\d)")}, env={"GREETING": "a 'b'"}))
"""
        }
    )
    (record,) = project.doit("bench", "format=json").records
    assert (project.root / record["source"]).read_text() == "a 'b' one plain 0 '$x'\n"
    bundle = project.root / project.doit("bundle").stdout.splitlines()[-1]
    subprocess.run(["tar", "-xzf", bundle, "--strip-components=1"], cwd=tmp_path, check=True)
    project.doit("clean")
    assert subprocess.run([tmp_path / "run"], capture_output=True, text=True).stdout == "a 'b' one plain 0 '$x'\n"


@pytest.mark.parametrize(
    ("keys", "line", "message"),
    [
        ({"command": "mine -n 2"}, 2, "must be a list of words"),
        ({"comand": ["x"]}, 4, "Did you mean command?"),
        ({"recipe": "extention"}, 4, "Did you mean extension?"),
        ({"recipe": "extension"}, 2, "is not an output of recipe extension"),
        ({"command": ["{build}/x"]}, 2, "needs a recipe"),
        ({"metrics": {}}, 3, "at least one metric"),
        ({"metrics": {"a": {"pattern": "("}}}, 3, "must be a regular expression: missing )"),
        ({"metrics": {"a": {"pattern": "(a)(b)"}}}, 3, "has 2 groups"),
        ({"metrics": {"a": {"pattern": "(a)", "lest": 1}}}, 3, "Did you mean least?"),
        ({"metrics": {"a": {"pattern": "(a)", "least": "1"}}}, 3, "must be a number"),
        ({"metrics": {"a": {"pattern": "(a)", "least": 2, "most": 1}}}, 3, "no value could pass"),
        ({"timeout": 0}, 4, "above 0"),
        ({"name": "probe"}, 1, "name of a built-in"),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_place(project, keys, line, message):
    error = declare(project, "", **keys).doit("bench", code=3).stderr
    assert f"pyproject.toml:{line}:" in error
    assert message in error


def test_a_floor_that_no_value_could_meet_is_refused(project):
    declare(project, "echo speed 15", metrics={"speed": SPEED | {"most": 20}})
    assert "no value could pass" in project.doit("bench", "floors=speed:21", code=3).stderr
    project.doit("bench", "floors=speed:16", code=1)


def test_a_debug_builds_run_says_so(project):
    table = """
[tool.doit-cuda.recipes.word]
path = "src"
commands = [["sh", "-c", "echo {build_type} | sed 's/Release/speed 20/; s/Debug/speed 1/' > word"]]
[tool.doit-cuda.benchmarks.word]
recipe = "word"
command = ["cat", "{build}/word"]
metrics.speed = { pattern = 'speed (.+)', least = 10 }
"""
    project.write({"src/empty": "", "pyproject.toml": table})
    assert "built as Debug" in project.doit("bench", "build_type=Debug", code=1).stdout
    project.doit("bench")
    assert [each["settings"].get("build_type") for each in project.runs()] == ["Debug", "Debug", None]


def test_a_whole_output_folder_is_judged_by_its_runs_and_by_the_logs_that_a_user_put_there(project):
    declare(project, "echo speed 15; echo errors: 0").doit("bench")
    project.doit("report")
    run = project.doit("judge", "Outputs", "format=json")
    assert ([each["benchmark"] for each in run.records], "hidden" in run.stderr) == (["mine"], False)
    project.write({"Outputs/NVBandwidth_other.txt": (DATA / "three-tests.txt").read_text()})
    assert len(project.doit("judge", "Outputs", "format=json").records) == 2


def test_with_no_benchmark_or_a_misspelt_one_it_says_what_to_do(project):
    assert "[tool.doit-cuda.benchmarks.NAME]" in project.doit("bench", code=3).stderr
    declare(project, "")
    assert "Did you mean bench:mine?" in project.doit("bench:mien", code=3).stderr
    assert "Did you mean mine?" in project.doit("fleet", "benchmark=mien", code=3).stderr


@pytest.fixture
def documented(project):
    guide = (REPOSITORY / "docs/benchmarks.md").read_text()
    example, others = re.findall(r"```toml\n(.*?)```", guide, re.S)
    assert example == (REPOSITORY / "examples/stream/pyproject.toml").read_text()
    project.write({"pyproject.toml": others})

    def values(log, benchmark, code):
        (record,) = project.doit("judge", log, f"benchmark={benchmark}", "format=json", code=code).records
        found = {}
        for each in record["measurements"]:
            found.setdefault(each["test"], []).append(each["value"])
        return found

    return values


def test_the_documented_patterns_read_public_logs_of_nccl_tests_and_gpu_burn(documented, shared):
    logs = shared / "public/other"
    old = documented(logs / "nccl-old-1node-8x-a100.log", "nccl", 0)
    assert old == {"average": [68.4048], "busbw_1g": [229.81], "wrong": [0]}
    new = documented(logs / "nccl-new-2nodes-k80.txt", "nccl", 1)
    assert new == {"average": [0.565546], "busbw_1g": [0.61], "wrong": [0]}
    assert documented(logs / "gpuburn-8x-a100.log", "burn", 0) == {
        "speed": [16942, 17093, 16957, 16926, 16890, 16950, 17010, 16926],
        "errors": [0] * 8,
        "marked_errors": [0],
    }


def test_the_documented_patterns_find_the_errors_of_a_faulty_burn(documented, project):
    line = "\r{}%  proc'd: 9 (16000 Gflop/s) - 9 (16100 Gflop/s)   errors: 0 - {}   temps: 60 C - 61 C ".format
    project.write({"log": line(50, 0) + line(100, "17  (WARNING!)") + "\ndone\n"})
    assert documented("log", "burn", 1)["errors"] == [0, 17]
    project.write({"log": line(50, "17  (WARNING!)") + line(100, 0) + "\nGPU 0: OK\nGPU 1: FAULTY\n"})
    assert documented("log", "burn", 1)["marked_errors"] == [17, 0]


def test_compare_names_the_node_of_a_fleet_whose_errors_rose_from_none(project):
    metric = "metrics.errors = { pattern = 'errors (\\d+)', most = 0 }"
    project.write({"pyproject.toml": f'[tool.doit-cuda.benchmarks.mine]\ncommand = ["true"]\n{metric}\n'})
    project.write({f"{side}/n{number}.txt": "errors 0\n" for side in ("old", "new") for number in range(3)})
    project.write({"new/n2.txt": "errors 900\n"})
    assert "worse: n2 errors" in project.doit("compare", "old", "new", "benchmark=mine", code=None).stdout


def test_compare_gives_no_percentage_for_a_whole_fleets_rise_from_none(project):
    project.write({"pyproject.toml": SAVED + "metrics.errors = { pattern = 'errors (\\d+)', most = 0 }"})
    project.write(
        {f"{side}/n{node}.txt": f"errors {count}\n" for side, count in [("old", 0), ("new", 2)] for node in range(3)}
    )
    project.write({"new/n2.txt": "errors 900\n"})
    said = project.doit("compare", "old", "new", "benchmark=mine").stdout
    assert "Differ from the rest (1): n2" in said and "the rest moved from 0" in said and "100" not in said


@pytest.mark.parametrize(
    "log",
    [
        "n1: run\nn2: run\nn1: speed 3\nn2: speed 30\npdsh@head: n3: ssh exited with exit code 255\n",
        "".join(
            f"{'-' * 15}\n{node}\n{'-' * 15}\nrun\nspeed {speed}\n"
            for node, speed in [("n1", 3), ("n2", 30), ("n3", "")]
        ),
    ],
)
def test_each_host_in_a_saved_log_of_a_benchmark_gets_its_verdict(project, log):
    metric = "metrics.speed = { after = 'run', pattern = 'speed (\\d+)', least = 10 }"
    project.write({"pyproject.toml": SAVED + metric, "log": log})
    records = project.doit("judge", "log", "benchmark=mine", "format=json", code=1).records
    assert [(each["host"], each["verdict"]) for each in records] == [("n1", "fail"), ("n2", "pass"), ("n3", "unknown")]


@pytest.mark.parametrize(
    ("pattern", "log"),
    [
        ("(\\d+) GB", "Device: a\nRate: 30 GB\n"),
        ("(\\d+) GB", "GPU0: 30 GB\nGPU1: 30 GB\n"),
        ("b2: (\\d+)", "b1: 3\nb2: 30\n"),
    ],
)
def test_a_programs_own_labels_are_no_hosts(project, pattern, log):
    project.write({"pyproject.toml": SAVED + f"metrics.speed = {{ pattern = '{pattern}', least = 10 }}", "log": log})
    (record,) = project.doit("judge", "log", "benchmark=mine", "format=json").records
    assert record["host"] == ""
