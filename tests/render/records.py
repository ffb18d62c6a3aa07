"""Records made by hand, for states that are awkward to reach through a run."""

from collections.abc import Sequence
from itertools import groupby

from proctor.model.case import TestCase
from proctor.model.comparison import Change, Comparison, Flip
from proctor.model.report import CategorySummary, Report, RunInfo, ScoreSummary
from proctor.model.result import CaseResult, Score, Spend
from proctor.model.trace import ModelCall, Node, ToolCall, Trace, Usage

HOSTILE = (
    "Is 1<2? </script><script>window.hacked=1</script><img src=x onerror=window.hacked=1> <!-- ]]> &amp; \"'"
    "\x1b[2J\x1b]8;;x\x07\x9b\x00\r\u202e\uffff\ud800 [red]x[/red] 北京😀 {{ 7*7 }}"
    "\n```\n# title\n| a \\| b | `c` **d** _e_ [f](g) ![h](i) @octocat #12 www.example.com https://example.com"
)


def trace(tool="get_order", args=None, output="shipped"):
    ask = {"role": "user", "content": "Where is my order?"}
    return Trace(
        (
            Node(name="model", id=1, end_ms=41),
            ModelCall(name="scripted", id=2, parent=1, end_ms=40, messages=[ask], usage=Usage(90, 10), cost_usd=0.002),
            ToolCall(name=tool, id=3, start_ms=50, end_ms=75, args=args or {"order_id": 881}, output=output),
        )
    )


def result(case_id, passed=True, **fields):
    defaults = {
        "correctness_score": float(passed),
        "actual_output": "hello",
        "steps_taken": 2,
        "steps_known": True,
        "tokens_used": 100,
        "cost_usd": 0.002,
        "spend": Spend(100, 0.002),
        "latency_ms": 100.0,
        "error": None,
        "scores": {"exact": Score(float(passed), passed, "" if passed else f"wrong answer to {case_id}")},
    }
    return CaseResult(case_id, passed, **defaults | fields)


def report(results, **fields):
    categories = {result.category: None for result in results}
    by_category = {name: CategorySummary(**_totals([r for r in results if r.category == name])) for name in categories}
    totals = _totals(results)
    defaults = {
        "by_category": by_category,
        "case_results": results,
        "cases": [TestCase(name, f"question {name}", "hi") for name in dict.fromkeys(r.case_id for r in results)],
        "spent_usd": totals["total_cost_usd"],
        "exit_code": int(totals["failed"] > 0),
    }
    return Report(**totals | defaults | fields)


def _totals(results):
    cases = [all(r.passed for r in attempts) for _, attempts in groupby(results, lambda r: r.case_id)]
    rate = sum(cases) / (len(cases) or 1)
    return {
        "total_cases": len(cases),
        "attempts": len(results),
        "passed": sum(cases),
        "failed": cases.count(False),
        "overall_pass_rate": rate,
        "avg_correctness": rate,
        "avg_steps": 2.0,
        "total_tokens": sum(r.spend.tokens for r in results),
        "total_cost_usd": sum(r.spend.cost_usd for r in results),
        "latency_ms": {"mean": 100.0, "p50": 100.0, "p95": 180.0, "max": 2500.0},
    }


def regression(case_id, **fields):
    flip = Flip(case_id, 5, 6, 6, ["get_order(881)", "check_policy()", "no"], ["get_order(881)", "refund(881)"], 1)
    defaults = {
        "verdict": "regressed",
        "explanation": "One case broke.",
        "changes": {"pass_rate": Change(1.0, 0.5, (-0.9, -0.1), 0.03, 2), "cost_usd": Change(0.002, 0.003, None, 1, 1)},
        "by_category": {},
        "broke": [case_id],
        "flips": [flip],
    }
    return Comparison(**defaults | {name: [] for name in ("fixed", "flaky", "added", "removed", "edited")} | fields)


def saturated(text):
    """A report with `text` in every place that users' text can reach."""
    case_id = f"id {text}"
    failed = result(
        case_id,
        False,
        actual_output={text: text},
        error=text,
        traceback=text,
        category=text,
        scores={text: Score(0.0, False, text), "label": Score(None, None, text)},
        trace=Trace(trace(text, {text: text}, text).spans, notes=(text,)),
    )
    change = Change(1.0, 0.0, None, 1.0, 1)
    comparison = regression(
        case_id,
        explanation=text,
        changes={f"score:{text}": change},
        by_category={text: {"pass_rate": change}, "other": {}},
        flips=[Flip(case_id, 1, 1, 1, [text], [text, text], 0)],
        removed=[text],
    )
    return report(
        [failed, result("fine")],
        cases=[TestCase(case_id, text, text, metadata={text: text}).expect_tool_call(text, {text: text})],
        run=RunInfo(name=text, agent=text, git_commit="abc", settings={"agent": text}),
        scores={text: ScoreSummary(0.0, 1, 0)},
        comparison=comparison,
        notes=[text],
        gate_failures=[f"gate {text}"],
        stopped=text,
        path=text,
        missing_attempts=1,
    )


class Counting(Sequence):
    """Results that count how often they are read, as a stand-in for results on disk."""

    def __init__(self, results):
        self.results, self.reads = results, 0

    def __len__(self):
        return len(self.results)

    def __getitem__(self, index):
        found = self.results[index]
        self.reads += 1
        return found
