"""Weighs a program that an agent runs. What it does cannot be seen."""

import os
import re
from urllib.parse import urlsplit

from ..callers import is_agents_own
from ..recorder import Recorder
from ..unseen import Signs, is_in_tool, note_contact
from .formats import is_model_path
from .tools import WireTools

_HARMLESS = ("file", "gcc", "git", "ld", "ldconfig", "objdump", "uname")
"""Programs that are run to learn about the machine."""
_CALLS_A_MODEL = re.compile(r"(aider|claude|codex|gemini|llama-cli|llm|ollama run|opencode)( |$)")


class Command:
    def __init__(self, args: object) -> None:
        words = list(map(_text, args)) if isinstance(args, list | tuple) else _text(args).split()
        self.name = os.path.basename(words[0]) if words else ""
        self._arguments = words[1:]

    def calls_a_model(self) -> bool:
        if self.name in ("curl", "wget"):
            addresses = re.findall(r"https?://[\w.:%/-]+", " ".join(self._arguments))
            return any(is_model_path(urlsplit(address).path) for address in addresses)
        return bool(_CALLS_A_MODEL.match(" ".join([self.name, *self._arguments[:1]])))

    def note(self, recorder: Recorder) -> None:
        """A library's program, such as an MCP server, is like a service. The agent's own may be an agent itself."""
        if self.name in _HARMLESS:
            return
        note_contact(recorder, f"the program {self.name}")
        is_tools_own = is_in_tool(recorder) or recorder.source(WireTools).is_running
        if recorder.sees_requests and not is_tools_own and is_agents_own(if_unknown=True):
            recorder.source(Signs).program = self.name


def _text(word: object) -> str:
    return os.fsdecode(word) if isinstance(word, bytes | os.PathLike) else str(word)
