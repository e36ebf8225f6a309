"""The small backbone's language: a few ways to say each weather, among words that mean nothing to it."""

import random
import string
from typing import Any

from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTokenizer

from reindrive.logs.synthetic.variants import Variant
from reindrive.scene.scene import PROMPT

TOKENS = 77
PHRASES = {
    "day": ("day", "daytime", "in daylight", "at noon", "in the morning", "in the afternoon"),
    "dusk": ("dusk", "at dusk", "sunset", "at sunset", "in the evening", "twilight", "at dawn", "sunrise"),
    "night": ("night", "at night", "nighttime", "dark", "at midnight", "after dark", "night time"),
    "clear": ("clear", "clear weather", "clear sky", "dry"),
    "rain": ("rain", "rainy", "in the rain", "heavy rain", "rainy weather", "raining", "wet road", "storm"),
    "snow": ("snow", "snowy", "in the snow", "heavy snow", "snowy weather", "snowing", "winter", "blizzard"),
    "fog": ("fog", "foggy", "in fog", "heavy fog", "foggy weather", "mist", "misty", "haze"),
}
SUNNY = ("sunny", "sunny weather", "sunshine")
FILLERS = "a the an of on in with and street road city town car cars traffic driving scene view photo busy light"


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


def tokenizer() -> Any:
    """Each known word is one token, and any other text is spelt out."""
    phrases = [PROMPT.lower(), *SUNNY, FILLERS, *(phrase for own in PHRASES.values() for phrase in own)]
    letters = sorted(ByteLevel.alphabet())
    pieces, merges = [*letters, *(f"{letter}</w>" for letter in letters)], dict[tuple[str, str], None]()
    # Words grow from their ends. Only a last piece then ever merges, so no word's merges can break another's.
    for word in " ".join(phrases).split():
        merges |= {(word[n - 1], f"{word[n:]}</w>"): None for n in range(len(word) - 1, 0, -1)}
    pieces += [*map("".join, merges), "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    return CLIPTokenizer(vocab=vocabulary, merges=list(merges), model_max_length=TOKENS)
