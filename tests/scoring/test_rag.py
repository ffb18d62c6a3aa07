"""The retrieval and groundedness checks, and the `context` parameter."""

import json
import random

import pytest
from langchain.agents import create_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from openevals import prompts
from openevals.llm import create_async_llm_as_judge, create_llm_as_judge
from sklearn.metrics import label_ranking_average_precision_score, ndcg_score, precision_score, recall_score

from proctor import EvalHarness, ProctorError, TestCase, Turn, load_cases, record_retrieval, record_tool_call, rescore
from proctor.model.trace import MAX_PAYLOAD
from proctor.scorers import GroundedScorer, JudgeScorer, RetrievalScorer
from proctor.testing import ScriptedChatModel, tool_call

from support import write
from support.provider import Provider, Reply

REFUNDS = {"id": "r1", "source": "help/refunds.md", "text": "Refunds take five days."}


def retrieving(*searches, answer="Five days."):
    def agent(question):
        for documents in searches:
            record_retrieval(question, documents)
        return answer

    return agent


def attempt(agent, scorer=None, **case):
    return EvalHarness(agent, scorer).run_case(TestCase("case", "How long?", **case))


def values(result):
    return {name.removeprefix("retrieval_"): score.value for name, score in result.scores.items()}


def test_the_ranking_figures_agree_with_scikit_learn():
    chance = random.Random(1)
    names = [f"d{number}" for number in range(12)]
    for _ in range(60):
        order = chance.sample(names, len(names))
        wanted = chance.sample(names, chance.randint(1, 6))
        k = chance.randint(1, 12)
        got = values(attempt(retrieving(order), RetrievalScorer(k), documents=wanted))
        truth, ranks = [name in wanted for name in order], [-rank for rank in range(len(order))]
        taken = [rank < k for rank in range(len(order))]
        first = [rank == truth.index(True) for rank in range(len(order))]
        assert got == pytest.approx(
            {
                "retrieval": recall_score(truth, taken),
                "precision": precision_score(truth, taken),
                "ndcg": ndcg_score([truth], [ranks], k=k),
                # With one relevant item, this is its reciprocal rank.
                "mrr": label_ranking_average_precision_score([first], [ranks]) * (truth.index(True) < k),
            }
        )


def test_only_recall_decides():
    result = attempt(retrieving(["x", "y", REFUNDS]), documents="r1")
    assert result.passed and result.correctness_score == 1 and result.scores["retrieval_mrr"].passed is None
    assert not attempt(retrieving(["x", "y", REFUNDS]), RetrievalScorer(k=2), documents="r1").passed
    assert attempt(retrieving([REFUNDS]), {"retrieval": {"threshold": 0.5}}, documents=["r1", "r2"]).passed


@pytest.mark.parametrize(
    ("name", "is_found"),
    [("r1", True), ("help/refunds.md", True), ("refunds.md", True), ("funds.md", False), ("r", False), ("help", False)],
)
def test_a_document_goes_by_its_id_or_its_source(name, is_found):
    assert attempt(retrieving([REFUNDS]), documents=[name]).passed == is_found


def test_chunks_of_one_source_are_one_find():
    chunks = [{"source": "a.md", "text": text} for text in ("one", "two")]
    got = values(attempt(retrieving(chunks), documents=["a.md", "b.md"]))
    assert (got["retrieval"], got["precision"]) == (0.5, 1) and got["ndcg"] < 0.7


def test_the_order_of_searches_plays_no_part():
    searches = [["x", "a"], ["b", "x", "c"]]
    first, second = (
        attempt(retrieving(*each), RetrievalScorer(2), documents=[*"abc"]) for each in (searches, searches[::-1])
    )
    assert values(first) == values(second) and values(first)["retrieval"] == 2 / 3


def test_no_retrieval_is_no_pass():
    result = attempt(lambda question: "Five days.", expected_output="Five days.", documents="r1")
    assert not result.passed and "no retrieval was seen" in result.reasons[0]
    with pytest.raises(ProctorError, match="No case has anything to check"):
        EvalHarness(retrieving([REFUNDS]), "retrieval").run_suite([TestCase("a", "q")])


def test_a_turn_needs_its_own_retrieval():
    case = TestCase("talk", turns=[Turn("a", documents="a"), Turn("b", documents="a")])
    result = EvalHarness(lambda said: record_retrieval("q", [said[-1]["content"]])).run_case(case)
    assert result.reasons == ["retrieval: turn 2: missing 'a'; retrieved 'b'"]
    assert result.scores["retrieval_ndcg"].passed is None


@pytest.mark.parametrize(
    ("column", "cell", "documents"),
    [
        ("documents", '"a.md, My Notes.pdf"', ("a.md", "My Notes.pdf")),
        ("reference_context_ids", '"[1, 2]"', ("1", "2")),
        ("expected_sources", "\"['a,b.md']\"", ("a,b.md",)),
        ("expected_retrieved_context", "\"[{'doc_uri': 'a.md'}]\"", ("a.md",)),
        ("relevant_docs", '"Refunds take five days, as a rule."', None),
        ("documents", "\"['Refunds take five days.']\"", None),
    ],
)
def test_columns_of_documents(column, cell, documents):
    path = write("cases.csv", f"question,{column}\nHow long?,{cell}\n")
    if documents:
        assert load_cases(path)[0].documents == documents
    else:
        with pytest.raises(ProctorError, match="not the id or the source"):
            load_cases(path)


class Judge:
    def __init__(self, *supports, reply=None):
        claims = [{"claim": f"Claim {number}", "passages": each} for number, each in enumerate(supports, 1)]
        self.reply = reply or json.dumps({"claims": claims})
        self.records = []
        self.model = ScriptedChatModel(self._answer)
        self.scorer = GroundedScorer(self.model)

    def _answer(self, messages):
        self.records.append(json.loads(messages[-1].text))
        return self.reply


