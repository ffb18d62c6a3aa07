"""`format-1/judge.db` holds a judge's call as the first release asked it: in text, with no schema."""

import shutil
from pathlib import Path

from proctor import EvalHarness, TestCase
from proctor.scorers import JudgeScorer
from proctor.testing import ScriptedChatModel


def test_it_replays_for_a_model_that_has_structured_output():
    shutil.copy(Path(__file__).parent / "format-1" / "judge.db", "judge.db")
    model = ScriptedChatModel([RuntimeError("called live")], profile={"structured_output": True})
    result = EvalHarness(str, JudgeScorer(model), replay="judge.db").run_case(TestCase("city", "Lyon", "Paris"))
    assert result.reasons == ["judge: Wrong city."]
