"""Files that a command writes when its long work is done."""

from pathlib import Path

from stream_cls.errors import StreamError


def check_destination(path: Path, source: str) -> None:
    """Fail now if the file could not be written later, or is the input. This leaves it as it is."""
    try:
        existed = path.exists()
        if existed and Path(source).exists() and path.samefile(source):
            raise StreamError(f"{path} would write over the input")
        path.open("a").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise StreamError(f"cannot write {path}: {error.strerror}") from error


def write_text(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise StreamError(f"cannot write {path}: {error.strerror}") from error
