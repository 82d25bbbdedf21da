"""Strict, immutable config models, range checks for options, and YAML input and output."""

import io
import os
import re
from pathlib import Path
from typing import Annotated, Any, Self, get_origin, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.parser import ParserError
from ruamel.yaml.scanner import ScannerError

from separation.core.errors import ConfigError
from separation.core.files import check_size, read_bounded
from separation.core.migrations import check_version

MAX_FILE_BYTES = 256 * 1024
MAX_DEPTH, MAX_ALIASES, MAX_VALUES = 16, 12, 20_000
_TOO_LARGE_REMEDY = "Check that it is the YAML file that you meant"
_NUMBER_LIKE_TEXT = re.compile(r"[-+]?0\d.*|\d+[eE]\d+|.*[_:].*")
"""Matches scalars to keep as text, such as 007, 12E45 and 1_2: often names or serial numbers."""


def _convert_boolean_to_text(value: Any) -> Any:
    """Convert a boolean to text, since a number field would accept `true` as 1."""
    return str(value) if isinstance(value, bool) else value


Positive = Annotated[float, Field(gt=0), BeforeValidator(_convert_boolean_to_text)]
SerialNumber = Annotated[str, Field(coerce_numbers_to_str=True)]
"""A string field that also accepts a number, since YAML parses 12345 as an integer."""
Point = tuple[float, float, float]
Range = tuple[float, float]
"""An interval as (minimum, maximum)."""


class Config(BaseModel):
    """Frozen model that rejects unknown keys and non-finite numbers.

    A misspelt key therefore cannot leave a safety limit at its default.
    """

    # A field's alias is its stored key, where that differs from the attribute name.
    # YAML parses a name that has only digits, such as a LEAP hand's joint 0, as a number.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @classmethod
    def parse(cls, data: Any, source: str) -> Self:
        """Validate `data`, or raise a one-line `ConfigError` that starts with `source`."""
        if data is None:
            raise ConfigError(f"{source} is empty. Fill it in, or give another.")
        if "version" in cls.model_fields:
            check_version(data, source)
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise ConfigError(
                f"{source}: {describe_validation_error(error)}. Correct it and try again."
            ) from None

    @classmethod
    def load(cls, path: Path, file_type: str) -> Self:
        """Load a YAML file. `file_type`, such as "robot file", appears in error messages."""
        return cls.parse(read_yaml(path, file_type), f"The {file_type} {path}")


def validate_option_ranges(options: Any) -> None:
    """Raise `ConfigError` if a field of the dataclass `options` is outside its annotated range.

    A range is `Annotated[..., Field(ge=...)]`, with an optional `le`. The message names the field
    as `--field-name`, or by its `title`.
    """
    for name, annotation in get_type_hints(type(options), include_extras=True).items():
        if get_origin(annotation) is not Annotated or (value := getattr(options, name)) is None:
            continue
        adapter = TypeAdapter(annotation)
        try:
            adapter.validate_python(value)
        except ValidationError:
            schema = adapter.json_schema()
            bounds = schema.get("anyOf", [schema])[0]
            low, high = bounds["minimum"], bounds.get("maximum")
            expected = f"{low} or more" if high is None else f"a number from {low} to {high}"
            label = schema.get("title", f"--{name.replace('_', '-')}")
            raise ConfigError(f"{label} is {value}. Give {expected}.") from None


def describe_validation_error(error: ValidationError) -> str:
    """Return the first three problems in `error` as one line."""
    problems = []
    # List unknown keys first, since one is usually the misspelling of a missing key.
    for item in sorted(error.errors(), key=lambda e: e["type"] != "extra_forbidden")[:3]:
        key = ".".join(map(str, item["loc"])) or "its content"
        message = item["msg"].removeprefix("Value error, ")
        if item["type"] == "extra_forbidden":
            problems.append(f"{key} is not a known key")
        elif item["type"] == "missing":
            problems.append(f"{key} is missing")
        elif item["type"] == "value_error":
            problems.append(f"{key}: {message}" if item["loc"] else message)
        elif item["input"] is None:
            problems.append(f"{key} has no value")
        elif item["type"] == "literal_error" and item["input"] in re.findall(r"\d+", message):
            problems.append(f"{key} is a number, so write {item['input']} without quotes")
        else:
            problems.append(f"{key} is {item['input']!r:.60} ({message})")
    return "; ".join(problems)


