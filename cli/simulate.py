"""asdl simulate"""

from typing import Any

import click

from asdl import pipeline
from asdl.cli.common import PATH, Command, task_option


@click.command(cls=Command)
@task_option
@click.option(
    "--out",
    type=PATH,
    show_default="data/simulated; if varied, data/varied; for seld, data/seld",
    help="A new or empty folder for the audio, the labels and the manifest.",
)
@click.option(
    "--array",
    type=PATH,
    help="A manifest whose array, field of view, frame rate and views to use instead of the "
    "built-in ones. It needs no recordings. Or an array by name, or a SOFA file.",
)
@click.option(
    "--speech",
    type=PATH,
    help="A folder of real speech to use instead of synthetic voices, with a subfolder of "
    "sound files for each talker. For seld it is one more class, after those of --sounds.",
)
@click.option(
    "--varied",
    is_flag=True,
    help="Give each recording its own room, talkers, levels and noises, instead of the quiet "
    "studio.",
)
@click.option(
    "--sounds",
    type=PATH,
    help="A folder of real sounds that are not speech, to play as noise. It implies --varied. "
    "For seld, the events themselves, in a subfolder for each class.",
)
@click.option(
    "--responses",
    type=PATH,
    help="A folder of measured impulse responses, with mics.csv and sources.csv, to use instead "
    "of simulated rooms. It implies --varied. For seld, only the test scenes use it.",
)
@click.option(
    "--talkers",
    type=int,
    help="Make each recording a meeting of this many seated talkers, from 1 to 8. It implies "
    "--varied.",
)
@click.option(
    "--overlap",
    type=float,
    metavar="SHARE",
    show_default="0.15",
    help="The share of a meeting's speech in which two talk at once, from 0 to 0.5.",
)
@click.option(
    "--polyphony",
    type=int,
    show_default="3",
    help="For seld, the most events at once, from 1 to 5.",
)
@click.option(
    "--noise",
    metavar="KIND:SNR",
    show_default="a random mixture",
    help="quiet; or one of fan, diffuse, sounds, babble, hum and pink with its SNR in dB, as in "
    "fan:5. It implies --varied.",
)
@click.option(
    "--train", type=int, show_default="14; for seld, 80", help="How many training recordings."
)
@click.option(
    "--val", type=int, show_default="2; for seld, 8", help="How many validation recordings."
)
@click.option("--test", type=int, show_default="4; for seld, 24", help="How many test recordings.")
@click.option(
    "--seconds",
    type=float,
    show_default="12; for seld, 30",
    help="The length of each recording, from 2 to 300 seconds, or to 600 with --talkers.",
)
@click.option(
    "--sample-rate",
    type=int,
    show_default="48000; for seld, 24000",
    help="The audio's sample rate, from 8000 to 192000 Hz.",
)
@click.option(
    "--rt60",
    type=float,
    show_default="0.3; if varied, up to 1.05; for seld with --sounds, 0.15 to 0.9",
    help="The room's reverberation time, from 0.01 to 1 second; in the studio, from 0.15.",
)
@click.option(
    "--distance",
    type=float,
    nargs=2,
    show_default="3 4; if varied, 0.5 5; for seld, 1 2, or 1 3.5 with --sounds",
    metavar="NEAR FAR",
    help="The least and greatest distance of a source from the array, from 0.2 to 10 metres.",
)
@click.option("--seed", type=int, default=0, help="The same seed gives the same recordings.")
def simulate(**options: Any) -> None:
    """Make labelled recordings in a simulated room."""
    pipeline.simulate(**options)
