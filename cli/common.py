"""What every command shares: refusals without tracebacks, prompt stops, and common options."""

import gc
import json
import logging
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

PATH = click.Path(path_type=Path)
SPLITS = ("train", "val", "test")
_NOT_IN_LIGHT_INSTALL = (
    *("torch", "dask", "distributed", "dask_jobqueue"),
    *("h5py", "matplotlib", "av", "PIL"),
)
HELP = {"help_option_names": ["-h", "--help"], "show_default": True}

manifest_option = click.option(
    "--manifest", type=PATH, default="data_manifest.yaml", help="The array and its recordings."
)
store_option = click.option("--store", type=PATH, default="feats.zarr", help="The feature store.")
device_option = click.option(
    "--device",
    show_default="cuda if present, otherwise cpu",
    help="Where torch trains, or runs a CRNN.",
)
model_option = click.option(
    "--model",
    show_default="paper on CUDA, otherwise small; for seld, coloc",
    help="paper, small, small-late, steered, srp or music. For seld: coloc, max-ov2, max-ov3, "
    "coloc-plain or multi-accdoa.",
)
epochs_option = click.option(
    "--epochs",
    type=click.IntRange(1),
    show_default="the model's",
    help="Passes over the training clips.",
)
variant_option = click.option(
    "--model",
    show_default="the run's, or steered",
    help="With no run, steered, srp or music. With a CoLoC run, max-ov2 or max-ov3.",
)


def array_options(command: Callable[..., None]) -> Callable[..., None]:
    """Those that describe an array, for audio that has no manifest."""
    units = click.Choice(["m", "cm", "mm"], case_sensitive=False)
    for option in (
        channels_option,
        click.option("--overhead", is_flag=True, help="A flat array hangs above the talkers."),
        click.option(
            "--body",
            type=click.Choice(["sphere"], case_sensitive=False),
            help="The microphones are in the surface of a rigid sphere.",
        ),
        click.option(
            "--array",
            metavar="NAME|FILE.sofa",
            help="A name from `asdl arrays`, such as respeaker-usb, stereo:14cm or ambix. Or a "
            "file of the array's measured responses.",
        ),
        click.option(
            "--first-azimuth",
            default=0.0,
            help="The azimuth of the circle's channel 1, in degrees.",
        ),
        click.option(
            "--circle",
            metavar="COUNT:DIAMETER",
            help="An evenly spaced circle, such as 4:65mm. Channels run anticlockwise.",
        ),
        click.option(
            "--line",
            metavar="COUNT:LENGTH",
            help="An evenly spaced line, such as 8:35cm. Channels run from right to left. "
            "For two microphones, give --array stereo:14cm.",
        ),
        click.option(
            "--units", type=units, help="The unit of --geometry, unless its headings state it."
        ),
        click.option(
            "--geometry", type=PATH, help="A table or .npy file of the microphones' x, y and z."
        ),
    ):
        command = option(command)
    return command


tolerance_option = click.option(
    "--tolerance",
    show_default="2",
    help="How far off a position may be and count for F1: in degrees, or in pixels as 89px.",
)
task_option = click.option(
    "--task",
    type=click.Choice(["speaker", "seld"], case_sensitive=False),
    help="Talkers, which is the default; or sounds with classes.",
)
talkers_option = click.option(
    "--talkers",
    type=int,
    metavar="N",
    help="Find up to this many talkers at once, and number them by their places.",
)
track_option = click.option(
    "--track",
    type=click.IntRange(1),
    metavar="N",
    help="Which audio track, if a video has several.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


class Command(click.Command):
    """Turns a refusal into one message, and SIGTERM into an orderly stop."""

    def __init__(self, *args: Any, resumes: bool = False, **kwargs: Any) -> None:
        kwargs["context_settings"] = HELP
        super().__init__(*args, **kwargs)
        self.resumes = resumes

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse an option that is given twice, of which click would keep only the last value."""
        if not ctx.resilient_parsing:
            _, _, given = self.make_parser(ctx).parse_args(list(args))
            for option in given:
                is_single = isinstance(option, click.Option) and not (
                    option.multiple or option.is_flag
                )
                if is_single and given.count(option) > 1:
                    raise click.UsageError(
                        f"{option.opts[0]} is given {given.count(option)} times. Give it once.", ctx
                    )
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        status = 128 + signal.SIGINT

        def stop(number: int, _: Any) -> None:
            nonlocal status
            status = 128 + number
            raise KeyboardInterrupt

        previous = signal.signal(signal.SIGTERM, stop)
        # Our workers are threads, and BLAS would start a pool the size of the node under each.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.set_threshold(100_000)  # collecting during the imports costs a fifth of start-up
        log, handler = logging.getLogger("asdl"), logging.StreamHandler()
        level = log.level
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        again = " Run the same command again to continue." if self.resumes else ""
        try:
            from asdl.features.errors import AsdlError

            try:
                return super().invoke(ctx)
            except AsdlError as error:
                raise click.ClickException(str(error)) from None
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] not in _NOT_IN_LIGHT_INSTALL:
                raise
            raise click.ClickException(
                f"This needs {error.name}, which the light install leaves out. For the full one, "
                "run ./setup.sh in the clone, or `pip install /path/to/clone`."
            ) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            remedy = f"Check the path, its permissions and free space.{again}"
            raise click.ClickException(f"{where}{error.strerror or error}. {remedy}") from None
        except KeyboardInterrupt:
            click.echo(f"\nStopped.{again}", err=True)
            sys.exit(status)
        finally:
            signal.signal(signal.SIGTERM, previous)
            log.removeHandler(handler)
            log.setLevel(level)
            gc.freeze()  # and collecting at exit as much again


def argument_or_option(argument: Path | None, name: str, option: Path) -> Path:
    """A path that may be given bare or as the option of that name, but not both ways."""
    source = click.get_current_context().get_parameter_source(name)
    if argument and source is ParameterSource.COMMANDLINE:
        raise click.UsageError(f"Both {argument} and --{name} {option} are given. Give one.")
    return argument or option


def _parse_channels(
    _ctx: click.Context, _param: click.Parameter, text: str | None
) -> list[int] | None:
    if text is None:
        return None
    from asdl.features.errors import AsdlError
    from asdl.pipeline.corpus.selection import parse_channels

    try:
        return parse_channels(text)
    except AsdlError as error:
        raise click.BadParameter(str(error)) from None


channels_option = click.option(
    "--channels",
    callback=_parse_channels,
    show_default="all, or a device's own",
    help="The audio's channels that are the microphones, from 1: such as 2..5 or 2,3,5.",
)


def parse_part(_ctx: click.Context, _param: click.Parameter, text: str) -> tuple[int, int]:
    part, _, parts = text.partition("/")
    if not (part.isdecimal() and parts.isdecimal() and int(part) < int(parts)):
        raise click.BadParameter(f"{text!r}. Give I/N, with I from 0 to N - 1.")
    return int(part), int(parts)


part_option = click.option(
    "--part",
    default="0/1",
    metavar="I/N",
    callback=parse_part,
    help="Do only share I of N of the work, counting from 0.",
)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))
