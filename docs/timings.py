"""The table of commands in docs/performance.md: python docs/timings.py [COMMAND ...]

Each command runs on a small input and on one ten times as large, in a fresh process and through its Python function.
The inputs are made here, from synthetic streets that nothing was trained or tuned on.
"""

import argparse
import pkgutil
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple, get_type_hints

import numpy as np
import psutil
import torch

from reindrive.cli import COMMANDS
from reindrive.config.command import parse
from reindrive.config.errors import UserError
from reindrive.logs import open_scene
from reindrive.media import resized, to_pil, write_video
from reindrive.scene import Clip, Shot


class Row(NamedTuple):
    unit: str
    small: int
    arguments: str
    """{n} is the size, and any other field is the method of `Inputs` that makes it."""


SMALL_LOG = "--log.points 5000 --log.image_rows 160 --log.clip.frames 5"
ROWS = {
    "import": Row("frames", 5, "{log} --output out"),
    "inspect": Row("frames", 5, "{stored_log}"),
    "preview": Row("scenarios", 2, "--scenarios {scenarios} --output out"),
    "scenario": Row("scenarios", 1, "'a van cuts in from the right' --scene {street} --count {n} --output a.yaml"),
    "export": Row("scenarios", 2, "--scenarios {scenarios} --output out"),
    "mine": Row("scenarios", 2, "--scenarios {scenarios} --detector_frames 1 --output hard.yaml"),
    "sft": Row("clips and steps", 1, "--scenes {street} --clips.per_scene {n} --clips.variants 1 --steps {n}"),
    "triplets": Row("clips", 2, "--scenes {street} --clips_per_scene {n}"),
    "judge": Row("clips' triplets", 2, "--triplets {triplets} --steps {n}0"),
    "rl": Row("steps of 4 samples", 1, "--scenarios {two_scenarios} --group 4 --steps {n}"),
    "generate": Row("scenarios", 2, "--scenarios {scenarios} --output out"),
    "score": Row("frames judged", 1, "{sharp} {soft} --frames {n}"),
    "audit": Row("frames", 1, "{sharp} --frames {n}"),
    "evaluate": Row("scenarios", 1, "--scenarios {scenarios} --protocols scenarios --detected_frames 1"),
    "completion": Row("meshes and steps", 2, "--meshes {meshes} --steps {n}"),
    "reconstruction": Row("clips and steps", 1, "--scenes {street} --per_scene {n} --batch 2 --steps {n}"),
    "cotrain": Row("clips and steps", 1, "--scenes {street} --per_scene {n} --batch 1 --steps {n}"),
    "traffic": Row("steps on 20 captions each", 5, "--captions {captions} --steps {n} --reader_steps {n}"),
    "bench": Row("sweeps", 5, "render --baseline false --log.sweeps {n} " + SMALL_LOG),
}
UNTIMED = ("nano", "nano-surround")
"""They only run other commands, at a fixed size."""


