import json
import sys

import pytest


def setting(project, name, *arguments, **options):
    found = project.doit("doctor", "format=json", *arguments, **options).records[0]["settings"][name]
    return found["value"], found["source"]


def test_each_layer_overrides_the_one_below(project):
    assert setting(project, "num_runs") == (1, "default")
    azure = {"GEMM": {"inputs": {"m": 1}}, "NVBandwidth": {"type": "x", "inputs": {"num_runs": 2, "other": 0}}}
    project.write({"config.json": json.dumps(azure).encode("utf-16")})
    assert setting(project, "num_runs") == (2, "config.json")
    project.write({"pyproject.toml": "[tool.doit-cuda]\njobs = 1\nnum_runs = 3\n"})
    assert setting(project, "num_runs") == (3, "pyproject.toml:3")
    env = {"DOIT_CUDA_NUM_RUNS": "4"}
    assert setting(project, "num_runs", env=env) == (4, "DOIT_CUDA_NUM_RUNS")
    assert setting(project, "num_runs", "num_runs=5", env=env) == (5, "the command line")


@pytest.mark.parametrize(
    ("arguments", "env", "files", "message"),
    [
        (["num_run=2"], {}, {}, "Did you mean num_runs?"),
        ([], {"DOIT_CUDA_OFLINE": "1"}, {}, "Did you mean offline?"),
        ([], {}, {"pyproject.toml": "[tool.doit-cuda]\n\narc = 90\n"}, "pyproject.toml:3"),
        ([], {}, {"pyproject.toml": "[tool.doit_cuda]\n"}, "Did you mean [tool.doit-cuda]?"),
        ([], {}, {"pyproject.toml": "[tool.doit-cuda]\njobs = true\n"}, "a whole number"),
        ([], {}, {"config.json": '{"NVBandwidth": \n{,}'}, "line 2"),
        ([], {}, {"config.json": '{"NVBandwidth": {"inputs": {"interval": -1}}}'}, "config.json"),
        (["jobs=0"], {}, {}, "1 or more"),
        (["timeout=nan"], {}, {}, "above 0"),
        (["device=gpu"], {}, {}, "cuda or cpu"),
        (["tests=--help"], {}, {}, "test names"),
        (["source=--upload-pack=x"], {}, {}, "does not start with '-'"),
        (["rev=-x"], {}, {}, "does not start with '-'"),
    ],
)
def test_a_wrong_setting_is_refused_before_anything_runs(project, arguments, env, files, message):
    project.write(files)
    assert message in project.doit("build", *arguments, env=env, code=3).stderr
    assert not (project.root / ".work").exists()


def test_an_unknown_task_gets_the_nearest_one(project):
    assert "Did you mean build?" in project.doit("biuld", code=3).stderr


def test_the_users_own_variables_and_config_are_left_to_them(project):
    own = (
        "from doit import get_var\nDOIT_CONFIG = {'verbosity': 2}\n"
        "def task_hi():\n    return {'actions': [['echo', get_var('who', '')]]}\n"
    )
    project.write(
        {"dodo.py": f"from doit_cuda.dodo import *\n{own}def task_bad():\n    return {{'actions': ['false']}}\n"}
    )
    assert "world" in project.doit("hi", "who=world").stdout
    project.write(
        {
            "dodo.py": (project.root / "dodo.py").read_text()
            + "def task_quit():\n    return {'actions': [lambda: exit(1)]}\n"
        }
    )
    project.doit("quit", code=2)
    project.doit("bad", code=2)  # 1 is kept for unhealthy hardware


def test_our_launcher_survives_what_crashes_doit(project):
    project.command = [sys.executable, "-m", "doit_cuda"]
    assert "empty" in project.doit("judge", "", code=3).stderr
    project.write({"pyproject.toml": "[tool.doit-cuda]\njobs = 7\n".encode("utf-8-sig")})
    assert setting(project, "jobs")[0] == 7
    project.write({"pyproject.toml": "[tool\n"})
    assert "line 1" in project.doit("list", code=3).stderr


def test_doits_own_commands_work_with_nothing_on_the_machine(project):
    bare = {"PATH": "/nonexistent"}
    lines = project.doit("list", "--all", env=bare).stdout.splitlines()
    assert all(len(line.split()) > 2 for line in lines)
    assert any(line.startswith("configure:nvbandwidth") for line in lines)
    assert "Judge saved" in project.doit("help", "judge", env=bare).stdout
    assert "configure.stamp" in project.doit("info", "build:extension", env=bare).stdout
    assert not (project.root / ".work").exists()


@pytest.mark.parametrize(
    ("recipes", "place", "message"),
    [
        ('a]\npath = "x"\npatchs = []', 3, "Did you mean patches?"),
        ('"../a"]\npath = "x"', 1, "a folder in .work/"),
        ('a]\npath = "x"\ngit = "y"', 1, "exactly one of git, path and url"),
        ('a]\npath = "x"\noutputs = ["../../b"]', 3, "inside the build folder"),
        ('a]\npath = "x"\npatches = "p"', 3, "must be a list"),
        ('a]\npath = "x"\nneeds = ["b"]', 3, "not a recipe"),
        ('a]\npath = "x"\nneeds = ["b"]\n[tool.doit-cuda.recipes.b]\npath = "x"\nneeds = ["a"]', 6, "a -> b -> a"),
    ],
)
def test_a_wrong_recipe_is_refused_with_its_place(project, recipes, place, message):
    project.write({"pyproject.toml": f"[tool.doit-cuda.recipes.{recipes}\n"})
    error = project.doit("build", code=3).stderr
    assert f"pyproject.toml:{place}:" in error
    assert message in error


def test_a_recipe_from_dodo_py_is_checked_like_one_from_toml(project):
    imports = "from doit_cuda.dodo import *\nfrom doit_cuda import Recipe, add_recipe\n"
    project.write({"dodo.py": imports + "add_recipe(Recipe('a', path='x', needs='b'))\n"})
    assert "dodo.py: recipe 'a': needs must be a list" in project.doit("build", code=3).stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('nodes = "n1"\nkind = "Xid"', "waiver 1: reason must be some text"),
        ('nodes = "n1"\nkind = "Xid"\nreason = "r"\nuntill = 2027-01-31', "Did you mean until?"),
        ('nodes = "n1"\nkind = "Xid"\nreason = "r"\nuntil = "soon"', "until must be a date"),
    ],
)
def test_a_wrong_waiver_is_refused_with_an_example(project, keys, message):
    project.write({"pyproject.toml": f"[[tool.doit-cuda.waivers]]\n{keys}\n"})
    error = project.doit("doctor", code=3).stderr
    assert message in error
    assert 'kind = "slow host link"' in error


def test_doctor_shows_the_waivers(project):
    waiver = '[[tool.doit-cuda.waivers]]\nnodes = ["n1", "n2"]\nkind = "Xid"\nreason = "r"\nuntil = 2027-01-31\n'
    project.write({"pyproject.toml": waiver})
    assert setting(project, "waivers")[0] == [["n1,n2", "Xid", "r", "2027-01-31", ""]]
