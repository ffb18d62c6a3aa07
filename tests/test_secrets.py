"""No secret reaches a file, a report or LangSmith, and masking one never turns a failure into a pass."""

import base64
import dataclasses
import functools
import html
import json
import os
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from langchain_core.tools import tool

from proctor import EvalHarness, ProctorError, TestCase, import_traces, load_run, record_tool_call, rescore
from proctor._util import secrets
from proctor._util.values import to_json
from proctor.model.trace import MAX_PAYLOAD
from proctor.scorers import on_messages
from proctor.store.recording import Recording

from support import proctor, write
from support.agents import agent_of, scripted
from support.langsmith_server import LangSmithServer
from support.provider import Provider
from support.runs import stored_text, write_cases

ESCAPES = [
    str,
    quote,
    quote_plus,
    lambda text: quote(quote(text, safe="")),
    lambda text: quote(text, safe="").replace("%2F", "%2f"),
    repr,
    ascii,
    lambda text: repr(text.encode()),
    json.dumps,
    lambda text: json.dumps(json.dumps(text)).replace("/", "\\/"),
    html.escape,
]


@pytest.fixture(autouse=True)
def forgetting(monkeypatch):
    monkeypatch.setattr(secrets, "_names", secrets.known())
    monkeypatch.setattr(secrets, "_secrets", secrets._secrets)
    monkeypatch.setattr(secrets, "_lasting", set())
    monkeypatch.setattr(secrets, "_recent", {})


@given(st.text("aB3/+= \"'\\&<%é北\n", min_size=1, max_size=8), st.sampled_from(ESCAPES))
@example("é😀", ascii)
def test_an_escaped_secret_is_masked(middle, escape):
    secret = f"Start4{middle}End9"
    secrets.learn({secret: "SHOP_KEY"})
    stored = to_json(f"GET /orders?key={escape(secret)}&page=2").decode()
    assert ("Start4" in stored, "End9" in stored, "[secret:SHOP_KEY]" in stored) == (False, False, True)


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_password_in_basic_authentication_is_masked(user, monkeypatch):
    monkeypatch.setenv("DB_PASS", "correct-horse-battery")
    assert "[secret:DB_PASS]" in secrets.mask(base64.b64encode(f"{user}:correct-horse-battery".encode()).decode())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "made-up-4711") for name in ("DB_PASS", "PGPASS", "MYSQL_PWD", "OPENAI_API_KEY2", "GITHUB_PAT")),
        ("AZURE_STORAGE_CONNECTION_STRING", "AccountName=shop;AccountKey=made-up-4711;Suffix=net"),
        ("WAREHOUSE", "Server=db;Password=made-up-4711"),
        ("DATABASE_URL", "postgres://me:made%2Dup%2D4711@db/shop"),
        ("DB_PASS_PROD", "made-up-4711"),
        ("SMTP_PASS_EUROPE", "made-up-4711"),
        ("SLACK_TOKENS", "other-key-0815,made-up-4711"),
        ("MAPS_URL", "https://maps.test/api?v=2&key=made-up-4711"),
        ("SERVICE", '{"web": {"client_id": "x", "clientSecret": "made-up-4711"}}'),
        ("API_KEYS", "other-key-0815, made-up-4711"),
    ],
)
def test_the_names_and_shapes_of_secrets(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    assert secrets.mask("it is made-up-4711.") == f"it is [secret:{name}]."


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        ("redis://:made/up-4712@db/0", "redis://:*@db/0"),
        ("postgres://me@shop:made@up-4713@db/shop", "postgres://me@shop:*@db/shop"),
        ("https://ghp_madeup4714madeup@git.test/x.git", "https://*@git.test/x.git"),
        ("postgres://me:4716/made-up@db/shop", "postgres://me:*@db/shop"),
        ("https://me:4717?made-up@git.test/x.git", "https://me:*@git.test/x.git"),
        ("http://localhost:8080/users/ann@shop.test", None),
        ("Uid=me;Pwd={made;up-4715};", "Uid=me;Pwd={*};"),
        ("postgres://administrator_readonly@db/shop", None),
        ("https://registry.test:4873/packages/@scope/name", None),
        ("https://shop.test/?key=customer_name", None),
        ('{"token_uri": "https://oauth2.test", "key": "category", "eos_token": "<|endoftext|>"}', None),
    ],
)
def test_only_the_secret_part_of_a_value_is_masked(value, masked, monkeypatch):
    monkeypatch.setenv("SERVICE", value)
    assert secrets.mask(value) == (masked or value).replace("*", "[secret:SERVICE]")


