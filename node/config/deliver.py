"""The `[[destinations]]` and `[webhook]` tables."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, PositiveFloat, SecretStr, field_validator, model_validator

from node.config.peer import Peer, is_url
from node.config.section import Section
from node.config.tls import ClientTls
from node.results.kinds import DEFAULT_KINDS, MESSAGE_KINDS, ResultKind
from pipelines.identity import PRODUCT

_DEFAULT_OBJECTS = DEFAULT_KINDS | {ResultKind.REJECTION_NOTE}
_FHIR_PREFIX = "fhir+"


class Retrying(Section):
    """How often, and for how long, a failed call is tried again."""

    first_retry_s: PositiveFloat = 1
    longest_retry_s: PositiveFloat = 60
    give_up_after_s: PositiveFloat = 7 * 24 * 3600

    def pause_s(self, attempts: int) -> float:
        """After that many attempts have failed."""
        return min(self.first_retry_s * 2.0 ** min(attempts - 1, 30), self.longest_retry_s)


class MessageFormat(StrEnum):
    """What a destination takes in place of DICOM objects."""

    HL7 = "hl7"
    FHIR = "fhir"


class Hl7Header(Section):
    """MSH-3 to MSH-6. In each, `^` sets a universal id and its type apart from the name."""

    sending_application: str = PRODUCT.upper()
    sending_facility: str = ""
    receiving_application: str = ""
    receiving_facility: str = ""


class Destination(Peer, Retrying):
    """A system that results are sent to, and the objects that it wants.

    Its address may also be `mllp://HOST:PORT` or `fhir+https://HOST/BASE`.
    """

    name: Annotated[str, Field(min_length=1)]
    objects: frozenset[ResultKind] = _DEFAULT_OBJECTS
    sr_class: Literal["comprehensive-3d", "comprehensive", "enhanced"] = "comprehensive-3d"
    """The class tried first; those after it follow if it is refused."""
    commitment: bool = False
    """Whether an object counts as delivered only once the destination has committed to it."""
    commitment_timeout_s: PositiveFloat = 600
    """When it is asked again."""
    hl7: Hl7Header = Hl7Header()
    patient_systems: Mapping[str, Annotated[str, Field(pattern=r"^[A-Za-z][\w+.-]*:\S+$")]] = {}
    """For FHIR, the identifier system of each issuer of patient ids; `""` stands for none."""

    @property
    def message_format(self) -> MessageFormat | None:
        """None if it takes DICOM."""
        address = self.address.lower()
        if address.startswith("mllp://"):
            return MessageFormat.HL7
        is_fhir = address.startswith(_FHIR_PREFIX) and is_url(address.removeprefix(_FHIR_PREFIX))
        return MessageFormat.FHIR if is_fhir else None

    @property
    def url(self) -> str:
        is_fhir = self.message_format is MessageFormat.FHIR
        return self.address[len(_FHIR_PREFIX) :] if is_fhir else self.address

    @property
    def ae_title(self) -> str | None:
        return None if self.message_format else super().ae_title

    @property
    def mllp_endpoint(self) -> tuple[str, int]:
        url = urlsplit(self.address)
        if not (url.hostname and url.port) or "@" in url.netloc or url.path.strip("/") or url.query:
            raise ValueError("an HL7 address is mllp://HOST:PORT")
        return url.hostname, url.port

    def takes(self, kind: ResultKind) -> bool:
        """Whether DICOM objects of a kind are sent to it."""
        return kind in self.objects and not self.message_format

    def _check_endpoint(self) -> None:
        if self.message_format:
            _ = self.mllp_endpoint
        else:
            super()._check_endpoint()

    @model_validator(mode="after")
    def _check_profile(self) -> Self:
        if self.commitment and self.ae_title is None:
            raise ValueError("storage commitment needs an AET@HOST:PORT address")
        if self.objects & MESSAGE_KINDS:
            raise ValueError("messages go to an mllp:// or fhir+https:// address, not by objects")
        if self.message_format and self.objects != _DEFAULT_OBJECTS:
            raise ValueError("objects is for DICOM destinations only")
        if self.hl7 != Hl7Header() and self.message_format is not MessageFormat.HL7:
            raise ValueError("the hl7 table needs an mllp:// address")
        if self.patient_systems and self.message_format is not MessageFormat.FHIR:
            raise ValueError("patient_systems needs a fhir+https:// address")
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
