"""Build the wheel, install it alone in a temporary place, and use it from an empty folder: make wheel-test

What it must hold is read off the checkout, so a new recipe, scenario set or model needs no entry here.
"""

import json
import os
import pkgutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import get_type_hints

CHECKOUT = Path(__file__).resolve().parents[1]
MAX_WEIGHTS_MB = 43
SCENARIO = "scenarios: [{name: a, scene: 'synthetic:1', start: 16, edits: [spin: {actor: nearest, degrees: 90}]}]"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        target, empty = Path(scratch, "installed"), Path(scratch, "empty")
        empty.mkdir()
        pip = [sys.executable, "-m", "pip", "--quiet"]
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", scratch, CHECKOUT], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        subprocess.run([*pip, "install", "--no-deps", "--no-compile", "--target", target, wheel], check=True)
        check_files(target / "reindrive")
        # -S skips the .pth file through which an editable install would put the checkout on the path.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(target), *site.getsitepackages()])}

        def python(*arguments: object) -> str:
            command = [sys.executable, "-S", *map(str, arguments)]
            done = subprocess.run(command, cwd=empty, env=environment, capture_output=True, text=True)
            require(not done.returncode, f"{' '.join(command)} failed:\n{done.stderr}")
            return done.stdout + done.stderr * ("importtime" in arguments)

        helped = python("-X", "importtime", target / "bin/reindrive", "--help")
        require("COMMAND" in helped and "torch" not in helped.split(), "`reindrive --help` imports torch")
        python(Path(__file__).resolve(), target)
        (empty / "set.yaml").write_text(SCENARIO)
        summary = json.loads(
            python("-m", "reindrive.rl.train", "--scenarios=set.yaml", "--steps=1", "--group=2", "--json")
        )
        require(Path(summary["model"]).is_relative_to(target.resolve()), f"the model came from {summary['model']}")
        require((empty / "runs/rl/report.html").is_file(), "the run left no report")
        print(f"{wheel.name}, {wheel.stat().st_size / 1e6:.1f} MB: works outside the checkout")


def check_files(package: Path) -> None:
    for source, installed in ((CHECKOUT / "reindrive", package), (CHECKOUT / "configs", package / "configs")):
        files = [file for file in source.rglob("*") if file.is_file() and file.suffix != ".pyc"]
        missing = [str(file) for file in files if not (installed / file.relative_to(source)).is_file()]
        require(not missing, f"the wheel lacks {', '.join(missing)}")
    weights_mb = sum(file.stat().st_size for file in (package / "weights").rglob("*") if file.is_file()) / 1e6
    require(weights_mb < MAX_WEIGHTS_MB, f"the bundled weights are {weights_mb:.1f} MB, over {MAX_WEIGHTS_MB}")


def check_names(target: Path) -> None:
    """In the installed package: every command imports, and every recipe, scenario set and model is found by name."""
    from reindrive.cli import COMMANDS
    from reindrive.config.files import find_config, find_weights
    from reindrive.config.recipes import read_recipe
    from reindrive.data_builders.cases import ScenarioConfig, load_scenarios

    functions = {name: pkgutil.resolve_name(f"reindrive.{command.function}") for name, command in COMMANDS.items()}
    for file in CHECKOUT.glob("configs/*/*.yaml"):
        found = find_config(file.stem, folder := file.parent.name, "recipe")
        require(found.is_relative_to(target), f"{file} resolves to {found}")
        if folder == "scenarios":
            require(bool(load_scenarios(ScenarioConfig(scenarios=file.stem))), f"the set {file.stem} is empty")
        else:
            require(folder in functions, f"{file} is a recipe of no command")
            read_recipe(found, get_type_hints(functions[folder])["config"])
    for model in CHECKOUT.glob("reindrive/weights/*/*/"):
        found = Path(find_weights(model.name, model.parent.name))
        require(found.is_relative_to(target) and found.is_dir(), f"{model} resolves to {found}")


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        sys.exit(f"error: {otherwise}")


if __name__ == "__main__":
    check_names(Path(sys.argv[1])) if sys.argv[1:] else main()
