"""A scorer that a variable holds is known by its options, however it is named."""

import functools
import importlib
import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from proctor import EvalHarness, TestCase, compare, load_run

from support import proctor, write

CHECKS = """
import functools, os
from proctor.scorers import FuzzyScorer

LEVEL = float(os.environ["LEVEL"])

def agent(text):
    return text

def is_long(level, actual):
    return len(actual) > level

class Long:
    def __init__(self, level):
        self.level = level

    def __call__(self, actual):
        return len(actual) > self.level

fuzzy = FuzzyScorer(threshold=LEVEL)
by_keyword = functools.partial(is_long, level=LEVEL)
by_position = functools.partial(is_long, LEVEL)
instance = Long(LEVEL)
"""


@pytest.fixture(autouse=True)
def project(in_scratch_folder, monkeypatch):
    write("held.py", CHECKS)
    write("cases.csv", "id,input,expected\na,one,one\nb,two,two\n")
    monkeypatch.setenv("LEVEL", "0.9")


def run(variable, *options):
    return proctor("run", "cases.csv", "--agent", "held.py:agent", "--scorer", f"held.py:{variable}", *options)


def verdict_in_python(variable):
    held = runpy.run_path("held.py")
    report = EvalHarness(held["agent"], held[variable]).run_suite(load_run("base").cases, baseline="base")
    return report.comparison.verdict


@pytest.mark.parametrize("variable", ["fuzzy", "by_keyword", "by_position", "instance"])
def test_other_options_are_another_scorer(variable, monkeypatch):
    assert run(variable, "--out", "base").returncode == 0
    assert run(variable, "--baseline", "base").returncode == 0
    assert verdict_in_python(variable) == "unchanged"

    monkeypatch.setenv("LEVEL", "0.1")
    assert run(variable, "--baseline", "base", "--out", "new").returncode == 3
    explanation = load_run("new").comparison.explanation
    assert "=0.9)" in explanation and "=0.1)" in explanation
    assert verdict_in_python(variable) == "inconclusive"


def test_pytest_records_the_options(monkeypatch):
    run("fuzzy", "--out", "base")
    write("eval_held.yaml", "{agent: held.py:agent, cases: cases.csv, scorers: [held.py:fuzzy]}")
    for level, verdict in [("0.9", "unchanged"), ("0.1", "inconclusive")]:
        monkeypatch.setenv("LEVEL", level)
        subprocess.run([sys.executable, "-m", "pytest", "eval_held.yaml"], check=True, capture_output=True)
        assert compare("base", "latest").verdict == verdict


def test_a_baseline_that_knows_only_the_variable_still_matches():
    run("fuzzy", "--out", "base")
    load_run("base").save_baseline("base.json")
    baseline = json.loads(Path("base.json").read_text())
    baseline["grading"]["scorers"] = [{"name": "fuzzy", "module": "held", "options": {}}]
    Path("base.json").write_text(json.dumps(baseline))
    assert run("fuzzy", "--baseline", "base.json").returncode == 0
    assert run("instance", "--baseline", "base.json").returncode == 3


LAMBDAS = """
def is_long(text):
    return len(text) > {}

{}
strict, other = (lambda actual: actual {} "one"), lambda actual: True
calling = lambda actual: all(is_long(each) for each in [actual])
"""


@pytest.mark.parametrize(
    ("name", "edited", "differs"),
    [
        ("strict", (2, "", ">="), True),
        ("strict", (0, "# A comment.", "=="), False),
        ("other", (0, "", ">="), False),
        ("calling", (0, "", "=="), True),
        ("calling", (2, "", ">="), False),
    ],
)
def test_a_lambda_and_the_functions_that_it_calls_are_compared(name, edited, differs, monkeypatch):
    monkeypatch.syspath_prepend(".")
    for out, values in (("base", (2, "", "==")), ("new", edited)):
        module = f"lambdas_{out}_{name}_{abs(hash(edited))}"
        write(f"{module}.py", LAMBDAS.format(*values))
        scorer = getattr(importlib.import_module(module), name)
        scorer.__module__ = __name__  # The same module, before and after an edit.
        EvalHarness(str, scorer).run_suite([TestCase("a", "one")], out=out)
    assert compare(load_run("base"), load_run("new")).verdict == ("inconclusive" if differs else "unchanged")


