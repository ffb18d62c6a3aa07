"""A bicycle-hire firm's help pages in a vector store. The embedding counts words, so it needs no provider."""

import re
import zlib

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore

PAGES = {
    "prices": "Prices. A city bike costs 12 euros a day. A cargo bike costs 30 euros a day.",
    "deposit": "Deposit. We hold a deposit of 100 euros on your card. The hold ends three days after the hire.",
    "hours": "Opening hours. The shop is open from 8 to 19 on weekdays. On Sunday the shop closes at 14.",
    "late": "Late returns. A late return costs 5 euros for each hour. After midnight we charge another day.",
    "punctures": "Punctures. Any partner workshop mends a flat tyre for free. Show them your receipt.",
    "theft": "Theft. Report a stolen bike to the police within 24 hours. Bring us both keys of the lock.",
    "insurance": "Insurance. Cover costs 4 euros a day. With insurance you pay at most 50 euros for a stolen bike.",
    "children": "Children. A child seat is free with any hire. The seat carries up to 22 kilos.",
    "helmets": "Safety. Every hire includes lights. A helmet can be borrowed for 2 euros.",
    "batteries": "Electric bikes. A full battery lasts about 60 kilometres. Charging takes four hours.",
    "cancelling": "Changing plans. You can cancel a booking for free until noon on the day before.",
    "trains": "Travelling further. Regional trains carry bikes outside the rush hour. Cargo bikes are not allowed.",
}
_COMMON = re.compile("a|an|and|any|are|at|be|can|do|does|for|from|how|i|if|in|is|it|my|of|on|the|to|we|what|when|you")
_SIZE = 4096


def words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w+", text.lower()) if not _COMMON.fullmatch(word)}


class WordCounts(Embeddings):
    def __init__(self, characters: int | None = None) -> None:
        self.characters = characters

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text[: self.characters]) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        vector = [0.0] * _SIZE
        vector[0] = 0.01  # A vector of zeros has no direction.
        for word in words(text):
            vector[zlib.crc32(word.encode()) % _SIZE] += 1
        return vector


def index(characters: int | None = None) -> InMemoryVectorStore:
    """With `characters`, only the start of each page is embedded."""
    pages = [Document(text, id=name, metadata={"source": f"help/{name}.md"}) for name, text in PAGES.items()]
    return InMemoryVectorStore.from_documents(pages, WordCounts(characters))
