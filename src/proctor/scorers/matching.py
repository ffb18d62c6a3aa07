"""Pairs expected calls with actual ones, as many as possible. Taking the first fit would fail valid trajectories.

Both sides are indices. `fits[e]` lists the actual calls that expected call `e` accepts.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Mapping, Sequence

Pairs = dict[int, int]
"""Actual call -> expected call."""
_Chain = tuple[Pairs, "_Chain"] | None


def match_unordered(fits: Sequence[Sequence[int]]) -> Pairs:
    options = dict(enumerate(fits))
    pairs: Pairs = {}
    for expected in options:
        _augment(expected, options, pairs)
    return pairs


def match_in_order(fits: Sequence[Sequence[int]], group_of: Sequence[int]) -> Pairs:
    """A longest common subsequence, in which the actual calls of one group may be taken in any order.

    `ends[k]` is the shortest prefix of the expected calls that gives k pairs with the groups so far.
    """
    groups: dict[int, dict[int, list[int]]] = {}
    for expected, accepted in enumerate(fits):
        for actual in accepted:
            groups.setdefault(group_of[actual], {}).setdefault(expected, []).append(actual)
    ends: list[int] = [0]
    chains: list[_Chain] = [None]
    for _, options in sorted(groups.items()):
        candidates = list(options)
        room = len({actual for accepted in options.values() for actual in accepted})
        starts = {bisect_right(ends, candidates[at]) - 1: at for at in reversed(range(len(candidates)))}
        for count, at in starts.items():  # Longest first, so that no chain uses this group twice.
            before, pairs = chains[count], Pairs()
            while at < len(candidates) and len(pairs) < room:
                if _augment(candidates[at], options, pairs):
                    total, end = count + len(pairs), candidates[at] + 1
                    if total == len(ends) or end < ends[total]:
                        ends[total : total + 1], chains[total : total + 1] = [end], [(dict(pairs), before)]
                at += 1
    best: Pairs = {}
    chain = chains[-1]
    while chain:
        best.update(chain[0])
        chain = chain[1]
    return best


def _augment(start: int, options: Mapping[int, Sequence[int]], pairs: Pairs) -> bool:
    """Pair `start`, moving earlier pairs aside if that makes room."""
    reached_from: dict[int, int | None] = {}
    queue: deque[int | None] = deque([None])
    while queue:
        vacated = queue.popleft()
        for actual in options[start if vacated is None else pairs[vacated]]:
            if actual in reached_from:
                continue
            reached_from[actual] = vacated
            if actual not in pairs:
                while (previous := reached_from[actual]) is not None:
                    pairs[actual], actual = pairs[previous], previous
                pairs[actual] = start
                return True
            queue.append(actual)
    return False