CONSTANTS = """
import re

LIMIT: int = {}
WORDS = re.compile({!r})
PROMPT = {!r}
calls = 0

def is_brief(actual):
    global calls
    calls += 1
    return len(actual) < LIMIT and bool(WORDS.search(actual))
"""


@pytest.mark.parametrize(
    ("edited", "differs"), [((500, "one", "Hi"), True), ((5, ".", "Hi"), True), ((5, "one", "Hello"), False)]
)
def test_the_constants_that_a_scorer_reads_are_compared(edited, differs, monkeypatch):
    monkeypatch.syspath_prepend(".")
    for out, values in (("base", (5, "one", "Hi")), ("new", edited)):
        module = f"constants_{out}_{abs(hash(edited))}"
        write(f"{module}.py", CONSTANTS.format(*values))
        scorer = importlib.import_module(module).is_brief
        scorer.__module__ = __name__
        for _ in range(2 if out == "new" else 0):
            scorer("What a scorer has counted is no edit.")
        EvalHarness(str, scorer).run_suite([TestCase("a", "one")], out=out)
    assert compare(load_run("base"), load_run("new")).verdict == ("inconclusive" if differs else "unchanged")


@pytest.mark.parametrize(
    ("statement", "limit"),
    [
        ("from .limits import LIMIT as MOST", "MOST"),
        ("from .limits import *", "LIMIT"),
        ("from . import limits", "limits.LIMIT"),
        ("import {package}.limits", "{package}.limits.LIMIT"),
        ("from . import limits\nMOST = limits.LIMIT + 1", "MOST"),
    ],
)
def test_a_constant_from_another_module_is_compared(statement, limit, monkeypatch):
    monkeypatch.syspath_prepend(".")
    package = f"checks_{abs(hash(statement))}"
    source = f"{statement}\ndef is_brief(actual): return len(actual) < {limit}"
    write(f"{package}/scorers.py", source.format(package=package))
    for out, values in {"base": (5, "Hi"), "limit": (500, "Hi"), "prompt": (5, "Hello")}.items():
        write(f"{package}/limits.py", "LIMIT = {}\nPROMPT = {!r}".format(*values))
        EvalHarness(str, f"{package}.scorers:is_brief").run_suite([TestCase("a", "one")], out=out)
    assert [compare("base", new).verdict for new in ("limit", "prompt")] == ["inconclusive", "unchanged"]


@pytest.mark.parametrize(
    ("at_top", "inside", "check"),
    [
        ("", "from .limits import LIMIT as most", "len(actual) < most"),
        ("", "from {package} import limits", "len(actual) < limits.LIMIT"),
        ("", "import {package}.limits as rules", "rules.fits(actual)"),
        ("", "from .limits import fits", "fits(actual)"),
        ("", "from .middle import is_ok", "is_ok(actual)"),
        ("from .limits import fits, text", "", "fits(actual) or actual.text"),
        ("from . import limits", "", "limits.fits(actual)"),
        ("from .limits import cached", "", "cached(actual)"),
    ],
)
def test_so_is_whatever_it_imports_as_it_runs(at_top, inside, check, monkeypatch):
    """The first run has not loaded those modules when it reads the scorer, and the others have."""
    monkeypatch.syspath_prepend(".")
    package = f"late_{abs(hash((inside, check)))}"
    source = f"{at_top}\ndef is_brief(actual):\n    {inside}\n    return {check}"
    write(f"{package}/scorers.py", source.format(package=package))
    write(f"{package}/middle.py", "def is_ok(text):\n    from .limits import fits\n    return fits(text)")
    limits = "import functools\nLIMIT = {}\ndef text(): return {!r}\ndef fits(text): return len(text) < LIMIT\n"
    limits += "@functools.cache\ndef cached(text): return fits(text)"
    for out, values in {"base": (5, "Hi"), "limit": (500, "Hi"), "prompt": (5, "Hello")}.items():
        write(f"{package}/limits.py", limits.format(*values))
        assert EvalHarness(str, f"{package}.scorers:is_brief").run_suite([TestCase("a", "one")], out=out).passed
    assert [compare("base", new).verdict for new in ("limit", "prompt")] == ["inconclusive", "unchanged"]


