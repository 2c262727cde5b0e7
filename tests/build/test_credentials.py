"""A password or a token in a URL reaches the server, and nothing else."""

import base64
import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from doit_cuda._core.credentials import redact
from projects import commit, git, write


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:SECRET@example.org/a.git", "https://***@example.org/a.git"),
        ("https://me:SE@CR?ET@example.org/a", "https://***@example.org/a"),
        ("https://me:SEC/RET@example.org/a", "https://***@example.org/a"),
        ("https://example.org:8080/a@v1", "https://example.org:8080/a@v1"),
        ("cannot get https://example.org/a?token=SECRET&b=1: 404.", "cannot get https://example.org/a?***: 404."),
        ('{"url": "https://example.org?SECRET", "n": 1}', '{"url": "https://example.org?***", "n": 1}'),
        ("Did you mean https://example.org/a@v1?", "Did you mean https://example.org/a@v1?"),
    ],
)
def test_the_account_and_the_query_of_a_url_are_hidden(text, shown):
    assert redact(text) == shown


@pytest.fixture
def archive(tmp_path):
    write(tmp_path / "tool", {"Makefile": "out:\n\techo made > out\n"})
    return Path(shutil.make_archive(tmp_path / "tool", "gztar", tmp_path, "tool")).read_bytes()


@pytest.fixture
def server(archive):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            account = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
            is_known = account == b"me:SECRET/1" or self.path.endswith("?token=SECRET")
            self.send_response(200 if is_known else 403)
            self.end_headers()
            self.wfile.write(archive if is_known else b"")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("http://me:SECRET%2F1@{}/tool.tar.gz", 0),
        ("http://{}/tool.tar.gz?token=SECRET", 0),
        ("http://me:SECRET-OLD@{}/tool.tar.gz", 2),
    ],
)
def test_a_download_sends_its_secret_and_neither_prints_nor_stores_it(project, archive, server, url, code):
    project.recipe("hello", url=url.format(server), sha256=hashlib.sha256(archive).hexdigest(), outputs=["out"])
    run = project.doit("build", code=code, env={"no_proxy": "127.0.0.1"})
    assert "403" in run.text if code else project.made("out") == "made"
    assert "SECRET" not in run.text
    files = [path for path in project.root.rglob("*") if path.is_file() and path.name != "pyproject.toml"]
    assert [path for path in files if b"SECRET" in path.read_bytes()] == []


def test_the_error_for_a_missing_file_leaves_out_its_urls_query(project):
    project.recipe("hello", url=f"file://{project.root}/gone.tar.gz?token=SECRET", sha256="0" * 64)
    said = project.doit("clone", code=2).text
    assert "No such file" in said and "SECRET" not in said


@pytest.mark.parametrize(
    ("name", "value"),
    [("remote.origin.url", "https://me:SECRET@example.org/a"), ("http.extraheader", "AUTHORIZATION: basic SECRET")],
)
def test_a_secret_in_the_settings_of_the_users_repository_reaches_git_and_is_not_copied(project, name, value):
    source = project.root / "src"
    commit(source, {"Makefile": f"out:\n\tgit config {name} | wc -c > out\n\tgit config user.name build\n"})
    git(source, "config", name, value)
    git(source, "update-ref", "-m", "pull https://me:SECRET@example.org/a", "--create-reflog", "refs/heads/b", "HEAD")
    before = (source / ".git/config").read_text()
    project.recipe("hello", path="src", outputs=["out"])
    project.doit("build")
    assert (int(project.made("out")), (source / ".git/config").read_text()) == (len(value) + 1, before)
    files = filter(Path.is_file, (project.root / ".work").rglob("*"))
    assert [path for path in files if b"SECRET" in path.read_bytes()] == []


def test_a_secret_in_a_url_that_the_build_takes_for_a_path_is_not_stored(project):
    project.with_make(Makefile="hello:\n\t@test -e http://me:$(WORD)@example.org/a || touch hello\n")
    project.doit("build", env={"WORD": "SECRET"})
    files = filter(Path.is_file, (project.root / ".work").rglob("*"))
    assert [path for path in files if b"SECRET" in path.read_bytes()] == []
