"""What scorers need of openevals' internals. tests/test_private_names.py fails when one of them moves."""

import inspect


def prompt_of_judge(evaluator: object) -> object:
    """The prompt that `create_llm_as_judge` was given. None for any other evaluator."""
    if not (inspect.isfunction(evaluator) and evaluator.__module__ == "openevals.llm"):
        return None
    scorer = inspect.getclosurevars(evaluator).nonlocals.get("scorer")
    return inspect.getclosurevars(scorer).nonlocals.get("prompt") if inspect.isfunction(scorer) else None
