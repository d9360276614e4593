"""The two ways in which talking to another system fails, and a look-up that finds nothing."""


class TryAgainError(Exception):
    """It may work later: the peer is down, busy or out of space."""


class UnreachedError(TryAgainError):
    """The peer is known to have taken nothing of the request."""


class NeverWorksError(Exception):
    """It will not work until a person changes something."""


class NotFoundError(LookupError):
    """What was asked for does not exist. The text is for whoever asked."""
