"""The route that an attempt took through a graph, as visits that can be paired with the expected nodes."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..model.trace import AnySpan, Node, Trace


class Visit(NamedTuple):
    path: tuple[str, ...]
    """The names of the nodes round it, and then its own."""
    steps: tuple[tuple[int | None, int], ...]
    """For each of those, the id of the node that it is in, and that of the first node of its step."""

    @property
    def names(self) -> set[str]:
        """What a case may call it: `refund`, or `billing/refund`."""
        return {"/".join(self.path[start:]) for start in range(len(self.path))}


def visits_of(trace: Trace, wanted: Sequence[str]) -> list[Visit]:
    """In an order in which they could have run. A subgraph counts as one node, unless a wanted name is inside it."""
    spans = {span.id: span for span in trace.spans}
    inside: dict[int | None, dict[int, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node in trace.spans:
        if isinstance(node, Node) and node.continues not in spans:
            inside[_enclosing_node(node, spans)][node.id if node.beside is None else node.beside].append(node)

    def visit(outer: Visit, outer_id: int | None) -> Iterator[Visit]:
        for step, nodes in inside[outer_id].items():
            nodes.sort(key=lambda node: node.name)  # Which of them started first is chance.
            visits = [Visit((*outer.path, node.name), (*outer.steps, (outer_id, step))) for node in nodes]
            yield from visits
            for each, node in zip(visits, nodes, strict=True):
                yield from visit(each, node.id)

    visits = list(visit(Visit((), ()), None))
    named = [visits[at] for accepted in fits_of(list(set(wanted)), visits) for at in accepted]
    opened = {each.path[:end] for each in named for end in range(len(each.path))}
    return [each for each in visits if each.path[:-1] in opened or len(each.path) == 1]


def fits_of(wanted: Sequence[str], visits: Sequence[Visit]) -> list[list[int]]:
    """A name that occurs at several depths means the outermost."""
    by_name: dict[str, list[int]] = defaultdict(list)
    for at, visit in sorted(enumerate(visits), key=lambda pair: len(pair[1].path)):
        for name in visit.names:
            if not by_name[name] or len(visits[by_name[name][0]].path) == len(visit.path):
                by_name[name].append(at)
    return [by_name[name] for name in wanted]


def groups_of(visits: Sequence[Visit]) -> list[int]:
    """The nodes of one step share a number."""
    first: dict[object, int] = {}
    return [first.setdefault(visit.steps[-1], at) for at, visit in enumerate(visits)]


def follow(fits: Sequence[list[int]], visits: Sequence[Visit]) -> dict[int, int] | None:
    """A pairing of every wanted node that lets parallel subgraphs interleave, which one list of groups cannot."""
    reached: dict[int | None, int] = {}
    entered: set[object] = set()
    distinct = {id(accepted): accepted for accepted in fits}  # A node that is wanted twice has the same list twice.
    left = {key: deque(accepted) for key, accepted in distinct.items()}
    pairs: dict[int, int] = {}
    for expected, accepted in enumerate(fits):
        candidates = left[id(accepted)]
        while candidates and (candidates[0] in pairs or _is_past(visits[candidates[0]], reached, entered)):
            candidates.popleft()
        if not candidates:
            return None
        visit = visits[candidates[0]]
        pairs[candidates[0]] = expected
        reached.update(visit.steps)
        entered.update(Visit(visit.path[:end], visit.steps[:end]) for end in range(1, len(visit.path)))
    return pairs


def _is_past(visit: Visit, reached: dict[int | None, int], entered: set[object]) -> bool:
    return visit in entered or any(step < reached.get(graph, step) for graph, step in visit.steps)


def _enclosing_node(span: AnySpan, spans: dict[int, AnySpan]) -> int | None:
    while span.parent is not None and span.parent in spans:
        span = spans[span.parent]
        if isinstance(span, Node):
            return span.continues if span.continues in spans else span.id
    return None
