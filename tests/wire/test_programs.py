"""A program that an agent runs keeps the totals exact only if it cannot have called a model."""

import functools
import json
import multiprocessing
import os
import random
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ShellToolMiddleware
from langchain_core.tools import tool

from proctor import EvalHarness, TestCase, current_fixture
from proctor.tracing.programs.commands import CommandReader
from proctor.tracing.programs.shell_lines import commands_in, prepend_to_variable
from proctor.tracing.unseen.outside import Outside

from support import write
from support.provider import Provider, call

CASE = TestCase("a", "When?", "Friday")
STRICT = CASE.forbid_tool("refund").replace(max_tokens=1000)
BODY = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": "When?"}]})
ASKS = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1], sys.argv[2].encode()).read()"
ASKS_IN_A_LOOP = """
import asyncio, sys, urllib.parse
async def main(address, body):
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    writer.write(f"POST {address.path} HTTP/1.1\\r\\nContent-Length: {len(body)}\\r\\n\\r\\n{body}".encode())
    await reader.read(1)
asyncio.run(main(urllib.parse.urlsplit(sys.argv[1]), sys.argv[2]))
"""
HELPERS = {
    "python": [sys.executable, "-c", ASKS],
    "asyncio": [sys.executable, "-c", ASKS_IN_A_LOOP],
    "grandchild": [
        sys.executable,
        "-c",
        "import subprocess, sys; subprocess.run(sys.argv[1:])",
        sys.executable,
        "-c",
        ASKS,
    ],
    "shell": ["sh", "-c", f'true && {sys.executable} -c \'{ASKS}\' "$0" "$1" | cat'],
    "git": ["git", "-c", f"alias.ask=!{sys.executable} -c '{ASKS}'", "ask"],
    "node": ["node", "-e", "fetch(process.argv[1], {method: 'POST', body: process.argv[2]}).then((r) => r.text())"],
    "node http": [
        "node",
        "-e",
        "require('http').request(process.argv[1], {method: 'POST'}, (r) => r.destroy()).end(process.argv[2])",
    ],
}


def with_tool(provider, work):
    model, run = provider.openai(), tool("run", description="Runs.")(lambda: str(work()))
    return lambda question: run.invoke({}) and model.invoke(question).text


def running(*words, **options):
    if not shutil.which(words[0]):
        pytest.skip(f"{words[0]} is not installed")
    return lambda: subprocess.run(words, capture_output=True, **options).returncode


def assert_unverifiable_and_not_replayed(provider, agent):
    result = EvalHarness(agent, record="calls.db").run_case(STRICT)
    assert (result.passed, result.tokens_used, result.trace.tools_hidden) == (False, None, True)
    assert "`harmless`" in result.error or " a model" in result.error
    provider.requests.clear()
    replayed = EvalHarness(agent, replay="calls.db").run_case(CASE)
    assert (replayed.status, "must reach no provider" in replayed.error, provider.requests) == ("error", True, [])


@pytest.mark.parametrize("name", HELPERS)
def test_a_watched_program_is_judged_by_its_requests(name):
    with Provider(["Friday"]) as provider:
        work = running(*HELPERS[name], f"{provider.url}/v1/chat/completions", BODY)
        assert_unverifiable_and_not_replayed(provider, with_tool(provider, work))
        weather = with_tool(provider, running(*HELPERS[name], f"{provider.url}/weather", '{"city": "Lima"}'))
        EvalHarness(weather, record="weather.db").run_case(STRICT)
        provider.paths.clear()
        result = EvalHarness(weather, replay="weather.db").run_case(STRICT)
        assert (result.passed, result.tokens_used, provider.paths) == (True, 110, ["/weather"])


