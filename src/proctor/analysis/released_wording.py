"""Reads a result that Proctor 0.1 stored. It has no `cause` and no `violations`, so only its messages tell."""

import re

from ..model.result import CaseResult, Cause

_REPLAY_MISS = "A model call is not in the recording."
_CRASH = re.compile(r"(?:The agent's|scorer: its) process (?!hung)")
_UNWANTED_TEXT = re.compile(r"""has unwanted ('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|.*?(?=, | in ))""")


def cause(result: CaseResult) -> Cause:
    error = result.error or ""
    if result.traceback:  # The agent raised it.
        return "other"
    if _REPLAY_MISS in error:
        return "replay_miss"
    return "crash" if _CRASH.match(error) else "other"


def violations(result: CaseResult) -> list[str]:
    reasons = "\n".join(score.reason for score in result.scores.values() if score.passed is False)
    listed = " " + " ".join(re.findall("called the forbidden (.*?)(?=; turn |$)", reasons, re.MULTILINE))
    tools = [f"calls the forbidden {call.name}" for call in result.tool_calls if f" {call.name}(" in listed]
    return tools + [f"has the unwanted {text}" for text in _UNWANTED_TEXT.findall(reasons)]
