"""Running the panels, and writing them as one HTML file."""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import resources
from importlib.metadata import version
from pathlib import Path

import jinja2
import matplotlib
from matplotlib.figure import Figure

from lake.errors import InputError
from lake.jobs.engine.planner import LakeState, preview
from lake.jobs.outputs.files import FIGURE_FORMATS, replacing, save_figure
from lake.jobs.report import associations, clades, communities, contents, genomes
from lake.jobs.report.panels import Panel, Rows, Scope, tidy
from lake.jobs.selection import rows_of
from lake.jobs.stages import STAGES
from lake.store.connection import Session
from lake.store.snapshots import Snapshot

_MOST_ROWS = 25
_SECTIONS: list[tuple[str, Callable[[Scope], Iterator[Panel]], str]] = [
    ("Contents", contents.contents, "The lake is empty."),
    ("What failed", contents.problems, "Nothing has failed, or been left out."),
    ("Coverage", clades.coverage, "No pileups. They need samples with reads, and a reference."),
    ("Clades", clades.clades, "No clade calls. They need pileups on a reference with clades."),
    (
        "Community types",
        communities.community_types,
        "No types. They need `add profiles`, and `add centroids` or `train`.",
    ),
    ("Gene gain and loss", genomes.gain_and_loss, "No rates. They need `add pangenome`."),
    ("Protein domains", genomes.domains, "No genomes with domains. They need `add genomes`."),
    (
        "Associations",
        associations.associations,
        "Nothing to test. That needs samples with results, and metadata that vary in a cohort.",
    ),
]


@dataclass(frozen=True)
class _Shown:
    panel: Panel
    name: str
    """Of its place in the page, and of its figure's file."""
    sql: str
    rows: Rows
    """The first few."""
    size: int
    figure: Figure | None


def write_report(
    snapshot: Snapshot,
    target: Path,
    cohort: str | None,
    variables: Sequence[str],
    figures: Path | None,
    figure_format: str,
) -> None:
    if figure_format not in FIGURE_FORMATS:
        raise InputError(f"figures are {', '.join(FIGURE_FORMATS)}, not {figure_format!r}")
    if figures and figures.exists() and not figures.is_dir():
        raise InputError(f"{figures}: is not a folder")
    rows_of(snapshot, "samples", cohort=cohort)  # Refuses an unknown cohort.
    with replacing(target) as scratch:
        scope, names = Scope(Session(snapshot), cohort, variables), set[str]()
        sections = [
            (title, [its for panel in panels(scope) if (its := _run(scope, panel, names))], lack)
            for title, panels, lack in _SECTIONS
        ]
        page = _template().render(
            lake=snapshot.store.location.uri.rstrip("/").rpartition("/")[2],
            cohort=cohort,
            sections=sections,
            pending=sum(len(plan.jobs) for plan in preview(LakeState(snapshot), STAGES)),
            written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            version=version("strainlake"),
        )
        scratch.write_text(page, encoding="utf-8")
    if figures:
        figures.mkdir(parents=True, exist_ok=True)
        drawn = {its.name: its.figure for _, shown, _ in sections for its in shown if its.figure}
        for name, figure in drawn.items():
            save_figure(figures / f"{name}.{figure_format}", figure)


def _run(scope: Scope, panel: Panel, taken: set[str]) -> _Shown | None:
    """A panel without rows is left out."""
    if not (rows := scope.run(sql := tidy(panel.sql)).to_dicts()):
        return None
    name = _slug(panel.title)
    while name in taken:
        name += "-2"
    taken.add(name)
    figure = panel.draw(rows) if panel.draw else None
    return _Shown(panel, name, sql, rows[:_MOST_ROWS] * panel.tabulated, len(rows), figure)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"cell": _cell, "image": _image, "slug": _slug}
    return environment.from_string((resources.files(__package__) / "page.html").read_text("utf-8"))


def _slug(title: str) -> str:
    """
    >>> _slug("Coverage of ../E. coli")
    'coverage-of-e-coli'
    """
    return "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:80]


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}" if value else "0"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def _image(figure: Figure) -> str:
    """Its text is left to the browser, whose fonts have letters that Matplotlib's lacks."""
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(action="ignore"):
        figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