@pytest.mark.parametrize("edit", [("LIMIT = 5", "LIMIT = 500"), ("<", "!=")])
def test_so_are_a_base_class_and_its_defaults(edit, monkeypatch):
    monkeypatch.syspath_prepend(".")
    source = "LIMIT = 5\nclass Base:\n    def __call__(self, actual, most=LIMIT): return len(actual) < most\n"
    for out, text in {"base": source, "new": source.replace(*edit)}.items():
        write("inheriting.py", f"{text}class Brief(Base): pass")
        monkeypatch.delitem(sys.modules, "inheriting", raising=False)
        importlib.invalidate_caches()
        EvalHarness(str, importlib.import_module("inheriting").Brief()).run_suite([TestCase("a", "one")], out=out)
    assert compare("base", "new").verdict == "inconclusive"


OWN = """
import functools
from .limits import LIMIT

def short(actual): return len(actual) < LIMIT

class Base:
    def __call__(self, actual): return short(actual)

class Short(Base): pass

held = Short()

def shop(): return {"limit": LIMIT}

def agent(text): return text + PROMPT
"""


@pytest.mark.parametrize("own", ["{}/own.py:short", "{}.own:Short", "{}/own.py:held", "object", "shop"])
def test_the_code_that_a_case_brings_is_compared(own, monkeypatch):
    monkeypatch.syspath_prepend(".")
    package = f"own_{abs(hash(own))}"
    write(f"{package}/__init__.py", "")
    for out, (limit, prompt) in {"base": (5, ""), "limit": (500, ""), "prompt": (5, "Hi")}.items():
        write(f"{package}/limits.py", f"LIMIT = {limit}")
        write(f"{package}/own.py", f"{OWN}\nPROMPT = {prompt!r}")
        if own == "object":
            fields = {"scorers": [importlib.import_module(f"{package}.own").short]}
        elif own == "shop":
            fields = {"fixture": f"{package}/own.py:shop"}
        else:
            fields = {"scorers": [own.format(package)]}
        cases = [TestCase("a", "one", "one", **fields), TestCase("b", "two", "two")]
        EvalHarness(str).run_suite(cases, out=out)
    EvalHarness(str).run_suite(cases[1:], out="part")
    verdicts = [compare("base", new).verdict for new in ("limit", "prompt", "part")]
    assert verdicts == ["inconclusive", "unchanged", "unchanged"]


INDIRECT = """
import functools

def fits(actual): return len(actual) < LIMIT

def apply(check, actual): return check(actual)

class Holder:
    def __init__(self, check): self.check = check
    def __call__(self, actual): return self.check(actual)

class Rules:
    def allow(self, actual): return self.is_short(actual)
    def is_short(self, actual): return fits(actual)

cached = functools.cache(fits)
LIMITS = str(LIMIT).split()

in_partial = functools.partial(apply, fits)
in_object = Holder(fits)
in_method = Rules().allow
def in_class(actual): return Rules().allow(actual)
def in_cache(actual): return cached(actual)
def in_value(actual): return len(actual) < int(LIMITS[0])
def in_fixture(): yield Rules()

class Agent:
    def __call__(self, text): return text + PROMPT
"""


