"""What providers send when they fail, through their real clients. The replies are modelled on their documented ones."""

import functools
import json

import anthropic
import boto3
import httpx
import ollama
import openai
import pytest
from botocore.config import Config
from google import genai
from langchain_anthropic import ChatAnthropic
from langchain_core import exceptions
from langchain_ollama import ChatOllama
from langchain_openai import AzureChatOpenAI, ChatOpenAI

from proctor import EvalHarness, TestCase
from proctor._util.failures import Failure, classify, classify_reply

from support.raw_server import Raw, RawServer, aws_exception_frame, events

BUSY, DOWN, CUT, SET_UP = (Failure(kind) for kind in ("rate_limit", "server", "connection", "set_up"))
SAID = [{"role": "user", "content": "x"}]


@pytest.fixture(scope="module")
def server():
    with RawServer() as server:
        yield server


@functools.cache
def callers(url):
    """By API, functions that each make one request with a real client."""
    options = {"base_url": url, "api_key": "unused", "max_retries": 0}
    gpt, claude = openai.OpenAI(**options), anthropic.Anthropic(**options)
    chat, chat_claude = ChatOpenAI(**options), ChatAnthropic(model="m", **options)
    responses = ChatOpenAI(use_responses_api=True, **options)
    azure = AzureChatOpenAI(azure_endpoint=url, azure_deployment="d", api_version="1", api_key="unused", max_retries=0)
    gemini = genai.Client(api_key="unused", http_options={"base_url": url, "retry_options": {"attempts": 1}})
    keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
    once = Config(retries={"total_max_attempts": 1})
    aws = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, config=once, **keys)
    converse = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "x"}]}]}
    llama, chat_llama, plain = ollama.Client(url), ChatOllama(model="m", base_url=url), httpx.Client()
    return {
        "chat": [
            lambda: gpt.chat.completions.create(model="m", messages=SAID),
            lambda: chat.invoke("x"),
            lambda: plain.post(url).raise_for_status(),
        ],
        "chat stream": [
            lambda: list(gpt.chat.completions.create(model="m", messages=SAID, stream=True)),
            lambda: list(chat.stream("x")),
        ],
        "ChatOpenAI": [lambda: chat.invoke("x")],
        "responses": [lambda: responses.invoke("x")],
        "responses stream": [lambda: list(responses.stream("x"))],
        "azure": [lambda: azure.invoke("x")],
        "anthropic": [
            lambda: list(claude.messages.create(model="m", messages=SAID, max_tokens=1, stream=True)),
            lambda: list(chat_claude.stream("x")),
        ],
        "gemini": [lambda: list(gemini.models.generate_content_stream(model="m", contents="x"))],
        "bedrock": [lambda: list(aws.converse_stream(**converse)["stream"])],
        "ollama": [lambda: list(llama.chat("m", SAID, stream=True)), lambda: chat_llama.invoke("x")],
    }


def error(code, message="It failed.", kind=None):
    return {"error": {"message": message, "type": kind, "code": code}}


def failed_response(code):
    return {"id": "r", "object": "response", "status": "failed", "output": [], **error(code)}


def claude_error(kind, message="It failed."):
    return {"type": "error", "error": {"type": kind, "message": message}}


def gemini_error(code, status, message="It failed.", *details):
    return Raw(code, {"error": {"code": code, "status": status, "message": message, "details": details}})


def gemini_quota(quota):
    message = "You exceeded your current quota, please check your plan and billing details. Please retry in 7.2s."
    return gemini_error(429, "RESOURCE_EXHAUSTED", message, {"violations": [{"quotaId": quota}]}, {"retryDelay": "7s"})


def aws_error(status, name, message="It failed."):
    return Raw(status, {"message": message}, (("x-amzn-ErrorType", f"{name}Exception:http://internal/"),))


def limit(message):
    return Raw(429, error("rate_limit_exceeded", message))


