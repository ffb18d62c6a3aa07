"""Publishes a run as a LangSmith experiment, and proves that it arrived."""

from .publish import check_access, push

__all__ = ["check_access", "push"]
