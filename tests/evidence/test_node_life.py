"""Plays the life of two nodes at random, and holds every output against a simple model of the rules for faults.

TEST_ROUNDS and TEST_SEED choose a longer or another life.
"""

import os
import random
import re
import time
from dataclasses import dataclass

import pytest

from rack import Card

pytestmark = pytest.mark.slow

NARROW, HOT, WRONG, ECC, XID = "slow host link", "slow compute", "wrong result", "uncorrectable error", "Xid"
CHECKS = {
    "health": (["health"], ["benchmark=health"]),
    "probe": (["probe"], ["benchmark=probe"]),
    "burn": (["probe", "burn=1"], ["benchmark=probe", "burn=1"]),
    "nvbandwidth": (["run_bandwidth"], ["benchmark=nvbandwidth"]),
    "whole": (["checkup"], []),
}


@dataclass
class Fault:
    #: None while its GPU is known to be out of the node, and has not turned up.
    host: object
    nature: str
    #: The host and the number of its boot.
    boot: tuple
    slot: int
    needs_burn: bool


class Model:
    def __init__(self):
        self.faults = {}  # by card and kind
        self.past_events = set()
        #: What was there when a fault was resolved: counts of errors by card, and Xids.
        self.resolved_counts, self.resolved_xids = {}, set()

    def open_on(self, host):
        return {(card.serial, kind) for (card, kind), fault in self.faults.items() if fault.host is host}

    def _events(self, host):
        for slot, card in enumerate(host.cards):
            if card.uncorrected and self.resolved_counts.get(card) != (host, host.boots, card.uncorrected):
                yield card, ECC
            if any(xid[0] == slot and xid not in self.resolved_xids for xid in host.xids):
                yield card, XID

    def _find(self, host, check):
        found = dict.fromkeys(self._events(host), "event")
        if check == "health" or host.is_busy:
            return found
        found |= {(card, NARROW): "state" for card in host.cards if card.is_narrow}
        if check != "nvbandwidth":
            wrong = {(card, WRONG): "damage" for card in host.cards if card.computes_wrongly}
            hot = {(card, HOT): "state" for card in host.cards if card.hot_share < 1 and check == "burn"}
            found |= wrong or hot  # a wrong result ends the probe
        return found

    def _is_cured(self, host, check, card, kind, fault):
        if fault.nature == "event":
            return fault.boot != (host, host.boots) or (kind == ECC and not card.uncorrected)
        has_run = check != "health" if kind == NARROW else not any(each.computes_wrongly for each in host.cards)
        is_gone = not card.is_narrow if kind == NARROW else card.hot_share == 1
        return fault.nature == "state" and has_run and is_gone and (check == "burn" or not fault.needs_burn)

    def check(self, host, check):
        """Returns the exit code."""
        if check == "whole":
            codes = [self.check(host, each) for each in ("health", "probe", "nvbandwidth")]
            return 1 if self.open_on(host) else 2 * (2 in codes or host.is_busy)
        is_unknown = host.is_busy and check != "health"
        for (card, kind), fault in list(self.faults.items()):
            if card in host.cards:
                fault.host, fault.slot = host, host.cards.index(card)
            if fault.host is not host or is_unknown:
                continue
            if card not in host.cards:
                fault.host = None
            elif self._is_cured(host, check, card, kind, fault):
                del self.faults[card, kind]
        for key, nature in self._find(host, check).items():
            if key not in self.faults:
                is_damage = nature == "event" and key in self.past_events
                nature = "damage" if is_damage else nature
                self.faults[key] = Fault(host, nature, (host, host.boots), host.cards.index(key[0]), check == "burn")
                self.past_events.add(key)
            self.faults[key].needs_burn |= check == "burn"
        return 1 if self.open_on(host) else 2 * is_unknown

    def resolve(self, host, serial):
        for (card, kind), fault in list(self.faults.items()):
            if fault.host is host and serial in (None, card.serial):
                del self.faults[card, kind]
                if kind == ECC and fault.boot == (host, host.boots):
                    self.resolved_counts[card] = (host, host.boots, 1)
                if kind == XID:
                    self.resolved_xids.update(xid for xid in host.xids if xid[0] == fault.slot)