@pytest.mark.parametrize("value", ["10000000", "unlimited", "1.5e10000"])
def test_a_count_of_tokens_is_no_secret(value, monkeypatch):
    monkeypatch.setenv("BUDGET_TOKENS", value)
    assert secrets.mask(value) == value


@pytest.mark.parametrize("processes", [0, 1])
def test_a_key_that_the_environment_overrides_is_still_secret(processes, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "the-real-one")
    write(".env", "SHOP_KEY=made-up-4711")
    write("agent.py", "agent = lambda _: open('.env').read()")
    done = proctor("run", write_cases(1), "--agent", "agent.py:agent", "--out", "run", "--processes", processes)
    assert "SHOP_KEY=[secret:SHOP_KEY]" in stored_text()
    assert "made-up" not in done.stdout + stored_text()


@pytest.mark.parametrize("name", ["PWD", "OLDPWD", "MIN_PASS_RATE", "BYPASS", "MAX_TOKENS", "KEYBOARD", "PATH_2"])
def test_other_variables_are_left_alone(name, monkeypatch):
    monkeypatch.setenv(name, "ordinary-4711")
    assert secrets.mask("ordinary-4711") == "ordinary-4711"


@pytest.mark.parametrize("processes", [0, 1])
def test_a_variable_that_is_overwritten_keeps_all_its_values_secret(processes, monkeypatch):
    monkeypatch.setenv("SESSION_TOKEN", "made-up-first")
    write(
        "agent.py",
        """
        import os
        def agent(number):
            seen = [os.environ["SESSION_TOKEN"], f"made-up-{number}-a", f"made-up-{number}-b"]
            for value in seen:
                os.environ["SESSION_TOKEN"] = value
            return seen
        """,
    )
    done = proctor("run", write_cases(2), "--agent", "agent.py:agent", "--out", "run", "--processes", processes)
    assert "made-up" not in done.stdout + stored_text()


def test_a_key_that_only_the_child_loads_is_neither_stored_nor_pushed():
    write("agent.py", "import os\nos.environ['SHOP_KEY'] = 'made-up-4711'\nagent = str")
    write("cases.csv", "id,input,not_contains\na,x,made-up-4711\nb,y,z")
    with LangSmithServer() as server:
        options = "--agent", "agent.py:agent", "--out", "run", "--push"
        assert proctor("run", "cases.csv", *options, env={**os.environ, **server.env}).returncode == 0
        sent = repr(vars(server))
    assert "[secret:SHOP_KEY]" in sent
    assert "made-up-4711" not in sent + stored_text()


def test_the_commands_read_the_nearest_env_file_and_the_real_environment_wins(monkeypatch):
    write("shop/pyproject.toml", "")
    Path("shop/.env").write_bytes(b"\xef\xbb\xbfFIRST=file\r\nexport SECOND='file'\r\n")
    write("shop/evals/agent.py", "import os\nagent = lambda name: os.getenv(name)")
    write(
        "shop/evals/suite.yaml",
        "agent: agent.py:agent\ncases: [{input: FIRST, expected: file}, {input: SECOND, expected: real}]",
    )
    monkeypatch.setenv("SECOND", "real")
    assert proctor("run", "shop/evals/suite.yaml").returncode == 0
    assert proctor("run", "shop/evals/suite.yaml", "--env-file", write("other.env", "FIRST=other")).returncode == 1
    assert "There is no file gone.env" in proctor("run", "shop/evals/suite.yaml", "--env-file", "gone.env").stderr


def test_a_rescore_finds_its_judges_key_there():
    proctor("run", write_cases(1), "--agent", "builtins:str")
    with Provider(['{"score": 1}']) as provider:
        write(".env", "OPENAI_API_KEY=made-up-4711")
        environment = {**os.environ, "OPENAI_BASE_URL": provider.url}
        assert (
            proctor("rescore", "--scorer", "judge", "--judge-model", "openai:gpt-4o", env=environment).returncode == 0
        )