class Inputs:
    """The arguments at size `n`. Files are made on first use."""

    def __init__(self, folder: Path, n: int) -> None:
        self.folder, self.n = folder, n

    def __getitem__(self, name: str) -> str:
        return str(self.n) if name == "n" else shlex.quote(str(getattr(self, name)()))

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        if not (path := self.folder / name).exists():
            make(path)
        return path

    def street(self) -> Path:
        return self.made("street", lambda path: call("import", ["synthetic:300", "--output", str(path)]))

    def scenarios(self, count: int = 0) -> Path:
        entry = f"name: spin, scene: '{self.street()}', start: 16, samples: {count or self.n}"
        text = f"scenarios: [{{{entry}, edits: [spin: {{actor: nearest, degrees: [30, 180]}}]}}]"
        return self.made(f"set-{count or self.n}.yaml", lambda path: path.write_text(text))

    def two_scenarios(self) -> Path:
        return self.scenarios(2)

    def triplets(self) -> Path:
        options = ["--scenes", str(self.street()), "--clips_per_scene", str(self.n), "--output"]
        folder = self.made(f"triplets-{self.n}", lambda path: call("triplets", [*options, str(path)]))
        shutil.rmtree(folder / "features", ignore_errors=True)  # or the next run would skip the backbone
        return folder

    def meshes(self) -> str:
        return f"synthetic:300-{299 + self.n}"

    def captions(self) -> int:
        return 20 * self.n

    def sharp(self, shrunk: int = 1) -> Path:
        def film(path: Path) -> None:
            scene = open_scene(self.street())
            shot = Shot.of(scene, Clip(height=128, width=224))
            images = (resized(shot.recorded_image(scene, f), 128 // shrunk, 224 // shrunk) for f in range(4 * self.n))
            write_video(path, torch.stack([resized(image, 128, 224) for image in images]), scene.fps)

        return self.made(f"video-{self.n}-{shrunk}.mp4", film)

    def soft(self) -> Path:
        return self.sharp(4)

    def log(self) -> Path:
        return self.made(f"log-{self.n}", lambda path: write_plain_log(path, self.n))

    def stored_log(self) -> Path:
        return self.made(f"scene-{self.n}", lambda path: call("import", [str(self.log()), "--output", str(path)]))


def write_plain_log(folder: Path, frames: int) -> None:
    """A drive at 10 m/s between two walls, behind a car: one 640x960 camera, and 30,000 points a sweep."""
    rng = np.random.default_rng(300)
    for part in ("images/front", "lidar"):
        (folder / part).mkdir(parents=True)
    for frame in range(frames):
        road, walls, car = rng.uniform(-1, 1, (3, 10_000, 3))
        walls[:, 1], car[:, 0] = np.sign(walls[:, 1]), -1
        parts = (road * [40, 8, 0], walls * [40, 8, 3] + [0, 0, 3], car * [2.2, 0.9, 0.7] + [12, 0, 0.75])
        np.save(folder / f"lidar/{frame}.npy", np.concatenate(parts).astype(np.float32))
        image = resized(torch.from_numpy(rng.integers(0, 256, (40, 60, 3), np.uint8)), 640, 960)
        to_pil(image).save(folder / f"images/front/{frame}.jpg")
    tables = {
        "cameras": [
            "name,width,height,fx,fy,cx,cy,x,y,z,qw,qx,qy,qz",
            "front,960,640,700,700,480,320,1.5,0,1.6,.5,-.5,.5,-.5",
        ],
        "poses": ["frame,time_s,x,y,z,yaw_rad", *(f"{n},{n / 10},{n},0,0,0" for n in range(frames))],
        "boxes": [
            "frame,id,category,length,width,height,x,y,z,yaw_rad",
            *(f"{n},1,car,4.5,1.9,1.5,12,0,.75,0" for n in range(frames)),
        ],
    }
    for name, lines in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(lines))


def call(name: str, arguments: list[str]) -> None:
    """The command's Python function."""
    function = pkgutil.resolve_name(f"reindrive.{COMMANDS[name].function}")
    with tempfile.TemporaryFile("w") as log, redirect_stdout(log), redirect_stderr(log):
        function(parse(name, get_type_hints(function)["config"], arguments)[0])


def run(name: str, arguments: list[str]) -> None:
    """The command in a fresh process."""
    done = subprocess.run([sys.executable, "-m", "reindrive", name, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise UserError(done.stderr.strip().splitlines()[-1])


def cpu_time() -> float:
    return sum(psutil.Process().cpu_times()[:4])


def timed(way: Callable[[str, list[str]], None], name: str, inputs: Inputs, clock: Callable[[], float]) -> float:
    """From an empty folder, so that nothing resumes."""
    arguments = shlex.split(ROWS[name].arguments.format_map(inputs))
    with tempfile.TemporaryDirectory() as empty, chdir(empty):
        began = clock()
        way(name, arguments)
        return clock() - began


def table_row(name: str, folder: Path, factors: list[int], clock: Callable[[], float]) -> str:
    sizes = [Inputs(folder, ROWS[name].small * factor) for factor in factors]
    timed(call, name, sizes[0], clock)  # imports, and any download
    work, whole = ([timed(way, name, inputs, clock) for inputs in sizes] for way in (call, run))
    amounts = f"{' and '.join(str(inputs.n) for inputs in sizes)} {ROWS[name].unit}"
    times = (", ".join(f"{seconds:.1f}" for seconds in column) for column in (whole, work, [whole[0] - work[0]]))
    return f"| `{name}` | {amounts} | {' | '.join(times)} | {f'{work[-1] / work[0]:.1f}' if work[1:] else ''} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="COMMAND", help="The rows to time; by default all.")
    parser.add_argument("--small", action="store_true", help="Leave out the large inputs.")
    parser.add_argument("--cpu", action="store_true", help="CPU time in place of wall time, for a busy machine.")
    options = parser.parse_args()
    names = options.names or [name for name in COMMANDS if name not in UNTIMED]
    if lacking := [name for name in names if name not in ROWS]:
        parser.error(f"ROWS has no entry for {', '.join(lacking)}")
    print("| Command | Inputs | Command line, s | Python function, s | Start-up, s | Growth of the work |")
    print("|---" * 6 + "|")
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            try:
                row = table_row(
                    name,
                    Path(folder),
                    [1] if options.small else [1, 10],
                    cpu_time if options.cpu else time.perf_counter,
                )
            except UserError as error:
                row, failed = f"| `{name}` | Failed: {' '.join(str(error).split())} | | | | |", True
            print(row, flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
