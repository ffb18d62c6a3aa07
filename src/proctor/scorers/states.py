"""What the built-in scorers make of an agent that returns a state, in which the answer is only a part."""

from collections.abc import Mapping

from msgspec.structs import replace

from ..model.answers import fields_in, payload
from ..model.case import TestCase
from ..model.states import unclear
from ..model.thinking import without_thinking
from .base import Scorer
from .choice import ChoiceScorer
from .evidence import Evidence
from .grounded import GroundedScorer
from .judge import JudgeScorer
from .numeric import NumericScorer
from .returns import BadScore
from .structured import JsonScorer
from .text import ExactScorer, FuzzyScorer, KeywordScorer, RegexScorer, SimilarityScorer

_COMPARING = (ExactScorer, FuzzyScorer, SimilarityScorer, NumericScorer, RegexScorer, JsonScorer)


def needs_one_answer(scorer: object, case: TestCase) -> bool:
    """Whether it would look for the answer in every field, so that a document or a draft could pass for it."""
    if isinstance(scorer, KeywordScorer):
        return bool(scorer.contains or case.contains)
    if isinstance(scorer, ChoiceScorer | GroundedScorer):
        return True
    if isinstance(scorer, JudgeScorer):
        return scorer.subject == "answer" and not isinstance(case.expected_output, Mapping)
    if isinstance(scorer, RegexScorer) and scorer.pattern is not None:
        return True
    if isinstance(scorer, JsonScorer) or not isinstance(scorer, _COMPARING):
        return False
    right_answers = [*case.right_answers, *(each for turn in case.turns for each in turn.right_answers)]
    return not all(isinstance(each, Mapping) for each in right_answers)


def evidence_from_state(scorer: object, evidence: Evidence) -> Evidence:
    """An expected mapping names the fields that it is compared with. Raises BadScore if the answer is unclear."""
    names = evidence.answer_fields
    if names is None or not isinstance(scorer, Scorer):
        return evidence
    # Of a graph with messages the result holds only the last, so the other places cannot even be searched.
    lacks_others = isinstance(evidence.output, str) and isinstance(scorer, (KeywordScorer, *_COMPARING))
    if len(names) > 1 and (lacks_others or needs_one_answer(scorer, evidence.case)):
        raise BadScore(unclear(names))
    expected = evidence.expected
    if not (isinstance(scorer, _COMPARING) and isinstance(expected, Mapping) and expected):
        return evidence
    is_extracted = evidence.result and evidence.result.is_extracted
    state = fields_in(evidence.output if is_extracted else payload(evidence.output))
    fits_answer = len(names) == 1 and expected.keys() <= fields_in(evidence.answer).keys()
    if fits_answer or not expected.keys() <= state.keys():
        return evidence
    state = without_thinking(dict(state))
    if isinstance(scorer, JsonScorer) and scorer.subset:
        return replace(evidence, answer=state)
    return replace(evidence, answer={name: state[name] for name in expected})
