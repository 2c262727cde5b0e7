"""A project written for the release at d930a3b. It uses all that was public then; do not bring it up to date."""

from doit import get_var

import doit_cuda
from doit_cuda.dodo import *  # noqa: F403
from doit_cuda.dodo import DOIT_CONFIG, task_judge

DOIT_CONFIG["default_tasks"][:] = ["greet"]
WHO = get_var("who", "nobody")

doit_cuda.add_recipe(
    doit_cuda.Recipe("coded", path="native", defines=lambda toolkit: {"NUMBER": toolkit.major}, outputs=["hello"])
)
PROGRAM = doit_cuda.output("coded")


def task_greet():
    return {"file_dep": [PROGRAM], "actions": [[PROGRAM, WHO]], "verbosity": 2}


def task_listed():
    return {"file_dep": [".work/listed/build/hello"], "actions": [[doit_cuda.output("listed", "hello"), "you"]]}


def task_review():
    return task_judge()


def task_summary():
    def summary():
        record = doit_cuda.last_record()
        assert isinstance(record, doit_cuda.Record) and isinstance(record.measurements[0], doit_cuda.Measurement)
        assert all(isinstance(finding, doit_cuda.Finding) for finding in record.findings)
        assert isinstance(doit_cuda.toolkit(), doit_cuda.Toolkit) and issubclass(doit_cuda.Error, Exception)
        print("summary:", record.verdict, doit_cuda.judge(record.source)[0].verdict, record.settings["machine"])

    return {"task_dep": ["run_bandwidth"], "actions": [summary], "verbosity": 2}
