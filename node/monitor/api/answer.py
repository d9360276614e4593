"""What a command answers, and the header of a download."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from fastapi.routing import APIRoute

from pipelines.errors import InputError
from pipelines.wording import counted


@dataclass(frozen=True)
class Answer:
    """What a command did, in words for a person."""

    message: str
    problems: list[str] = field(default_factory=list)
    """What was left undone, and why."""
    location: str | None = None
    """The page to go to."""
    secret: str | None = None
    """A new password or token, which is not shown again."""

    @classmethod
    def of_many(cls, did: str, tried: int, refusals: Mapping[int, str], *noun: str) -> Self:
        """If nothing could be done, that is a refusal."""
        problems = list(refusals.values())
        if len(problems) < tried:
            return cls(f"{did} {counted(tried - len(problems), *noun)}.", problems)
        reasons = list(dict.fromkeys(problems))
        more = f" And {len(reasons) - 3:,} more." if len(reasons) > 3 else ""
        raise InputError(" ".join(reasons[:3]) + more)

    def held_by(self, pauses: list[str]) -> Self:
        """Add that what was begun waits for these pauses to end."""
        waits = (f"{pause} This waits until an admin resumes it." for pause in pauses)
        return replace(self, problems=[*self.problems, *waits])


def attachment(name: str) -> dict[str, str]:
    """Give the header that makes an answer a download.

    `name` is our own, never a user's or a sender's.
    """
    return {"Content-Disposition": f'attachment; filename="{name}"'}


class DocumentedRoute(APIRoute):
    """A route whose summary in the API's reference is its docstring's first sentence."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        options["summary"] = (endpoint.__doc__ or "").partition("\n")[0].removesuffix(".")
        super().__init__(path, endpoint, **options)
