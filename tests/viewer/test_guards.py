"""Who may ask the viewer, what it may read, and how the command ends."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from proctor import compare_agents
from proctor._util.errors import ProctorError
from proctor.store.folder import RunFolder
from proctor.viewer.runs_folder import RunsFolder
from proctor.viewer.server import listen

from support import PROCTOR, proctor, write
from support.viewed_runs import RUNS, WORDS, cases_of, make_run, shouter


def everything_about(client, key, case="one"):
    paths = [
        *("/", "/suite?name=shout", f"/case?suite=shout&id={case}", f"/runs/{key}"),
        *(f"/compare?run={key}", f"/compare?base={key}&run={key}", f"/ranking?run={key}&run=good"),
        *(f"/api/rows?run={key}", f"/api/details?run={key}&case={case}", f"/api/stamp?run={key}"),
    ]
    responses = [client.get(path) for path in paths]
    assert all(response.status_code < 500 for response in responses)
    return "".join(response.text for response in responses)


@pytest.fixture
def outside():
    """A run that is not in the runs folder, and whose answer must never be seen."""
    make_run("good")
    make_run("../../outside", words=["one", "confidential"], repeats=5)
    return Path("outside").absolute()


@pytest.mark.parametrize(
    "method, headers, status",
    [
        ("GET", {"host": "localhost:8000"}, 200),
        ("GET", {"host": "elsewhere.test"}, 403),
        ("GET", {"host": "localhost.elsewhere.test"}, 403),
        ("GET", {"host": "127.0.0.1.elsewhere.test:80"}, 403),
        ("GET", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
        ("GET", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"}, 403),
        ("POST", {"sec-fetch-site": "same-site", "sec-fetch-dest": "document"}, 403),
        ("POST", {"origin": "http://elsewhere.test"}, 403),
        ("POST", {"origin": "null"}, 403),
        ("POST", {"host": "localhost:8000", "origin": "http://localhost:3000"}, 403),
        ("POST", {"host": "localhost:8000", "origin": "http://localhost:8000"}, 405),
    ],
)
def test_only_its_own_site_is_answered(client, method, headers, status):
    assert client.request(method, "/", headers=headers).status_code == status


def test_a_connection_sends_each_part_at_once():
    with listen(0) as listener, socket.create_connection(listener.getsockname()), listener.accept()[0] as accepted:
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_every_answer_has_a_strict_policy(client):
    make_run("good")
    for path in ("/", "/runs/good", "/nothing", "/api/rows?run=good", "/api/rows"):
        policy = client.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "script-src" not in policy or "script-src 'sha256-" in policy


def test_no_address_leads_out_of_the_folder(client, outside):
    for key in ("..%2F..%2Foutside", "good%2F..%2F..%2F..%2Foutside", str(outside), "latest", "%00", "good%2F%2E"):
        assert "confidential" not in everything_about(client, key).lower()
        assert client.get(f"/api/rows?run={key}").status_code == 404
    assert "1 run was stored outside" not in client.get("/").text  # No command made it.


@pytest.mark.parametrize("name", ["", "results.jsonl", "summary.json", "overview.json", "index.json", ".lock"])
def test_no_link_leads_out_of_the_folder(client, outside, name):
    if name:
        shutil.copytree(outside, RUNS / "linked")
        (RUNS / "linked" / name).unlink(missing_ok=True)
    (RUNS / "linked" / name).symlink_to(outside / name)
    before = {file: file.read_bytes() for file in outside.iterdir()}
    text = everything_about(client, "linked")
    assert "confidential" not in text.lower() and "is a link that leads out" in text
    assert client.get("/").text.count(">DAMAGED<") == 1
    assert {file: file.read_bytes() for file in outside.iterdir()} == before


def test_a_pipe_is_not_opened(client):
    make_run("good")
    os.mkfifo(RUNS / "good/baseline.json")
    assert "is not a plain file" in everything_about(client, "good")


def test_no_path_in_a_run_leads_out_of_the_folder(client, outside, monkeypatch):
    make_run("new", ["one"], words=["one"], baseline=outside)
    compare_agents({"a": shouter(), "b": shouter()}, cases_of(WORDS), out=RUNS / "group")
    group = json.loads((RUNS / "group/variants.json").read_text())
    group["variants"]["b"] = "../../../outside"
    write(RUNS / "group/variants.json", json.dumps(group))
    opened = []
    init = RunFolder.__init__
    monkeypatch.setattr(RunFolder, "__init__", lambda self, path, info: opened.append(path) or init(self, path, info))
    everything_about(client, "new")
    everything_about(client, "group")
    assert opened and all(path.resolve().is_relative_to(RUNS.resolve()) for path in opened)
    assert client.get("/api/details?run=new&case=one").status_code == 200


def test_no_code_of_a_run_is_run(client):
    make_run("good")
    make_run("coded", ["one"])
    write("trap.py", "open('sprung', 'w')\ndef agent(): ...")
    folder = RunFolder.open(RUNS / "coded")
    reference = folder.info.agent = "trap.py:agent"
    folder.info.settings |= {"agent": reference, "fixture": reference, "metrics": ["classification", reference]}
    folder.info.settings["scorers"] = [reference, {"json": {"model": reference}}]
    folder.save_info()
    results = RUNS / "coded/results.jsonl"
    results.write_text(results.read_text().replace('"error":null', f'"error":null,"output_type":"{reference}"'))
    everything_about(client, "coded")
    assert client.get("/runs/coded").status_code == 200
    assert not Path("sprung").exists()


def test_another_folder_may_hold_runs_or_be_one():
    make_run("../../saved/one")
    make_run("../../saved/two")
    Path("saved/notes").mkdir()
    assert sorted(RunsFolder(Path("saved")).keys()) == ["one", "two"]
    assert [(run.path, run.verdict) for run in RunsFolder(Path("saved/one")).listed()] == [("one", "passed")]
    for folder in (None, Path("saved/notes"), Path("missing"), Path("saved/one/cases.jsonl")):
        with pytest.raises(ProctorError, match="There is no run in"):
            RunsFolder(folder).check_has_runs()


def test_a_busy_port_is_refused_only_if_it_was_asked_for(monkeypatch):
    make_run("good")
    with listen(0) as busy:
        port = busy.getsockname()[1]
        done = proctor("view", "--port", port, "--no-open")
        assert done.returncode == 2 and f"Cannot listen on port {port}" in done.stderr
        monkeypatch.setattr("proctor.viewer.server.USUAL_PORT", port)
        with listen(None) as other:
            assert other.getsockname()[1] != port


def test_ctrl_c_does_not_wait_for_a_slow_page():
    make_run("good")
    script = """
        import os, signal, time
        from proctor.cli import main
        from proctor.viewer import opened

        opened.load_run = lambda path: os.kill(os.getpid(), signal.SIGINT) or time.sleep(600)
        main()
    """
    command = [sys.executable, write("slow.py", script), "view", "--port", "0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            with pytest.raises(httpx.RemoteProtocolError):
                httpx.get(process.stdout.readline().strip() + "runs/good", trust_env=False, verify=False, timeout=60)
            assert process.wait(60) == 0 and "Traceback" not in process.stderr.read()
        finally:
            process.kill()


def test_the_command_opens_a_browser_listens_on_loopback_and_ends_at_ctrl_c():
    make_run("good")
    os.mkfifo("opened")
    browser = write("browser", '#!/bin/sh\necho "$1" > opened')
    browser.chmod(0o755)
    environment = os.environ | {"BROWSER": str(browser.absolute())}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROCTOR, "view", "--port", "0"], env=environment, **pipes) as process:
        try:
            url = process.stdout.readline().strip()
            assert Path("opened").read_text().strip() == url
            assert {each.laddr.ip for each in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
            with httpx.Client(trust_env=False, verify=False, timeout=60) as client:
                assert "good" in client.get(url).text
                process.send_signal(signal.SIGINT)
                _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0 and errors == f"Showing the runs in {RUNS}. Press Ctrl-C to stop.\n"
