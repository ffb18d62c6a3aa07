"""One attempt as LangSmith's runs and feedback. Nothing here sends anything."""

import hashlib
import itertools
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from .._util.values import as_text, plain, scrub, shorten
from ..model.case import TestCase
from ..model.result import CaseResult, Score
from ..model.trace import Span
from ..render.langsmith_outputs import lists_whole
from ..render.langsmith_runs import child_runs, without_none
from ..scorers.evaluators import origin
from .examples import Link, Shape, checks_of, inputs_of, metadata_of, outputs_of, renamed, wrapped_fields
from .masking import Data, Mask, as_object

WINDOW = timedelta(hours=23)
"""LangSmith refuses a run that started more than 24 hours ago."""
MAX_CHILDREN = 24_999
MAX_KEY, MAX_TEXT = 180, 20_000
WITHHELD = "[withheld: it may quote masked data]"


def derived_id(seconds: float, *names: object) -> str:
    """A UUIDv7 that is the same in every push, so that nothing can be stored twice under two ids."""
    time = f"{int(seconds * 1000):012x}"
    return part_id(f"{time[:8]}-{time[8:]}", names)


def part_id(root_id: str, part: object) -> str:
    """The id of a root's span, by position, or of its feedback, by key."""
    digits = hashlib.sha256(ascii((root_id, part)).encode()).hexdigest()
    return f"{root_id[:13]}-7{digits[:3]}-8{digits[3:6]}-{digits[6:18]}"


def feedback_key(name: str) -> str:
    key: str = scrub(name) or "unnamed"
    return key if len(key) <= MAX_KEY else f"{key[: MAX_KEY - 9]}~{hashlib.sha256(key.encode()).hexdigest()[:8]}"


