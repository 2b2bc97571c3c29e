"""The errors that the command line prints without a traceback, and help in wording them."""

import difflib
import logging
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

log = logging.getLogger("partwhole")

REPAIR = "Repair or remove them."


class UserError(ValueError):
    """A mistake that the user can fix. The message names the file or setting, and the fix."""


class SettingError(UserError):
    """An unknown name, or a value out of range."""


class DataError(UserError):
    """Data that cannot be read, or that does not suit the job."""


class MissingExtra(UserError):
    """An optional dependency that is not installed."""


class Unreadable(DataError):
    """Items that cannot be read. `problems` has the reason for each, by its name."""

    def __init__(self, data: str, problems: Mapping[str, str], advice: str = REPAIR) -> None:
        lines = listed([f"{name}: {reason}" for name, reason in problems.items()])
        super().__init__(f"{data} has items that cannot be read:\n{lines}\n{advice}")
        self.problems = problems


class RunError(UserError):
    """A run folder or output file that is missing, damaged or in the way."""


class Diverged(ArithmeticError):
    """The loss stopped being finite. The run keeps its last good weights."""


class ProcessLost(OSError):
    """One of several processes stopped. The run keeps its last checkpoint."""


class Interrupted(KeyboardInterrupt):
    """Training was stopped, and saved so that it can resume."""


def nearest(name: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The valid name that is most like `name`, whatever its letter case."""
    folded = {choice.casefold(): choice for choice in valid}
    close = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=cutoff)
    return folded[close[0]] if close else None


def unknown(what: str, name: str, valid: Iterable[str]) -> SettingError:
    """The error for a name that is not among `valid`."""
    choices = list(valid)
    guess = nearest(name, choices, cutoff=0.4)
    hint = f" Did you mean {guess!r}?" if guess else ""
    return SettingError(f"Unknown {what} {name!r}.{hint}\nChoose from: {', '.join(choices)}.")


def listed(lines: Sequence[str], most: int = 10) -> str:
    """Indented lines for a message, cut short when there are many."""
    more = [f"and {len(lines) - most:,} more"] if len(lines) > most else []
    return "\n".join(f"  {line}" for line in [*lines[:most], *more])


def offered(setting: str, values: Iterable[object]) -> str:
    """A data flag with each of these values, ready to paste."""
    flag = f"--data.{setting.replace('_', '-')}"
    return listed([f"{flag} {shlex.quote(str(value))}" for value in values], 6)


def leave_out(names: Sequence[str], why: str) -> None:
    """Warn of what is not read. The message has a few of the names, and `inspect` gets them all.

    `why` starts with a plural.
    """
    if names:
        noun = why if names[1:] else re.sub(r"s\b", "", why, count=1)
        told = f"Left out {len(names):,} {noun}"
        log.warning("%s\n%s", told, listed(names, 3), extra={"told": told, "items": [*names]})


@contextmanager
def taken_warnings() -> Iterator[list[logging.LogRecord]]:
    """Take the library's warnings, instead of showing them. `log.handle` gives one back."""
    records = []

    def take(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            records.append(record)
        return record.levelno < logging.WARNING

    log.filters.insert(0, take)
    try:
        yield records
    finally:
        log.removeFilter(take)
