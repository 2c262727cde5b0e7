"""Rented machines that others measured, with their labels, and faults planted in their own figures."""

import csv
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from doit_cuda._model.catalogue import Link
from judging import facts_in, judge, parse


class Rented(NamedTuple):
    name: str
    log: object
    #: Any of these is right.
    verdicts: set
    gpus: int

    @property
    def is_healthy(self):
        return self.verdicts <= {"pass", "warn"}

    def read(self):
        (output,) = parse(self.log.read_bytes())
        return output, facts_in(self.log.with_suffix(".xml").read_text())


def machines(shared):
    with open(shared / "public/cloud.tsv", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    folder = shared / "public/cloud"
    return [
        Rented(row["name"], folder / f"{row['name']}.json", set(row["right verdict"].split("|")), int(row["gpus"]))
        for row in rows
    ]


def scaled(output, link, gpus, factor=0.5):
    """Every bandwidth that these GPUs get over their host links (Link.HOST), or with their peers (Link.PEER)."""

    def scale(matrix):
        test = matrix.meaning
        if test.latency or test.link not in ((Link.PEER, Link.FAN) if link is Link.PEER else (link,)):
            return matrix
        rows = [
            [
                value * factor if value and (column in gpus or (test.link is Link.PEER and row in gpus)) else value
                for column, value in enumerate(values)
            ]
            for row, values in enumerate(matrix.rows)
        ]
        return matrix._replace(rows=rows)

    return replace(output, matrices=[scale(matrix) for matrix in output.matrices])


def has_nvlink(output):
    """By its own figures, and not by the product's table: some pair is far faster than the host link."""
    best = {matrix.key: max(value or 0 for row in matrix.rows for value in row) for matrix in output.matrices}
    return best.get("device_to_device_memcpy_read_ce", 0) > 1.5 * best["device_to_host_memcpy_ce"]


def convicted(record):
    return {gpu for finding in record.findings if finding.severity == "fail" for gpu in finding.gpus}


def planted(machine):
    """(fault, whether exactly its GPUs fail) for every place of each fault. One host link is always left whole."""
    output, facts = machine.read()
    every = range(machine.gpus)
    faults = [("a halved host link", Link.HOST, {gpu}) for gpu in every]
    if machine.gpus > 2:
        faults += [("two halved host links", Link.HOST, set(pair)) for pair in combinations(every, 2)]
    if has_nvlink(output):
        faults += [("a GPU's NVLinks halved", Link.PEER, {gpu}) for gpu in every]
    for fault, link, gpus in faults:
        # Between two GPUs alone, both ends have the fault.
        guilty = set(every) if link is Link.PEER and machine.gpus == 2 else gpus
        yield fault, convicted(judge(scaled(output, link, gpus), facts)) == guilty
