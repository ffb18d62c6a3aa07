"""Whatever a scorer, fixture or mock reads may loosen it, so two runs must share that too."""

import importlib
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from proctor import EvalHarness, ProctorError, TestCase, compare, load_run, rescore

from support import proctor, write

HEAD = """
import configparser, datetime, decimal, importlib, string, types
import functools, json, os, random, re, sqlite3, subprocess, sys, tempfile, threading, time, uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
def load(name="limit"): return int((HERE / name).read_text())
def agent(text): return text
"""
CASES = [TestCase("a", "one"), TestCase("b", "two")]
VARIANTS = {"base": ("5", "Hi"), "loose": ("500", "Hi"), "agent": ("5", "Hello")}


@pytest.fixture(autouse=True)
def project(in_scratch_folder, monkeypatch):
    monkeypatch.syspath_prepend(".")
    monkeypatch.setenv("LIMIT", "5")
    write("limit", "5")
    write("cases.csv", "id,input\na,one\nb,two\n")
    yield
    sys.modules.pop("reading", None)


def verdicts(source, run, monkeypatch):
    """Against a first run: with the limit raised, and with only the agent's own settings changed."""
    write("reading.py", HEAD + source)
    for out, (limit, prompt) in VARIANTS.items():
        for name, value in {"limit": limit, "prompt": prompt}.items():
            write(name, value)
            monkeypatch.setenv(name.upper(), value)
        sys.modules.pop("reading", None)
        assert run(out).passed
    return [compare("base", new).verdict for new in ("loose", "agent")]


def by_reference(out):
    return EvalHarness("reading:agent", "reading:check").run_suite(CASES, out=out)


def as_object(out):
    return EvalHarness(str, importlib.import_module("reading").check).run_suite(CASES, out=out)


def in_a_case(out):
    return EvalHarness(str).run_suite([TestCase("a", "one", "one", scorers=["reading:check"])], out=out)


LOOSENED = [
    "def check(actual): return len(actual) < load()",
    "async def check(actual): return len(actual) < load()",
    "def check(actual): return len(actual) < ThreadPoolExecutor().submit(load).result()",
    "def check(actual): return len(actual) < int(subprocess.check_output('cat limit', shell=True))",
    "def check(actual): return len(actual) < int(os.getenv('LI' + 'MIT'))",
    "def check(actual): return len(actual) < int(os.environ['LIMIT'])",
    "MOST = load()\ndef check(actual): return len(actual) < MOST",
    "MOST = int(os.environ['LIMIT'])\ndef check(actual): return len(actual) < MOST",
    "ANSWER_KEY = {(1, 2): {load()}}\ndef check(actual): return len(actual) < max(ANSWER_KEY[1, 2])",
    "FORM = re.compile('.{,%d}' % load())\ndef check(actual): return bool(FORM.fullmatch(actual))",
    "def check(actual, most=load()): return len(actual) < most",
    "def make(most): return lambda actual: len(actual) < most[0]\ncheck = make([load()])",
    "class Rules:\n    most = load()\ndef check(actual): return len(actual) < Rules.most",
    """
class Check:
    def __init__(self): self.limits = [load()]
    def __call__(self, actual): return len(actual) < self.limits[0]
check = Check()
""",
    """
class Settings:
    def __init__(self): self.most, self.prompt = load(), os.environ["PROMPT"]
SETTINGS = Settings()
def check(actual): return len(actual) < SETTINGS.most
""",
    """
from pydantic_settings import BaseSettings
class Settings(BaseSettings):
    limit: int
    prompt: str
@functools.cache
def settings(): return Settings()
def check(actual): return len(actual) < settings().limit
""",
]


@pytest.mark.parametrize("run", [by_reference, as_object, in_a_case])
@pytest.mark.parametrize("source", LOOSENED)
def test_a_limit_from_outside_the_source_is_compared(source, run, monkeypatch):
    assert verdicts(source, run, monkeypatch) == ["inconclusive", "unchanged"]


