"""The `[[destinations]]` and `[webhook]` tables."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, SecretStr, field_validator, model_validator

from node.config.peer import Peer, is_url
from node.config.section import Section
from node.config.tls import ClientTls
from node.results.kinds import DEFAULT_KINDS, ResultKind


class Retrying(Section):
    """How often, and for how long, a failed call is tried again."""

    first_retry_s: PositiveFloat = 1
    longest_retry_s: PositiveFloat = 60
    give_up_after_s: PositiveFloat = 7 * 24 * 3600

    def pause_s(self, attempts: int) -> float:
        """After that many attempts have failed."""
        return min(self.first_retry_s * 2.0 ** min(attempts - 1, 30), self.longest_retry_s)


class Destination(Peer, Retrying):
    """A system that results are sent to, and the objects that it wants."""

    name: Annotated[str, Field(min_length=1)]
    objects: frozenset[ResultKind] = DEFAULT_KINDS | {ResultKind.REJECTION_NOTE}
    sr_class: Literal["comprehensive-3d", "comprehensive", "enhanced"] = "comprehensive-3d"
    """The class tried first; those after it follow if it is refused."""
    commitment: bool = False
    """Whether an object counts as delivered only once the destination has committed to it."""
    commitment_timeout_s: PositiveFloat = 600
    """When it is asked again."""

    @model_validator(mode="after")
    def _check_commitment(self) -> Self:
        if self.commitment and self.is_web:
            raise ValueError("storage commitment needs an AET@HOST:PORT address")
        return self


class WebhookSettings(Retrying):
    """The URL that is told of finished jobs and of failures."""

    url: SecretStr
    """A secret, since chat services put their key in it."""
    token: SecretStr | None = None
    tls: ClientTls | None = None
    timeout_s: PositiveFloat = 10
    give_up_after_s: PositiveFloat = 24 * 3600

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        if not is_url(url.get_secret_value()):
            raise ValueError("it must begin with http:// or https://")
        return url
