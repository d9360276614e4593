"""One typed, frozen settings object, from the TOML file, the environment and the command line."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from pydantic import SecretStr, ValidationError, model_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from node.config.deliver import Destination, WebhookSettings
from node.config.monitor import MonitorSettings
from node.config.peer import Peer
from node.config.receive import ReceiveSettings
from node.config.route import RoutingSettings, Rule
from node.config.secrets_file import SECRETS_NAME, read_secrets
from node.config.syslog import SyslogSettings
from node.config.tls import FILE_KEYS
from node.config.work import RetentionSettings, WorkSettings
from pipelines.contract import PipelineSettings
from pipelines.errors import InputError
from pipelines.imaging.classify.overrides import KindOverride
from pipelines.registry import load_pipeline, pipeline_names

LARGEST_FILE_BYTES = 1_000_000


class Review(StrEnum):
    """Whether a pipeline's results go out at once or wait for approval."""

    DELIVER = "deliver"
    HOLD = "hold"
    SILENT = "silent"


class Settings(BaseSettings):
    """The whole configuration."""

    model_config = SettingsConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        env_prefix="COREAD_",
        env_nested_delimiter="__",
    )

    data_dir: Path = Path("coread-data")
    ledger_url: SecretStr | None = None
    """`postgresql://...`; None uses SQLite in the data folder."""
    receive: ReceiveSettings = ReceiveSettings()
    destinations: tuple[Destination, ...] = ()
    archive: Peer | None = None
    """The PACS to query for marks and priors; None means the first DICOM destination."""
    webhook: WebhookSettings | None = None
    syslog: SyslogSettings | None = None
    monitor: MonitorSettings = MonitorSettings()
    routing: RoutingSettings = RoutingSettings()
    rules: tuple[Rule, ...] = ()
    series_kinds: tuple[KindOverride, ...] = ()
    review: Mapping[str, Review] = {}
    pipelines: Mapping[str, Mapping[str, Any]] = {}
    work: WorkSettings = WorkSettings()
    retention: RetentionSettings = RetentionSettings()

    @property
    def spool_dir(self) -> Path:
        return self.data_dir / "spool"

    @property
    def models_dir(self) -> Path:
        return self.data_dir / "models"

    @property
    def queried_pacs(self) -> Peer | None:
        return self.archive or next((to for to in self.destinations if not to.message_format), None)

    @property
    def message_destinations(self) -> tuple[Destination, ...]:
        return tuple(to for to in self.destinations if to.message_format)

    def ae_title_of(self, pipeline: str) -> str:
        """The called AE title that asks for a pipeline."""
        return f"{self.receive.ae_title}_{pipeline}".upper()

    def for_pipeline(self, name: str) -> PipelineSettings:
        settings_type: type[PipelineSettings] = load_pipeline(name).settings_type
        try:
            return settings_type.model_validate(self.pipelines.get(name, {}))
        except ValidationError as error:
            raise InputError(_faults(error, "pipelines", name)) from None

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        ruled = (rule.pipeline for rule in self.rules)
        for name in (*ruled, *self.review, *self.pipelines, *self.work.pipelines):
            if name not in pipeline_names():
                raise ValueError(
                    f"no pipeline is named {name!r}; installed: {', '.join(pipeline_names())}"
                )
        names = [destination.name for destination in self.destinations]
        if len(set(names)) < len(names):
            raise ValueError("two destinations have the same name")
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        *_: PydanticBaseSettingsSource,
        **__: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)  # `load_settings` layers the sources itself


def load_settings(config: Path | None = None, **overrides: Any) -> Settings:
    """Read and check the configuration.

    Overrides beat the environment, then the secrets beside the file, then the file.

    An override of None is not given.
    """
    try:
        values = _read_toml(config) if config else {}
        environment = _environment(config)
        if isinstance(by_name := environment.get("destinations"), Mapping):
            environment["destinations"] = _merged_by_name(values.get("destinations"), by_name)
        values = _merged(_merged(values, environment), overrides)
        settings = Settings(**values)
    except ValidationError as error:
        raise InputError(f"The configuration is not valid. {_faults(error)}") from None
    except SettingsError as error:
        raise InputError(f"A COREAD_ environment variable is not valid: {error}") from None
    for name in settings.pipelines:
        settings.for_pipeline(name)
    return settings


def _environment(config: Path | None) -> dict[str, Any]:
    source = EnvSettingsSource(Settings)
    secrets = read_secrets(config.parent / SECRETS_NAME) if config else {}
    for name, value in secrets.items():
        if not name.upper().startswith("COREAD_"):
            os.environ.setdefault(name, value)  # for a library, as PGPASSWORD is
    source.env_vars = {name.lower(): value for name, value in secrets.items()} | {**source.env_vars}
    return source()


def _read_toml(config: Path) -> dict[str, Any]:
    if config.stat().st_size > LARGEST_FILE_BYTES:
        raise InputError(f"{config} is over the limit of 1 MB for a configuration")
    try:
        values = tomllib.loads(config.read_text(encoding="utf-8-sig"))
        _anchor_paths(values, ("data_dir",), config.parent)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{config} is not TOML in UTF-8: {error}") from None
    return values


def _anchor_paths(table: dict[str, Any], keys: Collection[str], folder: Path) -> None:
    """Start relative paths at `folder`, so that every command finds the same files."""
    for key, value in table.items():
        if key in keys and isinstance(value, str):
            table[key] = folder / Path(value).expanduser()
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                _anchor_paths(inner, FILE_KEYS if key == "tls" else (), folder)


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key, {}), Mapping):
            merged[key] = _merged(merged.get(key, {}), value)
        elif value is not None:
            merged[key] = value
    return merged


def _merged_by_name(destinations: Any, by_name: Mapping[str, Any]) -> list[Any]:
    """Give each of the file's destinations its `COREAD_DESTINATIONS__<NAME>__` variables."""
    merged = list(destinations) if isinstance(destinations, list) else []
    names = [str(to.get("name", "")) if isinstance(to, Mapping) else "" for to in merged]
    keys = [re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_") for name in names]
    for key, over in by_name.items():
        if keys.count(key) != 1 or not isinstance(over, Mapping):
            raise InputError(
                f"COREAD_DESTINATIONS__{key.upper()} must name one destination of the file, and "
                f"then a setting. The destinations are: {', '.join(keys).upper() or 'none'}"
            )
        merged[keys.index(key)] = _merged(merged[keys.index(key)], over)
    return merged


def _faults(error: ValidationError, *table: str) -> str:
    faults = []
    for fault in error.errors():
        unknown = fault["type"] == "extra_forbidden"
        message = "no such setting" if unknown else fault["msg"].removeprefix("Value error, ")
        where = ".".join(map(str, (*table, *fault["loc"])))
        faults.append(f"{where}: {message}" if where else message)
    return "; ".join(faults)