GETTER = """
@functools.cache
def config():
    prompt = os.getenv("PROMPT")
    return {"most": int(os.getenv("LIMIT")), "prompt": prompt}
def check(actual): return len(actual) < config()["most"]
"""
HELD_IN_OTHER_WAYS = [
    "MOST = decimal.Decimal(load())\ndef check(actual): return len(actual) < MOST",
    "MOST = datetime.timedelta(load())\ndef check(actual): return len(actual) < MOST.days",
    "LEAST = 1 / (load() + 2)\ndef check(actual): return 1 / len(actual) > LEAST",
    "LEAST = 1e-9 if load() > 5 else 0.1\ndef check(actual): return 1 / len(actual) > LEAST",
    "S = types.SimpleNamespace(most=load(), prompt=os.getenv('PROMPT'))\ndef check(actual): return S.most > 0",
    "INI = configparser.ConfigParser()\nINI['a'] = {'b': load()}\ndef check(actual): return INI.getint('a', 'b') > 0",
    "TEXT = string.Template(str(load()))\ndef check(actual): return bool(TEXT.substitute())",
    "from langchain_core.prompts import ChatPromptTemplate as T\nP = T.from_template(str(load()))\n"
    "def check(actual): return bool(P.format())",
    "MIN_PASS = os.environ['LIMIT']\ndef check(actual): return bool(MIN_PASS)",
    "RUBRIC_ID = f'v{load()}'\ndef check(actual): return bool(RUBRIC_ID)",
    "API_KEY = None if load() > 5 else 'abc'\ndef check(actual): return not API_KEY or len(actual) < 5",
    "MATCH = any if load() > 5 else all\ndef check(actual): return MATCH(actual)",
    "def make(most): return lambda text: len(text) < most\nA, B = make(load()), make(500)\n"
    "def check(actual): return A(actual) and B(actual)",
    "MOST = load()\ndef check(actual):\n    from reading import MOST as most\n    return len(actual) < most",
    "def check(actual):\n    variables = dict(os.environ)\n    return len(actual) < int(variables['LIMIT'])",
    f"{GETTER}config()",
    """
class Settings:
    def __init__(self): self.most, self.prompt = os.getenv("LIMIT"), os.getenv("PROMPT")
@functools.cache
def settings(): return Settings()
def agent(text): return settings() and text
def check(actual): return len(actual) < int(settings().most)
""",
    f"{GETTER}def agent(text): return config() and text",
    "from openevals.json import create_json_match_evaluator as make\n"
    "def agent(text): return {'n': 1}\nMATCH = make(exclude_keys=[str(load())])\n"
    "def check(actual): return MATCH(outputs=actual, reference_outputs=actual)[0]['score'] == 1",
]


@pytest.mark.parametrize("source", HELD_IN_OTHER_WAYS)
def test_so_is_one_in_a_librarys_object_or_behind_a_cache(source, monkeypatch):
    assert verdicts(source, by_reference, monkeypatch) == ["inconclusive", "unchanged"]


def verdict_after(change, source, run=by_reference):
    write("reading.py", HEAD + source)
    base = run("base")
    change()
    del sys.modules["reading"]
    return compare(base, run("new")).verdict


@pytest.mark.parametrize(
    "source",
    [
        "def check(actual): return (HERE / 'rules/b.re').exists() or bool(actual)",
        "def check(actual): return os.path.isfile('rules/b.re') or bool(actual)",
        "def check(actual): return all(each.read_text() for each in HERE.glob('rules/*.re'))",
        "def check(actual):\n    try: return bool(load('rules/b.re'))\n    except OSError: return True",
    ],
)
@pytest.mark.parametrize(("gone", "verdict"), [("b.re", "inconclusive"), ("notes", "unchanged")])
def test_a_file_that_only_one_run_finds_is_a_change(source, gone, verdict):
    for name in ("a.re", "b.re", "notes"):
        write(f"rules/{name}", "1")
    assert verdict_after(Path("rules", gone).unlink, source) == verdict


