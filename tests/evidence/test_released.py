"""What users wrote for a release, and what it stored, keeps working. Never edit data/released.

The top of that folder is from d930a3b. In 471e2a1/, runs/ is what that release stored in `troubled_site.measure`, and
verdicts.json is what it made of those records under each of `troubled_site.POLICIES`.
"""

import json
import os
import shutil

import pytest

import doit_cuda
import troubled_site
from projects import DATA, commit

RELEASED = DATA / "released"
SECOND = RELEASED / "471e2a1"


@pytest.fixture
def released(project):
    shutil.copytree(RELEASED / "project", project.root, dirs_exist_ok=True)
    project.write({"fake": f"#!/bin/sh\ncat {DATA}/three-tests.txt\n"})
    return project


@pytest.mark.slow
def test_a_dodo_py_written_for_it_still_runs(released):
    assert "hello world 1" in released.doit("who=world").stdout
    assert "listed" in released.doit("listed").steps
    assert released.doit("build", "greet", "listed").steps == set()
    assert "summary: pass pass rack 1" in released.doit("summary", "binary=fake").stdout
    assert "Verdict: pass" in released.doit("review", "Outputs/runs").stdout
    released.doit("clean")
    assert not (released.root / ".work/coded").exists()


def with_the_keys_of(stored, opened):
    """`opened` without the keys that it has gained."""
    if isinstance(stored, dict):
        return {key: with_the_keys_of(value, opened[key]) for key, value in stored.items()}
    if isinstance(stored, list):
        return [with_the_keys_of(*pair) for pair in zip(stored, opened, strict=True)]
    return opened


@pytest.mark.parametrize("path", [RELEASED / "h100.json", *sorted(RELEASED.glob("runs/*.json"))], ids=lambda p: p.name)
def test_each_of_its_records_opens_whole(project, path):
    stored = json.loads(path.read_text())
    code = {"pass": 0, "fail": 1, "unknown": 2}[stored["verdict"]]
    (opened,) = project.doit("judge", path, "format=json", code=code).records
    assert with_the_keys_of(stored, opened) == stored
    assert opened["checks"] == []


def test_its_evidence_is_still_judged_compared_and_reported(project):
    shutil.copytree(RELEASED / "runs", project.root / "Outputs/runs")
    verdicts = [each["verdict"] for each in project.doit("judge", "Outputs/runs", "format=json", code=1).records]
    assert verdicts == ["pass", "unknown", "fail"]
    assert (
        "No change among 3 figure(s); 3 within noise" in project.doit("compare", "Outputs/runs", "Outputs/runs").stdout
    )
    assert "Verdict: fail (1 fail)" in project.doit("report", code=1).stdout


@pytest.mark.parametrize("path", sorted(SECOND.glob("runs/*.json")), ids=lambda path: path.name.partition("-")[2])
def test_each_record_of_the_second_release_opens_whole_and_is_translated_once(path):
    stored = json.loads(path.read_text())
    (record,) = doit_cuda.judge(path)
    assert with_the_keys_of(stored, json.loads(record.to_json())) == stored
    assert doit_cuda.judge(record.to_json().encode()) == [record]


@pytest.mark.slow
@pytest.mark.parametrize("policy", troubled_site.POLICIES)
def test_the_second_releases_records_get_the_verdicts_and_findings_that_it_gave(project, policy):
    shutil.copytree(SECOND / "runs", project.root / "Outputs/runs")
    expected = json.loads((SECOND / "verdicts.json").read_text())[policy]
    # That release also noted an unused floor in a stored record of `doit health`, which measures nothing.
    judged = [line.replace("note unused floor []; ", "") for line in expected["judge"]]
    assert troubled_site.outcome(troubled_site.judge(project, policy, "Outputs/runs")) == judged
    assert troubled_site.report(project, policy) == expected["report"]


def test_a_waiver_of_the_second_release_leaves_no_words_behind_and_none_twice(project):
    (path,) = SECOND.glob("runs/*-g03-*.json")
    (stored,) = json.loads(path.read_text())["findings"]
    (renewed,) = troubled_site.judge(project, "the same waivers", path).records[0]["findings"]
    (undone,) = troubled_site.judge(project, "none", path).records[0]["findings"]
    assert renewed["message"] == stored["message"] == f"{undone['message']} Waived until 2999-01-01: ticket 7"


@pytest.fixture
def with_released_lock(project, tmp_path, monkeypatch):
    """The project that the lock was made for. Its branch has moved on since."""
    for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(name, "2026-01-01T00:00:00Z")
    for word in ("old", "new"):
        commit(tmp_path, {"Makefile": "all:\n", "word": word})
    project.recipe("hello", git=tmp_path, system="make", packages=["conda:zlib"])
    project.env["DOIT_CUDA_COMPILER"] = None
    shutil.copy(SECOND / "doit-cuda.lock", project.root)
    return project


on_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the lock names archives for x86_64")


@on_x86
def test_a_lock_of_the_second_release_still_fixes_the_commit_and_the_archives(with_released_lock):
    project = with_released_lock
    project.doit("clone:hello")
    assert (project.root / ".work/hello/src/word").read_text() == "old"
    assert "_openmp_mutex-4.5-20_gnu.conda is needed" in project.doit("deps:hello", "offline=true", code=2).stderr


@on_x86
@pytest.mark.downloads
def test_a_lock_of_the_second_release_lacks_nothing(with_released_lock):
    with_released_lock.doit("lock")
    assert (with_released_lock.root / "doit-cuda.lock").read_text() == (SECOND / "doit-cuda.lock").read_text()
