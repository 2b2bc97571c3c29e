"""The `partwhole` command: words and flags in, one API call, text out."""

import errno
import io
import logging
import os
import sys
from collections.abc import Sequence

import partwhole
from partwhole.errors import Diverged, UserError, log, unknown

COMMANDS = {
    "train": "Train a model on your data, or on a named set.",
    "resume": "Continue a run that was stopped, or train it for longer.",
    "evaluate": "Score a run on held-out data.",
    "predict": "Label files with a run.",
    "find": "Find, count and pose the objects in images, with a finder.",
    "embed": "Save a run's features for each item.",
    "search": "Find the items that are most like one.",
    "compare": "Find out whether capsules help on your data.",
    "inspect": "Show what would be read from some data, and what looks wrong.",
    "report": "Write a run's page again.",
    "export": "Save a run as an ONNX file.",
    "info": "Show versions, devices and which kernels are active.",
}

HELP = """\
usage: partwhole COMMAND ...

Networks that see things as parts and poses.

{commands}

Try at once: partwhole predict capsnet-mnist digit.png
Train one:   partwhole train capsnet mnist-mini
More help:   partwhole COMMAND --help
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if done, 2 for a user's mistake, 130 if stopped, else 1."""
    log.addHandler(handler := logging.StreamHandler(sys.stderr))
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may be in a script that it lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except UserError as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Diverged, OSError) as error:
        print(error, file=sys.stderr)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            print(
                "What was saved before is whole. Make room, then resume or repeat.", file=sys.stderr
            )
        return 1
    finally:
        log.removeHandler(handler)
    return 0


def _dispatch(words: list[str]) -> None:
    command = words[0] if words else "--help"
    if command in ("-h", "--help", "help"):
        lines = (f"  {name:10}{summary}" for name, summary in COMMANDS.items())
        print(HELP.format(commands="\n".join(lines)), end="")
    elif command == "--version":
        print(partwhole.__version__)
    elif command in COMMANDS:
        from partwhole.cli import commands

        getattr(commands, command)(words[1:])
    else:
        raise unknown("command", command, COMMANDS)