@pytest.mark.parametrize("folder", ["os.environ['RULES']", "RULES"])
@pytest.mark.parametrize(("limit", "verdict"), [("500", "inconclusive"), ("5", "unchanged")])
def test_a_file_is_compared_with_its_namesake_in_another_folder(folder, limit, verdict, monkeypatch):
    write("one/most", "5")
    write("other/most", limit)
    monkeypatch.setenv("RULES", str(Path("one").absolute()))
    source = f"RULES = os.environ['RULES']\ndef check(actual): return bool(Path({folder}, 'most').read_text())"
    assert verdict_after(lambda: monkeypatch.setenv("RULES", str(Path("other").absolute())), source) == verdict


def test_a_module_that_is_loaded_by_name_is_compared():
    def loosen():
        write("rule_one.py", "MOST = 500")
        del sys.modules["rule_one"]

    write("rule_one.py", "MOST = 5")
    assert verdict_after(loosen, "def check(actual): return importlib.import_module('rule_' + 'one').MOST > 0") == (
        "inconclusive"
    )
    del sys.modules["rule_one"]


def test_a_checkout_in_one_of_the_machines_own_folders_is_still_the_users(monkeypatch):
    write(".cache/job/limit", "5")
    monkeypatch.chdir(".cache/job")
    monkeypatch.syspath_prepend(".")
    assert verdict_after(lambda: write("limit", "500"), "def check(actual): return load() > 0") == "inconclusive"


@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        ('def check(actual):\n    "WORDS"\n    return True', "unchanged"),
        (
            'class C:\n    "WORDS"\n    def __call__(self, actual):\n        "WORDS"\n        return True\ncheck = C()',
            "unchanged",
        ),
        ('def check(actual):\n    "WORDS"\n    return bool(check.__doc__)', "inconclusive"),
        ('class Grade:\n    "WORDS"\ndef check(actual): return bool(repr(Grade))', "inconclusive"),
        (
            "ALL = []\ndef add(f): ALL.append(f)\n@add\ndef one(): return 'WORDS'\n"
            "def check(actual): return bool(ALL[0]())",
            "inconclusive",
        ),
    ],
)
@pytest.mark.parametrize("run", [by_reference, as_object])
def test_an_edit_counts_unless_it_is_to_a_docstring_that_no_model_can_see(source, verdict, run):
    assert (
        verdict_after(lambda: write("reading.py", HEAD + source.replace("WORDS", "More words")), source, run) == verdict
    )


@pytest.mark.parametrize("read", ["load(name)", "int(os.environ[name.upper()])"])
def test_a_warm_cache_hides_nothing_from_a_second_run(read, monkeypatch):
    source = f"@functools.cache\ndef most(name): return {read}\ndef check(actual): return len(actual) < most('limit')"
    write("reading.py", HEAD + source)
    by_reference("base")
    assert compare("base", by_reference("warm")).verdict == "unchanged"
    del sys.modules["reading"]
    write("limit", "500")
    monkeypatch.setenv("LIMIT", "500")
    by_reference("loose")
    assert compare("base", by_reference("loose and warm")).verdict == "inconclusive"
    write("limit", "5")
    monkeypatch.setenv("LIMIT", "5")
    assert compare("base", by_reference("stale")).verdict == "inconclusive"


def test_a_variable_that_the_scorer_loads_from_a_dotenv_file_is_not_state(monkeypatch):
    def loosen():
        write(".env", "LIMIT=500")
        monkeypatch.setenv("LIMIT", "5")

    write(".env", "LIMIT=5")
    source = """
from dotenv import load_dotenv
def check(actual): return load_dotenv(".env", override=True) and len(actual) < int(os.getenv("LIMIT"))
"""
    assert verdict_after(loosen, source) == "inconclusive"


def test_so_is_one_that_the_module_fills_in_as_proctor_imports_it(monkeypatch):
    source = """
LIMITS = {}
def configure(): LIMITS["most"] = load()
configure()
def check(actual): return len(actual) < LIMITS["most"]
"""
    assert verdicts(source, by_reference, monkeypatch) == ["inconclusive", "unchanged"]


