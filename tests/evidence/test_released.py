"""What users wrote for the release at d930a3b, and what it stored, keeps working. Never edit data/released."""

import json
import shutil

import pytest

from projects import DATA

RELEASED = DATA / "released"


@pytest.fixture
def released(project):
    shutil.copytree(RELEASED / "project", project.root, dirs_exist_ok=True)
    project.write({"fake": f"#!/bin/sh\ncat {DATA}/three-tests.txt\n"})
    return project


def test_a_dodo_py_written_for_it_still_runs(released):
    assert "hello world 1" in released.doit("who=world").stdout
    assert "listed" in released.doit("listed").steps
    assert released.doit("build", "greet", "listed").steps == set()
    assert "summary: pass pass rack 1" in released.doit("summary", "binary=fake").stdout
    assert "Verdict: pass" in released.doit("review", "Outputs/runs").stdout
    released.doit("clean")
    assert not (released.root / ".work/coded").exists()


@pytest.mark.parametrize("path", [RELEASED / "h100.json", *sorted(RELEASED.glob("runs/*.json"))], ids=lambda p: p.name)
def test_each_of_its_records_opens_whole(project, path):
    stored = json.loads(path.read_text())
    code = {"pass": 0, "fail": 1, "unknown": 2}[stored["verdict"]]
    assert project.doit("judge", path, "format=json", code=code).records == [stored | {"checks": []}]


def test_its_evidence_is_still_judged_compared_and_reported(project):
    shutil.copytree(RELEASED / "runs", project.root / "Outputs/runs")
    verdicts = [each["verdict"] for each in project.doit("judge", "Outputs/runs", "format=json", code=1).records]
    assert verdicts == ["pass", "unknown", "fail"]
    assert "No change; 3 within noise" in project.doit("compare", "Outputs/runs", "Outputs/runs").stdout
    assert "(1 fail, 1 pass)" in project.doit("report", code=1).stdout
