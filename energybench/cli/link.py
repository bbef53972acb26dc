"""The options that `model` and `advise` share: the radio, and which end is the device."""

from typing import Any

import click

from energybench.cli.common import DURATION, RATE, together
from energybench.errors import InputError
from energybench.model.radio import Radio, load_radio

link_options = together(
    click.option("--radio", metavar="NAME|FILE", help="wlan, wlan-2002, 3g, lte, a file, or none."),
    click.option("--link-rate", type=RATE, help="The sustained rate, in place of the radio's."),
    click.option("--round-trip", type=DURATION, help="The round-trip time, likewise."),
    click.option(
        "--power-saving/--no-power-saving", default=True, help="The radio's; on by default."
    ),
    click.option("--radio-awake", is_flag=True, help="Leave out the radio's ramp and tail."),
    click.option(
        "--side",
        type=click.Choice(["both", "client", "server"]),
        help="Whose energy counts, in a run. Default: the end or ends that it measured.",
    ),
)


def chosen_radio(options: dict[str, Any], default: Radio | None = None) -> Radio | None:
    name, rate, round_trip_s = options["radio"], options["link_rate"], options["round_trip"]
    radio = default if name is None else None if name.lower() == "none" else load_radio(name)
    if radio is None:
        if rate is not None or round_trip_s is not None or not options["power_saving"]:
            raise InputError(
                "--link-rate, --round-trip and --no-power-saving need a radio", "give --radio"
            )
        return None
    if not options["power_saving"]:
        radio = radio.always_awake()
    if rate is not None:
        radio = radio.at_rate(rate)
    return radio if round_trip_s is None else radio.with_round_trip(round_trip_s)
