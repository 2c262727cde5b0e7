"""A waiver whose kind is misspelt covers nothing, and says so."""

import pytest

from machines import h100s


def waive_everywhere(project, kind):
    machine = h100s()
    machine.scale_host(0, 0.5)
    waiver = f'[[tool.doit-cuda.waivers]]\nnodes = "*"\nkind = "{kind}"\nreason = "riser on order"\n'
    project.write({"pyproject.toml": waiver, "slow.txt": machine.text()})


def test_a_misspelt_kind_gets_one_warning_that_names_the_nearest_kind(project):
    waive_everywhere(project, "slow hots link")
    (warning,) = project.doit("judge", "slow.txt", code=1).stderr.splitlines()
    assert warning.startswith("warning: waiver 1 names kind = 'slow hots link'")
    assert warning.endswith("Did you mean slow host link?")
    assert "waiver" not in project.doit("list").stderr


@pytest.mark.parametrize(("kind", "code"), [("Slow Host Link", 0), ("xid", 1), ("gflops beyond its limit", 1)])
def test_a_known_kind_gets_no_warning(project, kind, code):
    waive_everywhere(project, kind)
    assert project.doit("judge", "slow.txt", code=code).stderr == ""
