"""A LangGraph project, loaded from its `langgraph.json` as LangGraph's server would load it."""

import contextlib
import functools
import json
import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..._util import secrets
from ..._util.classes import class_names
from ..._util.errors import ProctorError, unknown
from ..._util.imports import add_import_paths, file_of_module, import_object, import_place, split_project_reference
from ..._util.values import as_text, describe_error
from ..._util.variables import read_env_file, set_variables
from ..factories import GraphFactory
from ..protocol import Agent

if TYPE_CHECKING:
    from .store import AttemptStore

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")


class Project:
    """Making one reads the file, and imports nothing. `graph` is a graph's name, or empty if there is only one."""

    def __init__(self, file: str, graph: str = "") -> None:
        self._file = file
        self._graph = graph
        self.folder = Path(file).expanduser().absolute().parent
        try:
            self._settings = json.loads(Path(file).expanduser().read_bytes())
        except OSError as error:
            raise ProctorError(f"Cannot read {file}: {error.strerror}. Give the path of a langgraph.json.") from None
        except ValueError as error:
            raise ProctorError(f"{file} is not valid JSON: {error}.") from None
        graphs = self._settings.get("graphs") if isinstance(self._settings, dict) else None
        if not (graphs and isinstance(graphs, dict)):
            raise ProctorError(f'{file} names no graph. It needs "graphs": {{"agent": "./agent.py:graph"}}.')
        self.graphs: dict[str, object] = graphs

    @property
    def import_paths(self) -> list[str]:
        """Where the project's modules are, so that it need not be installed."""
        listed = self._settings.get("dependencies") or []
        if not (isinstance(listed, list) and all(isinstance(each, str) for each in listed)):
            raise ProctorError(f'{self._file}: dependencies must be a list of texts, such as ["."].')
        local = [(self.folder / each).resolve() for each in listed if each.startswith(".")]
        roots = []
        for folder in (*local, self.folder.resolve()):
            is_package = (folder / "__init__.py").is_file()
            roots += [folder.parent if is_package else folder / "src", folder]
        return [str(root) for root in dict.fromkeys(roots) if root.is_dir()]

    def load_environment(self) -> None:
        """Its `env` gives way to what the user has set, but not to another `.env` that happened to be near."""
        set_variables(self._variables(), is_fallback=True, replace_fallbacks=True)

    def load(self) -> Agent:
        """Import the graph, and move to the project's folder, where its server would run."""
        name = self._graph_name()
        self.load_environment()
        add_import_paths(*self.import_paths)
        os.chdir(self.folder)
        found = self._import(self._target(name), f"graph {name!r}")
        if "StateGraph" in class_names(found) or hasattr(found, "invoke"):
            return self._factory(name, lambda: found)
        if not callable(found):
            kind = type(found).__name__
            raise ProctorError(f"{self._file}: {name!r} is a {kind}. Name a graph, or a function that builds one.")
        return self._factory(name, found)

    def _factory(self, name: str, function: Any) -> GraphFactory:
        from .shipped import ShippedGraph

        options = {"graph_id": name, "assistant_id": str(uuid.uuid5(uuid.NAMESPACE_URL, name))}
        adapt = functools.partial(ShippedGraph, name=name, options=options, settings=self._identity(name))
        factory = GraphFactory(function, options, self._store(), adapt)
        factory.name = name
        return factory

    def _graph_name(self) -> str:
        names = list(self.graphs)
        if self._graph and self._graph not in names:
            raise ProctorError(f"{self._file}: {unknown('graph', self._graph, names)}")
        if not self._graph and len(names) > 1:
            raise ProctorError(f"{self._file} has the graphs {', '.join(names)}. Name one: {self._file}:{names[0]}")
        return self._graph or names[0]

    def _target(self, name: str) -> str:
        entry = self.graphs[name]
        target = entry.get("path") if isinstance(entry, dict) else entry
        if not (target and isinstance(target, str)):
            raise ProctorError(f'{self._file}: the graph {name!r} needs a path, such as "./agent.py:graph".')
        if target.partition(":")[0].endswith(_JAVASCRIPT):
            raise ProctorError(f"{self._file}: the graph {name!r} is not in Python. Serve it, and give its URL.")
        return target

    def _import(self, target: str, what: str) -> object:
        place, attribute = target.rsplit(":", 1) if ":" in target else (target, "")
        if place.endswith(".py"):
            place = self._module_at(self.folder / place) or str(self.folder / place)
        try:
            if attribute:
                return import_object(f"{place}:{attribute}", what)
            members = [value for _, value in sorted(vars(import_place(place, what)).items())]
        except ProctorError as error:
            if "ModuleNotFoundError" not in str(error):
                raise
            raise ProctorError(f"{error}. Install the project's dependencies beside Proctor.") from None
        for kind in ("Pregel", "StateGraph"):
            for member in members:
                if kind in class_names(member):
                    return member
        raise ProctorError(f"{self._file}: {target} holds no graph. Name one, as in {target}:graph.")

    def _module_at(self, file: Path) -> str | None:
        """The name by which the project's own code imports the file. Under any other, it would be loaded twice."""
        file = file.resolve()
        roots = [root for root in map(Path, self.import_paths) if root in file.parents]
        for root in sorted(roots, key=lambda root: ((root / "__init__.py").is_file(), -len(root.parts))):
            name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
            with contextlib.suppress(Exception, SystemExit):  # Importing the file meets it again, and explains it.
                if file_of_module(name) == file:
                    return name
        return None

    def _variables(self, *, expand: bool = True) -> dict[str, str]:
        env = self._settings.get("env") or {}
        if isinstance(env, str):  # A fresh checkout has no such file, and CI sets the variables itself.
            return read_env_file(self.folder / env, expand=expand) if (self.folder / env).exists() else {}
        if not isinstance(env, dict):
            raise ProctorError(f"{self._file}: env must be the path of a file, or an object of variables.")
        return {name: as_text(value) for name, value in env.items() if value is not None}

    def _identity(self, name: str) -> tuple[str, ...]:
        """What a resume compares. Secrets are left out, since a new API key does not make another agent."""
        variables = sorted(self._variables(expand=False).items())
        settings = [f"{key}={value}" for key, value in variables if secrets.mask(value) == value]
        return self._target(name), as_text(self._settings.get("store")), *settings

    def _store(self) -> "AttemptStore":
        try:
            from langgraph.store.memory import InMemoryStore
        except ImportError:
            raise ProctorError(f"{self._file} needs LangGraph: pip install langgraph") from None
        from .store import AttemptStore

        try:
            index = (self._settings.get("store") or {}).get("index")
            if index and index["embed"].rpartition(":")[0].endswith(".py"):
                index = {**index, "embed": self._import(index["embed"], "embedding function")}
            return AttemptStore(InMemoryStore(index=index))
        except ProctorError:
            raise
        except Exception as error:
            raise ProctorError(f"{self._file}: its store cannot be made: {describe_error(error)}") from None


def find_project(agent: object, directory: str = "") -> Project | None:
    """The project that an agent names from that directory, if it can be read here."""
    reference = split_project_reference(agent, Path(directory)) if isinstance(agent, str) else None
    if reference is None:
        return None
    try:
        return Project(os.path.join(directory, os.path.expanduser(reference[0])), reference[1])
    except ProctorError:
        return None
