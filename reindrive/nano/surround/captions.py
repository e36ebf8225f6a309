"""The captions that the small backbone is trained on."""

import random
import string

from reindrive.generators.surround.vocabulary import FILLERS, PHRASES, SUNNY
from reindrive.logs.synthetic.variants import Variant
from reindrive.scene.scene import PROMPT


def caption(variant: Variant, rng: random.Random) -> str:
    """A clear day often goes unsaid, so that a prompt that names no weather gets one."""
    if rng.random() < 0.3:
        return f"{PROMPT}. {variant.description}" if variant.description else PROMPT
    said = [word for word in (variant.time, variant.weather) if word not in ("day", "clear") or rng.random() < 0.4]
    parts = [rng.choice(PHRASES[word]) for word in said]
    parts += [rng.choice(SUNNY)] * (not variant.description and rng.random() < 0.2)
    parts += rng.sample(FILLERS.split(), rng.randrange(not parts, 5))
    parts += ["".join(rng.choices(string.ascii_lowercase, k=rng.randrange(2, 9))) for _ in range(rng.randrange(4))]
    rng.shuffle(parts)
    text = "".join(part + rng.choice((" ", " ", " ", ". ", ", ")) for part in parts).strip()
    return f"{PROMPT}{rng.choice(('. ', ', ', ' '))}{text}" if rng.random() < 0.5 else text
