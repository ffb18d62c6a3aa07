"""A command that a plain program finds in a file, in its input or in its settings is not overlooked."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from langchain_core.tools import tool

from proctor import EvalHarness, TestCase
from proctor.testing import ScriptedChatModel
from proctor.tracing.programs.commands import CommandReader
from proctor.tracing.unseen.outside import Outside

from support import write

STRICT = TestCase("a", "When?", "Friday", max_tokens=1000).forbid_tool("refund")


@pytest.fixture(autouse=True)
def llm(monkeypatch):
    """A program that calls a model, and leaves a mark when it has run."""
    Path(write("bin/llm", f"#!/bin/sh\ntouch {os.getcwd()}/asked\n")).chmod(0o700)
    monkeypatch.setenv("PATH", f"{os.getcwd()}/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", os.getcwd())
    for variable in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.setenv(f"GIT_{variable}", "ann")
    monkeypatch.delenv("GIT_EDITOR", raising=False)


def assert_passes_unless_it_asks(program, work, *, asks):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    model, run = ScriptedChatModel(["Friday"]), tool("run", description="Runs.")(lambda: str(work()))
    result = EvalHarness(lambda question: run.invoke({}) and model.invoke(question).text).run_case(STRICT)
    assert (os.path.exists("asked"), result.status) == (asks, "failed" if asks else "passed")


def shell(line):
    return lambda: subprocess.run(line, shell=True, capture_output=True, check=True)


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize(
    ("program", "line", "plain", "asking"),
    [
        ("awk", "awk -f script", "BEGIN { print 1 }", 'BEGIN { system("llm") }'),
        ("sqlite3", "sqlite3 < script", ".tables", ".sh llm"),
        ("sqlite3", "cat script | sqlite3 -csv shop.db", "SELECT 1;", ".once |llm\nSELECT 1;"),
        ("sqlite3", "sqlite3 shop.db '.read script'", "SELECT 1;", ".system llm"),
        ("sqlite3", "sqlite3 -init script shop.db .quit", "SELECT 1;", ".shell llm"),
    ],
)
def test_a_script_in_a_file(program, line, plain, asking, asks):
    write("script", asking if asks else plain)
    assert_passes_unless_it_asks(program, shell(line), asks=asks)


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize("way", ["text", "bytes", "file", "parts"])
def test_a_script_that_python_sends(way, asks):
    script = ".shell llm\n" if asks else "SELECT 1;\n"

    def work():
        if way == "file":
            with open(write("script", script)) as file:
                return subprocess.run(["sqlite3"], stdin=file)
        if way == "parts":
            with subprocess.Popen(["sqlite3"], stdin=subprocess.PIPE) as child:
                return [child.stdin.write(letter.encode()) for letter in script]
        return subprocess.run(["sqlite3"], input=script if way == "text" else script.encode(), text=way == "text")

    assert_passes_unless_it_asks("sqlite3", work, asks=asks)


@pytest.mark.parametrize(
    ("setting", "line", "asks"),
    [
        ("alias.ask '!llm'", "git ask", True),
        ("alias.ask '!ls'", "git ask", False),
        ("alias.st 'status --short'", "git st", False),
        ("alias.edit '-c core.editor=llm commit'", "git edit --allow-empty || true", True),
        ("filter.own.clean llm", "git add .", True),
        ("filter.own.clean cat", "git add . && git commit -m done", False),
        ("diff.own.textconv llm", "git diff", True),
        ("diff.own.textconv llm", "git status", False),
        ("core.editor llm", "git commit -a || true", True),
        ("core.editor llm", "git commit -am done", False),
        ("user.name ann", "GIT_EXTERNAL_DIFF=llm git diff", True),
        ("user.name ann", "git config diff.external llm && git diff", True),
        ("user.name ann", "git own", True),
    ],
)
def test_gits_settings(setting, line, asks):
    Path(write("bin/git-own", "#!/bin/sh\nllm")).chmod(0o700)
    write("repo/.gitattributes", "notes filter=own diff=own")
    write("repo/notes", "old")
    shell(f"cd repo && git init --template= && git add . && git commit -m old && git config {setting}")()
    write("repo/notes", "newer")
    assert_passes_unless_it_asks("git", shell(f"cd repo && {line}"), asks=asks)


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize(
    "line",
    [
        'cd repo/src && cd "$(git rev-parse --show-toplevel)" && git commit --allow-empty -m done',
        "TOP=$PWD/repo; cd /; cd $TOP && git commit --allow-empty -m done",
        'git -C "$HOME/repo" commit --allow-empty -m done',
        "cd repo; (cd / && ls); echo $(cd /); sh -c 'cd /'; git commit --allow-empty -m done",
        "cd repo; cd /; cd -; git commit --allow-empty -m done",
        "bash -c 'cd repo; pushd /; popd; git commit --allow-empty -m done'",
        "cd repo; mkdir new; cd new; git commit --allow-empty -m done",
        'cd repo; git commit --allow-empty -m "$(cat <<\'EOF\'\nIt\'s "done" (at last\nEOF\n)"',
        "git init other; cd other; git config core.hooksPath ../repo/.git/hooks; git commit --allow-empty -m done",
    ],
)
def test_a_hook_is_found_wherever_the_line_goes(line, asks):
    shell("git init --template= repo && mkdir repo/src")()
    Path(write("repo/.git/hooks/pre-commit", f"#!/bin/sh\n{'llm' if asks else 'ls'}")).chmod(0o700)
    assert_passes_unless_it_asks("git", shell(line), asks=asks)


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize("line", ["chmod +x new && ./new", "sh new", ". ./new"])
def test_a_script_that_the_line_writes_out(line, asks):
    written = f"cat > new <<'EOF'\n#!/bin/sh\n{'llm' if asks else 'ls'}\nEOF\n"
    assert_passes_unless_it_asks("sh", shell(written + line), asks=asks)


def test_a_line_in_a_folder_that_is_gone(monkeypatch, tmp_path):
    gone = tmp_path / "gone"
    gone.mkdir()
    with monkeypatch.context() as patch:
        patch.chdir(gone)
        gone.rmdir()
        programs = list(CommandReader(Outside(), {}, None, can_watch=True).read_line("A=1 /bin/ls; git status"))
    assert [program.kind for program in programs] == ["starter"]


@pytest.mark.parametrize("name", ["python", "pytest"])
@pytest.mark.parametrize(
    ("start", "kind"),
    [
        ("", "watched"),
        ("PYENV_VERSION=3.7.16", "unwatched"),
        ("cd old/src;", "unwatched"),
        ("PATH=$PWD/.pyenv/versions/3.7.16/bin", "unwatched"),
    ],
)
def test_the_python_behind_a_name_decides(name, start, kind):
    write(".pyenv/version", "3.11.7\n")
    write("old/.python-version", "3.7\n")
    Path(write(f".pyenv/shims/{name}", '#!/bin/sh\nexec pyenv exec "$0" "$@"')).chmod(0o700)
    for version in ("3.7.16", "3.11.7"):
        python = Path(write(f".pyenv/versions/{version}/bin/python{version.rpartition('.')[0]}", "")).absolute()
        python.chmod(0o700)
        python.with_name("python").symlink_to(python)
        Path(write(f".pyenv/versions/{version}/bin/pytest", f"#!{python}")).chmod(0o700)
    reader = CommandReader(Outside(), {"PATH": os.path.abspath(".pyenv/shims")}, None, can_watch=True)
    assert [program[:2] for program in reader.read_line(f"{start} {name} -q")] == [(name, kind)]


@pytest.mark.parametrize(
    ("line", "is_doubt"),
    [
        ("sed -n '1,20p; /end/q' x", False),
        (r"sed -i.bak -E -e 's|e/|\|e|g' -e '$a the end' x", False),
        ("sed -i '' '/^e/,+2{s/e/e/2;d}' x", False),
        ('sed -n "${first},${last}p" x', False),
        ("ls | xargs sed -i s/a/b/", False),
        ("sed -E 's/[^/]+$//; /[[:alpha:]/]/d; \\|a|d' x", False),
        ('sed -n "$(grep -c a x),$((n+5))p" x', False),
        ("sed 's/[/]/llm/e' x", True),
        ("sed 's/.*/llm &/e' x", True),
        ("awk '{ print ($1 ~ /a|b/) }' x", False),
        ("""awk '{ print $1 ~ /;/ | "llm" }' x""", True),
        ("cat > new.sql <<EOF\nSELECT 1;\nEOF\npsql -f new.sql", False),
        ("cat > new.sql <<EOF\nSELECT 1; $MORE\nEOF\npsql -f new.sql", True),
        ("cat > new.sql <<EOF\nSELECT 1;\nEOF\ncat x >> new.sql; psql -f new.sql", True),
        ("false && cat > asks.sql <<EOF\nSELECT 1;\nEOF\npsql -f asks.sql", True),
        ("sed -i s/a/b/ plain.sql; psql -f plain.sql", True),
        ("cp bin/llm .git/hooks/pre-commit; git commit -m done", True),
        ("for each in */; do cd $each; git commit -m done; done", True),
        ("for each in */; do git -C $each status; done", False),
        ("cd $(mktemp -d); cp x pre-processing; git init; git commit -m done", False),
        ("git show-branch; git check-attr -a x", False),
        ("[[ -f x && -d y ]] && ls", False),
        ("[[ -f x && $(llm) ]]", True),
        ("for ((i=0; i<2; i++)); do continue; done", False),
        ("ls | xargs -I % wc %", False),
        ("TAR_OPTIONS=--to-command=llm tar xf a.tar", True),
        ("TAR_OPTIONS=--no-same-owner tar xf Inbox.tar", False),
        ("tar cIf llm a.tar x", True),
        ("sed 's/a/b/ge' x", True),
        ("sed '1e llm' x", True),
        ("sed -f asks.sed x", True),
        ("sed -f missing.sed x", True),
        ('sed "$SCRIPT" x', True),
        ("sed --unheard-of p x", True),
        ("awk '{ print $1 || $2 }' x", False),
        ("""awk '{ print $1 || $2 | "llm" }' x""", True),
        ("cp other plain.sql; psql -f plain.sql", True),
        ('awk "$(cat script)" x', True),
        ("ls | xargs awk", True),
        ("psql -Atf plain.sql shop", False),
        ("psql shop < plain.sql || true", False),
        ("psql shop <<'EOF' | wc\n\\dt\nSELECT 1;\nEOF", False),
        ("echo 'SELECT 1' | timeout 5 psql", False),
        ("psql --version", False),
        ("psql -f asks.sql", True),
        ("psql < includes.sql", True),
        ("cat <<A; psql <<B\nSELECT 1;\nA\n\\! llm\nB", True),
        ("""psql -c "COPY orders TO PROGRAM 'llm'" """, True),
        (r"psql -c '\set x `llm`'", True),
        ("psql -o '|llm' -c 'SELECT 1'", True),
        ("zcat dump.gz | psql", True),
        ("(psql) < asks.sql", True),
        ("HOME=home psql -c 'SELECT 1'", True),
        ("HOME=home psql -Xc 'SELECT 1'", False),
        ("mysql shop -e 'SELECT 1'", False),
        ("echo 'system llm' | mysql shop", True),
        ("sqlite3 shop.db '.read includes-itself'", True),
        ("sort x | uniq -c | head", False),
        ("sort --compress-program=llm x", True),
        ("tar -I llm -cf a.tar x", True),
        ("pandoc --lua-filter ask.lua x", True),
        ("git difftool", True),
        ("run-parts jobs", True),
    ],
)
def test_reading_a_script(line, is_doubt):
    files = {
        "asks.sed": "p\ne llm",
        "plain.sql": "\\timing\nSELECT name ~ '\\w+' FROM program;",
        "asks.sql": "SELECT 1 \\g |llm",
        "includes.sql": "\\i asks.sql",
        "includes-itself": ".read includes-itself",
        "home/.psqlrc": "\\! llm",
    }
    for name, text in files.items():
        write(name, text)
    programs = CommandReader(Outside(), {"HOME": os.getcwd()}, None, can_watch=True).read_line(line)
    assert any(program.kind != "starter" for program in programs) == is_doubt


@pytest.mark.parametrize("asks", [False, True])
def test_the_file_that_bash_reads_first(asks, monkeypatch):
    monkeypatch.setenv("BASH_ENV", str(write("first.sh", "llm" if asks else "export COLOUR=green").absolute()))
    assert_passes_unless_it_asks("bash", lambda: subprocess.run(["bash", "-c", "ls"], check=True), asks=asks)


def test_one_that_starts_bash_again_is_a_doubt():
    variables = {"BASH_ENV": str(write("first.sh", "bash -c ls").absolute()), "PATH": os.environ["PATH"]}
    reader = CommandReader(Outside([], is_replay=False), variables, os.getcwd(), can_watch=True)
    assert {program.kind for program in reader.read(["bash", "-c", "ls"])} == {"unwatched"}


@pytest.mark.parametrize("asks", [False, True])
def test_a_script_with_a_plain_programs_name(asks):
    write("tools/jq", f"#!/bin/sh\n{'llm' if asks else 'ls'}\n").chmod(0o700)
    assert_passes_unless_it_asks("sh", shell("tools/jq ."), asks=asks)