class _ConfigConstructor(SafeConstructor):
    """Keeps scalars as text where parsing would lose their spelling; typed fields parse them."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        tag = str(node.tag).rpartition(":")[2]
        if node.id == "scalar" and (
            tag == "timestamp"
            or (tag in ("int", "float") and _NUMBER_LIKE_TEXT.fullmatch(node.value))
        ):
            return node.value
        return super().construct_object(node, deep)

    def flatten_mapping(self, node: Any) -> Any:
        """Reject duplicate keys, which ruamel.yaml accepts in a mapping that has a `<<` merge."""
        if node.merge is None:
            names = set()
            for key, _ in node.value:
                if str(key.value) in names:
                    raise MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
                names.add(str(key.value))
        return super().flatten_mapping(node)


def _create_yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _ConfigConstructor
    yaml.composer.warn_double_anchors = False
    return yaml


def dump_yaml(data: Any, *, inline_leaves: bool = True) -> str:
    """Serialise plain data as YAML, with keys in insertion order and no aliases.

    With `inline_leaves`, a collection that holds only scalars is written in flow style.
    """
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = None if inline_leaves else False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(data, stream)
    return stream.getvalue()


def expand_user_path(path: str | Path) -> Path:
    """Expand a leading ~, which no shell expands in a launch argument.

    Unlike `Path.expanduser`, this does not raise for an unknown user.
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _check_structure(content: bytes, source: str) -> None:
    """Raise `ConfigError` if the YAML exceeds `MAX_DEPTH`, `MAX_ALIASES` or `MAX_VALUES`.

    Deep nesting overflows the parser's stack, and aliases can expand to gigabytes.
    """
    alias_count = value_count = 0
    open_collections: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}  # Value count by anchor; unbounded if self-referential.
    for event in _create_yaml().parse(content):
        if isinstance(event, events.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
            sizes[event.anchor] = MAX_VALUES
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            sizes[anchor] = value_count - start_count
        elif isinstance(event, events.AliasEvent):
            alias_count, value_count = alias_count + 1, value_count + sizes.get(event.anchor, 0)
        value_count += isinstance(event, events.NodeEvent)
        if len(open_collections) > MAX_DEPTH:
            problem = f"is nested over {MAX_DEPTH} deep"
        elif alias_count > MAX_ALIASES:
            problem = f"has over {MAX_ALIASES} aliases"
        elif value_count > MAX_VALUES:
            problem = f"has over {MAX_VALUES} values, with its aliases expanded"
        else:
            continue
        raise ConfigError(f"{source} {problem}. Simplify it, or give another.")


def read_yaml(path: Path, file_type: str) -> Any:
    return parse_yaml(
        read_bounded(path, file_type, MAX_FILE_BYTES, _TOO_LARGE_REMEDY), path, file_type
    )


def parse_yaml(content: bytes, path: Path | str, file_type: str) -> Any:
    """Parse YAML `content`. `path` and `file_type` are used only in error messages."""
    check_size(content, path, MAX_FILE_BYTES, _TOO_LARGE_REMEDY)
    source = f"The {file_type} {path}"
    try:
        _check_structure(content, source)
        return _create_yaml().load(content)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        remedy = "Correct that line"
        if isinstance(error, ScannerError | ParserError):
            remedy = "Look for a tab, a no-break space, an open bracket or a title without #"
        raise ConfigError(
            f"{source} is not valid YAML at line {line}: {error.problem}. {remedy}."
        ) from None
    except YAMLError:
        raise ConfigError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, LookupError, AttributeError, TypeError, AssertionError) as error:
        # ruamel.yaml raises these for input such as `!!bool 7` or `%YAML 1.3`.
        raise ConfigError(f"{source} has an impossible value: {error}. Correct it.") from None
