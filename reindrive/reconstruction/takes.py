"""Training data: runs of recorded frames from neighbouring cameras, with depth, in one shard per scene."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.utils.data import get_worker_info

from reindrive.config.console import progress
from reindrive.config.errors import Problems, UserError, reading, require_at_least
from reindrive.config.files import FORMAT_VERSIONS, require_space, staged
from reindrive.config.parallel import in_workers
from reindrive.config.ranks import Ranks
from reindrive.config.seeds import digest, seed_for, seeded
from reindrive.geometry import box_corners, transform
from reindrive.logs import count_frames, expand_sources, scene_digest
from reindrive.logs.sources import open_outline
from reindrive.reconstruction.depth import cameras_with_depth, depth_digest, depth_source
from reindrive.reconstruction.views import Views, neighbours, open_recording
from reindrive.scene import Clip, Scene, Shot
from reindrive.scene.scene import SYNTHETIC

MAX_MOVERS = 16
MOVED_M = 0.2
"""An actor that goes further than this during a take is moving."""
BYTES_PER_PIXEL = 7


@dataclass(frozen=True, eq=False)
class Takes:
    """N takes of T frames."""

    views: Views
    """Led by [N, T, V]."""
    left: Tensor
    """[N, T, 3]: the ego's left, in the world."""
    movers: Tensor
    """[N, T, MAX_MOVERS, 8, 3]: the corners of the nearest moving actors, or NaN."""

    @property
    def moments(self) -> Views:
        """Led by [N * T, V]."""
        return self.views.map(lambda part: part.flatten(0, 1))

    def tensors(self) -> dict[str, Tensor]:
        return vars(self.views) | {"left": self.left, "movers": self.movers}

    @staticmethod
    def of(tensors: dict[str, Tensor]) -> "Takes":
        left, movers = tensors.pop("left"), tensors.pop("movers")
        return Takes(Views(**tensors | {"depth_m": tensors["depth_m"].float()}), left, movers)


@dataclass(frozen=True)
class TakeSettings:
    clip: Clip
    stride: int
    """Recorded frames from one of a take's to the next."""
    views: int
    per_scene: int
    cameras: int
    """How many of a scene's cameras may lead a take."""
    depth: str
    """Several, with commas between them, are dealt to the scenes."""
    seed: int

    def __post_init__(self) -> None:
        require_at_least(1, stride=self.stride, per_scene=self.per_scene, cameras=self.cameras)

    @property
    def span(self) -> int:
        return (self.clip.frames - 1) * self.stride + 1

    @property
    def depths(self) -> list[str]:
        return [depth.strip() for depth in self.depth.split(",")]

    def depth_of(self, source: str) -> str:
        return self.depths[seed_for(self.seed, "depth", scene_digest(source)) % len(self.depths)]