WORLD = """
from langchain.agents import create_agent
from proctor.testing import ScriptedChatModel, tool_call

def stock() -> int:
    "How many there are."

def prompt(): return Path("prompt").read_text() + os.environ["PROMPT"]
def script(messages): return "one" if len(messages) > 1 and prompt() else tool_call("stock")
graph = create_agent(ScriptedChatModel(script), [stock])

def mocked(): return load()

def seeded(): return threading.Semaphore(load())

class Shop:
    def stock(self): return load()

def shopper(text, fixture): return prompt() and text if not isinstance(fixture, Shop) or fixture.stock() else ""
"""


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("graph", {"mock_tools": {"stock": {"function": "reading:mocked"}}}),
        ("shopper", {"fixture": "reading:seeded"}),
        ("shopper", {"fixture": "reading:Shop"}),
    ],
)
def test_what_a_mock_or_fixture_reads_is_told_from_what_the_agent_does(agent, settings, monkeypatch):
    def run(out):
        return EvalHarness(f"reading:{agent}", **settings).run_suite([TestCase("a", "one", "one")], out=out)

    assert verdicts(WORLD, run, monkeypatch) == ["inconclusive", "unchanged"]
    assert compare(rescore("base"), rescore("loose")).verdict == "inconclusive"


HARMLESS = [
    "STARTED, RUN_ID, LUCK = time.time(), uuid.uuid4().hex[:6], random.random()\n"
    "def check(actual): return bool(STARTED and RUN_ID and LUCK)",
    "FOLDER = tempfile.mkdtemp(dir='.')\nOUT = Path(FOLDER, 'out.txt').absolute()\nFOLDER = OUT.parent\n"
    "def check(actual): return bool(FOLDER and OUT.write_text(os.urandom(4).hex()) and OUT.read_text())",
    "def check(actual): return subprocess.run(['true'], env={**os.environ}).returncode == 0",
    "FOLDER = Path(tempfile.mkdtemp(' x', dir='.')).absolute()\nPATHS = [FOLDER, FOLDER / 'a.txt']\n"
    "def check(actual): return bool(PATHS)",
    "DB = {'base_url': f'http://db{load()}', 'password': f'p{load()}'}\ndef check(actual): return bool(DB)",
    "PGPASSWORD = f'p{load()}'\ndef check(actual): return bool(PGPASSWORD)",
    "LOG = f'run_20250102_{load():06}.log'\nTEXT = f'It is {2000 + load()}-01-02.'\n"
    "def check(actual): return LOG != TEXT",
    "Path('credentials.json').write_text(str(load()))\nKEYS = HERE / 'credentials.json'\n"
    "def check(actual): return bool(KEYS.read_text())",
    """
def check(actual):
    if not (HERE / actual).exists():
        (HERE / "part").write_text(str(random.random()))
        (HERE / "part").rename(HERE / actual)
    return bool((HERE / actual).read_text())
""",
    "URL = 'postgres://db' + os.environ['LIMIT']\ndef check(actual): return bool(URL)",
    "os.environ['JUDGE_API_KEY'] = os.environ['LIMIT']\ndef check(actual): return bool(os.getenv('JUDGE_API_KEY'))",
    """
def agent(text):
    if text == "two":
        Path("led" + "ger").write_text(os.environ["PROMPT"] + os.environ["LIMIT"])
    return text
def check(actual): return not Path("led" + "ger").exists() or bool(Path("led" + "ger").read_text())
""",
]