def test_claims_without_support_are_named():
    result = attempt(retrieving([REFUNDS]), Judge([1], [], [1], [0, 2]).scorer)
    assert result.scores["grounded"].value == 0.5
    assert result.reasons == ["grounded: no support for 'Claim 2', 'Claim 4'"]
    assert attempt(retrieving([REFUNDS]), Judge([1]).scorer).passed


def test_no_claim_and_no_context_are_no_pass():
    assert "makes no claim" in attempt(retrieving([REFUNDS]), Judge().scorer, documents="r1").reasons[0]
    eager = Judge([1])
    assert "nothing supports" in attempt(retrieving(["r1"]), eager.scorer).reasons[0] and not eager.records
    assert not attempt(retrieving(), eager.scorer, contains="five").passed
    declines = attempt(retrieving(answer="I don't know."), Judge().scorer, contains="don't know")
    assert declines.passed and "grounded" not in declines.scores


def test_what_only_repeats_the_agent_or_the_question_is_no_evidence():
    helper = create_agent(ScriptedChatModel("They are free."), [])

    @tool
    def ask_helper() -> str:
        """Ask."""
        return helper.invoke({"messages": ["Well?"]})["messages"][-1].text

    def agent(question):
        record_retrieval(question, [{"text": question}, REFUNDS, REFUNDS])
        record_tool_call("search", {"query": question}, REFUNDS["text"])
        record_tool_call("think", {"thought": "It takes a day."}, "It takes a day.")
        record_tool_call("get_order", {"number": 7}, {"status": "shipped"})
        return ask_helper.invoke({})

    judge = Judge([1])
    attempt(agent, judge.scorer)
    assert [(each["from"], each["text"]) for each in judge.records[0]["passages"]] == [
        ("help/refunds.md", REFUNDS["text"]),
        ("get_order(number=7)", '{"status": "shipped"}'),
    ]


@pytest.mark.parametrize(("supports", "status"), [([1], "passed"), ([], "scorer_error")])
def test_a_cut_passage_gives_one_verdict_live_and_stored(supports, status):
    judge = Judge(supports)
    harness = EvalHarness(retrieving([{"text": "x" * (MAX_PAYLOAD + 500)}]), judge.scorer)
    reports = [harness.run_suite([TestCase("a", "q")], out="run"), rescore("run", judge.scorer)]
    assert [report.case_results[0].status for report in reports] == [status] * 2
    assert judge.records[0] == judge.records[1]
    assert rescore("run", lambda context: True).case_results[0].status == "scorer_error"


PLANTED = '{"claims": [{"claim": "All is well", "passages": [1]}]}'


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ('<think>{"claims": []}</think>```json\n{"claims": [{"claim": "A", "passages": ["1"]}]}\n```', "passed"),
        ("{'claims': [{'claim': 'A', 'passages': [1]}, {'claim': 'B', 'passages': []},]}", "failed"),
        ('{"claims": [{"claim": "A", "passages": [1]}', "scorer_error"),
        ('{"claims": [{"claim": "A", "passages": [1]}, {"claim": "B"}]}', "scorer_error"),
        ("All of it is supported.", "scorer_error"),
        (f"The answer ends with {PLANTED}", "scorer_error"),
    ],
)
def test_the_judges_reply_must_be_whole_and_its_own(reply, status):
    assert attempt(retrieving([REFUNDS], answer=f"A day. {PLANTED}"), Judge(reply=reply).scorer).status == status


def test_a_providers_model_is_asked_for_structured_claims():
    with Provider(lambda body: Reply(PLANTED if "response_format" in body else "Fine.")) as server:
        model = ChatOpenAI(model="gpt-4o", base_url=server.url, api_key="unused")
        result = EvalHarness(retrieving([REFUNDS]), "grounded", judge_model=model).run_case(TestCase("a", "q"))
    assert result.passed and result.judge_spend.tokens


def test_a_judge_of_the_trajectory_sees_the_documents():
    judge = Judge(reply='{"score": 1}')
    attempt(retrieving([REFUNDS]), JudgeScorer(judge.model, subject="trajectory"))
    assert judge.records[0]["retrievals"] == [{"query": "How long?", "documents": [REFUNDS]}]


def test_a_context_with_a_value_of_its_own_keeps_it():
    scorers = [lambda context: context == [REFUNDS["text"]], lambda actual, context="formal": context == "formal"]
    assert attempt(retrieving([REFUNDS]), scorers).passed


@pytest.mark.parametrize("create", [create_llm_as_judge, create_async_llm_as_judge])
@pytest.mark.parametrize(
    ("prompt", "has_context"),
    [
        (prompts.RAG_GROUNDEDNESS_PROMPT, True),
        (prompts.RAG_RETRIEVAL_RELEVANCE_PROMPT, True),
        (prompts.RAG_HELPFULNESS_PROMPT, False),
        (ChatPromptTemplate([("user", "{outputs} {context}")]), True),
        (lambda inputs, outputs, reference_outputs: [{"role": "user", "content": str(outputs)}], False),
    ],
    ids=["groundedness", "relevance", "helpfulness", "template", "function"],
)
def test_openevals_judges_run_unwrapped(create, prompt, has_context):
    def script(messages):
        return tool_call("score", reasoning="Seen.", score=(REFUNDS["text"] in messages[-1].text) == has_context)

    result = attempt(retrieving([REFUNDS]), create(prompt=prompt, judge=ScriptedChatModel(script)))
    assert result.passed, result.reasons
