"""Follows a path through the symbolic links that a build has had, some of which may be gone or lead elsewhere now."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

from .event_filter import EventFilter
from .inputs import FILE_KINDS, LISTING_KINDS, Input, Kind

_FOLLOWING_KINDS = (*FILE_KINDS, *LISTING_KINDS, Kind.GLOB)
_MOST_STEPS = 8


class Links:
    def __init__(self, events: EventFilter) -> None:
        self._events = events
        self._targets: dict[str, set[str]] = defaultdict(set)
        self._destinations: dict[str, set[str]] = {}

    def note(self, link: str, target: str) -> None:
        """Call this for each link that the build makes, moves or removes."""
        link = self._events.normalize(link)
        self._targets[link].add(self._events.normalize(os.path.join(os.path.dirname(link), target)))
        self._destinations.clear()

    def follow(self, inputs: Iterable[Input]) -> Iterator[Input]:
        """Yields the inputs that stand behind those whose paths lead through a link in the build."""
        for each in inputs:
            if each.kind in _FOLLOWING_KINDS:
                if each.path not in self._destinations:
                    self._destinations[each.path] = self._list_destinations(each.path)
                yield from (Input(each.kind, path) for path in self._destinations[each.path])

    def _list_destinations(self, start: str) -> set[str]:
        found = latest = {start}
        for _ in range(_MOST_STEPS):
            latest = {other for path in latest for other in self._take_one_step(path)} - found
            if not latest:
                break
            found = found | latest
        return found - {start}

    def _take_one_step(self, path: str) -> Iterator[str]:
        if self._events.is_in_own_folder(path):
            yield self._events.normalize(os.path.realpath(path))
        link = path
        while self._targets and link:
            yield from (target + path.removeprefix(link) for target in self._targets.get(link, ()))
            link = link.rpartition("/")[0]
