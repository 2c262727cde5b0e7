"""What one log of nccl-tests shows by itself. It cannot tell which rank is at fault, so no finding names a GPU."""

import math
from collections.abc import Iterator

from msgspec import UNSET
from msgspec.structs import replace

from .._core import node_sets
from .._model import kinds
from .._model.collective import Collectives, Sweep
from .._model.finding import Finding, Severity
from .._model.measurement import Measurement
from .._model.pair import End, Outcome, Pair
from .._model.record import Record
from . import collective_ceilings
from .collective_ceilings import Reach

SLOW, UNFINISHED = kinds.SLOW_COLLECTIVE, "unfinished collective"
#: A sweep has come near its peak at this size, or once one message takes so many seconds that latency plays no part.
PEAK_SIZE = 1 << 30
SECONDS_WITHIN_A_NODE, SECONDS_BETWEEN_NODES = 0.001, 0.01
#: In GB/s. Where the hardware is not known, a peak below this warns: NVLink and 100 Gbit/s RDMA give more.
SLOW_ANYWHERE = 8.0
#: Of the peak. A healthy sweep stays near its peak up to its largest size.
COLLAPSE = 0.4
#: Between nodes, a peak gets a note unless it is this many times the least that passes.
WELL_ABOVE = 2.5
#: Of NVLink. A reduction in the switch halves the traffic, and nothing does better.
IMPOSSIBLE = 2.1


def examine(record: Record, run: Collectives, model: str) -> Record:
    """A figure's row is the number of its nodes and its column that of its GPUs, so only like runs are compared."""
    gpus = run.list_gpus(model)
    findings: dict[tuple[str, str], Finding] = {}
    measurements, checks = [], set()
    for sweep in run.sweeps:
        found = list(_of_errors(sweep, run))
        if _has_figure(sweep):
            reach = collective_ceilings.find(sweep, model)
            nodes, ranks = (len(sweep.nodes), len(sweep.ranks)) if sweep.group else (0, len(gpus))
            measurements.append(Measurement(sweep.test, nodes, ranks, sweep.peak.busbw, "GB/s", reach.ceiling or None))
            found += _of_speed(sweep, reach)
            if reach.ceiling and (sweep.peak.busbw >= reach.least or _reaches_peak(sweep)):
                checks.add("bus bandwidth")
            if sweep.checks_data:
                checks.add("data of collectives")
            else:
                text = "The results were not checked for wrong values; run the test with `-c 1` to check them."
                found.append(Finding("note", [], text, "data not checked"))
        for finding in found:
            findings.setdefault((finding.kind, finding.message), finding)
    is_of_one_node = run.host or not run.nodes
    return replace(
        record,
        host=record.host if is_of_one_node else "",
        gpus=gpus,
        version=run.version,
        measurements=measurements,
        findings=list(findings.values()),
        checks=sorted(checks),
        pairs=_list_pairs(run, record.source) or UNSET,
    )


def _has_figure(sweep: Sweep) -> bool:
    return sweep.has_result and sweep.peak.busbw > 0 and len(sweep.group) != 1


def _make(severity: Severity, kind: str, sweep: Sweep, text: str) -> Finding:
    return Finding(severity, [], f"{sweep.test} {text}", kind, seen_in=[sweep.test])


def _of_errors(sweep: Sweep, run: Collectives) -> Iterator[Finding]:
    where = f" on {node_sets.fold(sweep.nodes)}" if sweep.nodes and not sweep.lacks_ranks else ""
    if sweep.has_wrong_data:
        kind = kinds.CORRUPT_DATA if run.host else kinds.WRONG_DATA_OVER_NETWORK
        text = f"got wrong values{where}. Check the GPUs with `doit checkup`, and the network with `doit network`."
        yield _make("fail", kind, sweep, text)
    elif sweep.error:
        advice = " The node that reports an error need not be its cause." if len(sweep.nodes) > 1 else ""
        yield _make("unknown", kinds.BENCHMARK_ERROR, sweep, f"failed{where}: {sweep.error}.{advice}")
    elif not sweep.is_finished:
        last = f"after the row of {_show_size(sweep.rows[-1].size)}" if sweep.rows else "before its first row"
        yield _make("unknown", UNFINISHED, sweep, f"stops {last}{where}: the run hung, or the log is cut short.")
    elif not sweep.rows:
        yield _make(
            "unknown",
            UNFINISHED,
            sweep,
            "has no rows in this log, only an average, which does not show the peak. Save the whole log.",
        )
    elif not _has_figure(sweep):
        text = (
            "measured no link: it ran on one GPU, or with tiny sizes. To span processes, build nccl-tests with MPI=1."
        )
        yield _make("unknown", "not measured", sweep, text)
    if sweep.misses_own_minimum:
        yield _make("warn", "below its own minimum", sweep, "has an average below what NCCL_TESTS_MIN_BW asks for.")
    if sweep.uses_sockets and not run.host:
        if sweep.has_rdma:
            text = (
                "NCCL used TCP sockets, though the log shows RDMA adapters. Check NCCL_IB_DISABLE, NCCL_NET and "
                "NCCL_IB_HCA, and that the job can reach libibverbs and /dev/infiniband."
            )
            yield Finding("warn", [], text, kinds.SOCKETS_BESIDE_RDMA)
        else:
            yield Finding("note", [], "NCCL used TCP sockets, which are much slower than RDMA.", "sockets")


