"""The one exception family. A message names the file, the value and the remedy."""


class AsdlError(ValueError):
    """Something the user can put right. The commands print it without a traceback."""


class DamagedError(AsdlError):
    """A piece of a store is missing or fails its checksum."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem}. Run `asdl verify` on the store to see how to mend it."
