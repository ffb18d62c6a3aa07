"""Where a run's results go as they finish."""

from collections.abc import Iterable, Sequence

from ..model.result import CaseResult


class ResultStore:
    """In memory. A slot is `position of the case * repeats + repeat`."""

    path: str | None = None

    def __init__(self, slots: int) -> None:
        self._results: list[CaseResult | None] = [None] * slots
        self.confirmations: list[CaseResult] = []

    def add(self, slot: int, result: CaseResult) -> None:
        if result.confirmation:
            self.confirmations.append(result)
        else:
            self._results[slot] = result

    def missing(self) -> Sequence[int]:
        return [slot for slot, result in enumerate(self._results) if result is None]

    def results(self) -> Sequence[CaseResult]:
        return [result for result in self._results if result is not None]

    def summaries(self) -> Iterable[CaseResult]:
        """As `results`, for adding up. Of what the agent did and said, one may hold only the notes of its trace."""
        return self.results()

    def close(self) -> None:
        pass
