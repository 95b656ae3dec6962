"""The base of every part of a rule, and the registries of their kinds."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from reactor_core.errors import InvalidInput, did_you_mean

T = TypeVar("T")


class Config(BaseModel):
    """A model that cannot be changed, and that refuses unknown keys."""

    # Deferred, so that start-up pays only for the models that its rules use.
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        serialize_by_alias=True,
    )


class Registry(Generic[T]):
    """The kinds of one thing by name. Each is imported when a rule first names it."""

    def __init__(
        self, noun: str, entry_point_group: str, built_in: Mapping[str, str], base: type | None = None
    ) -> None:
        self.noun = noun
        self.built_in = built_in
        self._group = entry_point_group
        self._base = base
        self._loaded: dict[str, T] = {}

    def register(self, name: str, kind: T) -> None:
        if name in self.built_in or self._loaded.get(name, kind) is not kind:
            raise InvalidInput(f'the {self.noun} "{name}" exists already; choose another name')
        self._loaded[name] = kind

    def names(self) -> list[str]:
        return list({**self.built_in, **self._plugins, **self._loaded})

    def __getitem__(self, name: str) -> T:
        if name not in self._loaded:
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def _load(self, name: str) -> T:
        target = self.built_in.get(name) or self._plugins.get(name)
        if target is None:
            raise InvalidInput(f'unknown {self.noun} "{name}"{did_you_mean(name, self.names())}')
        module, _, attribute = target.partition(":")
        try:
            kind: T = getattr(import_module(module), attribute)
            if self._base and not (isinstance(kind, type) and issubclass(kind, self._base)):
                raise TypeError(f"it is not a subclass of reactor.{self._base.__name__}")
        except (Exception, SystemExit) as error:
            raise InvalidInput(f'the {self.noun} "{name}" failed to load from {target}: {error}') from error
        return kind

    @cached_property
    def _plugins(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        return {point.name: point.value for point in entry_points(group=self._group)}


def by_kind(registry: Registry[Any]) -> "_ByKind":
    """Annotates a field whose model is chosen by its `kind` key."""
    return _ByKind(registry)


class _ByKind:
    def __init__(self, registry: Registry[Any]) -> None:
        self.registry = registry

    def __get_pydantic_core_schema__(self, base: type[Config], _handler: object) -> Any:
        from pydantic_core import core_schema

        def validate(value: object, info: core_schema.ValidationInfo) -> object:
            if isinstance(value, base):
                return value
            if not isinstance(value, dict) or not isinstance(kind := value.get("kind"), str):
                kinds = ", ".join(self.registry.names())
                raise InvalidInput(f'write this as a mapping with a "kind": one of {kinds}')
            return self.registry[kind].model_validate(value, context=info.context)

        def dump(value: Config, info: core_schema.SerializationInfo) -> object:
            keys = value.model_dump(
                mode=info.mode, exclude_unset=info.exclude_unset, exclude_defaults=info.exclude_defaults
            )
            return {"kind": value.kind, **keys}  # type: ignore[attr-defined]

        return core_schema.with_info_plain_validator_function(
            validate, serialization=core_schema.plain_serializer_function_ser_schema(dump, info_arg=True)
        )

    def __get_pydantic_json_schema__(self, _schema: object, handler: Any) -> Any:
        kinds = []
        for name in self.registry.names():
            with suppress(InvalidInput):  # A plugin that fails to load is reported to the rules that use it.
                kinds.append(self.registry[name])
        for kind in kinds:
            kind.model_rebuild()
        return {"anyOf": [handler(kind.__pydantic_core_schema__) for kind in kinds]}
