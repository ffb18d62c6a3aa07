"""A stored or replayed attempt has its secrets masked and its long payloads cut. A scorer may have needed those."""

from .._util.secrets import MARK
from .._util.values import CUT_MARK, plain, to_json
from ..model.result import Score
from ..scorers.final_state import StateScorer
from ..scorers.grounded import GroundedScorer
from ..scorers.judge import JudgeScorer
from ..scorers.retrieval import RetrievalScorer
from ..scorers.selection import ScorerCall
from ..scorers.text import ExactScorer, KeywordScorer
from ..scorers.trajectory import TrajectoryScorer

_READS_ANSWER = {"actual", "conversation", "whole_output", "outputs", "run", "root_run"}
_READS_TRACE = {"trace", "context", "run", "root_run"}


def distrust_passes(scores: dict[str, Score], call: ScorerCall) -> dict[str, Score]:
    """With each pass that the hidden text could overturn made unverifiable."""
    if not any(score.passed for score in scores.values()):
        return scores
    problem = _what_is_hidden(call)
    if problem is None:
        return scores
    unverifiable = Score(None, False, f"it cannot be verified, because {problem}. Run the agent live.")
    return {name: unverifiable if score.passed else score for name, score in scores.items()}


def _what_is_hidden(call: ScorerCall) -> str | None:
    scorer, sources, evidence = call.scorer.scorer, call.scorer.sources, call.evidence
    replayed = [each.output for each in evidence.trace.model_calls if each.replayed]
    if replayed and MARK.encode() in to_json(replayed):  # The agent itself may have acted on the mask.
        return "a secret in a model's reply was masked when it was recorded"
    if _passes_on_what_is_there(call):
        return None
    if "final_state" in sources and MARK.encode() in to_json(evidence.result and evidence.result.final_state):
        return "a secret in the final state was masked when it was stored"
    if sources & _READS_ANSWER and MARK.encode() in to_json(plain([evidence.answer, evidence.answers_by_turn])):
        return "a secret in the answer was masked when it was stored"
    if "outputs" in sources and evidence.trace.outputs and MARK.encode() in to_json(evidence.trace):
        return "a secret in the agent's state was masked when it was stored"
    reads_trace = bool(sources & _READS_TRACE) or call.scorer.is_on_messages
    if isinstance(scorer, JudgeScorer):
        reads_trace = scorer.subject == "trajectory"
    if reads_trace:
        stored = to_json(evidence.trace)
        if MARK.encode() in stored:
            return "a secret in the trace was masked when it was stored"
        # A judge is only ever shown the start of a long result.
        if CUT_MARK.encode() in stored and not isinstance(scorer, JudgeScorer | GroundedScorer):
            return "a long text in the trace was cut when it was stored"
    return None


def _passes_on_what_is_there(call: ScorerCall) -> bool:
    """Whether the scorer only looks for things that must be present, which more text could not take away."""
    scorer = call.scorer.scorer
    if type(scorer) is StateScorer:  # Two different secrets may have the same mask.
        return MARK.encode() not in to_json(plain(call.evidence.case.expected_state))
    if type(scorer) is KeywordScorer:
        return not (scorer.not_contains or call.evidence.case.not_contains)
    return type(scorer) in (ExactScorer, TrajectoryScorer, RetrievalScorer)
