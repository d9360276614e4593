"""Users, their logins, and API tokens. Only hashes of any secret reach the ledger."""

import hashlib
import hmac
import re
import secrets
import threading
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import delete, select, update
from sqlalchemy.exc import IntegrityError, OperationalError

from node.config import Settings
from node.ledger.database import Ledger, Transaction
from node.ledger.schema.monitor import Access, LoginRow, TokenRow, UserRow
from node.spool.files import write_durably
from pipelines.errors import InputError

FIRST_USER = "admin"
SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 256
LONGEST_LOGIN_S = 12 * 3600

_SCRYPT_COST = (2**15, 8, 3)
_HASHING = threading.BoundedSemaphore(2)
"""Each hash takes 32 MiB and a core."""
_NOBODY = "scrypt${}${}${}$00$00".format(*_SCRYPT_COST)
"""Checked for an unknown name, so that the time taken does not tell which names exist."""
_NOTE_USE_EVERY_S = 30


@dataclass(frozen=True)
class Principal:
    name: str
    access: Access
    cookie: str | None = None
    """None for a token."""

    @property
    def actor(self) -> str:
        return self.name if self.cookie else f"token:{self.name}"

    @property
    def is_admin(self) -> bool:
        return self.access is Access.ADMIN

    @property
    def csrf_token(self) -> str:
        return _digest(f"csrf\0{self.cookie}")


def first_password_path(settings: Settings) -> Path:
    return settings.data_dir / "first-password"


def create_first_user(ledger: Ledger) -> None:
    """Does nothing once any user exists."""
    with ledger.read() as tx:
        if tx.scalar(select(UserRow.name).limit(1)):
            return
    password = new_password()
    hashed = _hashed(password)
    with suppress(IntegrityError), ledger.write() as tx:  # another machine's monitor was first
        _add_user(tx, "coread", FIRST_USER, Access.ADMIN, hashed)
        tx.flush()
        write_durably(first_password_path(ledger.settings), f"{password}\n".encode())


def new_password() -> str:
    return "-".join(
        "".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(5))
        for _ in range(4)
    )


def add_user(ledger: Ledger, actor: str, name: str, access: Access, password: str) -> None:
    if access not in (Access.ADMIN, Access.VIEWER):
        raise InputError(f"A user is an admin or a viewer; {access} is for tokens.")
    name, hashed = _checked_name(name, 64), _hashed(password)
    with ledger.write() as tx:
        if tx.get(UserRow, name):
            raise InputError(f"There is already a user named {name}.")
        _add_user(tx, actor, name, access, hashed)


def set_password(
    ledger: Ledger, actor: str, name: str, password: str, *, kept_cookie: str | None = None
) -> None:
    """It ends the user's other logins."""
    hashed = _hashed(password)
    with ledger.write() as tx:
        user = _user(tx, name)
        user.password_hash = hashed
        others = LoginRow.digest != _digest(kept_cookie or "")
        tx.execute(delete(LoginRow).filter_by(user=user.name).where(others))
        tx.note("password changed", user.name, actor=actor)
    _forget_first_password(ledger, user)


def remove_user(ledger: Ledger, actor: str, name: str) -> None:
    with ledger.write() as tx:
        admins = select(UserRow.name).filter_by(access=Access.ADMIN).with_for_update()
        user = _user(tx, name)
        if tx.scalars(admins).all() == [user.name]:
            raise InputError(f"{user.name} is the only admin. Add another first.")
        tx.delete(user)
        tx.note("user removed", user.name, actor=actor)
    _forget_first_password(ledger, user)


def add_token(ledger: Ledger, actor: str, name: str, access: Access) -> str:
    """The token, which cannot be shown again."""
    # A sender's name stands in for an AE title.
    name = _checked_name(name, 16 if access is Access.SENDER else 64)
    token = f"coread_{secrets.token_urlsafe(32)}"
    with ledger.write() as tx:
        if tx.get(TokenRow, name):
            raise InputError(f"There is already a token named {name}.")
        tx.add(TokenRow(name=name, digest=_digest(token), access=access, created_at=tx.now))
        tx.note("token made", f"{name} ({access})", actor=actor)
    return token


