"""The panels on which features go with which traits."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from lake.errors import InputError, first_few
from lake.formats.sheets import plain_heading
from lake.jobs.report.panels import Panel, Rows, Scope, literal
from lake.plots.overviews import draw_significance

_MOST_VARIABLES, _MOST_GROUPS, _MOST_SHOWN, _MOST_OF_EACH = 8, 12, 15, 6
# Filled a test at a time, since one query would hold them all in memory at once.
_TABLE = """\
create table tests (kind text, source text, feature text, variable text, effect_is text,
    n_subjects bigint, effect double, p_value double);"""
_RANKING = f"""\
with scaled as (
    select *, p_value * count(*) over () / count(*) over (order by p_value) as scaled
    from tests where p_value is not null
)
select * exclude (scaled), min(scaled) over (order by p_value desc) as q_value from scaled
qualify row_number() over (
    partition by kind order by p_value, source, feature, variable
) <= {_MOST_OF_EACH}
order by p_value, kind, source, feature, variable"""
_SHOWN = {
    "rank_test": "coalesce('correlation with ' || level, 'share of variance')",
    "correlation_test": "'correlation'",
}
_BOOKKEEPING = re.compile(
    r"(^|[\W_])(ids?|accession|alias|run|lane|subject|patient|participant|reads?|bases?|spots"
    r"|bytes|library|instrument)($|[\W_])"
)


def associations(scope: Scope) -> Iterator[Panel]:
    tests, untested = _tests(scope)
    among = ", among := 'chosen'" * (scope.cohort is not None)
    inserts = [
        f"insert into tests select '{kind}', source, feature, {literal(name)}, {_SHOWN[macro]},\n"
        f"    n_subjects, effect, p_value from {macro}('{kind}', {literal(name)}{among})\n"
        "    where cohort is null;"
        for (kind, name), macro in tests.items()
    ]
    if inserts:
        chosen = f"create view chosen as select cohort, sample_id from samples {scope.where()};"
        yield Panel(
            "Top associations",
            f"The strongest {_MOST_OF_EACH} for each kind of feature. Each subject counts once, "
            "and is compared only within its cohort. q is corrected for all of the tests together. "
            f"Tested: {', '.join(dict.fromkeys(name for _, name in tests))}."
            + f" Not tested: {first_few(untested, 20)}; --variable chooses."
            * bool(untested),
            "\n".join([chosen * bool(among), _TABLE, *inserts, _RANKING]),
            _draw,
        )
    if scope.cohort is None:
        yield Panel(
            "Models",
            "The terms of the lake's models that have the smallest p-values.",
            f"""
            select model, feature, term, level, n_subjects, estimate, se, p_value, q_value
            from model_results where term not in ('intercept', 'cohort') and p_value is not null
            order by p_value, model, feature, term, level limit {_MOST_SHOWN}
            """,
        )


def _tests(scope: Scope) -> tuple[dict[tuple[str, str], str], list[str]]:
    """The macro for each kind of feature and variable, and the variables that are passed over."""
    types = dict(zip((view := scope.run("from samples")).columns, view.types, strict=True))
    columns = scope.run(
        f"""
        select measure, name, count(*), count(distinct lower(value)),
            count(distinct (cohort, lower(value))) > count(distinct cohort)
        from (select distinct cohort, sample_id, measure from measured_samples {scope.where()})
        join metadata using (cohort, sample_id)
        where value is not null group by measure, name order by measure, count(*) desc, name
        """
    ).fetchall()
    names = list(dict.fromkeys(name for _, name, *_ in columns))
    asked, headings = set(map(plain_heading, scope.variables)), set(map(plain_heading, names))
    if unknown := [name for name in scope.variables if plain_heading(name) not in headings]:
        raise InputError(
            f"the samples with results have no {first_few(unknown)}, only {first_few(names, 20)}"
        )
    tests, taken = {}, Counter[str]()
    for kind, name, samples, values, varies_in_a_cohort in columns:
        is_number = str(types[name]) in ("BIGINT", "DOUBLE", "DATE") and values > 2
        is_trait = (
            (is_number or values <= min(_MOST_GROUPS, samples / 2))
            and varies_in_a_cohort
            and not _BOOKKEEPING.search(name)
        )
        if plain_heading(name) in asked if asked else is_trait and taken[kind] < _MOST_VARIABLES:
            tests[kind, name] = "correlation_test" if is_number else "rank_test"
            taken[kind] += 1
    tested = {name for _, name in tests}
    return tests, [name for name in names if name not in tested and not asked]


def _draw(rows: Rows) -> Figure:
    names = [("type " * (row["kind"] == "cst") + row["feature"], row["variable"]) for row in rows]
    q_values = np.array([row["q_value"] for row in rows])
    return draw_significance(names, [row["kind"] for row in rows], q_values)
