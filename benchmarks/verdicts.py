"""How often the judge is right: python benchmarks/verdicts.py [--shared FOLDER] [--generated MACHINES]"""

import argparse
import random
import sys
from collections import Counter
from pathlib import Path

import doit_cuda

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests/support"))
import cloud  # noqa: E402
import machines  # noqa: E402


def real(shared):
    rented = cloud.machines(shared)
    judged = [(machine, doit_cuda.judge(machine.log)[0].verdict) for machine in rented]
    wrong = [(machine, verdict) for machine, verdict in judged if verdict not in machine.verdicts]
    healthy = Counter(verdict for machine, verdict in judged if machine.is_healthy)
    print(f"Real machines: {len(rented) - len(wrong)} of {len(rented)} get their label")
    print(f"  of the {healthy.total()} healthy ones, {healthy['fail']} fail and {healthy['warn']} warn")
    for machine, verdict in wrong:
        print(f"  {machine.name}: {verdict}, not {' or '.join(sorted(machine.verdicts))}")

    several = [machine for machine in rented if machine.is_healthy and machine.gpus > 1]
    results = [result for machine in several for result in cloud.planted(machine)]
    tried, right = Counter(fault for fault, _ in results), Counter(fault for fault, is_right in results if is_right)
    print(f"Faults planted in {len(several)} of them: {right.total()} of {tried.total()} fail exactly the right GPUs")
    for fault, count in tried.items():
        print(f"  {fault}: {right[fault]} of {count}")


def generated(count):
    generator = random.Random(1)
    healthy, faulty, missed = Counter(), Counter(), Counter()
    for _ in range(count):
        machine = machines.healthy(generator)
        healthy[doit_cuda.judge(machine.text().encode())[0].verdict] += 1
        fault = generator.choice(machines.faults_for(machine))
        guilty, allowed = machines.plant(generator, machine, fault)
        (record,) = doit_cuda.judge(machine.text().encode())
        blamed = {gpu for finding in record.findings if finding.severity in ("warn", "fail") for gpu in finding.gpus}
        faulty.update({"named": guilty <= blamed, "innocent blamed": not blamed <= allowed, record.verdict: 1})
        if not guilty <= blamed <= allowed:
            missed[machine.topology, machine.count, fault, "missed" if not guilty <= blamed else "innocent"] += 1
    print(f"Generated machines: {count} healthy: {dict(healthy)}\n  {count} with one fault: {dict(faulty)}")
    for case, times in missed.most_common():
        print(" ", times, *case)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=REPOSITORY.parent / "shared")
    parser.add_argument("--generated", type=int, default=10_000)
    options = parser.parse_args()
    if (options.shared / "public/cloud.tsv").exists():
        real(options.shared)
    else:
        print(f"Real machines: left out, as {options.shared}/public/cloud.tsv is absent")
    generated(options.generated)
