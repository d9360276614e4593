"""Whether a stack was acquired after contrast. No one attribute is reliable, so several vote."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from pipelines.imaging.classify.acquisition import AcquisitionAttributes
from pipelines.imaging.classify.words import wording, words
from pipelines.imaging.study import Contrast, Kind, Stack

Answer = tuple[Contrast, str]
Pairs = Sequence[tuple[Stack, AcquisitionAttributes]]

_AGENT = "c|ce|cm|km|iv|gd|gad[a-z]*|con|cont|contrast[a-z]*|kontrast[a-z]*|mdc|inj[a-z]*"
_BRANDS = "dotarem|clariscan|(multi|pro)hance|magnevist|omniscan|primovist|eovist"
_NOT_CONTRAST = (
    "(?! ?(op(?![pt])|surg|treat|therap|chemo|rt|rad(?!ial)|tace|biop|void|proc|fossa|scan|monit|"
    "sat|oral))"
)
# "Without FS" speaks of fat suppression, but "pre FS" and "post FS" speak of contrast.
_BEFORE = words(
    f"(pre|non?|without|wo|w/o|before|ohne|vor|sans|avant|sin|senza)( ?({_AGENT})){{1,2}}|"
    f"(fs)?pre(fs)?{_NOT_CONTRAST}|(w/o|wo|without)(?! ?(f/?s|fat|spa?ir)){_NOT_CONTRAST}|"
    "nati[vf]e?|plain|(un|non ?)enhanced|nect|ncct|nc"
)
_AFTER = words(
    f"(fs)?post(fs)?{_NOT_CONTRAST}|(post|with|w/?|after|mit|nach|avec|apr[eè]s|con) ?({_AGENT})|"
    rf"with$|c ?\+|ce|cect|km|p?gd|gad|{_BRANDS}|"
    "gado[a-z]*|(?<!phase )(?<!oral )contrast|enhanced|arteri[ae]ll?e?|art|portale?|pv|venous|"
    "ven[oö]e?s|delay(ed)?|hbp|equilibrium|nephrographic"
)
_BOTH = words("(w|with)[ /&+]*(and )?(w/?o|without)|(w/?o|without)[ /&+]*(and )?(w|with)")
_PLUS = re.compile(rf"\+ ?({_AGENT})(fs)?(?![a-z])")
_MINUS = re.compile(r"(^|[ _])(c-|-c)($|[ _])", re.IGNORECASE)
_NO_AGENT = re.compile(r"none|no|n|non|nil|n/?a|off|native?|(without|no|non)[ -].*|0+( ?ml)?|-+")
_ORAL = re.compile(r"oral|rectal|barium|gastrogra|readi|water")


def with_contrast(stacks: Pairs) -> list[Stack]:
    """A study's stacks with `contrast` decided. One with a reason already keeps its answer."""
    answers: dict[Stack, Answer] = {}
    for modality in {stack.modality for stack, _ in stacks}:
        answers.update(_answers([pair for pair in stacks if pair[0].modality == modality]))
    return [replace(s, contrast=answers[s][0], contrast_reason=answers[s][1]) for s, _ in stacks]


def _answers(stacks: Pairs) -> Iterator[tuple[Stack, Answer]]:
    is_mr = stacks[0][0].modality == "MR"
    has_agent = {stack: _names_agent(attributes) for stack, attributes in stacks}
    # An agent entered at registration is copied to every series, before and after alike.
    if is_mr and all(has_agent.values()) and len({stack.series_uid for stack in has_agent}) > 1:
        has_agent = dict.fromkeys(has_agent, False)
    firm = {stack: _firm(stack, attributes) for stack, attributes in stacks}
    own = dict(firm)
    for stack, attributes in stacks:
        # A dynamic series names its agent throughout, and may start before the injection.
        if not firm[stack] and has_agent[stack] and (stack.phases == 1 or stack.phase > 0):
            own[stack] = Contrast.YES, f"the agent is given as {attributes.agent}"
    last_plain = max(_times(firm, Contrast.NO), default=datetime.min)
    first_enhanced = min(_times(own, Contrast.YES), default=None)
    # An unlabelled CT phase may well be arterial, unless the scanner records its agent.
    silence_counts = is_mr or any(has_agent.values())

    for stack, attributes in stacks:
        answer, acquired = own[stack], stack.acquisition.acquired
        if acquired and not firm[stack] and acquired < last_plain:
            answer = Contrast.NO, "acquired before a series known to be without contrast"
        elif acquired and first_enhanced and not answer:
            # The first phase of a dynamic series that speaks of contrast could be either.
            doubtful = stack.phases > 1 and (has_agent[stack] or _described(attributes)[1])
            if acquired > first_enhanced:
                answer = Contrast.YES, "acquired after a series with contrast"
            elif acquired < first_enhanced and silence_counts and not doubtful:
                answer = Contrast.NO, "acquired before the first series with contrast"
        if not answer and stack.phases == 1 and _NO_AGENT.fullmatch(attributes.agent.lower()):
            answer = Contrast.NO, f"the agent is given as {attributes.agent}"
        yield stack, answer or (Contrast.UNKNOWN, "the headers do not tell")


def _times(answers: dict[Stack, Answer | None], wanted: Contrast) -> Iterator[datetime]:
    for stack, answer in answers.items():
        if answer and answer[0] is wanted and stack.acquisition.acquired:
            yield stack.acquisition.acquired


def _firm(stack: Stack, attributes: AcquisitionAttributes) -> Answer | None:
    if stack.contrast_reason:
        return stack.contrast, stack.contrast_reason
    if attributes.administered is not None and not _ORAL.search(attributes.agent.lower()):
        contrast = Contrast.YES if attributes.administered else Contrast.NO
        return contrast, f"Contrast/Bolus Agent Administered is {contrast.upper()}"
    before, after = _described(attributes)
    if before and not after and stack.phase == 0:
        return Contrast.NO, "the description says before contrast"
    if after and not before and (stack.phases == 1 or stack.kind is Kind.CT):
        return Contrast.YES, "the description says after contrast"
    acquired, started = stack.acquisition.acquired, stack.acquisition.contrast_started
    if acquired and started and acquired < started:
        return Contrast.NO, "acquired before the injection's start time"
    if acquired and started and acquired > started:
        return Contrast.YES, "acquired after the injection's start time"
    if after and stack.phase > 0:
        return Contrast.YES, "a later phase of a series described as with contrast"
    if after and before and stack.phases > 1:
        return Contrast.NO, "the first phase of a series described as before and after contrast"
    return None


def _described(attributes: AcquisitionAttributes) -> tuple[bool, bool]:
    """Whether the description says before contrast, and whether it says after."""
    text = wording(attributes)
    if _BOTH.search(text):
        return True, True
    # "non contrast" must not count as "contrast".
    rest = _BEFORE.sub(" ", text)
    before = _BEFORE.search(text) or _MINUS.search(attributes.description)
    return bool(before), bool(_AFTER.search(rest) or _PLUS.search(rest))


def _names_agent(attributes: AcquisitionAttributes) -> bool:
    """Whether an agent is named that enters the blood."""
    agent = attributes.agent.lower()
    only_oral = _ORAL.search(agent) and not re.search(r"\biv\b|[&+,/]| and ", agent)
    return bool(agent) and not _NO_AGENT.fullmatch(agent) and not only_oral
