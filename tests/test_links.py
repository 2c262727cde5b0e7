"""Each link in the docs leads somewhere."""

import re
import socket
import urllib.error
import urllib.request

import pytest

from markdown_pages import list_anchors, without_code
from projects import DATA, REPOSITORY
from servers import serving

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("examples/*/*.md")])
OUTSIDE_LINKS = (DATA / "outside_links.txt").read_text().splitlines()[1:]


def list_inside_links(page):
    """Returns the file and the anchor of each link within the project."""
    targets = re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", without_code(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def fetch(url):
    request = urllib.request.Request(url, headers={"User-Agent": "doit-cuda link check"})
    urllib.request.urlopen(request, timeout=30).close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_each_inside_link_leads_to_a_file_and_its_heading(page):
    links = list_inside_links(page)
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in links if anchor and anchor not in list_anchors(path)] == []


def test_the_readme_leads_to_every_page():
    linked = {path for path, _ in list_inside_links(REPOSITORY / "README.md")}
    assert set(REPOSITORY.glob("docs/*.md")) - linked == set()


def test_the_outside_links_are_the_listed_ones():
    """This needs no internet, and so finds a mistyped link on any machine."""
    linked = {url for page in PAGES for url in re.findall(r"\]\((https://[^)]*)\)", without_code(page))}
    assert linked == set(OUTSIDE_LINKS)


@pytest.mark.downloads
@pytest.mark.parametrize("url", OUTSIDE_LINKS)
def test_each_outside_link_answers(url):
    try:
        fetch(url)
    except urllib.error.URLError as error:
        if isinstance(error.reason, socket.gaierror):
            pytest.skip("needs the internet")
        raise


def test_a_dead_link_is_noticed(tmp_path):
    (tmp_path / "page.html").write_text("")
    with serving(tmp_path) as server:
        fetch(f"{server.url}/page.html")
        with pytest.raises(urllib.error.HTTPError, match="404"):
            fetch(f"{server.url}/gone.html")
