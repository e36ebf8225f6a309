"""Code that is not installed with reindrive: optional packages, and users' own functions."""

import pkgutil
import shlex
import sys
from importlib.util import find_spec
from typing import Any, NamedTuple

from reindrive.config.errors import UserError


class Extra(NamedTuple):
    module: str
    requirement: str
    """As in pyproject.toml. Unlike `reindrive[extra]`, it installs the same way from a checkout, a wheel or git."""
    terms: str = ""


EXTRAS = {
    "yolo": Extra("ultralytics", "ultralytics-opencv-headless>=8.4", " (AGPL-3.0)"),
    "fid": Extra("torch_fidelity", "torch-fidelity"),
    "deepspeed": Extra("deepspeed", "deepspeed>=0.20"),
    "gsplat": Extra("gsplat", "gsplat>=1.5"),
    "musiq": Extra("pyiqa", "pyiqa", " (for non-commercial use)"),
}


def require_extra(name: str, needed_by: str) -> None:
    """Refuse with the command that installs it. Nothing is imported."""
    module, requirement, terms = EXTRAS[name]
    if not (sys.modules.get(module) or find_spec(module)):
        raise UserError(
            f"{needed_by} needs {module}{terms}, which is not installed; run: pip install {shlex.quote(requirement)}"
        )


def import_function(name: str, option: str, wanted: str = "a function") -> Any:
    """What `module:name` names, for the setting `option`."""
    fix = f"Give module:name of {wanted}, with the module on PYTHONPATH."
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import {option} '{name}': {error}. {fix}") from error
    if not callable(found):
        raise UserError(f"{option} '{name}' cannot be called. {fix}")
    return found