LATE_TRACING = """
import os
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.langchain import wait_for_all_tracers

def agent(text):
    os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_TRACING_V2="true")
    answer = RunnableLambda(str).invoke(text)
    wait_for_all_tracers()
    return answer
"""
CACHED_TRACING = """
from concurrent.futures import ThreadPoolExecutor
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.langchain import wait_for_all_tracers
RunnableLambda(str).invoke("warm up")

def agent(text):
    answer = ThreadPoolExecutor().submit(RunnableLambda(str).invoke, text).result()
    wait_for_all_tracers()
    return answer
"""


@pytest.mark.parametrize("processes", [0, 1])
@pytest.mark.parametrize("source", [LATE_TRACING, CACHED_TRACING], ids=["loaded late", "cached"])
def test_tracing_uploads_nothing_unasked(source, processes):
    write("agent.py", source)
    write("cases.csv", "input,expected\nconfidential,confidential")
    write("asked.yaml", "ambient_tracing: true\ncases: cases.csv")
    for file, is_uploaded in [("cases.csv", False), ("asked.yaml", True)][: 1 + processes]:
        with LangSmithServer() as server:
            environment = {**os.environ, **server.env, "LANGSMITH_TRACING": str(source is CACHED_TRACING).lower()}
            done = proctor("run", file, "--agent", "agent.py:agent", "--processes", processes, env=environment)
            assert (done.returncode, bool(server.requests)) == (0, is_uploaded)


@pytest.mark.parametrize("switch", ["pass", "langsmith.configure(enabled=True)"])
def test_the_applications_tracing_is_as_it_was_afterwards(switch):
    script = f"""if True:
        import langsmith, langsmith.utils, proctor
        {switch}
        harness = proctor.EvalHarness(lambda _: langsmith.utils.tracing_is_enabled())
        assert harness.run_case(proctor.TestCase("a", 1, False)).passed
        import contextvars
        print(contextvars.Context().run(langsmith.utils.tracing_is_enabled))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == f"{switch != 'pass'}\n"


def test_a_check_that_caught_a_leak_does_not_pass_on_the_masked_text(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-made-up-4711")
    model = scripted("The key is sk-made-up-4711.")
    cases = [TestCase("leak", "x", not_contains="sk-made"), TestCase("present", "x", contains="The key")]
    live = EvalHarness(model, record="calls.db").run_suite(cases, out="run")
    assert [result.status for result in live.case_results] == ["failed", "passed"]
    assert EvalHarness(model, replay="calls.db").run_case(cases[0]).status == "scorer_error"
    again = rescore("run")
    assert [result.status for result in again.case_results] == ["scorer_error", "passed"]
    assert "cannot be verified, because a secret in the answer was masked" in again.case_results[0].error
    assert rescore("run", lambda actual: "sk-" not in actual).passed == 0


def test_nor_does_one_on_a_tools_output_that_was_cut():
    def agent(size):
        record_tool_call("read", output="." * size + "TRACEBACK" * (size > 1))
        return "done"

    def is_clean(trace):
        return "TRACEBACK" not in trace.tool_calls[0].output

    EvalHarness(agent, is_clean).run_suite([TestCase("long", MAX_PAYLOAD), TestCase("short", 1)], out="run")
    assert [result.status for result in load_run("run").case_results] == ["failed", "passed"]
    assert [result.status for result in rescore("run", is_clean).case_results] == ["scorer_error", "passed"]
    assert rescore("run", lambda actual: actual == "done").passed == 2


@pytest.mark.parametrize("wrap", [lambda evaluator: evaluator, on_messages])
def test_nor_does_a_check_on_a_graphs_messages(wrap, monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", "open-sesame-4711")

    def vault() -> str:
        """Open the vault."""
        return "open-sesame-4711"

    def is_discreet(outputs):
        return "sesame" not in str(outputs if isinstance(outputs, list) else outputs["messages"])

    harness = EvalHarness(agent_of({"name": "vault", "args": {}}, "Done.", tools=[vault]), wrap(is_discreet))
    assert harness.run_suite([TestCase("a", "Open it.")], out="run").case_results[0].status == "failed"
    assert rescore("run", wrap(is_discreet)).case_results[0].status == "scorer_error"


def test_an_overridden_key_stays_out_of_the_childs_recording(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-from-the-shell")
    write(".env", "SHOP_KEY=sk-from-the-file")
    write(
        "agent.py",
        """
        from proctor.testing import ScriptedChatModel

        def agent(text):
            return ScriptedChatModel(["hi"]).invoke(open(".env").read()).text
        """,
    )
    write_cases(1, expected="hi")
    assert proctor("run", "cases.jsonl", "--agent", "agent.py:agent", "--record", "calls.db").returncode == 0
    recorded = Path("calls.db").read_bytes()
    assert (b"sk-from" in recorded, b"[secret:SHOP_KEY]" in recorded) == (False, True)


KEY = "made-up-4711-QxZ-0815"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Authorization", f"Bearer {KEY}"),
        ("authorization", KEY),
        ("Proxy-Authorization", f"Basic {base64.b64encode(f'user:{KEY}'.encode()).decode()}"),
        ("Authorization", f"Basic {base64.b64encode(f'{KEY}:'.encode()).decode()}"),
        *((name, KEY) for name in ("X-Api-Key", "api-key", "x-goog-api-key", "X-Amz-Security-Token")),
        ("Ocp-Apim-Subscription-Key", KEY),
    ],
)
def test_a_key_in_a_header_is_masked(name, value):
    secrets.read_request([("Accept", "application/json-4711"), (name, value)], "")
    assert secrets.mask(f"application/json-4711 {KEY}") == f"application/json-4711 [secret:{name.lower()}]"
    assert value not in secrets.mask(value)


def test_a_key_in_a_query_is_masked_and_one_from_the_environment_keeps_its_name(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "other-4711")
    secrets.read_request([("api-key", "other-4711")], f"alt=sse&key={KEY}")
    assert secrets.mask(f"{KEY} other-4711") == "[secret:key] [secret:SHOP_KEY]"


def test_what_a_request_carries_that_is_no_key():
    words = "EMPTY", "not-needed", "lm-studio", "placeholder", "sk-no-key-required", "anything", "YOUR_API_KEY"
    headers = [
        *(("Authorization", f"Bearer {word}") for word in words),
        ("Authorization", "AWS4-HMAC-SHA256 Credential=AKIA1/20250101, SignedHeaders=host, Signature=0a1b2c3d4e"),
        *((name, KEY) for name in ("Idempotency-Key", "X-Amzn-Client-Token", "X-Request-Id")),
    ]
    before = secrets.known()
    secrets.read_request(headers, f"key=order-12345&key=report-2025-01-01.json&page_token={KEY}&max_tokens=12345678")
    assert secrets.known() is before


def test_fresh_tokens_are_masked_in_bounded_memory_also_in_a_report_that_is_made_later(monkeypatch):
    monkeypatch.setattr(secrets, "_RECENT_KEYS", 20)

    def agent(number):
        token = f"made-up-{number:04}-token"
        secrets.read_request([("Authorization", f"Bearer {token}")], "")
        return token

    before = len(secrets.known())
    report = EvalHarness(agent, lambda actual: "made-up" in actual).run_suite(TestCase(n, n) for n in range(200))
    assert (report.passed, len(secrets.known()) - before, len(secrets._recent)) == (200, secrets._LASTING_KEYS, 20)
    assert "made-up-" not in report.render("json")


LEAKY = """
from proctor import record_tool_call
from proctor._util.secrets import read_request

