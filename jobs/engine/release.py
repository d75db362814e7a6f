"""Which strainlake a process runs."""

import hashlib
from functools import cache
from importlib import metadata, resources
from pathlib import Path


@cache
def release() -> str:
    """The version and a digest of the source, since two checkouts can have one version."""
    digest, root = hashlib.sha256(), Path(str(resources.files("lake")))
    # In a checkout, jobs and sql are symlinks, which a glob does not enter.
    folders = (root, root / "jobs", root / "sql")
    files = {path for its in folders for kind in ("py", "sql") for path in its.rglob(f"*.{kind}")}
    for path in sorted(files):
        digest.update(path.read_bytes())
    return f"{metadata.version('strainlake')}+{digest.hexdigest()[:10]}"
