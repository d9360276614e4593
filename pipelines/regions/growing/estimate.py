"""Weighs the random walk against a network, the other series and what the reader drew."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, special

from pipelines.arrays import Values
from pipelines.imaging.grid import Volume
from pipelines.regions import margins
from pipelines.regions.growing import network
from pipelines.regions.growing.lattice import DEPTHS, MARK_ENDS, MARKED_DEPTH
from pipelines.regions.growing.view import GrownRegion, View
from pipelines.regions.growing.walker import walk
from pipelines.regions.marks import Shape

_SURE = 6
"""No opinion counts for more than these log odds."""
_CLEAR_CUT_WALK, _CLEAR_CUT_OFFSET = 0.3, 0.25
_AGREEING_DICE = 0.8
_NEAR_MARK = np.exp(-((DEPTHS / 0.1) ** 2))[:, None, None].astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Method:
    """How a modality's marks grow, and how well."""

    networks: tuple[str, ...]
    walk_share: float
    """The random walk's weight; the network has the rest."""
    offset: float
    """The log odds at which the border is drawn, so that volumes are unbiased."""
    least_presence: float
    """The network's log odds of a lesion below which nothing is outlined."""
    sure_presence: float = np.inf
    """Those above which it is outlined though only a capsule sets it apart, as a lipoma in fat."""
    runs_to_fat: bool = False
    """Whether the networks tend to run on through muscle, as most tumours they saw end at fat."""
    window: tuple[float, float] | None = None
    one_plane: margins.Margins
    two_planes: margins.Margins


MR = Method(
    networks=network.MR_NETWORKS,
    walk_share=0.55,
    offset=-0.15,
    least_presence=-1.0,  # Below even odds, as a reader's mark is itself evidence of a lesion.
    sure_presence=1.0,
    runs_to_fat=True,
    one_plane=margins.MR_ONE_PLANE,
    two_planes=margins.MR_TWO_PLANES,
)
CT = Method(
    networks=network.CT_NETWORKS,
    walk_share=0.3,
    offset=1.0,
    least_presence=0.5,
    window=network.CT_WINDOW_HU,
    one_plane=margins.CT_ONE_PLANE,
    two_planes=margins.CT_TWO_PLANES,
)


def method_for(modality: str) -> Method:
    """Anything but CT grows as MR does, whose network assumes no unit."""
    return CT if modality == "CT" else MR


def estimate(
    view: View, volume: Volume, method: Method, others: Iterable[Volume] = ()
) -> GrownRegion:
    """Segments the lesion in a view."""
    image = view.sample(volume, method.window)
    walked = walk(view, image)
    learnt, presence = network.predict(image, view.is_axial, method.networks)
    if not walked.stands_out and presence < method.sure_presence:
        return walked
    share, offset = method.walk_share, method.offset
    if walked.clear_cut:  # The walk takes in oedema, and the network blurs a sharp edge.
        share, offset = _CLEAR_CUT_WALK, _CLEAR_CUT_OFFSET
        others = ()  # A fainter series would only blur the border.
    # A network that recognises no lesion, as where only texture shows it, has little say.
    trust = (1 - share) * float(special.expit(2 * presence + 1))
    if method.runs_to_fat and not walked.clear_cut:
        learnt, credit = _reined_in(learnt, walked.inside, view)
        trust *= credit
    odds = (1 - trust) * 2 * special.logit(walked.inside.clip(0.03, 0.97))
    odds += trust * learnt.clip(-_SURE, _SURE)
    odds, confirmed = _with_others(odds - offset, view, others, method)
    odds = _held_to_area(odds, view)
    seen = presence > method.least_presence or walked.clear_cut or confirmed
    return replace(walked, inside=special.expit(odds).astype(np.float32), stands_out=seen)


def _reined_in(learnt: Values, walked: Values, view: View) -> tuple[Values, float]:
    """The networks' odds, lowered if they pass the mark's ends, and the share of their say to keep.

    That share falls steeply as their outline outgrows the walk's, which stops at a fainter border.
    """
    past_ends = np.mean([learnt[MARKED_DEPTH][end].mean() for end in MARK_ENDS])
    learnt = learnt - max(float(past_ends), 0)
    by_walk, by_networks = ((one & view.in_image).sum() for one in (walked > 0.5, learnt > 0))
    return learnt, float(by_walk / max(by_walk, by_networks, 1)) ** 4


def _with_others(
    odds: Values, view: View, others: Iterable[Volume], method: Method
) -> tuple[Values, bool]:
    """The odds with those of the other series, and whether any counted.

    A series counts if it shows the same lesion on the marked slice, so has not moved.
    """
    total, weights, own = odds.copy(), np.ones_like(odds), odds[MARKED_DEPTH] > 0
    for other in others:
        there = replace(view, image=other.grid)
        learnt, presence = network.predict(there.sample(other), view.is_axial, method.networks)
        theirs = (learnt[MARKED_DEPTH] > 0) & there.in_image[MARKED_DEPTH]
        if presence > 0 and 2 * (own & theirs).sum() > _AGREEING_DICE * (own.sum() + theirs.sum()):
            total += there.in_image * (learnt.clip(-_SURE, _SURE) - _CLEAR_CUT_OFFSET)
            weights += there.in_image
    return total / weights, bool(weights.max() > 1)


def _held_to_area(odds: Values, view: View) -> Values:
    """An ellipse or polygon shows the border on its slice, and roughly on those beside it."""
    if view.mark.shape not in (Shape.ELLIPSE, Shape.POLYGON):
        return odds
    drawn = 3 * ndimage.uniform_filter(view.area(), 5)
    return np.asarray(odds + _NEAR_MARK * drawn)
