"""A model that generates in the agent's process is a doubt, unless something accounts for it."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
from langchain_core.language_models import LLM
from opentelemetry.sdk.trace import TracerProvider

import proctor
from proctor import EvalHarness, TestCase
from proctor.testing import ScriptedChatModel
from proctor.tracing.unseen.token_loops import Inputs

from support import write

CASE = TestCase("a", "When?", "Friday", max_tokens=1000).forbid_tool("refund")


@pytest.fixture
def generate(monkeypatch):
    """The real library needs a compiler and a model's weights."""
    write("libraries/llama_cpp/llama.py", "class Llama:\n    def generate(self): return 'Friday'")
    monkeypatch.syspath_prepend("libraries")
    yield lambda: importlib.import_module("llama_cpp.llama").Llama().generate()
    del sys.modules["llama_cpp.llama"], sys.modules["llama_cpp"]


def beside_a_model(work):
    model = ScriptedChatModel(["Friday"])
    return lambda question: work() and model.invoke(question).text


def test_it_is_a_doubt_until_it_is_declared(generate):
    agent = beside_a_model(generate)
    for setting in ("record", "replay"):
        result = EvalHarness(agent, **{setting: "calls.db"}).run_case(CASE)
        assert (result.status, result.tokens_used, result.trace.tools_hidden) == ("failed", None, True)
        assert "add 'llama_cpp' to the setting `harmless`" in result.error
    assert EvalHarness(agent, harmless="llama_cpp").run_case(CASE).error is None


@pytest.mark.parametrize(
    ("module", "owner"),
    [("gpt4all.gpt4all", "GPT4All"), ("ctransformers.llm", "LLM"), ("onnxruntime_genai", "Generator")],
)
def test_other_libraries_here_and_in_a_program(module, owner, monkeypatch):
    write(f"{module.replace('.', '/')}.py", f"class {owner}:\n    def generate(self): return 'Friday'")
    monkeypatch.syspath_prepend(".")
    library, code = module.partition(".")[0], f"from {module} import {owner}; {owner}().generate()"
    for work in (lambda: not exec(code, {}), lambda: subprocess.run([sys.executable, "-c", code], check=True)):
        result = EvalHarness(beside_a_model(work)).run_case(CASE)
        assert result.trace.tools_hidden and f" {library}, " in result.error
    for name in {module, library}:
        del sys.modules[name]


STAND_INS = {
    "torch": (
        """
from types import SimpleNamespace
class Module:
    def __call__(self, ids): pass
from numpy import int32, int64, ndarray as Tensor
nn = SimpleNamespace(Embedding=type("Embedding", (Module,), {}))
jit = SimpleNamespace(ScriptModule=type("ScriptModule", (Module,), {}), is_tracing=bool)
""",
        "model = torch.nn.Embedding()",
    ),
    "onnxruntime": (
        "class InferenceSession:\n    def run(self, names, feed): pass",
        "session = onnxruntime.InferenceSession(); model = lambda ids: session.run(None, {'input_ids': ids})",
    ),
}


@pytest.mark.parametrize("library", STAND_INS)
@pytest.mark.parametrize(("second", "passes"), [([5, 2, 9, 4], False), ([5, 3, 9, 4], True)])
def test_a_loop_of_the_agents_own_here_and_in_a_program(library, second, passes, monkeypatch):
    source, set_up = STAND_INS[library]
    write(f"{library}.py", source)
    monkeypatch.syspath_prepend(".")
    code = f"import numpy, {library}; {set_up}; model(numpy.array([[5, 2, 9]])); model(numpy.array([{second}]))"
    for work in (lambda: not exec(code, {}), lambda: subprocess.run([sys.executable, "-c", code], check=True)):
        result = EvalHarness(beside_a_model(work)).run_case(CASE)
        assert (result.passed, f" {library}, " in str(result.error)) == (passes, not passes)
    del sys.modules[library]


@pytest.mark.parametrize("model", ["torch.jit.ScriptModule", "torch._dynamo.OptimizedModule"])
def test_a_loop_over_a_compiled_model_here_and_in_a_program(model, monkeypatch):
    write("torch/__init__.py", STAND_INS["torch"][0])
    write("torch/_dynamo.py", "class OptimizedModule:\n    def __call__(self, ids): pass")
    monkeypatch.syspath_prepend(".")
    code = f"import numpy, torch._dynamo; model = {model}(); model(numpy.array([[5]])); model(numpy.array([[2]]))"
    for work in (lambda: not exec(code, {}), lambda: subprocess.run([sys.executable, "-c", code], check=True)):
        assert " torch, " in EvalHarness(beside_a_model(work)).run_case(CASE).error
    del sys.modules["torch"], sys.modules["torch._dynamo"]


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)], ids=["no batch", "the sequence comes first"])
def test_a_text_in_another_shape(shape):
    inputs = Inputs()
    rows = [[5, 2, 9], [5, 3, 9], [5, 3, 9, 4]]
    assert [inputs.begins_loop(inputs, np.reshape(row, shape)) for row in rows] == [False, False, True]


@pytest.mark.parametrize(
    ("rows", "loops"),
    [
        pytest.param([[5, 2, 9], [5, 2, 9, 4], [5, 2, 9, 4, 4]], 1, id="the text grows"),
        pytest.param([[5, 2, 9, 4], [2, 9, 4, 8]], 1, id="a window moves"),
        pytest.param([[5, 2, 9], [4], [7], [7], [3], [6, 1, 8], [4], [2]], 2, id="two texts, with a cache"),
        pytest.param([[101, 7, 102], [101, 7, 50, 102]], 0, id="a longer text"),
        pytest.param([[5, 2, 9, 0, 0], [5, 2, 9, 4, 0]], 1, id="a buffer fills"),
        pytest.param([[101, 7, 102, 0, 0], [101, 7, 50, 102, 0]], 0, id="a longer text, padded"),
        pytest.param([[101, 7, 50, 102], [101, 7, 50, 102, 0]], 0, id="a text in a wider batch"),
        pytest.param([[0, 1, 2], [0, 1, 2, 3]], 0, id="positions"),
        pytest.param([[0, 17, 18], [0, 17, 18, 19]], 0, id="relative positions"),
        pytest.param([[0], [0]], 0, id="one step of a decoder for each text"),
    ],
)
def test_what_a_model_is_given_shows_a_loop(rows, loops):
    inputs = Inputs()
    assert sum(inputs.begins_loop(inputs, np.array([row])) for row in rows) == loops


def test_a_report_or_a_span_accounts_for_it(generate):
    def reported():
        proctor.record_model_call("local", 5, 5)
        return generate()

    def in_a_span():
        usage = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5, "gen_ai.usage.output_tokens": 5}
        with TracerProvider().get_tracer("local").start_as_current_span("chat", attributes=usage):
            return generate()

    for work in (reported, in_a_span):
        assert EvalHarness(beside_a_model(work)).run_case(CASE).error is None


def test_a_langchain_model_accounts_for_its_own(generate):
    class Local(LLM):
        _llm_type = "local"

        def _call(self, prompt, *args, **options):
            return generate()

    assert EvalHarness(Local()).run_case(CASE.replace(max_tokens=None)).error is None
