"""A replay gives the live run's verdict, for the same model only, and asks the provider nothing."""

import asyncio
import socket

import aiohttp
import httpx
import pytest
import requests

from proctor import EvalHarness, TestCase

from support.provider import Provider, Reply

CASE = TestCase("a", "When?", "Friday")
MESSAGES = {"messages": [{"role": "user", "content": "When?"}]}
BODY = {"model": "gpt-4o", **MESSAGES}
PATH = "/v1/chat/completions"


def live_and_replayed(provider, agent, case=CASE):
    live = EvalHarness(agent, record="calls.db").run_case(case)
    sent = len(provider.requests)
    replayed = EvalHarness(agent, replay="calls.db").run_case(case)
    assert len(provider.requests) == sent
    return [(each.status, each.tokens_used) for each in (live, replayed)]


def asking(url, body=BODY, headers=None):
    return lambda question: httpx.post(url, json=body, headers=headers).json()["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    "agent_for",
    [
        lambda url, name: asking(f"{url}/{name}{PATH}", MESSAGES),
        lambda url, name: asking(f"{url}/{name}{PATH}", {"model": "tgi", **MESSAGES}),
        lambda url, name: asking(f"{url}{PATH}?model={name}"),
        lambda url, name: asking(url + PATH, headers={"Azureml-Model-Deployment": name}),
        lambda url, name: asking(url + PATH, headers={"x-portkey-provider": name}),
        lambda url, name: asking(url + PATH, headers={"x-portkey-config": f'{{"model": "{name}", "key": "Zq81xx"}}'}),
    ],
)
def test_whatever_chooses_the_model_is_in_the_key(agent_for):
    with Provider(["Friday"]) as provider:
        assert live_and_replayed(provider, agent_for(provider.url, "big")) == [("passed", 110)] * 2
        result = EvalHarness(agent_for(provider.url, "small"), replay="calls.db").run_case(CASE)
    assert "not in the recording" in result.error
    assert "Zq81xx" not in result.error


@pytest.mark.parametrize(
    ("path", "body", "passes"), [(PATH, BODY, True), (PATH, MESSAGES, False), ("/generate", {"inputs": "?"}, False)]
)
def test_the_host_counts_only_if_no_model_is_named(path, body, passes):
    with Provider(["Friday"]) as big, Provider(["Monday"]) as small:
        assert EvalHarness(asking(big.url + path, body), record="calls.db").run_case(CASE).passed
        assert EvalHarness(asking(small.url + path, body), replay="calls.db").run_case(CASE).passed == passes


@pytest.mark.parametrize("path", ["/v1/moderations", "/v1/messages/count_tokens", "/api/show"])
def test_a_providers_free_services_replay_and_count_for_nothing(path):
    with Provider(["Friday"]) as provider:
        model = provider.openai()

        def agent(question):
            return model.invoke(asking(provider.url + path)(question)).text

        case = CASE.forbid_tool("refund").replace(max_steps=1)
        assert live_and_replayed(provider, agent, case) == [("passed", 110)] * 2


@pytest.mark.parametrize("old_path", [f"/old{PATH}", "/deployments/old/chat/completions"])
def test_a_redirect_is_one_call(old_path):
    moved = Reply(status=307, headers={"Location": PATH}, body="")
    with Provider(lambda body: moved if provider.paths[-1] == old_path else "Friday") as provider:

        def agent(question):
            return httpx.post(provider.url + old_path, json=BODY, follow_redirects=True).json()["model"] and "Friday"

        assert live_and_replayed(provider, agent, CASE.replace(max_tokens=110)) == [("passed", 110)] * 2


@pytest.mark.parametrize("tries", [1, 2])
def test_a_call_that_timed_out_has_unknown_tokens_in_a_replay_too(tries):
    with Provider(lambda body: Reply("Friday", delay=1 if len(provider.requests) == 1 else 0)) as provider:

        def agent(question):
            for timeout in (0.2, 10)[:tries]:
                try:
                    requests.post(provider.url + PATH, json=BODY, timeout=timeout)
                except requests.Timeout:
                    continue
                break
            return "Friday"

        assert live_and_replayed(provider, agent, CASE.replace(max_tokens=500)) == [("failed", None)] * 2


def test_a_call_that_was_never_sent_is_free_in_a_replay_too():
    with Provider(["Friday"]) as provider, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))

        def agent(question):
            try:
                return asking(f"http://127.0.0.1:{closed.getsockname()[1]}{PATH}", {**BODY, "model": "o3"})(question)
            except httpx.TransportError:
                return asking(provider.url + PATH)(question)

        assert live_and_replayed(provider, agent) == [("passed", 110)] * 2


async def over_httpx(url, body):
    async with httpx.AsyncClient(verify=False) as client:
        await client.post(url, json=body)


async def over_aiohttp(url, body):
    async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
        await response.read()


@pytest.mark.parametrize("post", [over_httpx, over_aiohttp])
@pytest.mark.parametrize("slow", [Reply("Monday", delay=2), Reply("Monday or so", chunk_delay=2)])
def test_a_call_that_the_agent_cancelled_is_cancelled_in_a_replay_too(post, slow):
    with Provider([slow]) as provider:

        async def agent(question):
            try:
                await asyncio.wait_for(post(provider.url + PATH, {**BODY, "stream": True}), 0.3)
            except TimeoutError as error:
                return "Friday" if type(error) is TimeoutError else "Monday"

        assert live_and_replayed(provider, agent) == [("passed", None)] * 2
