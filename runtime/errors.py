"""Every error that a user can cause, and how a command line reports one."""

import sys
from collections.abc import Callable, Sequence


class Error(Exception):
    """Bad input or a broken set-up. The message is one line that names the cause."""


class UnsupportedPrompt(Error):
    """A sentence asks for something that the bundle cannot judge."""

    def __init__(self, message: str, words: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.words = tuple(words)


def run_command(program: str, command: Callable[[], object]) -> int:
    """Run a command and return its exit status, with a user's error as one line on stderr."""
    try:
        command()
    except (Error, OSError) as error:
        print(f"{program}: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        return 130
    return 0
