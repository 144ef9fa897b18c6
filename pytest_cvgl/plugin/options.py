"""The command-line options and their ini keys. Every pytest run imports this: keep it light."""

import os
from typing import Literal, NamedTuple

import pytest


class Option(NamedTuple):
    name: str
    metavar: str
    help: str
    repeatable: bool = False

    @property
    def flag(self) -> str:
        return "--cvgl-" + self.name.replace("_", "-")

    @property
    def key(self) -> str:
        return f"cvgl_{self.name}" + "s" * self.repeatable


SWITCH = ""  # the metavar of an option that takes no value
OPTIONS = {
    option.name: option
    for option in (
        Option("data", "NAME[=PATH]", "the dataset, such as demo or cvusa=/data/CVUSA"),
        Option("model_arg", "KEY=VALUE", "an argument for the adapter's constructor", True),
        Option(
            "data_arg", "KEY=VALUE", "an argument for the dataset, such as cities=Chicago", True
        ),
        Option("subsets", "LIST", "such as fog-3,noise, mixed or file.py:attr (default: the 80)"),
        Option("queries", "N", "score a seeded sample of N queries against the whole gallery"),
        Option("seed", "N", "the seed of the sample and of the corruptions (default: 0)"),
        Option("device", "DEVICE", "the torch device (default: cuda where there is one)"),
        Option("batch_size", "N", "images in each call of the model (default: 32)"),
        Option("gate", "GATE", "a limit to meet, such as 'clean: recall@1 >= 0.9'", True),
        Option("report", "DIR", "the folder to write results.json and the reports to"),
        Option("no_pictures", SWITCH, "leave the dataset's images out of report.html"),
        Option("baseline", "FILE", "an earlier results.json that this run must not fall behind"),
        Option("early_stop", SWITCH, "stop scoring a subset once its gates are decided"),
        Option("resume", SWITCH, "reuse the subsets that an identical earlier run finished"),
        Option("shard", "I/N", "score the I-th of N parts, for cvgl merge"),
    )
}
# Without a model these would do nothing, and the run would look as if it had been gated.
NEEDING_A_MODEL = ("model_arg", "gate", "report", "baseline", "early_stop", "resume", "shard")


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("cvgl", "cross-view geo-localization under image corruptions")
    group.addoption(
        "--cvgl-model",
        metavar="NAME",
        help="score this adapter: an entry point, module:attr or file.py:attr",
    )
    for option in OPTIONS.values():
        if option.metavar == SWITCH:
            group.addoption(option.flag, action="store_const", const="True", help=option.help)
            parser.addini(option.key, option.help, "bool")
            continue
        action = "append" if option.repeatable else "store"
        group.addoption(
            option.flag, dest=option.key, metavar=option.metavar, action=action, help=option.help
        )
        kind: Literal["linelist", "string"] = "linelist" if option.repeatable else "string"
        parser.addini(option.key, option.help, kind)


def on_command_line(config: pytest.Config, name: str) -> list[str]:
    given = config.getoption(OPTIONS[name].key)
    if given is None:
        return []
    return list(given) if OPTIONS[name].repeatable else [given]


def in_environment(name: str) -> list[str]:
    return [os.environ["CVGL_DATA"]] if name == "data" and os.environ.get("CVGL_DATA") else []


def in_ini_file(config: pytest.Config, name: str) -> list[str]:
    key = OPTIONS[name].key
    try:
        given = config.getini(key)
    except (TypeError, pytest.UsageError):
        if OPTIONS[name].metavar == SWITCH:
            raise
        given = config._inicfg[key].value  # a number or a list in the strict [tool.pytest] table
    if isinstance(given, list) and not OPTIONS[name].repeatable:
        given = ",".join(map(str, given))
    values = given if isinstance(given, list) else [given]
    return [str(value) for value in values if value != ""]
