"""Finds the unknown words that stand where a noun does, for a detector that takes any noun."""

from saytrack.runtime.vocabulary.english import singular_of
from saytrack.runtime.vocabulary.lexicon import COLOUR, NOUN, Entry, Lexicon
from saytrack.runtime.vocabulary.phrases import Phrase

MAX_WORDS = 3


def with_open_nouns(phrases: list[Phrase], lexicon: Lexicon) -> list[Phrase]:
    """A run of nouns and unknown words becomes an own label, if it reads as one noun."""
    result: list[Phrase] = []
    run: list[Phrase] = []
    for phrase, following in zip(phrases, [*phrases[1:], None], strict=False):
        starts_compound = phrase.text in lexicon.compounds and following and _is_name(following)
        ends_compound = run and run[-1].text in lexicon.compounds and phrase.kind == COLOUR
        if _is_name(phrase) or starts_compound or (ends_compound and phrase.text == "light"):
            run.append(phrase)
        else:
            result += [*_noun(run, lexicon), phrase]
            run = []
    return result + _noun(run, lexicon)


def _is_name(phrase: Phrase) -> bool:
    return phrase.kind == NOUN or phrase.may_be_noun


def _noun(run: list[Phrase], lexicon: Lexicon) -> list[Phrase]:
    words = [word for phrase in run for word in phrase.words]
    if not run or len(words) > MAX_WORDS or not all(word.isalpha() for word in words):
        return run
    # A known noun is part of a new one only after a listed word: "police car", not "angry dog".
    is_compound = len(run) > 1 and all(each.text in lexicon.compounds for each in run[:-1])
    is_new = run[0].may_be_noun if len(run) == 1 else all(each.role == "unknown" for each in run)
    if not (is_compound or is_new):
        return run
    # "Forklifts beep", "forklift reversing" and "damaged pallet" are a noun and something else.
    modifiers = [word for word in words[:-1] if word not in lexicon.compounds]
    if any(singular_of(word, lexicon.plurals) != word for word in modifiers):
        return run
    if len(words) > 1 and any(_is_participle(word) for word in (*modifiers, words[-1])):
        return run
    name = " ".join(words)
    label = singular_of(name, lexicon.plurals)
    entry = Entry(NOUN, role="singular" if label == name else "plural")
    return [Phrase(words, [entry], label, is_guess=True)]


def _is_participle(word: str) -> bool:
    return len(word) > 5 and word.endswith(("ing", "ed"))