class AttemptUpload:
    """Its ids cover the verdicts too: a retried or rescored attempt is a different one."""

    def __init__(self, result: CaseResult, experiment_id: uuid.UUID, has_verdict: bool = True) -> None:
        self.result, self._experiment_id = result, experiment_id
        self._spans = result.trace.spans[:MAX_CHILDREN]
        self.scores = {feedback_key(name): score for name, score in result.scores.items()}
        own = {"passed": Score(float(result.passed), reason="\n".join(result.reasons))} if has_verdict else {}
        if result.efficiency_score is not None:
            own["efficiency"] = Score(result.efficiency_score)
        self.scores |= {f"proctor_{key}" if key in self.scores else key: score for key, score in own.items()}
        verdicts = sorted(
            (key, score.passed, None if score.value is None else float(score.value))
            for key, score in self.scores.items()
        )
        identity = (experiment_id.int, result.case_id, result.repeat, float(result.started_at), verdicts)
        self.id = derived_id(result.started_at, *identity)
        self.run_ids = [self.id, *(part_id(self.id, position) for position in range(len(self._spans)))]

    @property
    def started(self) -> datetime:
        return datetime.fromtimestamp(self.result.started_at, UTC)

    def start_by(self, now: datetime, earliest: datetime) -> datetime:
        """When it started, but not before `earliest`, and moved by whole windows if LangSmith would refuse that.

        It is the same for hours on end, so that a trace which is sent in two pushes still fits together.
        """
        start = max(self.started, earliest)
        age = now - start
        if abs(age) < WINDOW:
            return start
        return max(now - age % WINDOW, earliest)

    def may_be_quoted(self, case: TestCase, mask: Mask) -> bool:
        """Whether free text about it may be sent, such as reasons and errors."""
        if not mask.active:
            return True
        runs = [self._root(case), *(child for _, child in self._children())]
        inputs = [run["inputs"] for run in runs]
        inputs += [run["extra"] for run in runs if run.get("extra")]
        outputs = [*(run.get("outputs") or {} for run in runs), outputs_of(case), checks_of(case)]
        if self.result.state and self.result.state.parts:  # It is not sent, but a reason may quote it.
            outputs.append(as_object(self.result.final_state))
        texts = [run.get("error") for run in runs]
        for score in self.scores.values():
            texts += [score.reason, as_text(score.label or ""), as_text(score.details or "")]
        return mask.allows_quoting(inputs, outputs, metadata_of(case), list(filter(None, texts)))

    def runs(self, case: TestCase, link: Link, start: datetime, shared: Data, may_quote: bool) -> Iterator[Data]:
        """The arguments of `create_run`: the root, then each span."""
        result = self.result
        pace = timedelta(milliseconds=0 if result.replayed else 1)  # a recording's speed is not the agent's

        def finish(run: Data, order: str, start_ms: float, end_ms: float) -> Data:
            error, metadata, extra = run.pop("error"), run.pop("metadata"), run.pop("extra", {})
            if not may_quote:  # The SDK applies no mask to a run's `extra`.
                extra = {}
            return run | {
                "id": order[-36:],
                "trace_id": self.id,
                "parent_run_id": order.rpartition(".")[0][-36:] or None,
                "dotted_order": order,
                "session_id": self._experiment_id,
                "start_time": start + start_ms * pace,
                "end_time": start + max(start_ms, end_ms) * pace,
                "error": error and (shorten(error, MAX_TEXT) if may_quote else WITHHELD),
                "extra": {**extra, "metadata": shared | as_object(without_none(metadata))},
            }

        def order_of(position: int | None) -> str:
            if position is None:
                return f"{start:%Y%m%dT%H%M%S%fZ}{self.id}"
            span = self._spans[position]
            parent = positions.get(span.parent) if span.parent != span.id else None
            return f"{order_of(parent)}.{start + span.start_ms * pace:%Y%m%dT%H%M%S%fZ}{self.run_ids[position + 1]}"

        positions: dict[int | None, int] = {span.id: position for position, span in enumerate(self._spans)}
        root: Data = {**self._root(case), "reference_example_id": link.example_id}
        if isinstance(link.shape, Shape):
            self._use_keys(link.shape, root, case)
        root["metadata"] |= {
            "example_version": link.version,
            "original_start_time": self.started.isoformat() if start != self.started else None,
        }
        yield finish(root, order_of(None), 0, result.latency_ms)
        for position, (span, child) in enumerate(self._children()):
            end_ms = result.latency_ms if span.end_ms is None else span.end_ms
            yield finish(child, order_of(position), span.start_ms, end_ms)

    def feedback(self, key: str, start: datetime, may_quote: bool) -> Data:
        """The arguments of `create_feedback`."""
        score = self.scores[key].with_label()
        has_failed = score.value is None and score.passed is False
        feedback = {
            "feedback_id": part_id(self.id, key),
            "run_id": self.id,
            "trace_id": self.id,
            "session_id": self._experiment_id,
            "start_time": start,
            "key": key,
            "score": score.value,
        }
        if has_failed:
            feedback |= {"error": True, "extra": {"error": True}}
        if score.reason:
            feedback["comment"] = shorten(score.reason, MAX_TEXT) if may_quote else WITHHELD
        if score.label not in (None, ""):
            feedback["value"] = _label(score.label) if may_quote else WITHHELD
        if score.details and may_quote:
            feedback |= _details(score.details)
        return feedback

    def _root(self, case: TestCase) -> Data:
        result = self.result
        inputs, outputs = inputs_of(case), self._outputs(case)
        if result.conversation:
            questions, answers = zip(*result.conversation, strict=True)
            inputs, outputs = as_object(inputs | {"turns": questions}), as_object(outputs | {"turns": answers})
        ended_badly = result.status not in ("passed", "failed", "scorer_error", "collected")
        error = "\n\n".join(filter(None, (result.error or result.status, result.traceback)))
        return {
            "name": "Agent (replayed)" if result.replayed else "Agent",
            "run_type": "chain",
            "inputs": inputs,
            "outputs": None if ended_badly and result.actual_output is None else outputs,
            "error": error if ended_badly else None,
            "tags": [result.status],
            "metadata": {
                "case_id": result.case_id,
                "category": result.category,
                "repeat": result.repeat,
                "status": result.status,
                "steps": result.steps_taken if result.steps_known else None,
                "tokens": result.tokens_used,
                "cost_usd": result.cost_usd,
                "latency": "not measured: replayed" if result.replayed else None,
                "omitted_spans": len(result.trace.spans) - len(self._spans) or None,
            },
        }

    def _use_keys(self, shape: Shape, root: Data, case: TestCase) -> None:
        """The dataset's own evaluators look for a bare input or answer under the example's keys."""
        if "inputs" in wrapped_fields(case):
            root["inputs"] = renamed(root["inputs"], "input", shape.input_key, "user")
        if root["outputs"] and not isinstance(plain(self.result.actual_output), dict):
            root["outputs"] = renamed(root["outputs"], "output", shape.output_key, "assistant")

    def _outputs(self, case: TestCase) -> Data:
        """The root run's outputs, which are the same as an evaluator got as `outputs`."""
        result, trace = self.result, self.result.trace
        answer = as_object(result.actual_output, "output")
        if not (result.is_extracted and trace.outputs and trace.outputs[-1] is not None) or result.conversation:
            return answer
        if lists_whole(answer, origin(case).get("inputs", case.input_data), outputs_of(case)):
            return as_object(trace.value(trace.outputs[-1]), "output")
        return answer

    def _children(self) -> Iterator[tuple[Span, Data]]:
        for run in itertools.islice(child_runs(self.result.trace), MAX_CHILDREN):
            fields = {
                "name": scrub(run.name),
                "run_type": run.run_type,
                "inputs": as_object(run.inputs),
                "outputs": None if run.outputs is None else as_object(run.outputs),
                "error": run.error,
                "metadata": run.metadata,
                "extra": run.extra and as_object(run.extra),
            }
            yield run.span, fields


def _label(label: object) -> object:
    if isinstance(label, str):
        return shorten(label, MAX_TEXT)
    return as_object(label) if isinstance(label, dict) else label


def _details(details: Data) -> Data:
    """Under the names that `create_feedback` has for them."""
    named = {name: as_object(value) for name, value in details.items()}
    if info := named.pop("evaluator_info", None):
        info.pop("__run", None)  # It names the evaluator's own trace, which is not uploaded.
        named["source_info"] = info
    return named
