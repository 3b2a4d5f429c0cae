"""What every command line shares: a user's mistake is one line and a non-zero exit."""

import argparse
import sys
from collections.abc import Callable
from typing import NoReturn

from saytrack.runtime.errors import Error


class OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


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
