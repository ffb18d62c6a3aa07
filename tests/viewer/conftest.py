import threading

import httpx
import pytest
from render.conftest import browser  # noqa: F401

from proctor.viewer.runs_folder import RunsFolder
from proctor.viewer.server import create_server, listen


@pytest.fixture
def url():
    """Of a real server that shows .proctor/runs in the test's folder."""
    server = create_server(RunsFolder())
    with listen(0) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = server.force_exit = True
        thread.join()


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60) as client:
        yield client


@pytest.fixture
def page(browser, url):  # noqa: F811
    """The test fails if a script throws, a policy is broken, or another site is asked for anything."""
    page = browser.new_context(base_url=url).new_page()
    page.set_default_timeout(15_000)
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: "Failed to load" in message.text or trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith(url) or trouble.append(request.url))
    yield page
    page.context.close()
    assert trouble == []
