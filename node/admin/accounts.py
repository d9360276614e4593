"""Users, their logins, and API tokens. Only hashes of any secret reach the ledger."""

import hashlib
import hmac
import re
import secrets
import threading
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from node.config import Settings
from node.ledger import accounts as stored
from node.ledger.accounts import LONGEST_LOGIN_S
from node.ledger.database import Ledger, Transaction
from node.ledger.schema.monitor import Access, LoginRow, SsoLoginRow, TokenRow, UserRow
from node.spool.files import write_durably
from pipelines.errors import InputError

FIRST_USER = "admin"
SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 256
USER_ROLES = (Access.ADMIN, Access.READER, Access.VIEWER)
"""Each may do all that those after it may."""

_SSO_PREFIX = "sso:"
"""No local name has a colon, so the provider's `admin` is never taken for ours."""
_SCRYPT_COST = (2**15, 8, 3)
_HASHING = threading.BoundedSemaphore(2)
"""Each hash takes 32 MiB and a core."""
_NOBODY = "scrypt${}${}${}$00$00".format(*_SCRYPT_COST)
"""Checked for an unknown name, so that the time taken does not tell which names exist."""


@dataclass(frozen=True)
class Principal:
    """The user or token behind a request."""

    name: str
    access: Access
    cookie: str | None = None
    """None for a token."""

    @property
    def actor(self) -> str:
        return self.name if self.cookie else f"token:{self.name}"

    @property
    def is_sso(self) -> bool:
        return self.name.startswith(_SSO_PREFIX)

    @property
    def is_admin(self) -> bool:
        return self.access is Access.ADMIN

    @property
    def is_reader(self) -> bool:
        """Whether they may do a radiologist's work, as an admin may too."""
        return self.access in (Access.ADMIN, Access.READER)

    @property
    def csrf_token(self) -> str:
        return _digest(f"csrf\0{self.cookie}")


def first_password_path(settings: Settings) -> Path:
    """Give the file that holds the first admin's password until it is changed."""
    return settings.data_dir / "first-password"


def create_first_user(ledger: Ledger) -> None:
    """Add `admin` with a generated password, unless any user exists."""
    with ledger.read() as tx:
        if tx.scalar(select(UserRow.name).limit(1)):
            return
    password = new_password()
    hashed = _hashed(password)
    with suppress(InputError, IntegrityError), ledger.write() as tx:  # another monitor was first
        stored.add_user(tx, "coread", FIRST_USER, Access.ADMIN, hashed)
        write_durably(first_password_path(ledger.settings), f"{password}\n".encode())


def list_accounts(tx: Transaction) -> tuple[Sequence[UserRow], Sequence[TokenRow]]:
    """Give the users and the tokens, by name."""
    users = tx.scalars(select(UserRow).order_by(UserRow.name)).all()
    return users, tx.scalars(select(TokenRow).order_by(TokenRow.name)).all()


def new_password() -> str:
    """Generate a password of about 99 bits that is easy to type."""
    return "-".join(
        "".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(5))
        for _ in range(4)
    )


def add_user(ledger: Ledger, actor: str, name: str, access: Access, password: str) -> None:
    """Check a new user's name, access and password, and add them."""
    if access not in USER_ROLES:
        raise InputError(f"A user is an admin, a reader or a viewer; {access} is for tokens.")
    name, hashed = _checked_name(name, 64), _hashed(password)
    with ledger.write() as tx:
        stored.add_user(tx, actor, name, access, hashed)


def set_password(
    ledger: Ledger, actor: str, name: str, password: str, *, kept_cookie: str | None = None
) -> None:
    """Change a user's password, and end their other logins."""
    with suppress(FileNotFoundError):
        first = first_password_path(ledger.settings).read_text().strip()
        if plain_name(name) == FIRST_USER and is_same_password(password, first):
            raise InputError("That is still the first password. Choose another.")
    hashed = _hashed(password)
    with ledger.write() as tx:
        stored.set_password(tx, actor, plain_name(name), hashed, _digest(kept_cookie or ""))
    _forget_first_password(ledger, name)


def is_same_password(one: str, other: str) -> bool:
    """Tell whether two spellings would open the same account."""
    return hmac.compare_digest(_typed(one), _typed(other))


def password_stamp(tx: Transaction, name: str) -> str:
    """Give a value that changes whenever a user's password is set, on any machine."""
    return _digest(tx.scalar(select(UserRow.password_hash).filter_by(name=name)) or "")


def remove_user(ledger: Ledger, actor: str, name: str) -> None:
    """Remove a user, and with `admin` the file of its first password."""
    with ledger.write() as tx:
        stored.remove_user(tx, actor, plain_name(name))
    _forget_first_password(ledger, name)


def add_token(ledger: Ledger, actor: str, name: str, access: Access) -> str:
    """Make an API token and give it; it cannot be shown again."""
    # A sender's name stands in for an AE title.
    name = _checked_name(name, 16 if access is Access.SENDER else 64)
    token = f"coread_{secrets.token_urlsafe(32)}"
    with ledger.write() as tx:
        stored.add_token(tx, actor, name, access, _digest(token))
    return token


def revoke_token(ledger: Ledger, actor: str, name: str) -> None:
    """End an API token."""
    with ledger.write() as tx:
        stored.revoke_token(tx, actor, plain_name(name))


