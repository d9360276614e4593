"""Accepts an association's presentation contexts (PS3.8 7.1)."""

from collections.abc import Sequence

from pynetdicom.presentation import PresentationContext, build_context

from node.net.classes import (
    STORAGE_COMMITMENT,
    TRANSFER_SYNTAXES,
    UNCOMPRESSED,
    VERIFICATION,
    is_storage_class,
)


def supported_contexts(proposed: Sequence[PresentationContext]) -> list[PresentationContext]:
    """What we accept of the proposed contexts, each with our transfer syntaxes, best first."""
    offered: dict[str, set[str]] = {}
    for context in proposed:
        offered.setdefault(context.abstract_syntax or "", set()).update(context.transfer_syntax)
    contexts = []
    for sop_class, syntaxes in offered.items():
        if sop_class in (VERIFICATION, STORAGE_COMMITMENT):
            context = build_context(sop_class, list(UNCOMPRESSED))
            context.scu_role = context.scp_role = True  # a report comes with the roles reversed
            contexts.append(context)
        elif sop_class and is_storage_class(sop_class):
            common = [syntax for syntax in TRANSFER_SYNTAXES if syntax in syntaxes]
            contexts.append(build_context(sop_class, list(common or UNCOMPRESSED)))
    return contexts
