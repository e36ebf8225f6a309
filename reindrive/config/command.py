"""Run a function of one settings dataclass from the command line."""

import argparse
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import MISSING, field, fields, is_dataclass
from itertools import takewhile
from typing import Any, NoReturn, get_args, get_type_hints

import jsonargparse
import yaml

from reindrive.config.console import IS_MAIN, say
from reindrive.config.errors import UserError, unknown
from reindrive.config.files import find_config
from reindrive.config.nodes import as_word
from reindrive.config.ranks import RankLost
from reindrive.config.recipes import read_recipe, settings_of
from reindrive.config.startup import exit_quickly

FAILED, USER_ERROR, INTERRUPTED = 1, 2, 130


def positional(description: str) -> Any:
    """A field that is typed without its name."""
    return field(metadata={"positional": True, "help": description})


def positionals(description: str, default: Any = MISSING) -> Any:
    """A field of words that are typed without its name: at least one, unless it has a default."""
    count = "+" if default is MISSING else "*"
    return field(default=default, metadata={"positional": True, "nargs": count, "help": description})


def several(description: str, default: Any = MISSING) -> Any:
    """A field that takes one or more words, so that a shell glob works."""
    return field(default=default, metadata={"help": description})


class _Parser(jsonargparse.ArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise UserError(f"{message}\nSee `{self.prog} --help`.")


def run_command(
    name: str,
    function: Callable[[Any], dict[str, Any]],
    arguments: Sequence[str] | None = None,
    show: Callable[[dict[str, Any]], None] | None = None,
) -> int:
    """Return the exit code. Stdout gets the result as JSON with `--json`, or else what `show` prints of it."""
    exit_quickly()
    try:
        kind = get_type_hints(function)["config"]
        config, as_json = parse(name, kind, sys.argv[1:] if arguments is None else arguments)
        _quieten_libraries()
        with redirect_stdout(sys.stderr):
            result = function(config)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)  # on every rank, since it may be one rank's alone
        return USER_ERROR
    except RankLost as error:
        print(f"error: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        say("Interrupted.")
        return INTERRUPTED
    if IS_MAIN and as_json:
        print(json.dumps(result))
    elif IS_MAIN and show:
        show(result)
    return 0


def parse(name: str, kind: type, arguments: Sequence[str]) -> tuple[Any, bool]:
    """The settings, and whether `--json` was given."""
    recipes = argparse.ArgumentParser(f"reindrive {name}", add_help=False, allow_abbrev=False)
    recipes.add_argument("--config", action="append", default=[])
    given, overrides = recipes.parse_known_args(arguments)
    # Recipes go first, so that options override them wherever they were typed.
    files = [_as_option(read_recipe(find_config(recipe, name, "recipe"), kind), kind) for recipe in given.config]
    typed = (parser := _parser(name, kind)).parse_args([*files, *_spelt_out(overrides, name, kind)])
    _require_values(kind, typed)
    parsed = parser.instantiate(typed)
    values = {column.name: parsed[column.name] for column in fields(kind)}
    return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}), parsed.json


def _as_option(values: dict[str, Any], kind: type) -> str:
    """A recipe for jsonargparse, less the empty lists that it would refuse as too few words."""
    unset = {column.name for column in fields(kind) if column.default == () and values.get(column.name) == []}
    return f"--config={yaml.safe_dump({key: value for key, value in values.items() if key not in unset})}"


def _spelt_out(arguments: list[str], name: str, kind: type) -> list[str]:
    """`--best-of` is `--best_of`, and an unknown option is named with the nearest."""
    known = [f"--{option}" for option in (*settings_of(kind), "config", "json", "help", "print_config")]
    spelt = list(arguments)
    for index, argument in enumerate(takewhile(lambda argument: argument != "--", arguments)):
        if match := re.fullmatch(r"--([A-Za-z][\w.-]*)(=.*)?", argument, re.DOTALL):
            option = f"--{as_word(match[1])}"
            if option in known:
                spelt[index] = option + (match[2] or "")
            elif option.rpartition(".")[0] not in known or _is_group(option.rpartition(".")[0], known):
                hint = unknown("option", option, known).partition(" Choose from")[0]
                raise UserError(f"{hint}\nSee `reindrive {name} --help`.")
    return spelt


def _is_group(option: str, known: list[str]) -> bool:
    """Any other option with something after its dot is a mapping, whose keys are the user's."""
    return any(other.startswith(f"{option}.") for other in known)


def _require_values(kind: Any, typed: Any, prefix: str = "") -> None:
    """jsonargparse reads an option's `null` as None, whatever its type."""
    for column in fields(kind):
        value, kinds = typed.get(column.name), get_args(column.type) or (column.type,)
        if value is None and type(None) not in kinds:
            raise UserError(f"{prefix}{column.name} is empty; give it a value, or leave it out.")
        if value is not None and is_dataclass(kinds[0]):
            _require_values(kinds[0], value, f"{prefix}{column.name}.")


def _parser(name: str, kind: type) -> jsonargparse.ArgumentParser:
    jsonargparse.set_parsing_settings(docstring_parse_attribute_docstrings=True)
    parser = _Parser(prog=f"reindrive {name}", description=kind.__doc__, allow_abbrev=False)
    parser.add_argument("--config", action="config", help="A shipped recipe's name, or a YAML file of these options.")
    parser.add_argument("--json", action="store_true", help="Print the result on stdout as one JSON object.")
    by_hand = [column for column in fields(kind) if column.metadata]
    for column in by_hand:
        if column.metadata.get("positional"):
            counted = {"nargs": column.metadata["nargs"]} if "nargs" in column.metadata else {}
            counted |= {} if column.default is MISSING else {"default": list(column.default)}
            parser.add_argument(column.name, type=str, help=column.metadata["help"], **counted)
        else:
            default = None if column.default is MISSING else list(column.default)
            options = {"default": default, "required": default is None, "help": column.metadata["help"]}
            parser.add_argument(f"--{column.name}", type=str, nargs="+", **options)
    parser.add_class_arguments(kind, as_group=False, skip={column.name for column in by_hand}, instantiate=False)
    return parser


def _quieten_libraries() -> None:
    """Their loading bars and notices would bury ours. The environment can turn them back on."""
    os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    warnings.filterwarnings("ignore", "Mismatch dtype between input and weight")  # fp32 norms under autocast
    for library in ("diffusers", "transformers"):
        if logging := sys.modules.get(f"{library}.utils.logging"):
            logging.disable_progress_bar()
