"""What Proctor, other tools and public datasets call the fields of a case."""

import re

from ..model.case import CASE_FIELDS, LABELS


def normalize_name(name: object) -> str:
    """A name without its letter case, spaces and punctuation: `Max steps`, `maxSteps` and `max_steps` are one."""
    return "".join(filter(str.isalnum, str(name))).casefold()


def _by_name(names_by_field: dict[str, str]) -> dict[str, str]:
    return {normalize_name(name): field for field, names in names_by_field.items() for name in names.split()}


SHORT_NAMES = {name: field.short_name for name, field in CASE_FIELDS.items()}
"""What files and error messages call each field."""
FIELDS_BY_NAME = {normalize_name(spelling): name for name in CASE_FIELDS for spelling in (name, SHORT_NAMES[name])}
"""The field for each normalized spelling of its own name."""

_DOCUMENTS = (
    "expected_docs expected_documents expected_source expected_sources expected_ids expected_doc_ids "
    "expected_document_ids expected_retrieved_context relevant_docs relevant_documents relevant_doc_ids gold_docs "
    "gold_doc_ids reference_context_ids"
)
ALIASES = _by_name(
    {
        "case_id": "test_id test_case_id question_id example_id sample_id task_id",
        "input_data": "inputs question prompt query instruction problem user_input user_query user_message",
        "expected_output": "outputs output answer reference ideal target ground_truth gold gold_answer golden_answer "
        "correct_answer ideal_answer reference_answer reference_output reference_outputs expected_answer "
        "expected_response expected_result expected_value expected_label gold_label true_label correct_label "
        "answers gold_answers golden_answers correct_answers expected_answers reference_answers ground_truths",
        "accepted": "accepted_answers acceptable_answers possible_answers alternative_answers answer_aliases",
        "choices": "answer_choices answer_options endings",
        "rubric": "rubrics criteria grading_criteria grading_notes evaluation_criteria expected_behavior "
        "expected_behaviour expected_outcome",
        "tools": "expected_tools expected_tool expected_tool_calls expected_tool_use reference_tool_calls",
        "contains": "must_contain should_contain expected_contains must_include expected_keywords",
        "not_contains": "must_not_contain should_not_contain must_not_include",
        "documents": _DOCUMENTS,
        "expected_state": "expected_final_state",
        "timeout": "timeout_s timeout_seconds",
    }
)
"""Each stands for its field where the field's own name is absent."""

WRAPPERS = frozenset(("inputs", "outputs", "referenceoutputs"))
"""LangSmith's names. Each holds an object, which often has just one key."""
PLURALS = {name for name, field in ALIASES.items() if field == "expected_output" and name.endswith("s")} - WRAPPERS
ANY_OF = PLURALS | {"ideal", "target", "answer"}
"""Under these, a list of texts is several right answers."""
RIGHT_OPTION = ("answerkey", "correctoption", "correctchoice", "answerindex", "answeridx", "correct", "label")
"""Beside choices, the first of these is the expected value if nothing else is."""
LABELLED_TEXTS = _by_name({"input_data": "text sentence utterance", "expected_output": "label intent"})
"""A classification set has one of each, and nothing else that could be its input."""
PASSAGES = "passages"
"""What should be retrieved, given as text. An agent may cut its sources elsewhere, so only ids can be checked."""
NULL_IS_NO_ANSWER = frozenset(("evaluators", "actualoutput", "retrievalcontext", "toolscalled", "sourcefile"))
"""Keys of pydantic-evals and DeepEval, which write null where nothing is expected."""

_LIKELY_FIELDS = _by_name(
    {
        "nodes": "nodes route routes trajectory expected_route expected_nodes expected_path expected_agent",
        "documents": f"documents {_DOCUMENTS}",
        PASSAGES: "reference_context reference_contexts ground_truth_context ground_truth_contexts gold_context "
        "gold_contexts expected_context expected_contexts",
        "mock_tools": "mock_tools mocks tool_mocks",
        "expected_state": "final_state",
        "tools": "expected_trajectory reference_trajectory tool_calls",
        "rubric": "guidelines",
        "scorers": "checks grader graders json_schema regex tolerance",
    }
)
_CHECKS_IN_OUTPUTS = {
    **{name: field for name, field in ALIASES.items() if field in ("tools", "contains", "not_contains")},
    **_by_name({"tools": "trajectory expected_trajectory reference_trajectory", "rubric": "rubric grading_notes"}),
}
_OTHER_CHECKS = re.compile(
    r"(expect|assert|forbid|incorrect[ _]?answer|wrong[ _]?answer|distractor).*"
    r"|(must|should|required|banned|prohibited|disallowed)(?-i:[ _A-Z-]).*"
    r"|target_scores|mc\d_targets|reference_topics|instruction_id_list|test_list|entry_point|answer_matching_behavior",
    re.IGNORECASE,
)


def field_named(name: object) -> str | None:
    return FIELDS_BY_NAME.get(normalize_name(name)) or ALIASES.get(normalize_name(name))


def field_of_check(name: object) -> str | None:
    """The field of this name, unless it only describes a case, as an id or a category does."""
    field = field_named(name)
    return None if field in LABELS else field


def check_in_outputs(key: str) -> str | None:
    """The field that a key of LangSmith's `outputs` is meant for, if it cannot be the name of an answer."""
    return _CHECKS_IN_OUTPUTS.get(normalize_name(key))


def holds_a_check(name: object) -> bool:
    """Whether a column of this name was meant to be checked, so that it must not become metadata in silence."""
    return normalize_name(name) in _LIKELY_FIELDS or bool(_OTHER_CHECKS.fullmatch(str(name)))


def likely_field(name: object) -> str | None:
    """For a name that holds a check, but may mean something else by it than the field does."""
    return _LIKELY_FIELDS.get(normalize_name(name))
