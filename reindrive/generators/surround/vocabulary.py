"""The small backbone's whole language: a few ways to say each weather, among words that mean nothing to it."""

import re
import string
from functools import cache
from typing import Any

from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTokenizer

from reindrive.config.errors import UserError
from reindrive.logs.synthetic.variants import TIMES, WEATHERS, Variant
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
NEUTRAL = {*PROMPT.lower().split(), *FILLERS.split(), "at", "after", "time", "sky", "weather"}
HEAVY = "heavy"
"""It only ever stood before rain, snow or fog."""
MEANINGS = {
    word: kind
    for kind, own in (*PHRASES.items(), ("clear", SUNNY))
    for word in " ".join(own).split()
    if word not in (*NEUTRAL, HEAVY)
}
OVERCAST = "under an overcast sky"
"""`reindrive scenario` writes it, so it is taken, though the synthetic world has no such day."""


@cache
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


def weather_of(prompt: str) -> Variant:
    """What the small backbone draws for a prompt. One that it would get wrong, or read only in part, is refused."""
    words = re.findall(rf"[^\s{re.escape(string.punctuation)}]+", prompt.lower().replace(OVERCAST, " "))
    named = {MEANINGS[word]: word for word in words if word in MEANINGS}
    known = {*NEUTRAL, *MEANINGS, *[HEAVY] * any(kind in named for kind in WEATHERS[1:])}
    if strange := [word for word in dict.fromkeys(words) if word not in known]:
        raise UserError(
            f"the small backbone would pass over '{', '.join(strange)}' in the prompt. It reads only a time "
            f"({', '.join(TIMES)}) and a weather ({', '.join(WEATHERS)}), and no negation; name just what you want, as "
            "in 'Rain at night'."
        )
    for kinds in (TIMES, WEATHERS):
        if len(clash := [named[kind] for kind in kinds if kind in named]) > 1:
            raise UserError(
                f"the small backbone cannot draw both '{clash[0]}' and '{clash[1]}'; keep one in the prompt."
            )
    return Variant.of("+".join(named))