class Life:
    def __init__(self, rack, seed):
        self.rack, self.random, self.model = rack, random.Random(seed), Model()
        self.hosts, self.shelf = [rack.add("a", 8), rack.add("b", 8)], []
        rack.project.env |= {"DOIT_CUDA_PROMETHEUS": "gpu.prom", "DOIT_CUDA_MAX_AGE": "0"}
        rack.fleet("a,b")

    def _start(self, host, check):
        here, by_fleet = CHECKS[check]
        if self.random.random() < 0.6:
            return self.rack.start(host.name, *here, "format=json")
        return self.rack.start("head", "fleet", f"nodes={host.name}", *by_fleet, "format=json")

    def check(self, host, check=None):
        check = check or self.random.choice(list(CHECKS))
        run = self.rack.project.finish(self._start(host, check), self.model.check(host, check))
        assert {each["verdict"] == "fail" for each in run.records} == {bool(self.model.open_on(host))}, run.text

    def kill(self, host):
        """The check is then run to its end, as the model cannot know how far it got."""
        check = self.random.choice(["health", "probe", "nvbandwidth"])
        process = self._start(host, check)
        time.sleep(self.random.uniform(0.1, 0.6))
        process.kill()
        process.communicate()
        self.check(host, check)

    def two_writers(self, host):
        """The last to write the Prometheus file may not know the other's result, so a third check follows."""
        for process in [self._start(host, "health"), self._start(host, "probe")]:
            self.rack.project.finish(process, code=None)
        self.model.check(host, "probe")
        self.check(host, "health")

    def harm(self, host):
        slot = self.random.randrange(3)
        card, kind = host.cards[slot], self.random.choice([NARROW, HOT, WRONG, ECC, XID])
        if kind == XID:
            host.log_xid(slot, 119)
        elif kind == ECC:
            card.uncorrected = 1
        elif kind == HOT:
            card.hot_share = 0.5
        else:
            setattr(card, "is_narrow" if kind == NARROW else "computes_wrongly", True)
        self.check(host, "burn" if kind == HOT else None)

    def mend(self, host):
        for card in host.cards:
            card.is_narrow, card.hot_share, card.computes_wrongly = False, 1, False
        self.check(host)

    def reboot(self, host):
        host.reboot()

    def reset(self, host):
        for card in host.cards:
            card.uncorrected = 0
        self.check(host, "health")
        self.model.resolved_counts = {
            card: count for card, count in self.model.resolved_counts.items() if card.uncorrected
        }

    def _choose_slot(self, host):
        """People take out the cards that have faults."""
        faulty = {serial for serial, _ in self.model.open_on(host)}
        return self.random.choice([slot for slot, card in enumerate(host.cards) if card.serial in faulty] or [0])

    def swap(self, host):
        """A spare goes in, or a card that another swap took out."""
        slot = self._choose_slot(host)
        self.shelf.append(host.cards[slot])
        host.cards[slot] = self.shelf.pop(0) if len(self.shelf) > 1 and self.random.random() < 0.6 else Card()
        host.reboot()
        self.check(host)

    def move(self, host):
        first, second = (each.cards for each in self.hosts)
        slot = self._choose_slot(host)
        first[slot], second[slot] = second[slot], first[slot]
        for each in self.hosts:
            each.reboot()
        self.check(self.random.choice(self.hosts))

    def resolve(self, host):
        serial = self.random.choice([None, *sorted(serial for serial, _ in self.model.open_on(host))])
        self.rack.on("head", "resolve", f"nodes={host.name}", "reason=looked at", *[f"gpu={serial}"] * bool(serial))
        self.model.resolve(host, serial)
        time.sleep(0.05)  # a node gives the time since its boot in hundredths of a second

    def toggle_job(self, host):
        host.is_busy = not host.is_busy and self.random.random() < 0.5

    def compare_outputs(self):
        expected = {(host.name, *fault) for host in self.hosts for fault in self.model.open_on(host)}
        failing = {name for name, _, _ in expected}
        assert {(each["node"], each["serial"], each["kind"]) for each in self.rack.faults()} == expected
        assert (self.rack.on("head", "report", code=None).code == 1) == bool(expected)
        page = (self.rack.project.root / "Outputs/report.html").read_text()
        assert (f"nodes: {len(failing)} fail" in page) == bool(expected)
        assert len(re.findall(r"</b> on GPU", page)) == len(expected)
        metrics = (self.rack.project.root / "gpu.prom").read_text()
        series = re.findall(r'doit_cuda_fault\{host="(.*)",gpu=".*",serial="(.*)",kind="(.*)"\} 1', metrics)
        assert set(series) == expected
        assert set(re.findall(r'_verdict\{.*host="(.)",.*verdict="fail"\} 1', metrics)) == failing


STEPS = {"check": 5, "harm": 5, "mend": 3, "resolve": 3, "reboot": 2, "swap": 2, "move": 2}
STEPS |= dict.fromkeys(["reset", "kill", "two_writers", "toggle_job"], 1)


def test_every_output_agrees_with_the_rules_for_faults_after_each_step(rack):
    life = Life(rack, int(os.environ.get("TEST_SEED", "1")))
    deck = [step for step, count in STEPS.items() for _ in range(count)] * int(os.environ.get("TEST_ROUNDS", "2"))
    for number, step in enumerate(life.random.sample(deck, len(deck))):
        host = life.random.choice(life.hosts)
        print(number, step, host.name, sorted(life.model.open_on(host)))
        getattr(life, step)(host)
        if step not in ("reboot", "toggle_job"):  # these change no file
            life.compare_outputs()
