"""The site's secret, from which every pseudonym derives."""

import contextlib
import hmac
import secrets
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Self

from node.spool.files import sync_dir, write_durably
from pipelines.errors import InputError
from pipelines.identity import derived_uid
from pipelines.imaging.study import Patient

KEY_NAME = "pseudonyms.key"
"""In the data folder."""


@dataclass(frozen=True)
class Key:
    """The secret behind the pseudonyms. The same key gives the same ones."""

    secret: bytes = field(repr=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Creates it if there is none."""
        if not path.exists():
            draft = path.with_name(f".{secrets.token_hex(8)}.key")
            write_durably(draft, secrets.token_hex(32).encode())
            with contextlib.suppress(FileExistsError):
                path.hardlink_to(draft)  # unlike a rename, it lets the first of two win
            draft.unlink()
            sync_dir(path.parent)
        secret = path.read_bytes().strip()
        if len(secret) < 32:
            raise InputError(f"{path} is too short to be a key; it needs 32 random characters")
        return cls(secret)

    def token(self, *parts: str) -> str:
        return hmac.digest(self.secret, "\0".join(parts).encode(), "sha256").hex()[:16]

    def uid(self, uid: str) -> str:
        return derived_uid("pseudonym", hmac.digest(self.secret, uid.encode(), "sha256").hex())

    def study(self, study_uid: str) -> str:
        return f"S{self.token('study', study_uid)[:15]}"

    def patient(self, patient: Patient, study_uid: str) -> str:
        """Patients with no id must not all become one."""
        known = ("patient", patient.issuer.casefold(), patient.id)
        return f"P{self.token(*(known if patient.id else ('unnamed', study_uid)))[:15]}"

    def date_shift(self, patient_pseudonym: str) -> timedelta:
        """One to ten years back, the same for all of a patient's dates."""
        return timedelta(days=-365 - int(self.token("shift", patient_pseudonym), 16) % 3285)
