import json
import os
import shlex
from pathlib import Path

import jsonschema
import pytest
import yaml

from proctor import ProctorError, load_run
from proctor.cli.starter import write_starter

from support import ROOT, proctor, write


def read(path):
    return yaml.safe_load(Path(path).read_text())


def test_the_printed_commands_pass_and_then_catch_a_break():
    lines = proctor("init", "my evals").stdout.splitlines()
    run, run_again, report = (shlex.split(line)[1:] for line in lines if line.startswith("  proctor "))
    assert proctor(*run).returncode == 0
    assert load_run("latest").passed == 3

    agent = Path("my evals/agent.py")
    agent.write_text(agent.read_text().replace('881: "shipped"', '881: "lost"'))
    assert proctor(*run_again).returncode == 1
    assert load_run("latest").comparison.broke == ["shipped-order"]
    assert proctor(*report).returncode == 0
    assert "shipped-order" in Path("report.html").read_text()


def test_the_starter_needs_no_optional_dependency():
    write_starter(Path())
    done = proctor("run", "suite.yaml", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "proctor.engine.executors.process.child" in imported
    assert not imported & {"langchain", "langgraph", "distributed", "pytest"}


@pytest.mark.parametrize("name", ["suite.yaml", "cases.yaml", "agent.py", "suite.schema.json"])
def test_nothing_is_overwritten_or_half_written(name):
    write(name, "mine")
    with pytest.raises(ProctorError, match=f"would replace {name}.*proctor init evals"):
        write_starter(Path())
    assert os.listdir() == [name]
    assert Path(name).read_text() == "mine"


def test_a_file_is_no_folder():
    write("notes", "mine")
    with pytest.raises(ProctorError, match="Cannot write to notes"):
        write_starter(Path("notes"))


@pytest.fixture
def schema():
    write_starter(Path())
    name = Path("suite.yaml").read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    schema = json.loads(Path(name).read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize("path", [Path("suite.yaml"), ROOT / "examples/support/suite.yaml"], ids=["starter", "example"])
def test_the_schema_accepts_our_suites_and_their_cases(schema, path):
    suite = read(path)
    schema.validate(suite)
    schema.validate({**suite, "cases": read(path.parent / suite["cases"])})


def test_the_schema_says_each_thing_once(schema):
    lines = [line.strip(" ,") for line in Path("suite.schema.json").read_text().splitlines()]
    described = [line for line in lines if '"description"' in line]
    assert len(lines) < 160
    assert len(described) == len(set(described))


@pytest.mark.parametrize("typo", [{"repeat": 3}, {"scorer": "fuzy"}, {"timeout": "soon"}, {"cases": [{"tools": 3}]}])
def test_the_schema_rejects_a_typo(schema, typo):
    assert not schema.is_valid({**read("suite.yaml"), **typo})