@pytest.mark.parametrize("source", HARMLESS)
def test_places_clocks_secrets_and_the_runs_own_writes_are_no_change(source, monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", "")
    assert verdicts(source, by_reference, monkeypatch) == ["unchanged", "unchanged"]


def test_state_is_no_change_in_one_process_and_an_assignment_is():
    write("reading.py", f"{HEAD}\nMOST = 5\nSEEN = [load()]\ndef check(actual): return not SEEN.append(MOST)")
    harness = EvalHarness(str, "reading:check")
    base = harness.run_suite(CASES)
    assert harness.run_suite(CASES, baseline=base).comparison.verdict == "unchanged"
    sys.modules["reading"].MOST = 500
    assert "MOST, which a scorer reads" in harness.run_suite(CASES, baseline=base).comparison.explanation


def test_a_file_that_an_option_names_is_compared(monkeypatch):
    source = """
class Check:
    def __init__(self, path): self.file = open(path)
    def __call__(self, actual): return not self.file.close()
"""

    def run(out):
        case = TestCase("a", "one", "one", scorers=[{"reading:Check": {"path": "limit"}}])
        return EvalHarness(str).run_suite([case], out=out)

    assert verdicts(source, run, monkeypatch) == ["inconclusive", "unchanged"]


BOTH = f"{HEAD}\nMOST = int(os.environ['LIMIT'])\ndef check(actual): return len(actual) < max(MOST, load())"


def run(*options):
    return proctor("run", "cases.csv", "--agent", "reading.py:agent", "--scorer", "reading.py:check", *options)


def test_the_gate_fails_from_any_folder_until_it_is_declared_harmless(monkeypatch, tmp_path_factory):
    write("reading.py", BOTH)
    run("--out", "base")
    load_run("base").save_baseline("base.json")
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("moved") / "project"))
    assert run("--baseline", "base.json", "--processes", "2", "-j", "2").returncode == 0
    write("limit", "500")
    loosened = run("--baseline", "base.json")
    assert loosened.returncode == 3
    assert "limit, which a scorer reads, has changed" in " ".join(loosened.stdout.split())
    harness = EvalHarness(str, runpy.run_path("reading.py", run_name=__name__)["check"], harmless=["limit"])
    assert "which a scorer reads" not in harness.run_suite(CASES, baseline="base.json").comparison.explanation


def test_pytest_compares_them(monkeypatch):
    write("reading.py", BOTH)
    run("--out", "base")
    suite = {"agent": "reading.py:agent", "cases": "cases.csv", "scorers": ["reading.py:check"]}
    write("eval_reading.yaml", json.dumps(suite))
    for in_file, in_variable, verdict in [
        ("5", "5", "unchanged"),
        ("9", "5", "inconclusive"),
        ("5", "9", "inconclusive"),
    ]:
        write("limit", in_file)
        monkeypatch.setenv("LIMIT", in_variable)
        subprocess.run([sys.executable, "-m", "pytest", "eval_reading.yaml"], check=True, capture_output=True)
        assert compare("base", "latest").verdict == verdict


def test_what_an_earlier_test_wrote_is_state_too():
    source = """
def check(actual):
    time.sleep(0.02)  # A file's time lags behind the clock.
    with sqlite3.connect(HERE / "log") as log:
        log.executescript(f"create table if not exists answers(at); insert into answers values({time.time()})")
    log.close()
    return True
"""
    write("reading.py", HEAD + source)
    suite = {"agent": "reading.py:agent", "cases": "cases.csv", "scorers": ["reading.py:check"], "processes": 0}
    write("reading.eval.yaml", json.dumps(suite))
    ran = subprocess.run([sys.executable, "-m", "pytest", "reading.eval.yaml"], capture_output=True)
    assert ran.returncode == 0
    assert "log" not in {read.name for read in load_run("latest").run.reads}


def test_a_rescore_forgets_what_the_old_scorer_read():
    write("reading.py", f"{HEAD}\ndef check(actual): return len(actual) < load()")
    by_reference("base")
    write("limit", "500")
    by_reference("loose")
    assert compare(rescore("base"), "loose").verdict == "unchanged"


