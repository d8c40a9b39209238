"""Looking into a file that may be of any kind, and finding the files that go with it."""

from pathlib import Path, PureWindowsPath


def first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def named_beside(header: Path, name: str) -> Path | None:
    """The file in a header's folder that it names, perhaps by its path on another machine."""
    wanted = PureWindowsPath(name).name
    return next((f for f in header.parent.iterdir() if f.name == wanted and f != header), None)
