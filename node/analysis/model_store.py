"""The installed model bundles, and which one each pipeline uses."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines.errors import InputError
from pipelines.learning.bundle import SUFFIX, Bundle, load_bundle, save_bundle
from pipelines.learning.card import Card
from pipelines.registry import load_pipeline, pipeline_names

if TYPE_CHECKING:
    from pipelines.learning.trainer import Trainer

SHIPPED = "shipped"
"""The id that stands for a pipeline's own default."""


@dataclass(frozen=True)
class InstalledModel:
    id: str
    """The card's name and the start of the content's digest."""
    card: Card
    active: bool


class ModelStore:
    """`root/<pipeline>/` holds `<id>.bundle` files and `active.json`, the activations in order.

    A bundle's file never changes, so every process may cache it by name.
    """

    def __init__(self, root: Path) -> None:
        self.root = root

    def active(self, pipeline: str) -> Bundle | None:
        """None means the shipped default. Costs one small read once the bundle is loaded."""
        model_id = self.active_id(pipeline)
        return None if model_id == SHIPPED else _load(self._path(pipeline, model_id))

    def active_id(self, pipeline: str) -> str:
        return (self.history(pipeline) or [SHIPPED])[-1]

    def history(self, pipeline: str) -> list[str]:
        """The ids activated and not rolled back, oldest first."""
        try:
            return list(json.loads((self._folder(pipeline) / "active.json").read_bytes()))
        except FileNotFoundError:
            return []

    def installed(self, pipeline: str) -> list[InstalledModel]:
        """Oldest first, after the shipped default if there is one."""
        active = self.active_id(pipeline)
        shipped = load_pipeline(pipeline).shipped_model()
        cards = {SHIPPED: shipped.card} if shipped else {}
        cards |= {path.stem: _card(path) for path in self._paths(pipeline)}
        return [InstalledModel(key, card, key == active) for key, card in cards.items()]

    def install(self, path: Path) -> InstalledModel:
        """Copy a bundle in. Installing it again changes nothing."""
        bundle = load_bundle(path)
        pipeline, model_id = bundle.card.pipeline, f"{bundle.card.name}-{bundle.digest[:8]}"
        with self._locked(pipeline):
            if not (target := self._path(pipeline, model_id)).exists():
                save_bundle(bundle, target)
                _sync(target, target.parent)
        return InstalledModel(model_id, bundle.card, model_id == self.active_id(pipeline))

    def find(self, name: str, pipeline: str | None = None) -> InstalledModel:
        """The one model with this id, or else with this name on its card."""
        owners = [pipeline] if pipeline else filter(self._paths, pipeline_names())
        models = [model for owner in owners for model in self.installed(owner)]
        matches = [one for one in models if one.id == name]
        matches = matches or [one for one in models if one.card.name == name]
        if len(matches) != 1:
            count, ids = "More than one" if matches else "No", [one.id for one in models]
            raise InputError(
                f"{count} model is named {name!r}. Installed: {', '.join(ids) or 'none'}"
            )
        return matches[0]

    def activate(self, pipeline: str, name: str, trainer: Trainer[Any] | None = None) -> str:
        """Use a model from the next job on, or raise `InputError` with every reason not to.

        `trainer` is the pipeline's under the site's settings; None takes the default settings.
        """
        model_id = SHIPPED if name == SHIPPED else self.find(name, pipeline).id
        self._check(pipeline, model_id, trainer)
        with self._locked(pipeline):
            if model_id != self.active_id(pipeline):
                self._write(pipeline, [*self.history(pipeline), model_id])
        return model_id

    def roll_back(
        self, pipeline: str, trainer: Trainer[Any] | None = None, *, to: str | None = None
    ) -> str:
        """Return to the model that was active before this one, which must be `to` if given."""
        with self._locked(pipeline):
            history = self.history(pipeline)
            if to and [SHIPPED, *history][-2:-1] != [to]:
                raise InputError(
                    f"Nothing was changed: {pipeline} has meanwhile gone to "
                    f"{self.active_id(pipeline)}, from which a roll-back does not lead to {to}."
                )
            if not history:
                raise InputError(f"No {pipeline} model has been activated")
            self._check(pipeline, [SHIPPED, *history][-2], trainer)
            self._write(pipeline, history[:-1])
        return self.active_id(pipeline)

    def _check(self, pipeline: str, model_id: str, trainer: Trainer[Any] | None) -> None:
        if model_id == SHIPPED:
            return
        owner = load_pipeline(pipeline)
        trainer = trainer or owner.trainer(owner.settings_type())
        if reasons := trainer.why_not_activate(load_bundle(self._path(pipeline, model_id))):
            raise InputError(f"{model_id} cannot be activated: {'; '.join(reasons)}")

    def _folder(self, pipeline: str) -> Path:
        if pipeline not in pipeline_names():
            load_pipeline(pipeline)  # Raises, with the names that exist.
        return self.root / pipeline

    def _path(self, pipeline: str, model_id: str) -> Path:
        return self._folder(pipeline) / f"{model_id}{SUFFIX}"

    def _paths(self, pipeline: str) -> list[Path]:
        paths = self._folder(pipeline).glob(f"[!.]*{SUFFIX}")
        return sorted(paths, key=lambda path: path.stat().st_mtime_ns)

    def _write(self, pipeline: str, history: list[str]) -> None:
        partial = self._folder(pipeline) / ".partial-active.json"
        partial.write_text(json.dumps(history))
        _sync(partial)
        _sync(partial.replace(partial.with_name("active.json")).parent)

    @contextmanager
    def _locked(self, pipeline: str) -> Iterator[None]:
        folder = self._folder(pipeline)
        for level in (self.root.parent, self.root, folder):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (folder / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


@lru_cache(maxsize=8)
def _load(path: Path) -> Bundle:
    return load_bundle(path)


@lru_cache(maxsize=256)
def _card(path: Path) -> Card:
    return load_bundle(path).card


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
