"""Words, and the number of nouns."""

import re
from collections.abc import Mapping

_CONTRACTIONS = {"n't": " not", "'re": " are", "'ll": " will", "'m": " am", "'s": ""}
_CONTRACTION = re.compile(f"(?<=\\w)({'|'.join(_CONTRACTIONS)})\\b")
_WORD = re.compile(r"[^\W_]+|[^\s\w.,;:?'\"()\u2018\u2019\u201c\u201d!-]|!(?=\w)")


def words_of(sentence: str) -> list[str]:
    """In lower case, without punctuation. A symbol that may carry meaning counts as a word."""
    plain = sentence.casefold().replace("\u2019", "'")
    return _WORD.findall(_CONTRACTION.sub(lambda found: _CONTRACTIONS[found[0]], plain))


def plural_of(noun: str, irregular: Mapping[str, str]) -> str:
    first, space, last = noun.rpartition(" ")
    if noun in irregular or last in irregular:
        return irregular.get(noun) or first + space + irregular[last]
    if noun.endswith(("s", "ch", "sh", "x")):
        return noun + "es"
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun) + "s"


def singular_of(noun: str, irregular: Mapping[str, str]) -> str:
    first, space, last = noun.rpartition(" ")
    for singular, plural in irregular.items():
        if last in (singular, plural):
            return first + space + singular
    for ending, stem in (
        (r"(?<=\w\w)ies$", "y"),
        (r"(ss|ch|sh|x)es$", r"\1"),
        (r"([^sui])s$", r"\1"),
    ):
        if re.search(ending, noun):
            return re.sub(ending, stem, noun)
    return noun
