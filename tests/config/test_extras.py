import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from reindrive.config.errors import UserError
from reindrive.config.extras import EXTRAS, import_function, require_extra

DECLARED = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("name", sorted(DECLARED.keys() - {"dev"}))
def test_a_missing_extra_names_the_command_that_installs_it(name, monkeypatch):
    monkeypatch.setitem(sys.modules, EXTRAS[name].module, None)
    with pytest.raises(UserError, match=r"^this needs") as caught:
        require_extra(name, "this")
    assert shlex.split(str(caught.value).partition("run: ")[2]) == ["pip", "install", *DECLARED[name]]


@pytest.mark.parametrize(("name", "words"), [("no.such:thing", "cannot import"), ("json", "cannot be called")])
def test_a_function_that_cannot_be_had_is_named_with_its_option(name, words):
    with pytest.raises(UserError, match=f"(?=.*{words})(?=.*hook '{name}')"):
        import_function(name, "hook")
