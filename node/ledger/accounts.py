"""The rows of users, logins and API tokens. It is given only hashes of their secrets."""

from contextlib import suppress

from sqlalchemy import delete, select, update

from node.ledger.database import Ledger, LedgerDownError, Transaction
from node.ledger.schema.monitor import Access, LoginRow, SsoLoginRow, TokenRow, UserRow
from pipelines.errors import InputError

LONGEST_LOGIN_S = 12 * 3600
_NOTE_USE_EVERY_S = 30


def add_user(tx: Transaction, actor: str, name: str, access: Access, hashed: str) -> None:
    """Add a user under a name that is free."""
    if tx.get(UserRow, name):
        raise InputError(f"There is already a user named {name}.")
    tx.add(UserRow(name=name, access=access, password_hash=hashed, created_at=tx.now))
    tx.note("user added", f"{name} ({access})", actor=actor)
    tx.flush()


def set_password(tx: Transaction, actor: str, name: str, hashed: str, kept_digest: str) -> None:
    """Change a user's password, and end all their logins but one."""
    _user(tx, name).password_hash = hashed
    tx.execute(delete(LoginRow).filter_by(user=name).where(LoginRow.digest != kept_digest))
    tx.note("password changed", name, actor=actor)


def remove_user(tx: Transaction, actor: str, name: str) -> None:
    """Remove a user, unless they are the only admin."""
    admins = select(UserRow.name).filter_by(access=Access.ADMIN).with_for_update()
    if tx.scalars(admins).all() == [name]:
        raise InputError(f"{name} is the only admin. Add another first.")
    tx.delete(_user(tx, name))
    tx.note("user removed", name, actor=actor)


def add_token(tx: Transaction, actor: str, name: str, access: Access, digest: str) -> None:
    """Add a token under a name that is free."""
    if tx.get(TokenRow, name):
        raise InputError(f"There is already a token named {name}.")
    tx.add(TokenRow(name=name, digest=digest, access=access, created_at=tx.now))
    tx.note("token made", f"{name} ({access})", actor=actor)


def revoke_token(tx: Transaction, actor: str, name: str) -> None:
    """Remove a token."""
    if (token := tx.get(TokenRow, name)) is None:
        raise InputError("No token has that name.")
    tx.delete(token)
    tx.note("token revoked", name, actor=actor)


def open_login(tx: Transaction, user: UserRow, digest: str, address: str) -> bool:
    """Log a user in. False if the password has changed since it was verified."""
    current = tx.get(UserRow, user.name, with_for_update=True)
    if current is None or current.password_hash != user.password_hash:
        return False
    tx.execute(delete(LoginRow).where(LoginRow.created_at < tx.now - LONGEST_LOGIN_S))
    tx.add(LoginRow(digest=digest, user=user.name, created_at=tx.now, seen_at=tx.now))
    tx.note("logged in", f"from {address}", actor=user.name)
    return True


def open_sso_login(
    tx: Transaction, digest: str, *, subject: str, name: str, groups: list[str], address: str
) -> None:
    """Log in someone with groups. Their other logins get the same groups, or end with none."""
    expired = SsoLoginRow.created_at < tx.now - LONGEST_LOGIN_S
    theirs = SsoLoginRow.subject == subject
    origin = f"from {address}, subject {subject}"
    tx.execute(delete(SsoLoginRow).where(expired if groups else expired | theirs))
    if not groups:
        tx.note("login refused", f"{origin}, in no group with a role", actor=name)
        return
    tx.execute(update(SsoLoginRow).where(theirs).values(groups=groups))
    login = SsoLoginRow(digest=digest, subject=subject, name=name, groups=groups)
    login.created_at = login.seen_at = tx.now
    tx.add(login)
    tx.note("logged in", f"{origin}, in {', '.join(groups)}", actor=name)


def close_sso_logins(tx: Transaction, actor: str, name: str) -> None:
    """End every login of someone who came by single sign-on."""
    if not tx.count(SsoLoginRow, SsoLoginRow.name == name):
        raise InputError("Nobody of that name is logged in by single sign-on.")
    tx.execute(delete(SsoLoginRow).filter_by(name=name))
    tx.note("logins ended", name, actor=actor)


def close_login(tx: Transaction, actor: str, digest: str) -> None:
    """End one login."""
    for table in (LoginRow, SsoLoginRow):
        tx.execute(delete(table).filter_by(digest=digest))
    tx.note("logged out", actor=actor)


def note_use(ledger: Ledger, row: LoginRow | SsoLoginRow | TokenRow) -> None:
    """Record, now and then, when a login or token was last used."""
    if ledger.clock() > (row.seen_at or 0) + _NOTE_USE_EVERY_S:
        # A full disk must not hide the page and the metrics that report it.
        with suppress(LedgerDownError), ledger.write() as tx:
            tx.execute(update(type(row)).filter_by(digest=row.digest).values(seen_at=tx.now))


def _user(tx: Transaction, name: str) -> UserRow:
    if (user := tx.get(UserRow, name)) is None:
        raise InputError("No user has that name.")
    return user
