"""Turns a case's `approve` into the input that resumes a paused graph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..._util.copies import private_copy

if TYPE_CHECKING:
    from langgraph.types import Interrupt


def can_resume(interrupts: list["Interrupt"], approve: object) -> bool:
    """A breakpoint, which has no interrupts, takes no value. So only True passes it, and never a text like "deny"."""
    return approve is not None if interrupts else approve is True


def resume_input(interrupts: list["Interrupt"], approve: object) -> object:
    from langgraph.types import Command

    if not interrupts:
        return None
    return Command(resume={interrupt.id: _decision(interrupt.value, approve) for interrupt in interrupts})


def _decision(request: object, approve: object) -> object:
    """True and False are put in the format of LangChain's approval middleware, when it is the one that asks."""
    if not (isinstance(approve, bool) and isinstance(request, Mapping)):
        return private_copy(approve)
    decision = {"type": "approve" if approve else "reject"}
    if "action_requests" in request:
        return {"decisions": [decision] * len(request["action_requests"])}
    return decision if request.get("type") == "tool_approval" else approve
