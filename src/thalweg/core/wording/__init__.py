'''Verdicts, remedies and notes as data, and the one place where they are put into words.

The code that finds something out builds a small frozen dataclass of the facts. The class says how they
read. There is one file for each subject, such as `rules`, `models`, `functions` and `tables`.

    @dataclass(frozen=True)
    class OutOfSteps(Ending):
        """The budget ended before the optimum was confirmed."""

        steps: int
        verdict = Verdict.TOO_SLOW  # or a field, where it varies

        def remedy(self) -> Remedy:
            return {"max_iter": 10 * self.steps}

        def words(self, spell: Spelling) -> str:
            return f"too_slow: {self.steps} steps were too few. Try {spell('max_iter', 10 * self.steps)}"

- An `Ending` (in `core/run.py`) says why a descent ended. A method yields it, and the Run keeps it as
  `run.ending`. To add a sentence to one, wrap it in an `Extended`. A Run is pickled, so facts are plain
  values.
- A `Note` says what happened to columns or rows.
- A `Wording` is the base of both, and of a clause that several of them share.
- A `SettingError` is an `InputError` that names settings with their values.

A setting with its value is always written by `spell(name, value)`, so that Python shows `max_iter=100` and
the command line `--max-iter 100`. `str(wording)` uses Python's spelling. Code that needs to know a cause
asks `isinstance(run.ending.original, OutOfSteps)`, and never reads the words.
'''

from collections.abc import Callable
from typing import Any

from thalweg.errors import InputError

Spelling = Callable[[str, Any], str]
"""Writes a setting, given its name in Python and its value, as the user would type it."""
Remedy = dict[str, Any]
"""Settings to try, by their names in Python. None stands for the setting's default."""


def as_keyword(name: str, value: Any) -> str:
    """Python's spelling of a setting: `max_iter=100`, `method='auto'`."""
    return f"{name}={value!r}" if isinstance(value, str) else f"{name}={value}"


def spell_all(remedy: Remedy, spell: Spelling) -> str:
    """The settings as one piece to paste: keywords are parted by commas, and options by spaces."""
    settings = [spell(name, value) for name, value in remedy.items()]
    return (" " if settings[0].startswith("--") else ", ").join(settings)


class Wording:
    """Facts that can be put into words."""

    def words(self, spell: Spelling) -> str:
        """The text, in which `spell` writes each setting."""
        raise NotImplementedError

    def __str__(self) -> str:
        return self.words(as_keyword)


class Note(Wording):
    """Something that happened to columns or rows."""

    warns: bool = False
    """Whether data was left out, filled in or never seen, so that the note deserves a warning."""


class SettingError(InputError):
    """Settings that can't be used together. `cause` lets the command line word it in its own spelling."""

    def __init__(self, cause: Wording) -> None:
        super().__init__(cause)
        self.cause = cause
