"""Writes the reference pages from the tables in the code: python docs/generate.py"""

import inspect
import re
from pathlib import Path

import chart

from doit_cuda import Benchmark, Finding, Measurement, Metric, Recipe, Record
from doit_cuda._judge import counter_rules, like_ports, limits, port_rules, ports, xid_table
from doit_cuda._model import kinds
from doit_cuda._model.gpu import Gpu
from doit_cuda._model.pair import Pair
from doit_cuda._model.port import Port
from doit_cuda._project.settings import DEFAULT_TESTS, TABLE, default
from doit_cuda._project.tables import keys_of
from doit_cuda._project.waivers import Waiver
from doit_cuda._report import fault_list, prometheus
from doit_cuda._tasks.explain import TOPICS
from doit_cuda._tasks.unused_settings import FOR_EVERY_TASK


def as_code(names):
    return ", ".join(f"`{name}`" for name in names)


def command(name, topic):
    settings = list(dict.fromkeys(topic.settings.split()))
    build_settings = dict.fromkeys(TOPICS["build"].settings.split())
    named = as_code(settings) or "none"
    if name != "build" and build_settings.keys() <= set(settings):
        own = as_code(each for each in settings if each not in build_settings)
        named = f"{own}, and those of `build`" if own else "those of `build`"
    return f"## {name}\n\n```\n{topic.example}\n```\n\n{topic.text}\n\nSettings: {named}."


def commands():
    sections = "\n\n".join(command(name, topic) for name, topic in TOPICS.items())
    return f"""\
<!-- Made by docs/generate.py; edit tasks/doit_cuda/_tasks/explain.py. -->
# Commands

`doit help COMMAND` prints the same text, with the meaning of each [setting](reference.md#settings).
The exception is `doit help clean`, which prints doit's own help.
`COMMAND:NAME` takes one recipe or benchmark. Bare `doit` is `doit checkup`.

| exit code | means |
|---|---|
| 0 | done; for a check, the verdict is `pass` or `warn` |
| 1 | unhealthy hardware, and nothing else |
| 2 | could not build, measure or read; for a check, the verdict is `unknown` |
| 3 | bad usage |

Plain `doit` itself crashes with exit code 1 on an empty argument, or on a `pyproject.toml` that it cannot parse.
`./doit` and `python -m doit_cuda` exit 3 there, so let a scheduler run one of those two.

{sections}

## clean

```
doit clean
doit clean build:saxpy
```

Removes what the build made in `.work/` and `dist/`, and undoes `doit develop`. Keeps `Outputs/`, your edits in
`.work/NAME/src`, and the caches that projects share. doit's [other commands](doit.md) work too.
"""


def findings():
    sections = []
    for group in kinds.read_groups():
        rows = (
            f"| `{kind['name']}` | {', '.join(kind['severities'])} | {kind['cause']} | {kind['action']} |"
            for kind in group["kind"]
        )
        heading = f"## {group['title']}\n\n| kind | severity | cause | what to do |\n|---|---|---|---|"
        sections.append("\n".join([heading, *rows]))
    tables = "\n\n".join(sections)
    return f"""\
<!-- Made by docs/generate.py; edit tasks/doit_cuda/_model/kinds.toml. -->
# Findings

A *finding* is one thing that a check has to say. A fleet's summary lists the nodes by their findings' *kind*:

```
fail: slow host link (2): gpu[017,311]
```

A kind's words never change, so scripts, alerts and [waivers](evidence.md#waivers) can match on them. A node's
[verdict](verdicts.md) is its gravest finding's severity, and a note changes no verdict. The limits are in
[Limits for links](rules.md) and [Rules for counters, Xids and ports](health-rules.md).

The severities below can change. A waived finding, or a failure whose fault was closed, becomes a note, and
`strict=true` turns `warn` into `fail`. When a failed run is [measured again](verdicts.md#a-live-run), a failure that
only the first run shows becomes a note. A failure that only the second shows becomes `warn`, unless its kind fails at
once, as wrong data does.

{tables}
"""


def fields(kind):
    """Each field's meaning is the `#:` comment above it."""
    comments = re.findall(r"((?:    #: .*\n)+)    (\w+): ", inspect.getsource(kind))
    meanings = {name: " ".join(comment.replace("#:", "").split()) for comment, name in comments}
    rows = (f"| `{name}` | {meanings[name]} |" for name in kind.__annotations__)
    return "\n".join(["| key | holds |", "|---|---|", *rows])


