"""What a removal notes in the store before it deletes, so that a stopped one can be finished."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from asdl.pipeline.io import files
from asdl.pipeline.store import nodes

# It exists for as long as a removal is unfinished. What is deleted passes through it.
TRASH = f"removed{files.PARTIAL}"


@dataclass(frozen=True)
class Unwanted:
    features: frozenset[str] = frozenset()
    snrs: frozenset[str] = frozenset()
    recordings: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.features or self.snrs or self.recordings)

    def __or__(self, other: "Unwanted") -> "Unwanted":
        return Unwanted(
            self.features | other.features,
            self.snrs | other.snrs,
            self.recordings | other.recordings,
        )

    @property
    def command(self) -> str:
        """The one that removes it, without --store."""
        words = ["asdl", "remove"]
        for option, names in (("--features", self.features), ("--snr", self.snrs)):
            if names:
                words += [option, ",".join(sorted(names))]
        for name in sorted(self.recordings):
            words += ["--recording", name]
        return shlex.join(words)

    def files(self, root: Path) -> nodes.Files:
        return nodes.group(root / TRASH, {key: sorted(names) for key, names in vars(self).items()})


def stopped_removal(root: Path) -> Unwanted | None:
    """What an unfinished removal named. That is empty if it left no note, as 0.2.0 does not."""
    note = nodes.intact_record(root / TRASH)
    unwanted = Unwanted(**{key: frozenset(names) for key, names in note.items()})
    return unwanted if note or (root / TRASH).exists() else None