def _reaches_peak(sweep: Sweep) -> bool:
    size, algbw, _ = sweep.largest
    seconds = SECONDS_WITHIN_A_NODE if len({rank.host for rank in sweep.group}) == 1 else SECONDS_BETWEEN_NODES
    is_large = size >= 0.99 * PEAK_SIZE  # a size is rounded down to a multiple of the ranks
    return is_large or (size >= 1 << 20 and size >= seconds * algbw * 1e9)


def _of_speed(sweep: Sweep, reach: Reach) -> Iterator[Finding]:
    peak, largest = sweep.peak, sweep.largest
    gets = f"peaks at {peak.busbw:.3g} GB/s"
    if peak.busbw < (reach.least or SLOW_ANYWHERE) and not _reaches_peak(sweep):
        text = f"ends at {_show_size(largest.size)}, too small to reach a peak, so its speed was not judged."
        yield _make("warn", "sizes too small", sweep, f"{text} Run it with `-b 8 -e 8G -f 2`.")
    elif peak.busbw < (reach.least or SLOW_ANYWHERE):
        text = f"{gets}, {_explain_slowness(peak.busbw, reach)}"
        yield replace(
            _make("warn", SLOW, sweep, text), test=sweep.test, value=peak.busbw, reference=reach.ceiling or None
        )
    elif not reach.ceiling:
        text = f"The speed was not compared with a ceiling, as {reach.basis}. Set your own limit with floors=."
        yield Finding("note", [], text, "no ceiling")
    elif reach.basis == "NVLink" and peak.busbw > IMPOSSIBLE * reach.ceiling:
        text = f"peaks at {peak.busbw:.0f} GB/s, more than NVLink can carry: the timing or the log is wrong."
        yield _make("unknown", "above the physical limit", sweep, text)
    elif reach.is_network and peak.busbw < WELL_ABOVE * reach.least:
        text = (
            f"{gets}, where {reach.basis} would carry {reach.ceiling:g}. These nodes may have fewer or slower adapters."
        )
        yield _make("note", kinds.FEWER_ADAPTERS, sweep, text)
    if largest.busbw < COLLAPSE * peak.busbw:
        text = (
            f"falls from {peak.busbw:.3g} GB/s at {_show_size(peak.size)} to {largest.busbw:.3g} at "
            f"{_show_size(largest.size)}: look for congestion, lost packets or another job."
        )
        yield _make("warn", "collapse at large sizes", sweep, text)


def _explain_slowness(peak: float, reach: Reach) -> str:
    if not reach.ceiling:
        return f"less than NVLink or 100 Gbit/s RDMA gives. That may be all that this hardware has: {reach.basis}."
    share = f"{peak / reach.ceiling:.0%} of the {reach.ceiling:g} that {reach.basis}"
    if reach.is_network:
        return (
            f"{share} would carry. Unless the nodes have far fewer or slower adapters, "
            "look for TCP sockets with NCCL_DEBUG=INFO."
        )
    return f"{share} carries. Check NCCL's variables, such as NCCL_P2P_DISABLE, and the links with `doit checkup`."


def _show_size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 3)
    return f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB')[power]}"


def _list_pairs(run: Collectives, source: str) -> list[Pair]:
    """For a run between two nodes, one for each sweep."""
    if len(run.nodes) != 2 or any(sweep.lacks_ranks for sweep in run.sweeps):
        return []
    return [_as_pair(sweep, *map(End, run.nodes), source=source) for sweep in run.sweeps]


def _as_pair(sweep: Sweep, first: End, second: End, *, source: str) -> Pair:
    if sweep.has_wrong_data:
        return Pair(first, second, Outcome.WRONG_DATA, cause=f"see {source}")
    if _has_figure(sweep):
        models = " + ".join(sorted({rank.model for rank in sweep.ranks.values()}))
        size = 1 << round(math.log2(min(max(sweep.largest.size, 1), PEAK_SIZE)))
        group = f"{sweep.test}, {len(sweep.group)} x {models}, sizes reach {_show_size(size)}"
        return Pair(first, second, forth=sweep.peak.busbw, back=sweep.peak.busbw, group=group)
    if sweep.has_network_error:
        return Pair(first, second, Outcome.DEAD, cause=f"{source}: {sweep.error or 'a network error'}")
    if sweep.error or sweep.is_finished:
        return Pair(first, second, Outcome.ERROR, cause=f"{source}: {sweep.error or 'no figure'}")
    return Pair(first, second, Outcome.HUNG, cause=f"or {source} is cut short")