class TakeCache:
    """Building it checks the scenes. A shard is named after all that it depends on, so runs may share a folder."""

    def __init__(self, scenes: Sequence[str], settings: TakeSettings) -> None:
        self.settings, sources, problems = settings, expand_sources(scenes), Problems()
        shared = (FORMAT_VERSIONS["takes"], settings, *map(depth_digest, settings.depths))
        for source in sources:
            with problems.at():
                if (frames := count_frames(source, needs_lidar=False)) < settings.span:
                    raise UserError(f"{source} has {frames} frames, and a clip spans {settings.span}; leave it out.")
                if not source.startswith(SYNTHETIC):  # which has every kind of depth
                    depth_source(open_outline(source), settings.depth_of(source))
        problems.raise_any()
        self.names = {source: digest(scene_digest(source), *shared) for source in sources}
        self.digest, self.files, self._starts = digest(*self.names.values()), list[Path](), [0]

    def __len__(self) -> int:
        return self._starts[-1]

    def bytes_to_write(self, folder: Path) -> int:
        clip, takes = self.settings.clip, len(self._missing(folder)) * self.settings.per_scene
        return takes * self.settings.views * clip.frames * clip.height * clip.width * BYTES_PER_PIXEL

    def fill(self, folder: Path, ranks: Ranks, workers: int | None, device: torch.device) -> None:
        """Each rank reads its share of the scenes that have no shard. A bad scene costs none of the others."""
        ranks.on_main(lambda: require_space(folder, self.bytes_to_write(folder), "the clips with their depth"))
        missing, problems = ranks.share(ranks.on_main(lambda: self._missing(folder))), Problems()
        outcomes = in_workers(partial(self._write, folder, device), missing, workers)
        problems.messages = ranks.joined([m for own in progress(outcomes, "Reading scenes", len(missing)) for m in own])
        problems.raise_any()
        self.files, self._starts = [self._file(folder, source) for source in self.names], [0]
        for file in self.files:
            with reading(file, "Delete it, and it is made again.", SafetensorError), safe_open(file, "pt") as stored:
                self._starts.append(len(self) + stored.get_slice("left").get_shape()[0])

    def of_scene(self, source: str) -> range:
        shard = list(self.names).index(source)
        return range(*self._starts[shard : shard + 2])

    def batch(self, indices: Sequence[int], device: torch.device) -> Takes:
        rows = []
        for index in indices:
            shard = bisect_right(self._starts, index) - 1
            with safe_open(self.files[shard], "pt") as stored:
                rows.append({key: stored.get_slice(key)[index - self._starts[shard]] for key in stored.keys()})  # noqa: SIM118
        return Takes.of({key: torch.stack([row[key] for row in rows]).to(device) for key in rows[0]})

    def _file(self, folder: Path, source: str) -> Path:
        return folder / f"{self.names[source]}.takes.safetensors"

    def _missing(self, folder: Path) -> list[str]:
        return [source for source in self.names if not self._file(folder, source).exists()]

    def _write(self, folder: Path, device: torch.device, source: str) -> list[str]:
        with (problems := Problems()).at():
            takes = record_takes(source, self.settings, device_here(device))
            with staged(self._file(folder, source)) as new:
                save_file(takes.tensors() | {"depth_m": takes.views.depth_m.half()}, new)
        return problems.messages


def device_here(device: torch.device) -> torch.device:
    """A forked worker cannot use a GPU."""
    return torch.device("cpu") if get_worker_info() else device


def record_takes(source: str, settings: TakeSettings, device: torch.device) -> Takes:
    """Half are led by the first camera, which scenarios use by default."""
    scene = open_recording(source, asked := settings.depth_of(source))
    depth, takes = depth_source(scene, asked), []
    first, *others = cameras_with_depth(scene, depth)[: settings.cameras]
    choices = [(camera, start) for camera in (first, *others) for start in range(scene.frames - settings.span + 1)]
    weights = torch.tensor([1 if camera == first else 1 / len(others) for camera, _ in choices], dtype=torch.float32)
    generator = seeded(settings.seed, "takes", scene.source)
    for choice in weights.multinomial(min(settings.per_scene, len(choices)), generator=generator):
        camera, start = choices[choice]
        frames, size = range(start, start + settings.span, settings.stride), (settings.clip.height, settings.clip.width)
        names = neighbours(scene, camera, settings.views, depth)
        shots = [Shot(name, scene.cameras[name].fitted(*size), frames) for name in names]
        views = _padded(Views.recorded(scene, shots, depth, device), settings.views)
        takes.append(Takes(views, scene.world_from_ego[frames, :3, 1], _movers(scene, frames)).tensors())
    return Takes.of({key: torch.stack([take[key] for take in takes]) for key in takes[0]})


def _padded(views: Views, count: int) -> Views:
    """A small rig is filled up with copies of its first camera, which show nothing."""
    real = views.rgb.shape[1]
    views = views[:, [*range(real), *[0] * (count - real)]]
    views.present[:, real:] = False
    return views


def _movers(scene: Scene, frames: range) -> Tensor:
    found = []
    for actor in scene.actors:
        poses, present = actor.world_from_box[frames], actor.present[frames]
        places = poses[present, :3, 3]
        if len(places) and (not present.all() or places[0].dist(places[-1]) > MOVED_M):
            distance = float(places[0].dist(scene.world_from_ego[frames[0], :3, 3]))
            found.append(
                (distance, transform(poses, box_corners(actor.size_m)).where(present[:, None, None], torch.nan))
            )
    movers = torch.full((len(frames), MAX_MOVERS, 8, 3), torch.nan)
    for number, (_, corners) in enumerate(sorted(found, key=lambda pair: pair[0])[:MAX_MOVERS]):
        movers[:, number] = corners
    return movers
