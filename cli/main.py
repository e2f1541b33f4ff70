"""asdl"""

import click

from asdl.cli.arrays import arrays
from asdl.cli.check import check
from asdl.cli.common import HELP
from asdl.cli.evaluate import evaluate
from asdl.cli.export import export
from asdl.cli.extract import extract
from asdl.cli.importing import importing
from asdl.cli.predict import predict
from asdl.cli.select import select
from asdl.cli.show import show
from asdl.cli.simulate import simulate
from asdl.cli.stores import info, remove, stage, verify
from asdl.cli.study import study
from asdl.cli.train import train


@click.group(
    commands=[
        simulate,
        importing,
        check,
        extract,
        train,
        evaluate,
        predict,
        show,
        arrays,
        study,
        select,
        export,
        info,
        verify,
        stage,
        remove,
    ],
    context_settings=HELP,
)
@click.version_option(package_name="asdl-pipeline")
def main() -> None:
    """Cache microphone-array features, and train a network to detect and locate a talker."""
