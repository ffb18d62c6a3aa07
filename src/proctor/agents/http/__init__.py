"""Agents that are served over HTTP."""

from .agent import HttpAgent

__all__ = ["HttpAgent"]