def records():
    gauges = "\n".join(
        f"| `doit_cuda_{name}` | {as_code(gauge.labels.split())} | {gauge.help} |"
        for name, gauge in prometheus.GAUGES.items()
    )
    return f"""\
<!-- Made by docs/generate.py; edit the comments in _model, and _report/fault_list.py and prometheus.py. -->
# Records and Prometheus series

## A record

A *record* is one run of one check on one node. `format=json` prints one record a line, and `Outputs/runs/` stores them.
This lists each node that fails or could not be checked, with the kinds of its problems:

```sh
doit fleet nodes='gpu[001-064]' format=json |
    jq -r '.host + ": " + (.findings[] | select(.severity == "fail" or .severity == "unknown").kind)' | sort -u
```

Later releases may add keys, and the keys below keep their meaning. A key that does not apply is left out.
So is a key of a nested object that has its default value.

{fields(Record)}

### A finding

[Findings](findings.md) lists every kind.

{fields(Finding)}

### A measurement

{fields(Measurement)}

### A GPU

{fields(Gpu)}

### A port

{fields(Port)}

### A pair

{fields(Pair)}

## A fault

`doit faults format=json` prints one object a line, and `format=csv` prints the same columns.

{fields(fault_list.Row)}

## Prometheus series

`prometheus=FILE` [writes these gauges](evidence.md#prometheus).

| gauge | labels besides `host` | value |
|---|---|---|
{gauges}

- Alert on `doit_cuda_fault` and `doit_cuda_check_verdict`, and for saved files on `doit_cuda_verdict`,
  as [the example rules](../examples/gpu-alerts.yml) do.
  While a node has an open fault, all of its checks say `fail`.
- The series of `doit health`, and of each program that you declare, have one more label, `benchmark`, with that name.
  That goes for the verdict, the time of the last run, and the figures. `doit_cuda_verdict` without this label is the
  gravest verdict of the probe, nvbandwidth and `doit network`.
- The label `check` is `doit-cuda-health`, `doit-cuda-probe`, `nvbandwidth`, `doit-cuda-network`, or the name of your
  benchmark. Under `device=cpu`, ` on the CPU` follows the probe's and the network's name.
- Only a fault of an InfiniBand or RoCE port has the label `port`.
- The figures are written only by a command that concerns a single node. A fleet's links
  would be millions of series.
"""


def keys(kind):
    rows = (f"| `{name}` | {key.meaning} |" for name, key in keys_of(kind).items())
    return "\n".join(["| key | meaning |", "|---|---|", *rows])


def reference():
    settings = "\n".join(f"| `{name}` | {default(name)} | {key.meaning} |" for name, key in TABLE.items())
    return f"""\
<!-- Made by docs/generate.py; edit the tables in the code. -->
# Settings and keys

## Settings

```sh
doit build arch=80,90
DOIT_CUDA_ARCH=80,90 doit build
```

```toml
[tool.doit-cuda]
arch = ["80", "90"]
```

Those three do the same. The first of these places that has a setting gives its value:

1. `name=value` on the command line, with lists separated by commas
2. the variable `DOIT_CUDA_NAME`
3. `[tool.doit-cuda]` in `pyproject.toml`
4. `NVBandwidth.inputs.num_runs` and `.interval` in `config.json`, the file of Azure's benchmarking guide
5. the default

A wrong name or value exits 3. Paths are relative to the folder of `dodo.py`.
`doit doctor` shows each value and its source.

A setting on the command line that the command does not use gets a warning.
[Commands](commands.md) lists each command's settings.
`rev=` and `source=` are for nvbandwidth alone, and exit 3 where only other recipes are built.
Every task takes {as_code(sorted(FOR_EVERY_TASK))}.
A setting in a variable or a file gets no such warning.

| setting | default | meaning |
|---|---|---|
{settings}

The default tests are {as_code(DEFAULT_TESTS)}.

## Recipe keys

Under `[tool.doit-cuda.recipes.NAME]`, or as arguments of `doit_cuda.Recipe`.

{keys(Recipe)}

## Benchmark keys

Under `[tool.doit-cuda.benchmarks.NAME]`, or as arguments of `doit_cuda.Benchmark`.

{keys(Benchmark)}

Each metric, in TOML or as a `doit_cuda.Metric`:

{keys(Metric)}

## Waiver keys

Under each [`[[tool.doit-cuda.waivers]]`](evidence.md#waivers). `nodes`, `kind` and `reason` are required.

{keys(Waiver)}
"""


def rule(each):
    limits = (
        ("fail", each.fail_like, "the best link in its class"),
        ("warn", each.warn_like, "the best link in its class"),
        ("fail", each.fail_ceiling, "its ceiling"),
        ("warn", each.warn_ceiling, "its ceiling"),
    )
    lines = [f"- `{verdict}` below {limit.share:.0%} of {of}. {limit.reason}" for verdict, limit, of in limits if limit]
    return "\n".join([f"**{each.links}**", "", *lines])


