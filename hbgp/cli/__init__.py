"""The ``hbgp`` command."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

from hbgp.cli.arguments import parse_arguments
from hbgp.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status: 0, or 2 after one line on bad input."""
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        # Imported after parsing, so that help and usage errors do not wait for pandas.
        from hbgp.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            getattr(commands, arguments.command)(arguments)
    except InputError as error:
        _say("error", error)
        return 2
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 2
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130
    return 0


def _show_warning(message: Warning | str, *_location: Any, **_more: Any) -> None:
    _say("warning", message)


def _say(kind: str, message: object) -> None:
    print(f"hbgp: {kind}:", *str(message).split(), file=sys.stderr)
