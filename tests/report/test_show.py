"""compare, report and the Prometheus file."""

import shutil

import pytest

import nodes
from machines import H2D, h100s

HOSTILE = "<img src=x onerror=document.title=1></script>"


def test_compare_tells_a_change_from_noise(project):
    project.write({"old": h100s(seed=1).scale_host(3, 0.5).text(), "new": h100s(seed=1).scale_host(0, 0.99).json()})
    changes = project.doit("compare", "old", "new", "format=json").records
    assert {(each["link"], each["outcome"]) for each in changes if each["outcome"] != "same"} == {("GPU 3", "better")}
    assert "Verdict: pass -> fail" in project.doit("compare", "new", "old").stdout
    assert "No change" in project.doit("compare", "new", "new").stdout
    project.doit("compare", "old", code=3)
    project.doit("compare", "old", "absent", code=2)


def test_compare_takes_the_noise_from_repeats(project):
    sides = {"wild": [1, 0.8, 0.9], "steady": [0.9, 0.9, 0.9], "new": [0.85, 0.85, 0.85]}
    project.write(
        {
            f"{side}/{run}": h100s(1).scale_host(0, factor).text([H2D])
            for side in sides
            for run, factor in enumerate(sides[side])
        }
    )
    assert [
        project.doit("compare", side, "new", "format=json").records[0]["outcome"] for side in ("wild", "steady")
    ] == ["same", "worse"]


def test_the_prometheus_file_holds_the_verdict_and_the_links(project):
    project.write({"log": h100s(2).json([H2D]).replace("(node1)", r"(no\"de)")})
    project.doit("judge", "log", "prometheus=metrics/gpu.prom")
    lines = (project.root / "metrics/gpu.prom").read_text().splitlines()
    assert r'doit_cuda_verdict{host="no\"de",verdict="pass"} 1' in lines
    assert sum(line.startswith("doit_cuda_bandwidth_bytes_per_second{") for line in lines) == 2
    assert [path.name for path in (project.root / "metrics").iterdir()] == ["gpu.prom"]


@pytest.mark.parametrize("encoding", ["ascii", "utf-8"])
def test_json_stays_json_in_any_locale(project, encoding):
    project.write({"log": h100s(2, "n\u00e9ud").json([H2D])})
    (record,) = project.doit("judge", "log", "format=json", env={"PYTHONIOENCODING": encoding}).records
    assert record["host"] == "n\u00e9ud"


def test_a_report_of_nothing_says_what_to_do(project):
    assert "Measure first" in project.doit("report", code=2).stderr


@pytest.fixture
def page():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        yield page


def test_the_report_shows_verdict_heat_maps_and_trend_and_keeps_text_as_text(project, page):
    for factor, code in ((1, 0), (0.5, 1)):
        machine = h100s().scale_host(3, factor)
        machine.model += HOSTILE
        project.write({"out": machine.text(), "fake": "#!/bin/sh\ncat out\n"})
        project.doit("run_bandwidth", "binary=fake", "max_age=0", code=code)
    project.doit("report", code=1)
    page.goto((project.root / "Outputs/report.html").as_uri())
    assert page.inner_text("body").startswith("Verdict: fail")
    assert HOSTILE in page.inner_text("body")
    assert (page.locator("img").count(), page.locator("table.heat").count(), len(page.requested)) == (0, 3, 1)
    cells = page.locator("table.heat").first.locator("td")
    assert len({cells.nth(index).evaluate("cell => getComputedStyle(cell).backgroundColor") for index in (2, 3)}) == 2
    assert page.locator("svg").first.locator("circle").count() == 2


def test_a_fleet_report_opens_to_each_node(project, page):
    fleet = [h100s(name=f"gpu{number:02}", seed=number) for number in range(20)]
    fleet[7].scale_host(1, 0.5)
    fleet[12].name = f"gpu12{HOSTILE}"
    project.write({f"logs/{number:02}": machine.json() for number, machine in enumerate(fleet)})
    project.doit("report", "logs", code=1)
    page.goto((project.root / "Outputs/report.html").as_uri())
    assert (page.locator("#tiles a").count(), page.locator("#tiles .fail").count()) == (20, 1)
    assert "gpu07" in page.inner_text("#opened h2")
    page.locator("#tiles a").nth(12).click()
    page.locator("#opened h2", has_text=HOSTILE).wait_for()
    assert page.locator("img").count() == 0


def test_only_the_links_of_a_finding_are_coloured_and_a_node_is_listed_once(project, page):
    fleet, _ = nodes.with_faults([f"g{number:02}" for number in range(20)])
    fleet[0].last_gpu["current_ecc"] = "Disabled"
    for node in (fleet[0], *fleet[12:]):
        project.write(
            {f"logs/{node.machine.name}.txt": node.machine.text(), f"logs/{node.machine.name}.xml": node.xml()}
        )
    project.doit("report", "logs", code=1)
    page.goto((project.root / "Outputs/report.html").as_uri())
    findings = page.inner_text("#findings")
    assert findings.count("g00") == 1 and "Also: ECC off" in findings and fleet[0].serial(7) in findings
    assert "g[00,12-19]" in page.inner_text("#inventory")
    assert page.locator("#opened td.fail").count() == page.locator("#distributions rect.fail").count() == 2
    page.locator("#tiles .pass").first.click()
    page.locator("#opened h2", has_text="g12").wait_for()
    assert page.locator("#opened td:is(.warn, .fail, .unknown)").count() == 0