def rules():
    links = "\n\n".join(map(rule, limits.RULES))
    figures = "\n".join(f"- {each.meaning.format(each.value)} {each.reason}" for each in limits.FIGURES)
    return f"""\
<!-- Made by docs/generate.py; edit tasks/doit_cuda/_judge/limits.py. -->
# Limits for links

A link's *class* is the links of the same machine that should be equally fast. Its *ceiling* is what its hardware
could carry. [Verdicts](verdicts.md#how-links-are-judged) says how these are used.
The figures for healthy links were seen on [real machines](performance.md#verdicts).

A `fail` limit gives only `warn` where something else could explain the figure:

- against the ceiling of NVLink bridges, as fewer may be fitted, or of a vGPU's host link
- both ways between GPUs, if one way was measured too
- for a host link that was measured with no CPU affinity, or whose test the log does not name

With a small buffer, a figure that is slow only against its ceiling is `unknown`.

{links}

## Which class a link is in, and its ceiling

{figures}
"""


def cited(source):
    return f"[{source}]({counter_rules.SOURCES[source]})"


def xid_rows(table):
    return "\n".join(
        f"| {', '.join(map(str, each.codes)) or 'any other'} | {each.meaning} "
        f"| `{each.severity}` | {cited(each.source)} |"
        for each in table
    )


def port_rows():
    def when(rule):
        return f"by more than {rule.allowed} an hour" if rule.allowed else "at all"

    return "\n".join(
        f"| `{each.counter}` rises {when(each)}: {each.meaning} | `{each.severity}` | {each.kind} |"
        for each in port_rules.RULES
    )


def health():
    counters = "\n".join(
        f"| {each.when} | `{each.severity}` | {each.kind} | {cited(each.source)} |" for each in counter_rules.RULES
    )
    return f"""\
<!-- Made by docs/generate.py; edit tasks/doit_cuda/_judge/counter_rules.py, xid_table.py and port_rules.py. -->
# Rules for counters, Xids and ports

[Health](health.md) says where these apply. A source says what a counter or an Xid means and what NVIDIA advises;
the verdict that follows from that is ours.

## Counters and states

If several rules of one kind apply to a GPU, the first gives the finding.

| when | verdict | kind | source |
|---|---|---|---|
{counters}

## Xids

| Xid | meaning | verdict | source |
|---|---|---|---|
{xid_rows(xid_table.TABLE)}

Xid 154 only warns if its action is to drain peer traffic or to recover an IMEX domain.
A line that was "caused by previous Xid N" counts as Xid N, if the log has lost that line.
DCGM warns of some Xids that NVIDIA's catalog blames on the running program, such as 31 and 43.
We follow the catalog, as a node would otherwise warn after each faulty job.

## An NVSwitch's SXids

If the log's line says "Fatal", "Non-fatal" or "Correctable", that word outranks this table.

| SXid | meaning | verdict | source |
|---|---|---|---|
{xid_rows(xid_table.SWITCH_TABLE)}

## InfiniBand and RoCE ports

These rules have never run on real adapters. The limits for `link_downed` and `symbol_error` are those of
[NVSentinel]({port_rules.NVSENTINEL}/link-counter-detection);
the other rules are ours. *Similar ports* have the same chip, board and link layer. A bond is like other bonds only.

| when | verdict | kind |
|---|---|---|
| a port that was active at an earlier check is not active, or is gone | `fail` | port down |
| a port is slower than at an earlier check | `fail` | slow port |
{port_rows()}
| a counter has reached its highest value, where it stops | `warn` | full port counter |
| a port has a link, and is in the state `init` or `armed` | `warn` | port not configured |
| a port is slower than a similar port | `warn` | odd port |
| a port is down, and most similar ports are active, or the active ones are the node's fastest | `warn` | odd port |
| no InfiniBand port is active | `warn` | odd port |
| {ports.LEAST_RAILS} or more similar ports are all down, and outnumber the active ports | `warn` | odd port |
| no port is active, in a file that holds no GPU | `warn` | odd port |
| a node has fewer or slower active ports than most like nodes, and few nodes are like it | `warn` | odd port |
| any other port is down | `note` | unused port |
| a port's state cannot be read | `unknown` | port not read |

- Rises are added up over an hour of checks, or over the time between two checks if that is longer.
- Counting starts anew after a boot and after `doit resolve`.
- Errors between a check that saw a port down or slow and the check that saw it well again are put down to the repair.
  Earlier rises still count, less the one drop that took the port down.
- A port that is down is held only against ports with the same place on their cards, as many sites cable only the first.
  Ethernet ports count as the node's fastest only in a group of {ports.LEAST_RAILS} or more.
- An `odd port` is a note if most like nodes, and at least {like_ports.LEAST_NODES_OF_A_DESIGN},
  have the same ports active at the same rates. A port whose similar ports are all down still warns.
- `ibstatus` names no chip, so there a lower rate that several Ethernet ports share is a note.
"""


PAGES = {
    "commands.md": commands,
    "reference.md": reference,
    "findings.md": findings,
    "records.md": records,
    "rules.md": rules,
    "health-rules.md": health,
    "build-times.svg": chart.draw,
}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page())
