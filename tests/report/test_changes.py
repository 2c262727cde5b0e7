"""Each noise limit of compare, from both sides. The numbers are written out, so that a change needs two edits."""

import pytest

from doit_cuda._model.measurement import Measurement
from doit_cuda._model.record import Record
from doit_cuda._report.changes import Side, changes
from machines import BOTH, H2D, PEER

MARGIN = 0.002


def run(value, test=H2D, unit="GB/s", better=None, **keys):
    cell = Measurement(test, 0, 1, value, unit, better=better)
    return Record(**{"verdict": "pass", "host": "g01", "measurements": [cell]} | keys)


def outcome(old, new):
    (change,) = changes(Side(old), Side(new))
    return change.outcome


def around(limit, old, new_runs):
    """The outcomes from a fall just beyond `limit` to a rise just beyond it. The old runs have a mean of 100."""
    shares = (-limit - MARGIN, -limit + MARGIN, limit - MARGIN, limit + MARGIN)
    return [outcome(old, new_runs(100 * (1 + share))) for share in shares]


@pytest.mark.parametrize(
    ("test", "limit"),
    [
        (H2D, 0.03),
        (PEER, 0.03),
        ("device_local_copy", 0.03),
        ("host_to_device_bidirectional_memcpy_ce", 0.05),
        (f"{BOTH}_total", 0.05),
        ("host_to_all_memcpy_ce", 0.10),
        ("host_to_all_bidirectional_memcpy_ce", 0.10),
        ("host_to_device_pageable_memcpy_ce", 0.10),
        ("host_memcpy", 0.10),
    ],
)
def test_a_bandwidth_changes_only_beyond_the_usual_noise_of_its_test(test, limit):
    assert around(limit, [run(100, test)], lambda value: [run(value, test)]) == ["worse", "same", "same", "better"]


@pytest.mark.parametrize(
    ("keys", "limit", "fallen", "risen"),
    [
        ({"test": "host_device_latency_sm", "unit": "ns"}, 0.10, "better", "worse"),
        ({"test": "triad", "better": "higher"}, 0.03, "worse", "better"),
        ({"test": "delay", "better": "lower"}, 0.03, "better", "worse"),
        ({"test": "volts", "better": "neither"}, 0.03, "changed", "changed"),
    ],
)
def test_a_latency_or_a_metric_changes_in_its_own_direction(keys, limit, fallen, risen):
    assert around(limit, [run(100, **keys)], lambda value: [run(value, **keys)]) == [fallen, "same", "same", risen]


def test_with_repeats_a_change_must_exceed_three_standard_errors():
    """Each side has a variance of 8, so the difference of two means of two has an error of the root of 8."""
    outcomes = around(3 * 8**0.5 / 100, [run(98), run(102)], lambda value: [run(value - 2), run(value + 2)])
    assert outcomes == ["worse", "same", "same", "better"]


def test_repeats_that_agree_do_not_lower_the_usual_noise():
    assert around(0.03, [run(100)] * 3, lambda value: [run(value)] * 3) == ["worse", "same", "same", "better"]


@pytest.mark.parametrize(
    ("earlier", "limit"),
    [
        pytest.param([98, 100, 102], 3 * 1.5 * 2 * 2**0.5 / 100, id="a median deviation of 2"),
        pytest.param([100, 100, 50], 0.03, id="one bad run"),
        pytest.param([90, 110], 0.03, id="too few"),
    ],
)
def test_a_nodes_replaced_runs_show_its_noise(earlier, limit):
    old = [*(run(value, replaced_by="later.txt") for value in earlier), run(100)]
    assert around(limit, old, lambda value: [run(value)]) == ["worse", "same", "same", "better"]


def test_a_run_that_could_not_be_judged_widens_no_noise():
    old = [run(100), run(20, verdict="unknown")]
    assert around(0.03, old, lambda value: [run(value)]) == ["worse", "same", "same", "better"]
