"""Reads a PyRadiomics parameter file: which features to compute, on which images, and how."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from pipelines.errors import InputError
from pipelines.texture import names
from pipelines.texture.settings import ExtractionSettings, ImageSettings

MAX_BYTES = 100_000
MAX_FEATURES = 50_000

_SECTIONS = ("setting", "imageType", "featureClass")
_Model = TypeVar("_Model", bound=ImageSettings)


@dataclass(frozen=True, eq=False)
class ExtractionParameters:
    """The checked content of a parameter file."""

    setting: ExtractionSettings
    image_types: Mapping[str, ImageSettings]
    classes: Mapping[str, tuple[str, ...]]
    """The features of each class that is asked for, with shape first."""

    @cached_property
    def images(self) -> tuple[str, ...]:
        """Each once, in PyRadiomics' order."""
        kinds = self.image_types.items()
        return tuple(dict.fromkeys(image for one in kinds for image in image_names(*one)))

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """In PyRadiomics' order."""
        return names.feature_names(self.images, self.classes)

    @cached_property
    def digest(self) -> str:
        """The same for files that differ only in layout, order, or defaults that they spell out."""
        prepared = self.setting.model_dump(exclude=set(ImageSettings.model_fields))
        described = {
            kind: own.model_dump(exclude={"sigma"}) for kind, own in self.image_types.items()
        }
        text = json.dumps([prepared, described, sorted(self.feature_names)], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:12]


def image_names(kind: str, settings: ImageSettings) -> list[str]:
    """The images of one type, as the names of their features begin."""
    if kind == "LoG":
        return list(map(names.log_name, settings.sigma))
    if kind == "Wavelet":
        return names.wavelet_names(3 - settings.force_2d, settings.level)
    return [kind.lower()]


def read_parameters(path: Path) -> ExtractionParameters:
    """Reads YAML or JSON, and raises `InputError` with the name of whatever it cannot honour."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"a parameter file may have {MAX_BYTES:,} bytes at most")
        return parameters_of(YAML(typ="safe", pure=True).load(content))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a parameter file") from None
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" on line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(f"{path} is not valid YAML{where}: {problem:.200}") from None


def parameters_of(content: object) -> ExtractionParameters:
    """Checks a mapping that is laid out as a parameter file is."""
    if not isinstance(content, Mapping):
        raise InputError(f"the parameters must be a mapping of {', '.join(_SECTIONS)}")
    _require_known(content, _SECTIONS, "the section")
    shared, kinds, classes = (_mapping(content.get(name), name) for name in _SECTIONS)
    setting = _checked(ExtractionSettings, shared, "setting")
    inherited = setting.model_dump(by_alias=True, include=set(ImageSettings.model_fields))
    _require_known(kinds, names.IMAGE_TYPES, "imageType")
    image_types = {
        kind: _checked(ImageSettings, {**inherited, **_mapping(own, kind)}, kind)
        for kind, own in (kinds or {"Original": None}).items()
    }
    if "LoG" in image_types and not image_types["LoG"].sigma:
        raise InputError("LoG needs sigma, a list of widths in mm")
    _require_known(classes, names.CLASSES, "featureClass")
    chosen = {
        family: _features(family, listed)
        for family, listed in (classes or dict.fromkeys(names.CLASSES)).items()
    }
    chosen = {c: chosen[c] for c in names.SHAPE_CLASSES if c in chosen} | chosen
    if not setting.force_2d:
        chosen.pop("shape2D", None)
    if not chosen:
        raise InputError("shape2D needs force2D: true")
    parameters = ExtractionParameters(setting, image_types, chosen)
    images = sum(len(image_names(*one)) for one in image_types.items())
    if images * sum(map(len, chosen.values())) > MAX_FEATURES:
        raise InputError(f"the parameters ask for over {MAX_FEATURES:,} features")
    return parameters


def _mapping(value: object, name: str) -> Mapping[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{name} must hold lines of the form 'name: value'")
    return value or {}


def _require_known(given: Collection[Any], known: Collection[str], where: str) -> None:
    for name in given:
        if not isinstance(name, str):
            raise InputError(f"{where} must be a name, not a {type(name).__name__}")
        if name not in known:
            spellings = {one.lower(): one for one in known}
            close = get_close_matches(name.lower()[:60], spellings, 1, 0.8)
            hint = f"; did you mean {spellings[close[0]]}?" if close else ""
            raise InputError(f"{where} {name!r:.60} is not supported{hint}")


def _checked(model: type[_Model], given: Mapping[Any, Any], where: str) -> _Model:
    known = [field.alias or name for name, field in ExtractionSettings.model_fields.items()]
    _require_known(given, known, "the setting")
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        name, reason = first["loc"][0], first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            raise InputError(f"{name} belongs under setting, not under {where}") from None
        reason = reason.removeprefix("Input ").replace("a valid tuple", "a list")
        raise InputError(f"that value of {name} is not supported: it {reason}") from None


def _features(family: str, listed: object) -> tuple[str, ...]:
    if listed is not None and not isinstance(listed, list | tuple):
        raise InputError(f"{family} must hold a list of features, or nothing for them all")
    known = (*names.CLASSES[family], *names.ON_REQUEST.get(family, ()))
    _require_known(listed or (), known, f"the {family} feature")
    return tuple(dict.fromkeys(listed or names.CLASSES[family]))


DEFAULT = parameters_of(names.DEFAULT_PARAMETERS)
"""Those of the 1132 features."""