def revoke_token(ledger: Ledger, actor: str, name: str) -> None:
    with ledger.write() as tx:
        token = tx.get(TokenRow, plain_name(name))
        if token is None:
            raise InputError("No token has that name.")
        tx.delete(token)
        tx.note("token revoked", token.name, actor=actor)


def verified_user(ledger: Ledger, name: str, password: str, address: str) -> UserRow | None:
    with ledger.read() as tx:
        user = tx.get(UserRow, plain_name(name))
    _, n, r, p, salt, wanted = (user.password_hash if user else _NOBODY).split("$")
    if hmac.compare_digest(_scrypt(password, salt, int(n), int(r), int(p)), wanted):
        return user
    with ledger.write() as tx:  # an unknown name may be a password typed in the wrong box
        tx.note("wrong password", f"from {address}", actor=user.name if user else "(unknown)")
    return None


def log_in(ledger: Ledger, user: UserRow, address: str) -> str | None:
    """The cookie; None if the password has changed since it was verified."""
    cookie = secrets.token_urlsafe(32)
    with ledger.write() as tx:
        current = tx.get(UserRow, user.name, with_for_update=True)
        if current is None or current.password_hash != user.password_hash:
            return None
        tx.execute(delete(LoginRow).where(LoginRow.created_at < tx.now - LONGEST_LOGIN_S))
        tx.add(LoginRow(digest=_digest(cookie), user=user.name, created_at=tx.now, seen_at=tx.now))
        tx.note("logged in", f"from {address}", actor=user.name)
    return cookie


def log_out(ledger: Ledger, visitor: Principal) -> None:
    with ledger.write() as tx:
        tx.execute(delete(LoginRow).filter_by(digest=_digest(visitor.cookie or "")))
        tx.note("logged out", actor=visitor.actor)


def visitor_with_cookie(ledger: Ledger, cookie: str, *, active: bool) -> Principal | None:
    """A page that refreshes itself is not `active`, so an unattended screen logs out."""
    idle_s = ledger.settings.monitor.idle_minutes * 60
    with ledger.read() as tx:
        login = tx.get(LoginRow, _digest(cookie))
        if not login or tx.now > min(login.seen_at + idle_s, login.created_at + LONGEST_LOGIN_S):
            return None
        user = tx.get(UserRow, login.user)
    if active:
        _note_use(ledger, login)
    return Principal(user.name, user.access, cookie) if user else None


def visitor_with_token(ledger: Ledger, token: str) -> Principal | None:
    with ledger.read() as tx:
        row = tx.scalar(select(TokenRow).filter_by(digest=_digest(token)))
    if row is None:
        return None
    _note_use(ledger, row)
    return Principal(row.name, row.access)


def plain_name(name: str) -> str:
    return name.strip().lower().replace("\0", "?")


def _note_use(ledger: Ledger, row: LoginRow | TokenRow) -> None:
    if ledger.clock() > (row.seen_at or 0) + _NOTE_USE_EVERY_S:
        # A full disk must not hide the page and the metrics that report it.
        with suppress(OperationalError), ledger.write() as tx:
            tx.execute(update(type(row)).filter_by(digest=row.digest).values(seen_at=tx.now))


def _add_user(tx: Transaction, actor: str, name: str, access: Access, hashed: str) -> None:
    tx.add(UserRow(name=name, access=access, password_hash=hashed, created_at=tx.now))
    tx.note("user added", f"{name} ({access})", actor=actor)


def _user(tx: Transaction, name: str) -> UserRow:
    user = tx.get(UserRow, plain_name(name))
    if user is None:
        raise InputError("No user has that name.")
    return user


def _forget_first_password(ledger: Ledger, user: UserRow) -> None:
    if user.name == FIRST_USER:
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
    typed = unicodedata.normalize("NFKC", password).encode()
    with _HASHING:
        return hashlib.scrypt(typed, salt=bytes.fromhex(salt), n=n, r=r, p=p, maxmem=2**27).hex()


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
