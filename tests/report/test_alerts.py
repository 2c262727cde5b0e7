"""The examples for Prometheus, under its own programs."""

import re
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress

import pytest

from projects import DATA, REPOSITORY, wait_for

EXAMPLES = REPOSITORY / "examples"
EXPORTER = shutil.which("prometheus-node-exporter") or shutil.which("node_exporter")


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_the_alert_rules_fire_and_end_as_they_say():
    done = subprocess.run(["promtool", "test", "rules", DATA / "gpu-alerts-test.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def scrape(tmp_path):
    """Returns a function that gives what a node_exporter of our own serves for the folder `textfile`."""
    (tmp_path / "textfile").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = ["--collector.disable-defaults", "--collector.textfile", f"--web.listen-address={address}"]
    exporter = subprocess.Popen([EXPORTER, *options, f"--collector.textfile.directory={tmp_path}/textfile"])
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get():
        with suppress(OSError):
            return direct.open(f"http://{address}/metrics").read().decode()

    yield lambda: wait_for(get)
    exporter.kill()
    exporter.wait()


@pytest.mark.slow
@pytest.mark.skipif(not EXPORTER, reason="needs node_exporter")
def test_the_example_checks_share_one_file_that_node_exporter_serves(rack, scrape, tmp_path):
    project, host = rack.project, rack.add("a")
    for name in ("slurm-prolog.sh", "slurm-health.sh", "gpu-check.cron"):
        text = (EXAMPLES / name).read_text().replace("/opt/gpu-check", str(project.root))
        text = text.replace("scontrol update", ": update")
        project.write({name: text.replace("/var/lib/node_exporter", f"{tmp_path}/textfile")})
    project.write({"venv/bin/python": f'#!/bin/sh\nexec {sys.executable} "$@"\n'})
    shutil.copy(rack.top / "bin/probe", project.root / "doit-cuda-probe")
    cron = (project.root / "gpu-check.cron").read_text().partition(" root ")[2]
    doit = project.command

    def run_example(command, code):
        project.command = ["sh", "-c", command]
        rack.on("a", code=code)
        project.command = doit
        return scrape()

    host.cards[2].computes_wrongly = True
    run_example(cron, 0)
    run_example("./slurm-prolog.sh", 1)
    served = run_example("./slurm-health.sh", 1)
    assert "\nnode_textfile_scrape_error 0\n" in served
    assert f'doit_cuda_fault{{gpu="2",host="a",kind="wrong result",serial="{host.cards[2].serial}"}} 1' in served
    assert len(re.findall(r'doit_cuda_check_verdict\{.*verdict="fail"\} 1', served)) == 3
    for series in set(re.findall(r"doit_cuda_\w+", (EXAMPLES / "gpu-alerts.yml").read_text())):
        assert f"\n{series}{{" in served
    rack.on("a", "resolve", "reason=returned", f"prometheus={tmp_path}/textfile/gpu.prom")
    assert not re.search(r'doit_cuda_fault|verdict="fail"\} 1', scrape())
