"""Pairs expected calls with actual ones, as many as possible. Taking the first fit would fail valid trajectories.

Both sides are indices. `fits[e]` lists the actual calls that expected call `e` accepts. Expected calls that are alike
should share one list: the work is then done once for them all, and thousands of them take no quadratic time.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

Pairs = dict[int, int]
"""Actual call -> expected call."""
_Options = Mapping[int, Sequence[int]]
"""For each kind of expected call, the actual calls that it accepts. A kind is the `id` of its list in `fits`."""


class _Link(NamedTuple):
    """The expected calls that were tried on one group, after those of the link `before`."""

    options: _Options
    candidates: list[int]
    start: int
    stop: int
    before: "_Link | None"


def match_unordered(fits: Sequence[Sequence[int]]) -> Pairs:
    pairing = _Pairing(fits, {id(accepted): accepted for accepted in fits})
    for expected in range(len(fits)):
        pairing.add(expected)
    return pairing.pairs


def match_in_order(fits: Sequence[Sequence[int]], group_of: Sequence[int]) -> Pairs:
    """A longest common subsequence, in which the actual calls of one group may be taken in any order."""
    members: dict[int, list[int]] = defaultdict(list)
    for expected, accepted in enumerate(fits):
        members[id(accepted)].append(expected)
    groups: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for kind, alike in members.items():
        for actual in fits[alike[0]]:
            groups[group_of[actual]][kind].append(actual)
    search = _Search(fits, members)
    for _, options in sorted(groups.items()):
        search.add_group(options)
    return search.best()


class _Search:
    def __init__(self, fits: Sequence[Sequence[int]], members: Mapping[int, list[int]]) -> None:
        self._fits = fits
        self._members = members
        self._ends = [0]
        """At k, the shortest prefix of the expected calls that gives k pairs with the groups so far."""
        self._links: list[_Link | None] = [None]
        self._changed = [0]
        """Each k whose prefix has been shortened, in turn."""
        self._seen: dict[object, tuple[list[int], int]] = {}
        """By a group's shape, the expected calls that it fits, and the changes that it has been tried on."""

    def add_group(self, options: _Options) -> None:
        actuals = {actual: at for at, actual in enumerate(sorted(set(chain(*options.values()))))}
        shape = tuple((kind, tuple(map(actuals.get, accepted))) for kind, accepted in options.items())
        candidates, tried = self._seen.get(shape) or (sorted(chain(*map(self._members.__getitem__, options))), 0)
        self._seen[shape] = candidates, len(self._changed)
        for count in self._counts_to_extend(candidates, tried):
            self._extend(count, options, candidates, len(actuals))

    def best(self) -> Pairs:
        pairs: Pairs = {}
        link = self._links[-1]
        while link:
            pairing = _Pairing(self._fits, link.options)
            for expected in link.candidates[link.start : link.stop]:
                pairing.add(expected)
            pairs.update(pairing.pairs)
            link = link.before
        return pairs

    def _counts_to_extend(self, candidates: list[int], tried: int) -> list[int]:
        """Longest first, so that no chain uses a group twice. A prefix that the next only adds a pair to is no use."""
        ends = self._ends
        if len(self._changed) - tried < len(candidates):
            counts = set(self._changed[tried:])
        else:
            counts = {bisect_right(ends, expected) - 1 for expected in candidates}
        return sorted((count for count in counts if ends[count + 1 : count + 2] != [ends[count] + 1]), reverse=True)

    def _extend(self, count: int, options: _Options, candidates: list[int], room: int) -> None:
        ends, before = self._ends, self._links[count]
        pairing = _Pairing(self._fits, options)
        start = bisect_left(candidates, ends[count])
        for at in range(start, len(candidates)):
            if pairing.add(candidates[at]):
                total, end = count + len(pairing.pairs), candidates[at] + 1
                if total == len(ends) or end < ends[total]:
                    ends[total : total + 1] = [end]
                    self._links[total : total + 1] = [_Link(options, candidates, start, at + 1, before)]
                    self._changed.append(total)
                if len(pairing.pairs) == room:
                    return


class _Pairing:
    def __init__(self, fits: Sequence[Sequence[int]], options: _Options) -> None:
        self.pairs: Pairs = {}
        self._fits = fits
        self._options = options
        self._untried: dict[int, Iterator[int]] = {}
        self._full: set[int] = set()
        """The kinds for which no room can be made."""

    def add(self, expected: int) -> bool:
        """Pair it, moving earlier pairs aside if that makes room."""
        first = id(self._fits[expected])
        if first in self._full:
            return False
        # For each kind that was reached: the actual call that one of it would give up, and the kind that wants that.
        reached: dict[int, tuple[int, int] | None] = {first: None}
        for kind in self._movable(first, reached):
            if (free := self._take_free(kind)) is not None:
                while step := reached[kind]:
                    vacated, kind = step
                    self.pairs[free], free = self.pairs[vacated], vacated
                self.pairs[free] = expected
                return True
        self._full.update(reached)
        return False

    def _movable(self, first: int, reached: dict[int, tuple[int, int] | None]) -> Iterator[int]:
        yield first
        queue = deque([first])
        while queue:
            wanting = queue.popleft()
            for actual in self._options[wanting]:
                holder = id(self._fits[self.pairs[actual]])
                if holder not in reached and holder not in self._full:
                    reached[holder] = actual, wanting
                    queue.append(holder)
                    yield holder

    def _take_free(self, kind: int) -> int | None:
        """A call that is paired stays so, and need not be looked at again."""
        untried = self._untried.setdefault(kind, iter(self._options[kind]))
        return next((actual for actual in untried if actual not in self.pairs), None)
