"""A recipe, loaded and checked."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ..agents import as_agent
from ..model import secrets
from ..model.case import TestCase
from ..model.errors import ProctorError
from ..pricing import Prices
from ..references import load_chat_model, search_in
from ..scorers.panel import Panel
from ..settings import Settings
from ..tracing import hook
from .jobs import Job, Recipe, always_checked

if TYPE_CHECKING:
    from ..store.recording import Recording
    from ..tracing.replay import Playback

_PROVIDER_KEYS = ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GOOGLE", "MISTRAL", "GROQ", "DEEPSEEK", "XAI", "FIREWORKS")


class Plan:
    def __init__(self, recipe: Recipe) -> None:
        settings = self.settings = recipe.settings
        hook.install()
        search_in(*recipe.import_paths)
        with _placeholder_keys(settings):
            self.agent = None if recipe.agent is None else as_agent(recipe.agent)
            self.panel = Panel(recipe.scorers, settings.pass_threshold, settings.judge_model)
            self.user_model = settings.simulated_user and load_chat_model(settings.simulated_user, "simulated user")
        self.prices = Prices(settings.pricing)
        self._recording: Recording | None = None

    def checks_every_case(self) -> bool:
        return bool(self.agent and self.agent.checks_inputs()) or self.panel.checks_expected_values()

    def check(self, cases: Iterable[TestCase]) -> None:
        for case in cases if self.checks_every_case() else filter(always_checked, cases):
            try:
                self.panel.check(case)
                if self.agent:
                    self.agent.check(case)
                    if case.goal and not self.user_model:
                        raise ProctorError("it has a goal, so it needs a chat model in the simulated_user setting.")
            except ProctorError as error:
                raise ProctorError(f"Case {case.case_id!r}: {error}") from None

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """For as long as cases run."""
        secrets.refresh()
        if self.agent:
            self.agent.prepare(self.settings)
        if "langchain_core" in sys.modules:
            self._warm_up()
        path = self.settings.record or self.settings.replay
        if not path:
            yield
            return
        from ..store.recording import Recording
        from ..tracing.replay import installed

        self._recording = Recording(path, offline=bool(self.settings.replay))
        with contextlib.closing(self._recording), installed(self._recording), _placeholder_keys(self.settings):
            yield

    def _warm_up(self) -> None:
        """What tracing loads on first use would otherwise count as the first cases' latency."""
        from ..tracing import handler  # noqa: F401

        self.prices.load()

    def playback(self, job: Job, role: str) -> "Playback | None":
        if (recording := self._recording) is None:
            return None
        from ..tracing.replay import Playback

        case_id, repeat = job.case.case_id, job.repeat
        if job.confirmation and recording.offline and not recording.has_attempt(case_id, repeat):
            repeat %= self.settings.repeats  # The recording is all that the model will ever say.
        return Playback(recording, case_id, repeat, role)


@contextlib.contextmanager
def _placeholder_keys(settings: Settings) -> Iterator[None]:
    """A replay calls no provider, but their clients refuse to be created without a key."""
    providers = _PROVIDER_KEYS if settings.replay else ()
    missing = [name for provider in providers if not os.environ.get(name := f"{provider}_API_KEY")]
    os.environ.update(dict.fromkeys(missing, "replay"))
    try:
        yield
    finally:
        for name in missing:
            if os.environ.get(name) == "replay":
                del os.environ[name]
