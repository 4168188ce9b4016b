"""`covey image` manages the image cache that all of this user's clusters share."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from covey.api.errors import CoveyError
from covey.cli.common.output import align_columns
from covey.cli.common.plain_values import PlainGroup

if TYPE_CHECKING:
    from covey.images.cache import ImageCache

app = typer.Typer(
    cls=PlainGroup, help="Manage the images that all your clusters share.", no_args_is_help=True
)


@contextmanager
def _open_cache(action: str) -> Iterator["ImageCache"]:
    """Open the cache, and prefix any error in the block with the action that failed."""
    from covey.images.cache import ImageCache
    from covey.images.service import default_cache
    from covey.linux.files import explain_full_disk

    try:
        yield ImageCache(default_cache())
    except CoveyError as error:
        raise CoveyError(f"cannot {action}: {error}") from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename and str(error.filename) not in action else ""
        cause = f"{place}{error.strerror or error}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = explain_full_disk(default_cache()) or f"{default_cache()}: {error.strerror}"
        raise CoveyError(f"cannot {action}: {cause}") from None


@app.command()
def load(
    archive: Annotated[
        str, typer.Argument(help="A `docker save` or OCI archive, an OCI layout's folder, or - for stdin.")
    ],
    name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Name the archive's one image, such as app:dev.")
    ] = None,
) -> None:
    """Add the images of an archive."""
    from covey.images import archives
    from covey.images.reference import parse_reference

    with _open_cache(f"load {'standard input' if archive == '-' else archive}") as cache:
        reference = None if name is None else parse_reference(name)
        if archive != "-" and Path(archive).is_dir():
            records = archives.load(cache, Path(archive), reference)
        else:
            with open(0 if archive == "-" else archive, "rb", closefd=archive != "-") as file:
                records = archives.load(cache, file, reference)
    for record in records:
        typer.echo(f"Loaded {record.name}")
    if any(record.name.endswith(":latest") for record in records):
        typer.echo("A pod pulls a :latest image anew unless it sets imagePullPolicy: IfNotPresent.", err=True)


@app.command("list")
def list_images() -> None:
    """Show the cached images."""
    from covey.images.prune import in_use

    with _open_cache("list images") as cache:
        pinned = cache.pinned()
        rows = [
            (
                record.name,
                (record.digest or record.manifest.config.digest).partition(":")[2][:12],
                f"{record.size / 1e6:.1f} MB",
                "loaded" if record.loaded else "pulled",
                "yes" if in_use(record, pinned) else "no",
            )
            for record in cache.records()
        ]
    rows.insert(0, ("NAME", "DIGEST", "SIZE", "SOURCE", "IN USE"))
    for line in align_columns(rows, gap=3):
        typer.echo(line)


@app.command()
def prune(
    everything: Annotated[
        bool, typer.Option("--all", help="Also remove loaded images, which cannot be pulled again.")
    ] = False,
) -> None:
    """Remove the pulled images that no running cluster uses."""
    from covey.images import prune as pruning

    with _open_cache("prune images") as cache:
        removed, kept = pruning.prune(cache, loaded_too=everything), cache.records()
    for record in removed:
        typer.echo(f"Removed {record.name}")
    why = "in use" if everything else "in use or loaded (--all removes loaded images too)"
    typer.echo(f"{len(removed)} removed, {len(kept)} kept" + (f" as {why}" if kept else ""))
