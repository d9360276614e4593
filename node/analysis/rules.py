"""Which pipelines want a study, and whether someone asked for them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from unicodedata import normalize

from node.config import Settings
from node.config.route import Rule
from pipelines.imaging.refiling import OUTLINE_MODALITIES
from pipelines.imaging.study import Study
from pipelines.regions.asks import asked_pipelines
from pipelines.registry import load_pipeline, pipeline_names


@dataclass(frozen=True)
class RoutingMatch:
    """A pipeline that wants a study, and why."""

    pipeline: str
    because: str
    asked: bool = True
    urgent: bool = False
    by_person: bool = False
    """Someone asked for this very study, and is waiting for the answer."""


def wanted_pipelines(
    settings: Settings,
    study: Study,
    *,
    senders: Collection[str] = (),
    called: Collection[str] = (),
    asked: Collection[str] = (),
) -> list[RoutingMatch]:
    """The pipelines that were asked for, or else those that measure the study unasked.

    `senders` and `called` are AE titles; `asked` names pipelines that a person chose.
    """
    labelled = asked_pipelines(study)
    modalities = {instance.modality for instance in study.instances}
    wants = []
    for name in pipeline_names():
        found = [
            RoutingMatch(name, f"rule {number} matches", rule.ask, rule.urgent)
            for number, rule in enumerate(settings.rules, 1)
            if rule.pipeline == name and _rule_matches(rule, study, modalities, senders)
        ]
        by_rule = len(found)
        if settings.ae_title_of(name) in called:
            found.append(RoutingMatch(name, f"it was sent to {settings.ae_title_of(name)}"))
        if name in labelled:
            found.append(RoutingMatch(name, f"a mark is labelled 'coread {name}'"))
        if name in asked:
            found.append(RoutingMatch(name, "a person asked"))
        if found:
            best = max(found, key=lambda want: want.asked)
            urgent = any(want.urgent for want in found)
            wants.append(RoutingMatch(name, best.because, best.asked, urgent, len(found) > by_rule))
    # An outline that came with an ask was meant for that pipeline, not for these.
    if wants or not (settings.routing.default_rules and modalities & OUTLINE_MODALITIES):
        return wants
    measuring = (name for name in pipeline_names() if modalities & _measured_unasked(name))
    return [RoutingMatch(name, "it has an outline", asked=False) for name in measuring]


def why_unwanted(settings: Settings, study: Study) -> str:
    """Why no pipeline wants a study, as a sentence."""
    modalities = {instance.modality for instance in study.instances}
    if not settings.routing.default_rules:
        outline = "the default rules are off"
    elif not modalities & OUTLINE_MODALITIES:
        outline = "it has no outline (SEG or RTSTRUCT)"
    else:
        outline = "it has an outline but no images that a pipeline measures unasked"
    return f"No pipeline wants this study: nobody asked for one, no rule matches, and {outline}."


def _measured_unasked(pipeline: str) -> frozenset[str]:
    try:
        return load_pipeline(pipeline).measures_unasked
    except ImportError:  # the scheduler has logged it, and it must not stop the other pipelines
        return frozenset()


def _rule_matches(
    rule: Rule, study: Study, modalities: Collection[str], senders: Collection[str]
) -> bool:
    descriptions = [study.description, *(stack.description for stack in study.stacks)]
    return (
        _any_matches(rule.modality, modalities)
        and _any_matches(rule.body_part, (stack.body_part for stack in study.stacks))
        and _any_matches(rule.description, descriptions)
        and _any_matches(rule.sender, senders)
    )


def _any_matches(patterns: tuple[str, ...], values: Iterable[str]) -> bool:
    return not patterns or any(
        fnmatchcase(_folded(value), _folded(pattern)) for value in values for pattern in patterns
    )


def _folded(text: str) -> str:
    return normalize("NFKC", text).strip().casefold()
