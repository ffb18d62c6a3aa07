"""Finds the credentials in a request's headers and query."""

import contextlib
import functools
import re

_KEY_NAME = (
    r"(?:^|[-_])(?:authorization|auth|token|secret|password|"
    r"(?:api|access|auth|app|application|license|private|secret|subscription|functions|master)[-_]?(?:key|token))$"
)
NOT_A_KEY_NAME = re.compile(r"idempoten|page|next|continuation|cursor|sync|client[-_]token|request[-_]token|max|stop")
_SHORTEST_IN_QUERY = 16
_PLACEHOLDER_WORDS = (
    "a|an|any|anything|api|change|changeme|default|dummy|empty|example|fake|here|ignored|is|key|llama|lm|local|me|"
    "missing|mock|my|na|needed|no|none|not|null|ollama|openai|placeholder|provided|replace|required|secret|set|sk|"
    r"string|studio|test|testing|token|undefined|unused|used|vllm|x+|your"
)


@functools.lru_cache(maxsize=512)
def holds_a_key(name: str) -> bool:
    """Whether a header or a query parameter of this name does."""
    name = name.lower()
    return bool(re.search(_KEY_NAME, name)) and not NOT_A_KEY_NAME.search(name)


@functools.lru_cache(maxsize=64)
def in_header(value: str) -> tuple[str, ...]:
    """Nothing for a signature, such as AWS's: it is good for one request, and does not show the key."""
    scheme, _, key = value.strip().rpartition(" ")
    if re.search('Signature=|="', value) or _is_placeholder(key):
        return ()
    if scheme.lower() != "basic":
        return (key,)
    import binascii

    with contextlib.suppress(ValueError):
        user, _, password = binascii.a2b_base64(key).decode().partition(":")
        return key, password or user
    return (key,)


@functools.lru_cache(maxsize=64)
def in_query(query: str) -> tuple[tuple[str, str], ...]:
    """Each key, after the name of its parameter."""
    from urllib.parse import unquote

    parameters = (parameter.partition("=") for parameter in query.removeprefix("?").split("&"))
    return tuple((name, unquote(value)) for name, _, value in parameters if _is_key(name, value))


def _is_key(name: str, value: str) -> bool:
    if name.lower() != "key":
        return holds_a_key(name) and not _is_placeholder(value)
    # This name is as often used for a record or a file.
    is_one_word = len(value) >= _SHORTEST_IN_QUERY and re.fullmatch(r"[\w.-]+", value)
    return bool(is_one_word) and not re.fullmatch(r"[a-z_.-]+|[\d.-]+|.*\.[a-z]{2,4}", value)


def _is_placeholder(key: str) -> bool:
    """What people give to a server that wants no key: one plain word, or several of the usual ones."""
    if re.fullmatch(r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}", key):
        return True
    return all(re.fullmatch(_PLACEHOLDER_WORDS, word) for word in re.split(r"[\W_]+", key.lower()) if word)