@pytest.mark.parametrize("place", ["suite", "case"])
@pytest.mark.parametrize("way", ["partial", "object", "method", "class", "cache", "value", "fixture"])
def test_code_that_is_reached_indirectly_is_compared(way, place, monkeypatch):
    monkeypatch.syspath_prepend(".")
    module = f"indirect_{way}_{place}"
    for out, (limit, prompt) in {"base": (5, ""), "limit": (500, ""), "prompt": (5, "Hi")}.items():
        write(f"{module}.py", f"LIMIT = {limit}\nPROMPT = {prompt!r}\n{INDIRECT}")
        monkeypatch.delitem(sys.modules, module, raising=False)
        code = getattr(importlib.import_module(module), f"in_{way}")
        if place == "suite":
            settings, fields = {"fixture" if way == "fixture" else "scorer": code}, {}
        else:
            settings, fields = {}, {"fixture": code} if way == "fixture" else {"scorers": [code]}
        assert EvalHarness(str, **settings).run_suite([TestCase("a", "one", "one", **fields)], out=out).passed
    assert [compare("base", new).verdict for new in ("limit", "prompt")] == ["inconclusive", "unchanged"]


@pytest.mark.parametrize(
    ("check", "verdict"),
    [
        ("re.search('o', actual) and len(actual) < bot.LIMIT", "unchanged"),
        ("bot.search(actual)", "inconclusive"),
        ("all(module.search(actual) for module in [bot])", "inconclusive"),
    ],
)
def test_a_modules_function_counts_only_if_it_may_be_read_from_that_module(check, verdict, monkeypatch):
    monkeypatch.syspath_prepend(".")
    package = f"namesake_{abs(hash(check))}"
    write(f"{package}/scorers.py", f"import re\nfrom . import bot\ndef is_ok(actual): return bool({check})")
    for out, result in {"base": "text", "new": "text.strip()"}.items():
        write(f"{package}/bot.py", f"LIMIT = 5\ndef search(text): return {result}")
        assert EvalHarness(str, f"{package}.scorers:is_ok").run_suite([TestCase("a", "one")], out=out).passed
    assert compare("base", "new").verdict == verdict


@pytest.mark.parametrize("way", ["closure", "default", "partial", "object", "method"])
def test_a_cases_own_object_is_known_by_the_values_that_it_holds(way):
    held = runpy.run_path("held.py")

    def digest_with(level):
        scorers = {
            "closure": lambda actual: len(actual) > level,
            "default": lambda actual, least=level: len(actual) > least,
            "partial": functools.partial(held["is_long"], level),
            "object": held["Long"](level),
            "method": held["Long"](level).__call__,
        }
        kept.append(scorers)  # So that no two share an address.
        return TestCase("a", "one", scorers=[scorers[way]]).digest()

    kept = []
    assert digest_with(1) == digest_with(1) != digest_with(2)


@pytest.mark.parametrize("place", ["suite", "case"])
@pytest.mark.parametrize(
    ("rules", "limit"),
    [
        ("class Rules:\n    def most(self): return {}", "rules.Rules().most()"),
        ("class Rules:\n    most = {}\nRULES = Rules()", "rules.RULES.most"),
        ("LIMIT = int('{}')", "rules.LIMIT"),
        ("LIMIT = 0\nLIMIT += {}", "rules.LIMIT"),
        ("LIMITS = []\nLIMITS.append({})", "rules.LIMITS[0]"),
        ("LIMITS = dict()\nfor key in 'ab':\n    LIMITS[key] = {}", "rules.LIMITS['a']"),
        ("import io\nwith io.StringIO('{}') as file:\n    LIMIT = int(file.read())", "rules.LIMIT"),
    ],
)
def test_another_modules_classes_and_computed_values_are_compared(rules, limit, place, monkeypatch):
    monkeypatch.syspath_prepend(".")
    package = f"computed_{abs(hash((rules, place)))}"
    write(f"{package}/scorers.py", f"from . import rules\ndef is_brief(actual): return len(actual) < {limit}")
    scorers = [f"{package}.scorers:is_brief"]
    for out, (most, prompt) in {"base": (5, ""), "limit": (500, ""), "prompt": (5, "Hi")}.items():
        write(f"{package}/rules.py", f"{rules.format(most)}\nPROMPT = str({prompt!r})")
        harness = EvalHarness(str, scorers if place == "suite" else "exact")
        case = TestCase("a", "one", "one", scorers=scorers if place == "case" else ())
        assert harness.run_suite([case], out=out).passed
    assert [compare("base", new).verdict for new in ("limit", "prompt")] == ["inconclusive", "unchanged"]
