"""The lexicon's patterns, and a matcher that finds their phrases without listing them all.

In a pattern, commas part phrases, {a|b} is a choice, [a|b] a choice or nothing, and $name a list.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

Items = tuple[str | int, ...]  # words, and the numbers of choices
Thread = tuple[Items, int]  # what is left to match, and of which pattern
END = "END"  # stands after a sentence's last word
ANY = "ANY"  # stands for a word that no pattern has


class Patterns:
    """Holds each pattern as a numbered choice between sequences."""

    def __init__(self, lists: Mapping[str, str]) -> None:
        self.choices: list[list[Items]] = []
        self._lists = lists
        self._numbers: dict[str, int] = {}
        names = "|".join(sorted(lists, key=len, reverse=True))
        self._piece = re.compile(rf"\$(?:{names})\b|[][{{}}|,]|[^][{{}}|,\s]+")

    def number(self, pattern: str) -> int:
        if pattern not in self._numbers:
            self._numbers[pattern] = self._choice(iter(self._piece.findall(pattern)))
        return self._numbers[pattern]

    def _choice(self, pieces: Iterator[str]) -> int:
        options: list[Items] = [()]
        for piece in pieces:
            if piece in ("]", "}"):
                options += [()] * (piece == "]")
                break
            if piece in "|,":
                options.append(())
            elif piece in "[{":
                options[-1] += (self._choice(pieces),)
            else:
                options[-1] += (self.number(self._lists[piece[1:]]) if piece[0] == "$" else piece,)
        self.choices.append(options)
        return len(self.choices) - 1


@dataclass
class _State:
    complete: tuple[int, ...]
    threads: dict[str, set[Thread]]  # by the next word
    following: dict[str, "_State"] = field(default_factory=dict)


class Matcher:
    """An automaton over words, whose states are built when a sentence first reaches them."""

    def __init__(self, lists: Mapping[str, str], patterns: Sequence[str]) -> None:
        compiled = Patterns(lists)
        threads = {((compiled.number(each),), at) for at, each in enumerate(patterns)}
        self._choices = compiled.choices
        self._states: dict[frozenset[Thread], _State] = {}
        self._start = self._state(frozenset(threads))
        items = (item for options in self._choices for option in options for item in option)
        self.words = frozenset(item for item in items if isinstance(item, str)) - {END, ANY}

    def matches(self, words: Sequence[str], start: int) -> list[tuple[int, tuple[int, ...]]]:
        """Each place where a phrase from `start` ends, shortest first, and its patterns."""
        state, found = self._start, []
        for at in range(start, len(words) + 1):
            word = END if at == len(words) else words[at] if words[at] in self.words else ANY
            if word not in state.following:
                if word not in state.threads:
                    break
                state.following[word] = self._state(frozenset(state.threads[word]))
            state = state.following[word]
            if state.complete:
                found.append((min(at + 1, len(words)), state.complete))
        return found

    def _state(self, threads: frozenset[Thread]) -> _State:
        if threads not in self._states:
            complete, waiting, by_word = set(), list(threads), dict[str, set[Thread]]()
            while waiting:
                items, pattern = waiting.pop()
                if not items:
                    complete.add(pattern)
                elif isinstance(items[0], str):
                    by_word.setdefault(items[0], set()).add((items[1:], pattern))
                else:
                    waiting += [(option + items[1:], pattern) for option in self._choices[items[0]]]
            self._states[threads] = _State(tuple(sorted(complete)), by_word)
        return self._states[threads]
