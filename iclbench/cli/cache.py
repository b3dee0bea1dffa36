"""`iclbench cache`."""

from argparse import Namespace
from pathlib import Path

from ..models.cache import Cache, default_folder


def main(arguments: Namespace) -> None:
    cache = Cache(Path(arguments.dir or default_folder()).expanduser())
    if arguments.clear:
        cache.clear()
    results, size = cache.size()
    print(f"{cache.path}: {results:,} results, {size / (1 << 20):.1f} MiB")