NO_QUOTA = Raw(429, error("insufficient_quota", "You exceeded your current quota.", "insufficient_quota"))
NO_BALANCE = Raw(400, claude_error("invalid_request_error", "Your credit balance is too low to access the API."))
NO_DEPLOYMENT = Raw(404, error("DeploymentNotFound", "The API deployment for this resource does not exist."))
BAD_GEMINI_KEY = gemini_error(400, "INVALID_ARGUMENT", "API key not valid.", {"reason": "API_KEY_INVALID"})
OVERLOADED = events(claude_error("overloaded_error"))
TOO_LONG = error("context_length_exceeded", "This model's maximum context length is 8192 tokens.")
REPLIES = [
    ("chat", NO_QUOTA, SET_UP),
    ("chat", Raw(404, error("model_not_found")), SET_UP),
    ("chat", Raw(400, TOO_LONG), None),
    ("chat", Raw(500, error(500, "The request exceeds the available context size.")), None),
    ("chat", Raw(400, error(None, "The tool `overloaded_error` is unavailable.", "invalid_request_error")), None),
    ("chat", Raw(502, b"<html>Bad gateway</html>", content_type="text/html"), DOWN),
    ("chat", limit("Request too large on tokens per min: Limit 30000, Requested 50000."), None),
    ("chat", limit("Limit reached on tokens per min. Please try again in 250ms."), Failure("rate_limit", 0.25)),
    ("chat", limit("Limit reached on requests per day. Please try again in 1m26s."), Failure("rate_limit", 86)),
    ("chat", limit("Limit reached on tokens per day. Please try again in 2h3m."), SET_UP),
    ("chat", limit("Rate limit exceeded: free-models-per-day."), SET_UP),
    ("chat stream", events(error(None, kind="server_error")), DOWN),
    ("chat stream", events(error(429)), BUSY),
    ("chat stream", events(NO_QUOTA.body), SET_UP),
    ("chat stream", events(TOO_LONG), None),
    ("chat stream", events(error("content_filter")), None),
    ("ChatOpenAI", Raw(200, error(502)), DOWN),
    ("ChatOpenAI", Raw(200, error(402)), SET_UP),
    ("ChatOpenAI", Raw(200, error(400)), None),
    ("responses", Raw(200, failed_response("server_error")), DOWN),
    ("responses", Raw(200, failed_response("invalid_prompt")), None),
    ("responses stream", events({"type": "response.failed", "response": failed_response("server_error")}), DOWN),
    ("responses stream", events({"type": "response.failed", "response": failed_response("rate_limit_exceeded")}), BUSY),
    ("responses stream", events({"type": "error", "code": "insufficient_quota", "message": "No."}), SET_UP),
    ("azure", NO_DEPLOYMENT, SET_UP),
    ("azure", Raw(429, error("429", "Please retry after 6 seconds.")), Failure("rate_limit", 6)),
    ("anthropic", Raw(529, claude_error("overloaded_error")), DOWN),
    ("anthropic", OVERLOADED, DOWN),
    ("anthropic", events(claude_error("rate_limit_error")), BUSY),
    ("anthropic", events(claude_error("invalid_request_error")), None),
    ("anthropic", NO_BALANCE, SET_UP),
    ("anthropic", Raw(404, claude_error("not_found_error", "model: m")), SET_UP),
    ("anthropic", Raw(400, claude_error("invalid_request_error", "prompt is too long: 300000 tokens")), None),
    ("gemini", BAD_GEMINI_KEY, SET_UP),
    ("gemini", gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"), Failure("rate_limit", 7)),
    ("gemini", gemini_quota("GenerateRequestsPerDayPerProjectPerModel"), SET_UP),
    ("gemini", events(gemini_error(503, "UNAVAILABLE").body), DOWN),
    ("gemini", gemini_error(400, "INVALID_ARGUMENT"), None),
    ("bedrock", aws_error(429, "Throttling", "Too many tokens, please wait before trying again."), BUSY),
    ("bedrock", aws_error(429, "Throttling", "Too many tokens per day, please wait before trying again."), SET_UP),
    ("bedrock", aws_error(400, "ServiceQuotaExceeded"), BUSY),
    ("bedrock", aws_error(429, "ModelNotReady"), BUSY),
    ("bedrock", aws_error(408, "ModelTimeout"), DOWN),
    ("bedrock", aws_error(424, "ModelError"), DOWN),
    ("bedrock", aws_error(503, "ServiceUnavailable"), DOWN),
    ("bedrock", aws_error(500, "InternalServer"), DOWN),
    ("bedrock", aws_error(403, "AccessDenied"), SET_UP),
    ("bedrock", aws_error(404, "ResourceNotFound", "This model version has reached the end of its life."), SET_UP),
    ("bedrock", aws_error(400, "Validation", "The provided model identifier is invalid."), SET_UP),
    ("bedrock", aws_error(400, "Validation", "Input is too long for requested model."), None),
    ("bedrock", aws_exception_frame("throttlingException", "Wait."), BUSY),
    ("bedrock", aws_exception_frame("modelStreamErrorException", "Retry."), DOWN),
    ("bedrock", aws_exception_frame("serviceUnavailableException", "Retry."), DOWN),
    ("bedrock", aws_exception_frame("validationException", "No."), None),
    ("ollama", Raw(404, {"error": "model 'm' not found"}), SET_UP),
    ("ollama", Raw(200, {"error": "an error was encountered while running the model"}), DOWN),
    ("ollama", Raw(400, {"error": "m does not support tools"}), None),
]


def raised_by(call):
    with pytest.raises(Exception) as caught:
        call()
    return caught.value


@pytest.mark.parametrize(("api", "reply", "failure"), REPLIES)
def test_an_error_means_the_same_in_every_client_and_on_the_wire(server, api, reply, failure):
    server.answer_with(reply)
    for call in callers(server.url)[api]:
        assert classify(raised_by(call)) == failure
    body = reply.body
    if reply.content_type == "text/event-stream":
        body = json.loads(body.partition(b"data: ")[2])
    if not isinstance(body, bytes):
        assert classify_reply(reply.status, {name.lower(): value for name, value in reply.headers}, body) == failure


@pytest.mark.parametrize("api", ["chat stream", "anthropic", "gemini", "bedrock", "ollama"])
def test_a_connection_that_is_cut_or_refused(server, nowhere, api):
    server.answer_with(events()._replace(is_cut_off=True))
    for call in (*callers(server.url)[api], *callers(nowhere)[api]):
        assert classify(raised_by(call)) == CUT


def test_missing_credentials(nowhere, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, "absent")
    bedrock = boto3.Session().client("bedrock-runtime", "us-east-1", endpoint_url=nowhere)
    assert classify(raised_by(lambda: bedrock.converse(modelId="m"))) == SET_UP
    assert classify(raised_by(openai.OpenAI)) == SET_UP


def test_langchains_own_classes():
    kinds = {
        exceptions.ModelAuthenticationError: SET_UP,
        exceptions.ModelPermissionDeniedError: SET_UP,
        exceptions.ModelNotFoundError: SET_UP,
        exceptions.ModelRateLimitError: BUSY,
        exceptions.ModelAPIError: DOWN,
        exceptions.ModelConnectionError: CUT,
        exceptions.ModelTimeoutError: CUT,
        exceptions.IncompleteStreamError: CUT,
        exceptions.ContextOverflowError: None,
        exceptions.ModelInvalidRequestError: None,
        exceptions.ModelRefusalError: None,
    }
    assert {kind: classify(kind("No.")) for kind in kinds} == kinds


def test_an_agents_own_error_is_not_taken_for_a_providers():
    def fail():
        raise ValueError({"code": 503, "message": "overloaded_error"})

    lookalike = type("ModelAPIError", (Exception,), {})
    assert classify(raised_by(fail)) is classify(lookalike()) is classify(TimeoutError()) is None


@pytest.mark.parametrize("body", [None, 5, [], [[]], {}, {"error": None}, {"choices": [{"message": {"content": "x"}}]}])
def test_a_body_that_holds_no_error(body):
    assert classify_reply(200, {}, body) is None
    assert classify_reply(503, {"retry-after": "nan", "retry-after-ms": "-1"}, body) == DOWN


def test_an_error_that_has_been_taken_out_of_its_event():
    errors = {"code": 502}, claude_error("overloaded_error")["error"], "The model crashed."
    assert [classify_reply(200, {}, each) for each in errors] == [DOWN] * 3


def run(server, api, cases, **settings):
    call = callers(server.url)[api][-1]
    harness = EvalHarness(lambda _: call(), concurrency=1, **settings)
    return harness.run_suite(TestCase(number, "x", "hi") for number in range(cases))


@pytest.mark.parametrize(
    ("api", "reply", "requests"),
    [
        ("anthropic", OVERLOADED, 2),
        ("bedrock", aws_exception_frame("throttlingException", "Wait."), 2),
        ("ChatOpenAI", Raw(200, error(502)), 2),
        ("ChatOpenAI", Raw(400, TOO_LONG), 1),
    ],
)
def test_a_run_tries_again_only_where_that_can_help(server, api, reply, requests):
    server.answer_with(reply)
    report = run(server, api, 1, retries=1)
    assert (len(server.sent), report.retries, report.case_results[0].status) == (requests, requests - 1, "error")


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("ChatOpenAI", NO_QUOTA),
        ("anthropic", NO_BALANCE),
        ("azure", NO_DEPLOYMENT),
        ("gemini", BAD_GEMINI_KEY),
        ("gemini", gemini_quota("RequestsPerDay")),
        ("bedrock", aws_error(403, "AccessDenied")),
    ],
)
def test_a_broken_set_up_stops_the_run_after_five_requests(server, api, reply):
    server.answer_with(reply)
    report = run(server, api, 7)
    assert (len(server.sent), report.total_cases) == (5, 5)
    assert "set-up error" in report.stopped
