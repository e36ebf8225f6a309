"""The prompts that the small backbone takes."""

from dataclasses import replace
from itertools import product

import pytest
from transformers import CLIPTokenizer

from reindrive.config.errors import UserError
from reindrive.generators.surround.backbone import BackboneFiles
from reindrive.generators.surround.vocabulary import PHRASES, tokenizer, weather_of
from reindrive.logs.synthetic.variants import Variant
from reindrive.traffic.request import TIMES, WEATHER, Request


@pytest.fixture(scope="module")
def small():
    return BackboneFiles.of("nano-sd")


def test_each_trained_phrase_is_read_as_its_weather_however_it_is_typed():
    for kind, phrases in PHRASES.items():
        assert {weather_of(f" {phrase.upper()}, in the city!\n") for phrase in phrases} == {Variant.of(kind)}
    assert weather_of("Night-time/heavy storm") == Variant.of("night+rain")


def test_every_prompt_that_a_sentence_gives_is_taken():
    spelt = {"any": "", "sun": "", "overcast": "", "dawn": "dusk"}
    for pair in product(WEATHER, TIMES):
        assert weather_of(Request("", (), *pair).prompt) == Variant.of("+".join(spelt.get(word, word) for word in pair))


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        ("No rain", "pass over 'no'"),
        ("rain-free", "'free'"),
        ("A red bus in a snowstorm", "'red, bus, snowstorm'"),
        ("Heavy traffic", "'heavy'"),
        ("夜", "'夜'"),
        ("Rain and mist", "both 'rain' and 'mist'"),
        ("A dark morning", "both 'morning' and 'dark'"),
    ],
)
def test_only_the_small_backbone_refuses_what_it_would_misread(small, prompt, cause):
    with pytest.raises(UserError, match=cause):
        small.require_prompt(prompt)
    other = CLIPTokenizer(vocab=tokenizer().get_vocab() | {"red</w>": 9999}, merges=[], model_max_length=77)
    replace(small, tokenizer=other).require_prompt(prompt)