@pytest.mark.parametrize(
    ("folder", "command"),
    [(".git/hooks", "git -C repo commit"), ("own", "cd repo && git -c core.hooksPath=own commit")],
)
def test_a_git_hook_is_judged_like_any_other_script(folder, command):
    running("git", "init", "--template=", "repo")()
    author = {f"GIT_{who}_{part}": "ann" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    commit = running("sh", "-c", f"{command} --allow-empty -m done", env={"PATH": os.defpath, **author})
    with Provider(["Friday"]) as provider:
        agent = with_tool(provider, commit)
        hook = Path(write(f"repo/{folder}/post-commit", "#!/bin/sh\ngit diff --check"))
        hook.chmod(0o700)
        assert EvalHarness(agent).run_case(STRICT).passed
        hook.write_text(f"#!/bin/sh\ncurl -s {provider.url}/v1/chat/completions -d '{BODY}'")
        assert_unverifiable_and_not_replayed(provider, agent)
        assert EvalHarness(agent, harmless="post-commit").run_case(STRICT).passed
        assert EvalHarness(with_tool(provider, running("git", "-C", "repo", "log"))).run_case(STRICT).passed


def test_os_system_and_an_empty_environment_are_watched():
    with Provider(["Friday"]) as provider:
        words = [*HELPERS["python"], f"{provider.url}/v1/chat/completions", BODY]
        line = " ".join(f"'{word}'" for word in words)
        for work in (lambda: os.system(f"{line} 2>/dev/null"), running(*words, env={})):
            assert_unverifiable_and_not_replayed(provider, with_tool(provider, work))


@pytest.mark.parametrize("prompt", ["Thanks \N{THUMBS UP SIGN}", "caf\udce9"])
def test_any_text_in_the_arguments_of_a_programs_program(prompt):
    Path(write("llm", "#!/bin/sh\n")).chmod(0o700)
    starts = f"import subprocess; subprocess.run(['./llm', {prompt!a}])"
    with Provider(["Friday"]) as provider:
        assert_unverifiable_and_not_replayed(provider, with_tool(provider, running(sys.executable, "-c", starts)))


def in_an_open_shell(line):
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as shell:
        shell.stdin.write(f"{line}\n")
    return shell.returncode


SHELLS = {
    "shell=True": lambda line: subprocess.run(line, shell=True, capture_output=True).returncode,
    "sh -c": lambda line: subprocess.run(["sh", "-ec", line], capture_output=True).returncode,
    "os.system": lambda line: os.waitstatus_to_exitcode(os.system(f"{line} 2>/dev/null")),
    "open": in_an_open_shell,
}


@pytest.mark.parametrize("run", SHELLS.values(), ids=SHELLS)
def test_a_command_that_sets_pythonpath_is_watched_and_a_missing_one_is_no_doubt(run, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    write("src/asks.py", ASKS)
    write("src/quiet.py", "")
    python = f"PYTHONPATH=src {sys.executable} -m"
    with Provider(["Friday"]) as provider:
        for line, status in ((f"{python} quiet", "0"), ("cd src && no-such-command --now", "127")):
            result = EvalHarness(with_tool(provider, functools.partial(run, line))).run_case(STRICT)
            assert (result.reasons, result.tool_calls[0].output) == ([], status)
        asks = functools.partial(run, f"{python} asks {provider.url}/v1/chat/completions '{BODY}'")
        assert "called a model" in EvalHarness(with_tool(provider, asks)).run_case(STRICT).error


def test_the_agent_gets_its_command_back_as_it_wrote_it():
    line = f"PYTHONPATH=src {sys.executable} -c 'import sys; print(sys.path)'"

    def agent(question):
        return repr(subprocess.run(line, shell=True, capture_output=True))

    assert EvalHarness(agent, "exact").run_case(TestCase("a", "?", agent("?"))).passed


@pytest.mark.parametrize(
    ("line", "amended"),
    [
        ("A=1 B='x y' go; export B=2 && if B= go", "A=1 B=w:'x y' go; export B=w:2 && if B=w go"),
        ("env B=1 go B=2 > B=3", "env B=w:1 go B=2 > B=3"),
        ("echo 'B=1; B=2' # ; B=3", None),
        ("cat > .env <<EOF\nB=1\nEOF", None),
        ("cat > .env <<\\EOF\nB=1\nEOF", None),
    ],
)
def test_only_assignments_are_amended(line, amended):
    assert prepend_to_variable(line, "B", "w", ":") == (amended or line)


@pytest.mark.parametrize(
    ("words", "is_doubt"),
    [
        (["sh", "-c", "ls && gone || also-gone"], False),
        (["sh", "-c", "cp x /usr/bin/gone && gone"], True),
        (["sh", "-c", "until gone; do echo; done"], True),
        (["sh", "-c", "PATH=$HOME/bin:$PATH gone"], True),
        (["sh", "-c", "eval gone"], True),
        (["sh", "-c", "$GONE"], True),
        (["sh", "-c", "cd $HOME; ./gone"], True),
        (["bash", "-lc", "gone"], True),
        (["zsh", "-c", "gone"], True),
        (["uv", "run", "sh", "-c", "gone"], True),
    ],
)
def test_a_command_is_missing_only_if_the_shell_could_not_find_it_either(words, is_doubt):
    reader = CommandReader(Outside(), {"PATH": os.defpath}, None, can_watch=True, knows_commands=True)
    assert [program.kind for program in reader.read(words)] == ["unwatched"] * is_doubt


def test_a_watched_program_is_otherwise_as_it_was():
    write("own/sitecustomize.py", "import builtins; builtins.mark = 'own'")
    words = [sys.executable, "-c", "import sys; print(mark, sys.path)"]

    def agent(question):
        return subprocess.check_output(words, text=True, env={"PYTHONPATH": "own"})

    assert EvalHarness(agent).run_case(TestCase("a", "?", agent("?"))).passed


def test_a_program_that_prints_its_environment_is_replayed():
    def agent(question):
        words = ["sh", "-c", "git --version; env"]
        return model.invoke(subprocess.check_output(words, text=True, env={"PATH": os.defpath})).text

    with Provider(["Friday"]) as provider:
        model = provider.openai()
        for setting in ("record", "replay"):
            assert EvalHarness(agent, **{setting: "calls.db"}).run_case(STRICT).reasons == []
        assert ["PROCTOR_WATCHER" in str(request) for request in provider.requests] == [True]


@pytest.mark.parametrize("name", ["python", "node"])
def test_whoever_gets_the_port_after_a_run_is_shown_no_request(name):
    def agent(question):
        return subprocess.check_output([sys.executable, "-c", "import os; print(os.environ['PYTHONPATH'])"], text=True)

    folder = EvalHarness(agent, lambda actual: True).run_case(CASE).actual_output.strip().split(os.pathsep)[0]
    with Provider(["Friday"]) as provider, socket.create_server(("127.0.0.1", 0)) as stranger:
        variables = {
            "PROCTOR_WATCHER": f"{stranger.getsockname()[1]}-token-proof-live - helper",
            "PYTHONPATH": folder,
            "NODE_OPTIONS": f'--require "{folder}/watch.cjs"',
        }
        running(*HELPERS[name])  # Skips if it is not installed.
        stranger.settimeout(30)
        child = subprocess.Popen([*HELPERS[name], provider.url, BODY], env=os.environ | variables)
        with child, stranger, stranger.accept()[0] as connection:
            assert connection.recv(100) == b"token"
            connection.sendall(b"wrong")
            assert connection.recv(100) == b""
        assert (child.returncode, len(provider.requests)) == (0, 1)


@pytest.mark.parametrize(("code", "passes"), [("", True), ("Llama().generate()", False)])
def test_a_model_in_a_program_is_noticed_where_it_generates(code, passes):
    write("llama_cpp/llama.py", "class Llama:\n    def generate(self): pass")
    with Provider(["Friday"]) as provider:
        agent = with_tool(provider, running(sys.executable, "-c", f"from llama_cpp.llama import Llama; {code}"))
        assert EvalHarness(agent).run_case(STRICT).passed == passes


@pytest.mark.parametrize("command", ["cd . && echo $(ls empty)", "claude -p hi", "asks"])
def test_a_shell_that_stays_open_is_judged_by_what_it_is_sent(command):
    with Provider(["Friday"]) as hidden:
        asks = shlex.join([*HELPERS["python"], f"{hidden.url}/v1/chat/completions", BODY])
        with Provider([call("shell", command=asks if command == "asks" else command), "Friday"]) as provider:
            write("empty/none", "")
            shell = ShellToolMiddleware(os.getcwd(), env={"PATH": os.defpath if "ls" in command else "empty"})
            agent = create_agent(provider.openai(), middleware=[shell])
            results = [EvalHarness(agent, **{each: "calls.db"}).run_case(STRICT) for each in ("record", "replay")]
    assert [result.status for result in results] == (["passed"] * 2 if "ls" in command else ["failed", "error"])
    assert len(hidden.requests) == (command == "asks")


def in_a_process():
    (process := multiprocessing.get_context("fork").Process(target=int)).start()
    process.join()


@pytest.mark.parametrize(("name", "work"), [("helper.py", None), ("multiprocessing", in_a_process)])
def test_what_cannot_be_watched_is_a_doubt_until_it_is_declared(name, work):
    with Provider(["Friday"]) as provider:
        agent = with_tool(provider, work or running(sys.executable, "-IS", write("helper.py", "")))
        assert_unverifiable_and_not_replayed(provider, agent)
        assert EvalHarness(agent, harmless=name, replay="calls.db").run_case(STRICT).passed


def test_a_tool_with_unseen_calls_is_not_replayed_as_if_it_had_none():
    with Provider(["Friday"]) as provider:
        agent = with_tool(provider, running(sys.executable, "-ISc", ""))
        for setting in ("record", "replay"):
            assert not EvalHarness(agent, replay_tools="run", **{setting: "calls.db"}).run_case(STRICT).passed


SERVED = """
import os, subprocess, sys
from langchain_openai import ChatOpenAI
WORK = '''
import sys, urllib.request
for body in sys.stdin:
    urllib.request.urlopen(sys.argv[1], body.encode())
    print(flush=True)
'''
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
child = subprocess.Popen([sys.executable, {flag!r}, WORK, url], stdin=-1, stdout=-1, text=True, bufsize=1)
def agent(question):
    if question == "ask":
        print({body!r}, file=child.stdin)
        child.stdout.readline()
    return ChatOpenAI(model="gpt-4o", api_key="unused").invoke(question).text
"""


@pytest.mark.parametrize(("flag", "verdicts"), [("-c", [True, False]), ("-Ic", [False, False])])
def test_a_program_that_serves_every_case(flag, verdicts, monkeypatch):
    module = f"served_by{flag.replace('-', '_')}"
    with Provider(["Friday"]) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        harness = EvalHarness(f"{write(f'{module}.py', SERVED.format(flag=flag, body=BODY))}:agent")
        with sys.modules[module].child:
            assert [harness.run_case(STRICT.replace(input_data=each)).passed for each in ("no", "ask")] == verdicts


def test_a_program_of_an_earlier_run_is_held_to_this_one(monkeypatch):
    with Provider(["Friday"]) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        reference = f"{write('served_twice.py', SERVED.format(flag='-c', body=BODY))}:agent"
        case = STRICT.replace(input_data="ask")
        EvalHarness(reference, record="calls.db").run_case(case)
        with (module := sys.modules["served_twice"]).child:
            provider.requests.clear()
            assert not EvalHarness(module.agent, replay="calls.db").run_case(case).passed
        assert provider.requests == []


def test_what_a_fixtures_program_does_for_the_agent_is_the_agents():
    def helper():
        words = [sys.executable, "-c", f"input(); {ASKS}", f"{provider.url}/v1/chat/completions", BODY]
        with subprocess.Popen(words, stdin=subprocess.PIPE) as child:
            yield child

    with Provider(["Friday"]) as provider:
        agent = with_tool(provider, lambda: current_fixture().communicate(b"\n"))
        assert "called a model" in EvalHarness(agent, fixture=helper).run_case(STRICT).error


@pytest.mark.parametrize(
    ("line", "kinds"),
    [
        ("ls -l | sort > out.txt 2>&1; git status && cd /tmp", ["starter"]),
        ("if test -f x; then cat 'a;b'; fi # no", []),
        ("find . -name '*.py'", []),
        ("./plain.sh", []),
        ("declared --now", []),
        ("ruby declared.rb", []),
        ("KEY=1 timeout 5 python3 -u helper.py -I", ["watched"]),
        ("uv run python -X utf8 -m helper", ["watched"]),
        ("ls\n./script", ["watched"]),
        ("sh asks.sh", ["model"]),
        ("ls && bash -lc 'claude -p hi'", ["model"]),
        ("curl -s https://weather.test/now", ["client"]),
        ("python -W ignore -uE helper.py", ["unwatched"]),
        ("PYTHONPATH=src python helper.py", ["unwatched"]),
        ("PYTHONPATH=src:$PYTHONPATH python helper.py", ["watched"]),
        ("unset PYTHONPATH; python helper.py", ["unwatched"]),
        ("env -i python helper.py", ["unwatched"]),
        ("source venv/bin/activate && tool", ["watched"]),
        ("export PATH=venv/bin:$PATH; tool", ["watched"]),
        (". ./asks.sh", ["model"]),
        ("cd venv && sh plain.sh", ["model"]),
        ("echo llm > plain.sh; sh plain.sh", ["unwatched"]),
        ("cat > a.py <<'EOF'\nimport os\n`it's`\nEOF\npython a.py", ["watched"]),
        ("cat <<EOF\n$(llm hi)\nEOF", ["model"]),
        ("sh <<EOF\nls\nEOF", ["unwatched"]),
        ("echo $(date) $((1 + 2)) '$(llm)' # it's fine", []),
        ("""echo "it's `llm hi`, isn't it" """, ["model"]),
        ('echo "$(echo $(llm hi))"', ["unwatched"]),
        ("cat <(llm hi)", ["model"]),
        ("> out.txt llm hi", ["model"]),
        ("[[ -f x ]] && grep '|' x | xargs -I {} echo {}", []),
        (r"find . -exec wc {} \; -exec llm {} +", ["model"]),
        ('echo "$(helper)"', ["unwatched"]),
        ("$HELPER", ["unwatched"]),
        ("ls | sh", ["unwatched"]),
        ("./compiled", ["unwatched"]),
        ("./itself", ["unwatched"]),
        ("perl helper.pl", ["unwatched"]),
        ("find . -exec helper {} +", ["unwatched"]),
        ("echo 'open", ["unwatched"]),
        ("awk -F'|' '/a|b/ || $2 { print $1 \"|\" $2 }' x", []),
        ("""awk '{ system("curl " $1) }'""", ["unwatched"]),
        ("""awk '{ "date" | getline now }'""", ["unwatched"]),
        ("""awk '{ print $1 | "llm" }'""", ["unwatched"]),
        ("tar -czf a.tgz src", ["starter"]),
        ("tar -xf a.tar --to-command=llm", ["unwatched"]),
        ("psql -c 'SELECT program FROM shows'", []),
        (r"psql -c '\! llm hi'", ["unwatched"]),
        ("sqlite3 shop.db '.shell llm hi'", ["unwatched"]),
        ("git grep -e --exec", ["starter"]),
        ("git rebase --exec llm main", ["starter", "unwatched"]),
        ("git -C . bisect run llm", ["starter", "unwatched"]),
        ("rg --pre llm x", ["unwatched"]),
        ("fd -e txt -x llm", ["unwatched"]),
    ],
)
def test_reading_a_command_line(line, kinds):
    files = {
        "plain.sh": "#!/bin/sh\n# It's plain.\nls\n",
        "asks.sh": "llm hello",
        "script": "#!/usr/bin/env python3\n",
        "compiled": "\x7fELF",
        "itself": "#!/bin/sh\n./itself",
        "venv/bin/tool": "#!/usr/bin/env python3\n",
        "venv/plain.sh": "llm hello",
    }
    for name, text in files.items():
        Path(write(name, text)).chmod(0o700)
    reader = CommandReader(Outside(["declared*"]), {}, None, can_watch=True)
    assert [program.kind for program in reader.read_line(line)] == kinds


def test_quoted_words_come_back_as_they_were():
    rng = random.Random(0)
    for _ in range(300):
        words = ["".join(rng.choices("a $()`'\"\\#;|&<>\n", k=rng.randrange(6))) for _ in range(3)]
        assert [each.words for each in commands_in(f"{shlex.join(words)} | cat")] == [words, ["cat"]]
