"""Writes reference.md, rules.md and health-rules.md from the tables in the code: python docs/generate.py"""

from pathlib import Path

from doit_cuda import Benchmark, Metric, Recipe
from doit_cuda._judge import counter_rules, like_ports, limits, port_rules, ports, xid_table
from doit_cuda._project.settings import DEFAULT_TESTS, TABLE, default
from doit_cuda._project.tables import keys_of


def keys(kind):
    rows = (f"| `{name}` | {key.meaning} |" for name, key in keys_of(kind).items())
    return "\n".join(["| key | meaning |", "|---|---|", *rows])


def reference():
    settings = "\n".join(f"| `{name}` | {default(name)} | {key.meaning} |" for name, key in TABLE.items())
    return f"""\
<!-- Made by docs/generate.py; edit the tables in the code. -->
# Settings and keys

## Settings

The highest layer wins:

1. `name=value` on the command line, with lists separated by commas
2. the variable `DOIT_CUDA_NAME`
3. `[tool.doit-cuda]` in `pyproject.toml`
4. `NVBandwidth.inputs.num_runs` and `.interval` in `config.json`, the file of Azure's benchmarking guide
5. the default

A wrong name or value exits 3. Paths are relative to the folder of `dodo.py`.
`doit doctor` shows each value and its source.

A setting on the command line that the chosen tasks do not use gets a warning; `doit help TASK` lists a task's.
`rev=` and `source=` are for nvbandwidth alone, and exit 3 where only other recipes are built.
Every task takes `offline`, `jobs`, `format`, `output_dir`, `cache_dir`, `build_cache` and `package_dir`.
A variable or a file may hold any setting, as it serves many commands.

| setting | default | meaning |
|---|---|---|
{settings}

The default tests are {", ".join(f"`{test}`" for test in DEFAULT_TESTS)}.

## Recipe keys

Under `[tool.doit-cuda.recipes.NAME]`, or as arguments of `doit_cuda.Recipe`.

{keys(Recipe)}

## Benchmark keys

Under `[tool.doit-cuda.benchmarks.NAME]`, or as arguments of `doit_cuda.Benchmark`.

{keys(Benchmark)}

Each metric, in TOML or as a `doit_cuda.Metric`:

{keys(Metric)}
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
# The limits for each kind of link

[Verdicts](verdicts.md#how-links-are-judged) says how these are used. What is called healthy here was seen on
[real machines](performance.md#verdicts).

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
# The rules for counters, Xids and ports

[Health](health.md) says where these apply. A source says what a counter or an Xid means and what NVIDIA advises;
the verdict that follows from that is ours.

## Counters and states

Of the rules of one kind, the first that applies to a GPU speaks.

| when | verdict | kind | source |
|---|---|---|---|
{counters}

## Xids

| Xid | meaning | verdict | source |
|---|---|---|---|
{xid_rows(xid_table.TABLE)}

Xid 154 only warns if its action is to drain peer traffic or to recover an IMEX domain.
A line that was "caused by previous Xid N" counts as Xid N, if the log has lost that line.
DCGM warns of some Xids that the catalog lays to a program, such as 31 and 43.
We follow the catalog, as a node would otherwise warn after each faulty job.

## An NVSwitch's SXids

A line that says "Fatal", "Non-fatal" or "Correctable" counts as it says.

| SXid | meaning | verdict | source |
|---|---|---|---|
{xid_rows(xid_table.SWITCH_TABLE)}

## InfiniBand and RoCE ports

These rules have never run on real adapters. The limits for `link_downed` and `symbol_error` are those of
[NVSentinel]({port_rules.NVSENTINEL}/link-counter-detection);
the other rules are ours. *Like ports* have the same chip, board and link layer. A bond is like other bonds only.

| when | verdict | kind |
|---|---|---|
| a port that was active at an earlier check is not active, or is gone | `fail` | port down |
| a port is slower than at an earlier check | `fail` | slow port |
{port_rows()}
| a counter has reached its highest value, where it stops | `warn` | full port counter |
| a port has a link, and is in the state `init` or `armed` | `warn` | port not configured |
| a port is slower than a like port | `warn` | odd port |
| a port is down, and most like ports are active, or the active ones are the node's fastest | `warn` | odd port |
| no InfiniBand port is active | `warn` | odd port |
| {ports.LEAST_RAILS} or more like ports are all down, and outnumber the active ports | `warn` | odd port |
| no port is active, in a file that holds no GPU | `warn` | odd port |
| a node has fewer or slower active ports than most like nodes, and few nodes are like it | `warn` | odd port |
| any other port is down | `note` | unused port |
| a port's state cannot be read | `unknown` | port not read |

- Rises are added up over an hour of checks, or over the time between two checks if that is longer.
- Counting starts anew after a boot, after `doit resolve`, and when a port comes back or regains speed.
- A port that is down is held only against ports with the same place on their cards, as many sites cable only the first.
  Ethernet ports count as the node's fastest only in a group of {ports.LEAST_RAILS} or more.
- An `odd port` is a note if most like nodes, and at least {like_ports.LEAST_NODES_OF_A_DESIGN},
  have as many active ports at the same rates.
- `ibstatus` names no chip, so there a lower rate that several Ethernet ports share is a note.
"""


PAGES = {"reference.md": reference, "rules.md": rules, "health-rules.md": health}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page())
