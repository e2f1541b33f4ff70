"""Every option is explained, and no value on a command line is dropped."""

import click
import pytest
from corpora import refused

from asdl.cli.main import main


def commands(group=main, words=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))
        else:
            yield pytest.param((*words, name), command, id=name)


@pytest.mark.parametrize(("words", "command"), list(commands()))
def test_an_option_given_twice_is_refused(words, command):
    options = [p for p in command.params if isinstance(p, click.Option)]
    singles = [option for option in options if not (option.is_flag or option.multiple)]
    assert singles or words == ("arrays",)
    for option in singles:
        once = [option.opts[0], *["1"] * option.nargs]
        assert f"{option.opts[0]} is given 2 times" in refused(*words, *once, *once)


def test_options_that_take_several_values_may_be_repeated():
    words = ["--out", "a", "--split", "train", "--split", "test"]
    assert main.commands["export"].make_context("export", words).params["splits"] == (
        "train",
        "test",
    )


@pytest.mark.parametrize(
    ("command", "option"), [("info", "--store"), ("verify", "--store"), ("check", "--manifest")]
)
def test_a_path_given_both_ways_is_refused(command, option):
    assert f"Both a and {option} b" in refused(command, "a", option, "b")


@pytest.mark.parametrize(("words", "command"), list(commands()))
def test_every_option_has_a_sentence_of_help(words, command):
    options = [p for p in command.params if isinstance(p, click.Option)]
    assert [option.name for option in options if not (option.help or "").endswith(".")] == []
