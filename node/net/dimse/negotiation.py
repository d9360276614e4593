"""Accepts an association's presentation contexts (PS3.8 7.1)."""

from collections.abc import Sequence

from pynetdicom.pdu_primitives import A_ASSOCIATE
from pynetdicom.presentation import PresentationContext, build_context

from node.net.classes import (
    STORAGE_COMMITMENT,
    TRANSFER_SYNTAXES,
    UNCOMPRESSED,
    VERIFICATION,
    is_storage_class,
)
from node.net.dimse.association import DirectAssociation
from node.net.dimse.upper_layer import REMEMBERED_REQUESTS


class Negotiator:
    """A sender asks the same each time, and working out the answer takes as long as ten images."""

    def __init__(self) -> None:
        self._answers: dict[bytes, tuple[bytes, dict[int, PresentationContext]]] = {}

    def accept(self, association: DirectAssociation, request: A_ASSOCIATE) -> None:
        upper_layer = association.dul
        if known := self._answers.get(upper_layer.request_pdu):
            answer, association._accepted_cx = known
            association.requestor.ae_title = request.calling_ae_title
            association.is_established = True
            return upper_layer.accept_with(answer)
        proposed = request.presentation_context_definition_list
        association.acceptor.supported_contexts = _supported(proposed)
        association.acse.negotiate_association()
        if association.usable and upper_layer.request_pdu:
            if len(self._answers) >= REMEMBERED_REQUESTS:
                self._answers.clear()
            self._answers[upper_layer.request_pdu] = upper_layer.sent_pdu, association._accepted_cx


def _supported(proposed: Sequence[PresentationContext]) -> list[PresentationContext]:
    """Built for each request, as copying a table of all classes would take longer."""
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
