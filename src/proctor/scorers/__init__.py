"""The built-in scorers. Any function that returns a bool, a number from 0 to 1 or a Score is a scorer too."""

from ..model.result import Score
from .base import Scorer
from .evaluators import on_messages
from .grounded import GroundedScorer
from .judge import JudgeScorer
from .numeric import NumericScorer
from .retrieval import RetrievalScorer
from .structured import JsonScorer
from .text import ExactScorer, FuzzyScorer, KeywordScorer, RegexScorer, SimilarityScorer
from .trajectory import TrajectoryScorer

__all__ = [
    "ExactScorer",
    "FuzzyScorer",
    "GroundedScorer",
    "JsonScorer",
    "JudgeScorer",
    "KeywordScorer",
    "NumericScorer",
    "RegexScorer",
    "RetrievalScorer",
    "Score",
    "Scorer",
    "SimilarityScorer",
    "TrajectoryScorer",
    "on_messages",
]