def verified_user(ledger: Ledger, name: str, password: str, address: str) -> UserRow | None:
    """Give the user if the password is theirs, and else note the failure."""
    with ledger.read() as tx:
        user = tx.get(UserRow, plain_name(name))
    _, n, r, p, salt, wanted = (user.password_hash if user else _NOBODY).split("$")
    if hmac.compare_digest(_scrypt(password, salt, int(n), int(r), int(p)), wanted):
        return user
    # An unknown name may be a password typed in the wrong box.
    ledger.note("wrong password", f"from {address}", actor=user.name if user else "(unknown)")
    return None


def log_in(ledger: Ledger, user: UserRow, address: str) -> str | None:
    """Start a login and give its cookie; None if the password has changed meanwhile."""
    cookie = secrets.token_urlsafe(32)
    with ledger.write() as tx:
        return cookie if stored.open_login(tx, user, _digest(cookie), address) else None


def sign_on(
    ledger: Ledger, subject: str, name: str, groups: Iterable[str], address: str
) -> str | None:
    """Start a login for someone from the provider; None if no group gives them a role."""
    cookie = secrets.token_urlsafe(32)
    groups = sorted(one for one in groups if _role_of(ledger.settings, [one]))
    name = _SSO_PREFIX + plain_name(name)
    with ledger.write() as tx:
        stored.open_sso_login(
            tx, _digest(cookie), subject=subject, name=name, groups=groups, address=address
        )
    return cookie if groups else None


def list_signed_on(tx: Transaction, settings: Settings) -> dict[str, tuple[Access, float]]:
    """Give the role and last use of those who are logged in by single sign-on, by name."""
    logins = tx.scalars(select(SsoLoginRow).order_by(SsoLoginRow.name, SsoLoginRow.seen_at))
    return {
        login.name: (role, login.seen_at)
        for login in logins
        if _is_live(tx, settings, login) and (role := _role_of(settings, login.groups))
    }


def log_out(ledger: Ledger, principal: Principal) -> None:
    """End the login that a request came with."""
    if not principal.cookie:
        raise InputError("A token has no login to end. It works until an admin revokes it.")
    with ledger.write() as tx:
        stored.close_login(tx, principal.actor, _digest(principal.cookie))


def principal_with_cookie(ledger: Ledger, cookie: str, *, active: bool) -> Principal | None:
    """Give the user of a login that has not expired.

    A page that refreshes itself is not `active`, so an unattended screen logs out.
    """
    with ledger.read() as tx:
        login = tx.get(LoginRow, _digest(cookie)) or tx.get(SsoLoginRow, _digest(cookie))
        if not login or not _is_live(tx, ledger.settings, login):
            return None
        if isinstance(login, SsoLoginRow):
            name, role = login.name, _role_of(ledger.settings, login.groups)
        else:
            name, role = login.user, tx.scalar(select(UserRow.access).filter_by(name=login.user))
    if active:
        stored.note_use(ledger, login)
    return Principal(name, role, cookie) if role else None


def principal_with_token(ledger: Ledger, token: str) -> Principal | None:
    """Give the holder of an API token, if it is one of ours."""
    with ledger.read() as tx:
        row = tx.scalar(select(TokenRow).filter_by(digest=_digest(token)))
    if row is None:
        return None
    stored.note_use(ledger, row)
    return Principal(row.name, row.access)


def plain_name(name: str) -> str:
    """Spell a user's or token's name as it is stored."""
    return name.strip().lower().replace("\0", "?")


def _is_live(tx: Transaction, settings: Settings, login: LoginRow | SsoLoginRow) -> bool:
    idle_s = settings.monitor.idle_minutes * 60
    return tx.now <= min(login.seen_at + idle_s, login.created_at + LONGEST_LOGIN_S)


def _role_of(settings: Settings, groups: Sequence[str]) -> Access | None:
    roles = settings.monitor.sso.roles if settings.monitor.sso else {}
    held = {Access(role) for role, named in roles.items() if named.intersection(groups)}
    return next((role for role in USER_ROLES if role in held), None)


def _forget_first_password(ledger: Ledger, name: str) -> None:
    if plain_name(name) == FIRST_USER:
        first_password_path(ledger.settings).unlink(missing_ok=True)


def _checked_name(name: str, longest: int) -> str:
    name = plain_name(name)
    if len(name) > longest or not re.fullmatch(r"[a-z0-9][a-z0-9._@-]*", name):
        raise InputError(f"A name has up to {longest} of a-z, 0-9, dot, hyphen, underscore and @.")
    return name


def _hashed(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise InputError(f"A password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")
    salt = secrets.token_hex(16)
    parts = ("scrypt", *_SCRYPT_COST, salt, _scrypt(password, salt, *_SCRYPT_COST))
    return "$".join(map(str, parts))


def _scrypt(password: str, salt: str, n: int, r: int, p: int) -> str:
    typed = _typed(password)
    with _HASHING:
        return hashlib.scrypt(typed, salt=bytes.fromhex(salt), n=n, r=r, p=p, maxmem=2**27).hex()


def _typed(password: str) -> bytes:
    return unicodedata.normalize("NFKC", password).encode()


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
