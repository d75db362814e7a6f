"""The `add` verbs."""

from typing import Annotated

import typer
from typer import Argument, Context, Option

from lake.errors import InputError, first_few, repeats
from lake.jobs.cli.options import Reference, open_lake

add = typer.Typer(no_args_is_help=True, help="Record an input. The first one creates the lake.")

_LabelFile = Annotated[
    str | None,
    Argument(metavar="FILE", help="A genome and its label on each line, as for PHLAME."),
]


@add.command("reference")
def add_reference(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME")],
    assemblies: Annotated[
        list[str] | None,
        Argument(metavar="ISOLATE", help="Assemblies, or FASTQ or BAM files."),
    ] = None,
    fasta: Annotated[
        str | None, Option(metavar="REF", help="The reference genome. Needed the first time.")
    ] = None,
    isolates: Annotated[
        str | None, Option(metavar="SHEET", help="Columns: genome, and assembly, fastq_1 or bam.")
    ] = None,
    outgroup: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Another species' genome, whose reads could stray here."),
    ] = None,
    tree: Annotated[
        str | None, Option(metavar="FILE", help="A Newick or NEXUS tree, in place of building one.")
    ] = None,
    build_tree: Annotated[
        bool, Option("--build-tree", help="Drop a tree that was given earlier.")
    ] = False,
    classifier: Annotated[
        str | None, Option(metavar="FILE", help="A PHLAME database, in place of isolates.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="NAME", help="Compete for reads with this group's references.")
    ] = None,
    no_group: Annotated[bool, Option("--no-group", help="Leave a group.")] = False,
    replace: Annotated[
        bool, Option("--replace", help="Let an isolate or database take an earlier one's place.")
    ] = False,
) -> None:
    """Add a reference genome and the isolates that define its clades.

    Run it again with the same NAME to add more isolates.
    """
    if group and no_group:
        raise InputError("give --group or --no-group, not both")
    open_lake(context).add_reference(
        name,
        fasta,
        assemblies or (),
        isolates=isolates,
        outgroups=outgroup or (),
        tree=tree,
        build_tree=build_tree,
        classifier=classifier,
        group="" if no_group else group,
        replace=replace,
    )


@add.command("samples")
def add_samples(
    context: Context,
    files: Annotated[
        list[str],
        Argument(
            metavar="SHEET | FILE | ACCESSION",
            help="Sheets; FASTQ, BAM, CRAM or SAM; or studies, samples and runs of ENA or SRA.",
        ),
    ],
    cohort: Annotated[str, Option(metavar="NAME", help="The study that the samples belong to.")],
    replace: Annotated[
        bool, Option("--replace", help="Let other reads take the name of an earlier sample.")
    ] = False,
    all_runs: Annotated[
        bool, Option("--all-runs", help="Take runs that are labelled as amplicons or RNA too.")
    ] = False,
    once: Annotated[
        bool, Option("--once", help="Do not read these sheets and accessions at each refresh.")
    ] = False,
) -> None:
    """Add samples from sheets, read files or accessions.

    A sheet has sample_id, and fastq_1 with or without fastq_2, or bam. Its other columns are
    metadata. ENA file reports, SRA RunInfo and Run Selector tables, nf-core/fetchngs sheets and
    lists of accessions work as they are.
    """
    open_lake(context).add_samples(cohort, files, replace=replace, all_runs=all_runs, once=once)


@add.command("level")
def add_level(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME")],
    file: _LabelFile = None,
    clade: Annotated[
        list[str] | None, Option(metavar="[LABEL=]CLADE", help="In place of FILE. Repeat it.")
    ] = None,
    reference: Reference = None,
) -> None:
    """Name a set of disjoint clades, for the view clade_composition.

    Clades in FILE are forced in, however small they are or short their branches.
    """
    open_lake(context).add_level(name, file, clades=_labelled(clade), reference=reference)


@add.command("clades")
def add_clades(
    context: Context,
    file: _LabelFile = None,
    clade: Annotated[
        list[str] | None, Option(metavar="LABEL=CLADE", help="In place of FILE. Repeat it.")
    ] = None,
    reference: Reference = None,
) -> None:
    """Give clades labels of your own.

    Clades in FILE are forced in, however small they are or short their branches.
    """
    open_lake(context).add_clades(file, clades=_labelled(clade), reference=reference)


def _labelled(given: list[str] | None) -> dict[str, str]:
    """
    >>> _labelled(["LGV=C.2", "C.1"])
    {'LGV': 'C.2', 'C.1': 'C.1'}
    """
    pairs = [
        (label or clade, clade) for label, _, clade in (g.rpartition("=") for g in given or ())
    ]
    if repeated := repeats(label for label, _ in pairs):
        raise InputError(f"the label {first_few(repeated)} is given twice")
    return dict(pairs)
