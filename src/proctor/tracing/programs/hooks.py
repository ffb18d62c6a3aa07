"""The hooks in each way to start a program or a process."""

import functools
import os
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..._util.import_hooks import when_imported
from ..patching import watch
from ..private import POOL_JOB
from ..recorder import current
from ..unseen import strays
from ..unseen.callers import is_agents_own
from ..unseen.signs import suspect
from . import compiled

if TYPE_CHECKING:
    from .launch import Launch

_is_starting: ContextVar[bool] = ContextVar("is_starting", default=False)
_POSITION_OF_SHELL = 7
_TEXT_OPTIONS = ("text", "encoding", "universal_newlines")


def install() -> None:
    compiled.install()
    when_imported("subprocess", _watch_popen)
    os.system = _watched_system(os.system)  # type: ignore[assignment]
    watch("os:posix_spawn,posix_spawnp", _on_spawn)
    watch("os:fork,forkpty", _on_process)
    watch("multiprocessing.process:BaseProcess.start", _on_process)
    watch("concurrent.futures.process:ProcessPoolExecutor.submit", _on_process)
    watch("joblib.externals.loky.process_executor:ProcessPoolExecutor.submit", _on_process)
    watch(POOL_JOB, _on_process)
    watch("multiprocessing.queues:Queue.put,JoinableQueue.put,SimpleQueue.put", _on_message)
    watch("multiprocessing.connection:Connection.send,Connection.send_bytes", _on_message)
    if hasattr(os, "register_at_fork"):  # A copy of the recorder is of no use to anyone.
        os.register_at_fork(after_in_child=lambda: current.set(None))


def _launch() -> "Launch | None":
    """None unless a program that starts now is the work of the agent, or of a scorer or a fixture."""
    recorder = current.get()
    if recorder:
        outside = recorder.outside if recorder.sees_requests else None
    elif (outside := strays.loading.get()) is None and threading.current_thread() is not threading.main_thread():
        outside = strays.outside() if is_agents_own() else None
    if outside is None or _is_starting.get():
        return None
    from .launch import Launch

    return Launch(recorder, outside)


def _watch_popen(module: ModuleType) -> None:
    start = module.Popen.__init__

    @functools.wraps(start)
    def check_and_start(process: Any, args: Any, *more: Any, **options: Any) -> None:
        if (launch := _launch()) is None:
            start(process, args, *more, **options)
            return
        own_words = list(args) if isinstance(args, list | tuple) else [args]
        shell, executable = [], options.get("executable")
        if options.get("shell") or any(more[_POSITION_OF_SHELL : _POSITION_OF_SHELL + 1]):
            shell = [executable or "sh", "-c"]
        words = [executable, *own_words[1:]] if executable and not shell else [*shell, *own_words]
        given = options.get("env")
        can_watch = len(more) <= _POSITION_OF_SHELL
        sends, file = _what_is_sent(options, module.PIPE), _name_of_file(options.get("stdin"))
        if added := launch.check(words, given, options.get("cwd"), can_watch=can_watch, sends=sends, input_file=file):
            options["env"] = {**(os.environ if given is None else given), **added}
        to_run = args
        if added and launch.amended_line:
            at, line = launch.amended_line
            own_words[at - len(shell)] = line
            to_run = own_words
        token = _is_starting.set(True)
        try:
            start(process, to_run, *more, **options)
        finally:
            _is_starting.reset(token)
        process.args = args  # Results and errors quote it, and the agent may put those into a prompt.
        launch.follow(process)

    module.Popen.__init__ = check_and_start


def _what_is_sent(options: dict[str, Any], pipe: int) -> type[str | bytes] | None:
    if options.get("stdin") != pipe:
        return None
    if any(map(options.get, _TEXT_OPTIONS)):
        return str
    return None if options.get("bufsize") == 0 else bytes  # asyncio, which has no buffer, writes straight to the pipe.


def _name_of_file(stream: object) -> str | None:
    name = getattr(stream, "name", None)
    return os.path.abspath(name) if isinstance(name, str | os.PathLike) else None


def _watched_system(system: Callable[[Any], int]) -> Callable[[Any], int]:
    @functools.wraps(system)
    def check_and_run(command: Any) -> int:
        launch = _launch()
        if launch and (added := launch.check(["sh", "-c", command], can_watch=os.name == "posix")):
            import shlex

            assignments = shlex.join(f"{name}={value}" for name, value in added.items())
            line = launch.amended_line[1] if launch.amended_line else os.fsdecode(command)
            command = f"export {assignments}\n{line}"
        return system(command)

    return check_and_run


def _on_spawn(path: object, words: Any, environment: Any, **_: object) -> None:
    if launch := _launch():
        launch.check([path, *words[1:]], environment, can_watch=False)


def _on_message(*_: object, **__: object) -> None:
    """It may be a job for a process that was started earlier. Thread pools and loggers use these queues too."""
    if is_agents_own():
        _on_process()


def _on_process(starter: object = None, *_: object, **__: object) -> None:
    if (recorder := current.get()) and type(starter).__name__ != "ThreadPool":
        suspect(recorder, "multiprocessing", "The agent used multiprocessing, and other processes cannot be seen.")