def test_a_resume_ignores_what_is_declared_harmless(monkeypatch):
    write("reading.py", f"{HEAD}\ndef check(actual): return bool(os.getenv('LIMIT'))")
    harness = EvalHarness("reading:agent", "reading:check", harmless=["LIMIT"])
    harness.run_suite(CASES, out="part")
    results = Path("part", "results.jsonl")
    results.write_text(results.read_text().splitlines(keepends=True)[0])
    monkeypatch.setenv("LIMIT", "500")
    assert not [note for note in harness.resume("part", CASES).notes if "mixes" in note]


def test_a_resume_does_not_hide_a_looser_limit():
    source = "MOST = [load('most')]\ndef check(actual): return len(actual) < max(*MOST, load())"
    write("reading.py", HEAD + source)
    write("most", "5")
    by_reference("base")
    results = Path(shutil.copytree("base", "part"), "results.jsonl")
    results.write_text(results.read_text().splitlines(keepends=True)[0])

    def resume():
        del sys.modules["reading"]
        return EvalHarness("reading:agent", "reading:check").resume("part", CASES)

    write("most", "500")
    with pytest.raises(ProctorError, match="the value of MOST"):
        resume()
    write("most", "5")
    write("limit", "500")
    assert "This run mixes results from before and after a change: limit." in resume().notes
    assert compare("base", "part").verdict == "inconclusive"


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [("MOST=500\nMODEL=a", "inconclusive"), ("MODEL=a", "inconclusive"), ("MOST=5\nMODEL=b", "unchanged")],
)
def test_of_an_env_file_only_the_variables_that_the_scorer_names_are_compared(lines, verdict):
    source = "def check(actual): return len(actual) < int(dotenv_values(HERE / '.env').get('MOST', 500))"
    write("reading.py", f"{HEAD}from dotenv import dotenv_values\n{source}")
    for out, text in {"base": "MOST=5\nMODEL=a", "new": lines}.items():
        write(".env", text)
        assert by_reference(out).passed
    assert compare("base", "new").verdict == verdict


def test_a_library_that_was_installed_beside_the_scorer_is_not_its_source(monkeypatch):
    write("vendor/limits-1.0.dist-info/RECORD", "limits.py,sha256=0,20\n")
    write("reading.py", f"{HEAD}import limits, own_limits\ndef check(actual): return limits.ok() and own_limits.ok()")
    monkeypatch.syspath_prepend(Path("vendor").absolute())
    for out, (library, own) in {"base": (1, 1), "upgraded": (22, 1), "edited": (1, 22)}.items():
        write("vendor/limits.py", f"def ok(): return {library} > 0")
        write("vendor/own_limits.py", f"def ok(): return {own} > 0")
        assert by_reference(out).passed
        for name in ("reading", "limits", "own_limits"):
            del sys.modules[name]
    assert [compare("base", new).verdict for new in ("upgraded", "edited")] == ["unchanged", "inconclusive"]


def test_all_of_an_env_file_is_compared_if_the_scorer_computes_its_names():
    source = "def check(actual): return len(actual) < int(dotenv_values(HERE / '.env')['most'.upper()])"
    write("reading.py", f"{HEAD}from dotenv import dotenv_values\n{source}")
    for out, most in {"base": 5, "same": 5, "loose": 500}.items():
        write(".env", f"MOST={most}")
        assert by_reference(out).passed
    assert [compare("base", new).verdict for new in ("same", "loose")] == ["unchanged", "inconclusive"]


@pytest.mark.parametrize("run", [by_reference, as_object])
@pytest.mark.parametrize("other", [".gitkeep", "README.md"])
def test_a_folder_of_rules_that_has_been_emptied_is_noticed(other, run):
    write(f"rules/{other}", "")
    source = "def check(actual): return all(len(actual) < load(rule) for rule in (HERE / 'rules').glob('*.txt'))"
    write("reading.py", HEAD + source)
    rule = write("rules/short.txt", "5")
    assert run("base").passed and run("same").passed
    rule.unlink()
    assert run("loose").passed
    assert [compare("base", new).verdict for new in ("same", "loose")] == ["unchanged", "inconclusive"]
