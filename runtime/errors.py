"""Every error that a user can cause."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Model = TypeVar("Model")


class Error(Exception):
    """Bad input or a broken set-up. The message is one line that names the cause."""


class UnsupportedPrompt(Error):
    """A sentence asks for something that the bundle cannot judge.

    `words` are the words at fault, and `suggestion` is the nearest sentence that works.
    """

    def __init__(
        self, message: str, words: Sequence[str] = (), suggestion: str | None = None
    ) -> None:
        super().__init__(message)
        self.words = tuple(words)
        self.suggestion = suggestion


def load(role: str, name: object, loader: Callable[[], Model]) -> Model:
    try:
        return loader()
    except Exception as error:  # the hub, HTTP, safetensors and torch share no error class
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise Error(f"cannot load the {role} {name}: {cause}") from error


def one_line(message: object) -> str:
    return " ".join(str(message).split())
