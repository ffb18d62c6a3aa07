"""Scores what was retrieved against the documents that a case names."""

import itertools
import math
from collections.abc import Sequence

from .._util.errors import ProctorError
from .._util.secrets import MARK
from .._util.values import show
from ..model.case import TestCase
from ..model.documents import RetrievedDocument
from ..model.result import Score
from ..model.trace import Retrieval, Trace
from .base import Scorer, ScoreWithFigures, check_threshold

_MOST_NAMES = 10
_UNSEEN = (
    "no retrieval was seen. If the agent searches without LangChain's retrievers and vector stores, "
    "report that with proctor.record_retrieval"
)


class RetrievalScorer(Scorer):
    """Recall: the share of the case's `documents` that are among the first `k` of any retrieval."""

    name = "retrieval"
    instant = True

    def __init__(self, k: int | None = None, threshold: float = 1.0) -> None:
        if k is not None and (type(k) is not int or k < 1):
            raise ProctorError(f"k must be a whole number of 1 or more, not {k!r}.")
        self.k = k
        self.threshold = check_threshold(threshold)

    def __call__(self, case: TestCase, trace: Trace) -> Score | None:
        wanted = list(dict.fromkeys(case.documents))
        if not wanted:
            return None
        retrievals = trace.retrievals
        if any(isinstance(each.output, str) for each in retrievals):
            raise ProctorError("a retrieval was stored as text, so its documents are not known. Run the agent again.")
        if any(MARK in name for name in wanted):
            raise ProctorError("a secret in the case's documents was masked when it was stored. Run the agent live.")
        ranked = _ranking(retrievals, self.k)
        matches = [{name for name in wanted if document.is_named(name)} for document in ranked]
        found = set().union(*matches)
        recall = len(found) / len(wanted)
        figures = _figures(matches, len(wanted), self.k)
        if round(recall, 12) >= self.threshold:
            return ScoreWithFigures(recall, True, figures=figures)
        missing = [name for name in wanted if name not in found]
        reason = f"missing {_listed(missing)}; {self._describe(ranked)}" if retrievals else _UNSEEN
        return ScoreWithFigures(recall, False, reason, figures=figures)

    def _describe(self, ranked: Sequence[RetrievedDocument]) -> str:
        names = [name for each in ranked if (name := each.source or each.id)]
        if not names:
            return "the documents have no id and no source" if ranked else "nothing was found"
        return f"retrieved {_listed(names)}" + (f" in the first {self.k}" if self.k else "")


def _ranking(retrievals: Sequence[Retrieval], k: int | None) -> list[RetrievedDocument]:
    """Every first document, then every second, each once. The order in which parallel searches ran plays no part."""
    lists = [each.documents[:k] for each in retrievals]
    lists.sort(key=lambda documents: list(map(_identity, documents)))
    ranked: dict[tuple[str, str, str], RetrievedDocument] = {}
    for document in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*lists))):
        ranked.setdefault(_identity(document), document)
    return list(ranked.values())


def _identity(document: RetrievedDocument) -> tuple[str, str, str]:
    return document.id or "", document.source or "", document.text[:1000]  # A stored text may have been cut.


def _figures(matches: Sequence[set[str]], wanted: int, k: int | None) -> dict[str, float]:
    """`matches` are the wanted names of each document. Further chunks of a source are precise, but gain nothing."""
    seen: set[str] = set()
    gaining_ranks = []
    for rank, names in enumerate(matches, 1):
        if names - seen:
            gaining_ranks.append(rank)
            seen |= names
    ideal_ranks = range(1, min(wanted, max(k or wanted, len(matches))) + 1)
    return {
        "precision": sum(map(bool, matches)) / (len(matches) or 1),
        "mrr": 1 / gaining_ranks[0] if gaining_ranks else 0.0,
        "ndcg": _gain(gaining_ranks) / _gain(ideal_ranks),
    }


def _gain(ranks: Sequence[int]) -> float:
    return math.fsum(1 / math.log2(rank + 1) for rank in ranks)


def _listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(show(name, 100) for name in names[:_MOST_NAMES]) + more
