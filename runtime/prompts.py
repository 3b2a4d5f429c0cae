"""Sentences and label names -> what the head needs of them, off the frame path."""

from collections.abc import Iterable

from saytrack.runtime.errors import Error, UnsupportedPrompt
from saytrack.runtime.native.binding import MAX_PROMPTS
from saytrack.runtime.vocabulary import words_of

MAX_CHARACTERS = 1000


def clean_sentences(prompts: Iterable[str]) -> tuple[str, ...]:
    """The checks that need no bundle. Repeats are merged."""
    if isinstance(prompts, str):
        prompts = [prompts]
    if not isinstance(prompts, Iterable):
        raise Error(f"prompts must be a list of sentences, not {type(prompts).__name__}")
    sentences: dict[str, None] = {}
    for sentence in prompts:
        if not isinstance(sentence, str):
            raise Error(f"a sentence must be text, not {type(sentence).__name__}")
        if len(sentence) > MAX_CHARACTERS:
            raise UnsupportedPrompt(f"a sentence can have at most {MAX_CHARACTERS} characters")
        if not words_of(sentence):
            raise UnsupportedPrompt('a sentence is empty: say what to track, such as "red cars"')
        sentences[sentence] = None
        if len(sentences) > MAX_PROMPTS:
            raise Error(f"a tracker can follow at most {MAX_PROMPTS} sentences")
    return tuple(sentences)
