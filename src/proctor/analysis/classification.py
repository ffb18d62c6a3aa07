"""Precision, recall and F1, in time and memory that grow only with the number of attempts."""

import math
from collections import Counter
from collections.abc import Iterable

from ..model.metrics import BY_LABEL, NO_ANSWER, NO_LABEL, OVERALL, Classification, LabelFigures, Labelled


class Confusion:
    """The labels are those that were right or were given. An answer that is none counts only against recall."""

    def __init__(self, attempts: Iterable[Labelled]) -> None:
        self._counts = Counter(attempts)
        self._hits: Counter[str] = Counter()
        self._support: Counter[str] = Counter()
        self._given: Counter[str] = Counter()
        for (right, given), count in self._counts.items():
            self._support[right] += count
            if given not in (NO_LABEL, NO_ANSWER):
                self._given[given] += count
                self._hits[right] += count * (given == right)
        self.labels = {
            label: _figures(self._hits[label], self._support[label], self._given[label])
            for label in sorted(self._support.keys() | self._given.keys())
        }
        self._sums = {name: math.fsum(getattr(each, name) for each in self.labels.values()) for name in BY_LABEL}
        self._attempts = self._support.total()
        self._all_hits = self._hits.total()

    def table(self) -> Classification:
        confusion: dict[str, dict[str, int]] = {}
        for (right, given), count in sorted(self._counts.items()):
            confusion.setdefault(right, {})[given] = count
        return Classification(self.labels, confusion)

    def metrics(self) -> dict[str, float]:
        by_label = {f"{name}:{label}": getattr(each, name) for label, each in self.labels.items() for name in BY_LABEL}
        return self.without(Confusion(())) | by_label

    def without(self, other: "Confusion", labels: Iterable[str] = ()) -> dict[str, float]:
        """The overall figures and the F1 of `labels`, with some attempts left out. It takes the time of those only."""
        changed = {label: self._label_without(label, other) for label in other.labels}
        count = len(self.labels) - sum(each is None for each in changed.values())
        after = {label: each or _figures(0, 0, 0) for label, each in changed.items()}
        macro = {}
        for name, total in self._sums.items():
            change = math.fsum(getattr(each, name) - getattr(self.labels[label], name) for label, each in after.items())
            macro[f"macro_{name}"] = (total + change) / (count or 1)
        accuracy = (self._all_hits - other._all_hits) / (self._attempts - other._attempts or 1)
        figures = {"accuracy": accuracy, **macro}
        by_label = {f"f1:{label}": (after.get(label) or self.labels[label]).f1 for label in labels}
        return {name: figures[name] for name in OVERALL} | by_label

    def _label_without(self, label: str, other: "Confusion") -> LabelFigures | None:
        support, given = self._support[label] - other._support[label], self._given[label] - other._given[label]
        return _figures(self._hits[label] - other._hits[label], support, given) if support or given else None


def _figures(hits: int, support: int, given: int) -> LabelFigures:
    return LabelFigures(hits / (given or 1), hits / (support or 1), 2 * hits / (support + given or 1), support)
