"""A large file that git does not track is copied only for a build that needs it."""

import pytest

from projects import commit

SIZE = 9 << 20


@pytest.fixture
def weights(project):
    commit(project.root / "src", {".gitignore": "*.bin\n"})
    project.write({"src/data/model.bin": bytes(SIZE), "src/top.bin": bytes(SIZE)})
    project.recipe("hello", path="src")
    return project


def list_copies(project):
    return [path.name for path in (project.root / ".work").rglob("*.bin") if not path.is_symlink()]


def test_a_file_that_no_build_reads_is_not_copied_and_is_no_input(weights):
    weights.write({"src/Makefile": "all:\n\techo made > out\n"})
    weights.doit("build")
    assert not list_copies(weights)
    weights.write({"src/data/model.bin": bytes(SIZE + 1)})
    assert not weights.doit("build").steps
    assert len(weights.made("data/model.bin")) == SIZE + 1  # for a program that is run in the build folder
    weights.write({"src/Makefile": "all:\n\techo again > out\n"})
    assert "warning" not in weights.doit("build").text
    assert "your" not in weights.doit("clean").text
    assert (weights.root / "src/data/model.bin").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "rule",
    [
        "out:\n\twc -c < data/model.bin > out",
        "out:\n\twc -c < data/model.bin > out || echo 0 > out",
        "out: data/model.size\n\tcp $< out\n%.size: %.bin\n\twc -c < $< > $@",
        "out: $(wildcard data/*.bin)\n\tcat /dev/null $^ | wc -c > out",
        "out:\n\tfind data -type f | xargs cat /dev/null | wc -c > out",
        "out:\n\tmv data moved; cat moved/model.bin | wc -c > out",
        "out:\n\tln -s data link; cat link/model.bin | wc -c > out",
    ],
)
def test_a_build_that_reads_such_a_file_gets_it(weights, rule):
    weights.write({"src/Makefile": f"{rule}\n"})
    weights.doit("build")
    assert weights.made("out") == str(SIZE)
    weights.write({"src/data/model.bin": bytes(SIZE + 1)})
    weights.doit("build")
    assert weights.made("out") == str(SIZE + 1)


def test_a_build_that_writes_such_a_file_changes_only_its_copy(weights):
    weights.write({"src/Makefile": "all:\n\techo >> top.bin; wc -c < top.bin > out\n"})
    weights.doit("build")
    assert weights.made("out") == str(SIZE + 1)
    assert (weights.root / "src/top.bin").stat().st_size == SIZE
