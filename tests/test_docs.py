import re
import runpy

import doit_cuda
from projects import REPOSITORY


def test_the_reference_and_the_rules_are_what_the_tables_give():
    for name, page in runpy.run_path(REPOSITORY / "docs/generate.py")["PAGES"].items():
        assert (REPOSITORY / "docs" / name).read_text() == page(), "run: python docs/generate.py"


def test_links_lead_somewhere():
    for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_guide_shows_the_example_and_every_public_name():
    guide = (REPOSITORY / "docs/your-project.md").read_text()
    assert (REPOSITORY / "examples/saxpy/pyproject.toml").read_text() in guide
    assert [name for name in doit_cuda.__all__ if f"`{name}" not in guide] == []