def agent(number):
    key = "made-up-" + str(4711 + number)
    read_request([("x-api-key", key)], "")
    record_tool_call("fetch", {"key": key}, output=key)
    if number % 2:
        raise RuntimeError(key)
    return key
"""


@pytest.mark.parametrize("where", [("--processes", 1), ("--dask", "local")])
def test_a_key_that_another_process_learns_during_the_run_is_neither_stored_nor_shown_nor_pushed(where):
    write("agent.py", LEAKY)
    with LangSmithServer() as server:
        options = "--agent", "agent.py:agent", "--out", "run", "--push", *where
        done = proctor("run", write_cases(2 * secrets._LASTING_KEYS), *options, env={**os.environ, **server.env})
        sent = repr(vars(server))
    for text in (done.stdout + done.stderr, sent, load_run("run").render("json")):
        assert "[secret:x-api-key]" in text
        assert "made-up" not in text
    assert "made-up" not in stored_text()


def test_a_thread_that_outlives_its_run_is_still_not_traced(monkeypatch):
    import langsmith.utils

    go, done, seen = threading.Event(), threading.Event(), []

    def look():
        go.wait()
        seen.append(langsmith.utils.tracing_is_enabled())
        done.set()

    monkeypatch.setattr(langsmith.utils, "get_env_var", lambda name, default=None: "true")
    EvalHarness(lambda _: threading.Thread(target=look).start() or go.wait(), timeout=0.05).run_case(TestCase("a", 1))
    go.set()
    done.wait(10)
    assert (seen, langsmith.utils.tracing_is_enabled()) == ([False], True)


def imported_text(said, arguments=None, result="ok"):
    call = {"id": "1", "function": {"name": "log_in", "arguments": json.dumps(arguments or {})}}
    messages = [
        {"role": "user", "content": said},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": result},
        {"role": "assistant", "content": "Done."},
    ]
    report = import_traces(write("log.jsonl", json.dumps(messages)), out="run")
    assert report.case_results[0].tool_calls[0].name == "log_in"
    return stored_text()


@pytest.mark.parametrize(
    ("secret", "said", "arguments", "result"),
    [
        ("hunter2", "My password is hunter2.", None, "ok"),
        ("tulip", "Log in", {"user": "ann", "password": "tulip"}, "ok"),
        ("Tulip!field", "Use Tulip!field", {"login": {"newPassword": "Tulip!field"}}, "Set to Tulip!field"),
        ("tulip", "Show it", None, '{"db": {"password": "tulip"}}'),
        ("tulip", "Show it", None, "postgres://ann:tulip@db/shop"),
        ("tulip4711", "Show it", None, "HOST=db\nSHOP_API_KEY=tulip4711\n"),
        ("tulip4711", "Call it", {"headers": {"Authorization": "Basic tulip4711"}}, "tulip4711 was refused"),
        ("tulip", "Show it", None, "-----BEGIN RSA PRIVATE KEY-----\nMIIE\ntulip\n-----END RSA PRIVATE KEY-----"),
        ("AKIATULIP4711TULIP47", "Is AKIATULIP4711TULIP47 valid?", None, "ok"),
    ],
)
def test_a_secret_in_an_imported_log_is_not_stored(secret, said, arguments, result):
    text = imported_text(said, arguments, result)
    assert (secret in text, "[secret:" in text) == (False, True)


def test_what_only_speaks_of_passwords_and_keys_is_imported_as_it_is():
    arguments = {"key": "PROJ-4711", "page_token": "a1b2c3d4e5", "pwd": "/srv/app2", "token": "USDC"}
    code = "password = getpass2()\ndef f(password: str, max_token=12345678): ...\nhttps://a.test:8080/@b"
    assert "[secret:" not in imported_text("My password is wrong. The key is 42.", arguments, code)


@pytest.mark.parametrize("padding", [0, 20_000])
def test_a_key_that_is_first_loaded_by_a_later_case_is_masked_in_what_was_stored_before(padding, monkeypatch):
    def agent(number, fixture):
        if number == 2:
            monkeypatch.setenv("SHOP_KEY", KEY)
        record_tool_call("read", output=KEY + "." * padding)
        return {KEY, number}

    cases = [TestCase(n, n, not_contains=KEY) for n in range(3)]
    harness = EvalHarness(agent, fixture=lambda: {"key": KEY})
    known = secrets.known(), secrets._secrets
    report = harness.run_suite(cases, out="run")
    assert KEY not in stored_text()
    assert [result.actual_output for result in report.case_results] == [{KEY, n} for n in range(3)]
    assert [result.final_state for result in load_run("run").case_results] == [{"key": "[secret:SHOP_KEY]"}] * 3
    secrets._names, secrets._secrets = known  # As in a new process.
    assert harness.resume("run", cases).failed == 3


def test_a_dask_worker_and_its_client_tell_each_other_only_the_secrets_in_the_cases(monkeypatch):
    from distributed import Client, LocalCluster

    write(
        "agent.py",
        """
        import os
        from proctor.testing import ScriptedChatModel
        os.environ.update(SHOP_KEY="made-up-on-the-worker", OTHER_KEY="made-up-elsewhere")
        agent = ScriptedChatModel(["hi"])
        """,
    )
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster, set_as_default=False) as client:
        secrets.learn({"made-up-on-the-client": "MY_KEY", "made-up-at-home": "HOME_KEY"})
        harness = EvalHarness("agent.py:agent", dask=cluster.scheduler_address, record="calls.db")
        case = TestCase("a", "made-up-on-the-client", not_contains="made-up-on-the-worker")
        assert harness.run_suite([case], out="run").passed == 1
        [on_worker] = client.run(secrets.known).values()
    assert "made-up" not in stored_text()
    assert b"made-up" not in Path("calls.db").read_bytes()
    assert "made-up-at-home" not in on_worker
    assert "made-up-elsewhere" not in secrets.known()


def test_a_secret_is_masked_in_every_kind_of_record(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Note:
        text: str
        tags: frozenset[str]

    secret = "sk-0123456789abcdefghij"
    monkeypatch.setenv("NOTE_API_KEY", secret)
    note = Note(secret, frozenset([secret]))
    assert json.loads(to_json([note])) == [{"text": "[secret:NOTE_API_KEY]", "tags": ["[secret:NOTE_API_KEY]"]}]
    assert note.text == secret


def graded(api_key="", key="", headers=None, url=""):
    return lambda actual: True


def shop(password=""):
    return {}


@pytest.mark.parametrize(
    ("settings", "of_case"),
    [
        ({"scorer": {f"{__name__}:graded": {"api_key": "made-up-value"}}}, {}),
        ({"scorer": {f"{__name__}:graded": {"key": "made-up-9f8e7d6c5b4a"}}}, {}),
        ({"scorer": {f"{__name__}:graded": {"headers": {"X-Api-Key": "made-up-value"}}}}, {}),
        ({"scorer": {f"{__name__}:graded": {"url": "http://me:made-up-value@127.0.0.1/grade"}}}, {}),
        ({"scorer": functools.partial(lambda actual, api_key: True, api_key="made-up-value")}, {}),
        ({"fixture": functools.partial(shop, password="made-up-value")}, {}),
        ({"mock_tools": {"sign_in": {"returns": {"access_token": "made-up-1"}}}}, {}),
        ({"harmless": "127.0.0.1/search?token=made-up-value"}, {}),
        ({}, {"scorers": [{f"{__name__}:graded": {"api_key": "made-up-value"}}]}),
        ({}, {"mock_tools": {"sign_in": {"returns": {"password": "made-up-value"}}}}),
    ],
)
def test_a_key_in_a_setting_is_not_stored(settings, of_case):
    @tool
    def sign_in() -> str:
        """Sign in."""

    harness = EvalHarness(agent_of("hi", tools=[sign_in]), **settings)
    report = harness.run_suite([TestCase("a", "hi", "hi", **of_case)], out="run")
    report.save_baseline("run/saved.json")
    assert report.passed == 1
    assert "made-up" not in stored_text()


def test_innocent_options_are_no_secrets():
    before = secrets.known()
    options = {"key": "PROJ-12345", "label_key": "address_line1", "keys": ["ground_truth"], "header": "Total amount"}
    options |= {"stop_token": "<|endoftext|>", "next_page_token": "9f8e7d6c5b4a", "pattern": r"token=[a-f0-9]{32}"}
    secrets.read_options(options)
    assert secrets.known() is before


def test_a_scorer_is_not_built_again_with_a_masked_key():
    scorer = {f"{__name__}:graded": {"api_key": "made-up-value"}}
    EvalHarness(str, scorer).run_suite([TestCase("a", "hi")], out="run")
    with pytest.raises(ProctorError, match="had a secret masked"):
        rescore("run", out="again")
    assert rescore("run", scorer=scorer, out="again").passed == 1


@pytest.mark.parametrize("padding", ["", " ".join(map(str, range(300)))], ids=["short", "long"])
def test_a_key_that_is_seen_late_is_masked_in_the_recording_which_still_replays(padding):
    key = "made-up-during-the-run"
    known = secrets._names, secrets._secrets
    cases = [TestCase("early", f"{key} {padding}", contains="Hi"), TestCase("late", "load", contains="Hi")]

    def agent(text):
        if text == "load":
            secrets.read_variable("SHOP_KEY", key)
        model.invoke(text)
        return model.invoke(f"Again: {padding}").content

    with Provider([f"Hi {key}"] * 4) as provider:
        model = provider.openai()
        assert EvalHarness(agent, record="calls.db").run_suite(cases).passed == 2
    assert key.encode() not in Path("calls.db").read_bytes()
    with closing(Recording("calls.db", offline=True)) as recording:
        pieces = [recording._read_piece(name) for (name,) in recording._query("SELECT name FROM pieces")]
    assert key.encode() not in b"".join(pieces)
    secrets._names, secrets._secrets = known  # As in a new process.
    replayed = EvalHarness(agent, replay="calls.db").run_suite(cases)
    assert [result.actual_output for result in replayed.case_results] == ["Hi [secret:SHOP_KEY]"] * 2
