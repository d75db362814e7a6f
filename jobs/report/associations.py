"""The panels on which features go with which traits."""

from __future__ import annotations

import re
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
create table tests (kind text, source text, feature text, variable text, level text,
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
_BOOKKEEPING = re.compile(
    r"(^|[\W_])(ids?|accession|alias|run|lane|subject|patient|participant|reads?|bases?|spots"
    r"|bytes|library|instrument)($|[\W_])"
)


def associations(scope: Scope) -> Iterator[Panel]:
    tests, untested = _tests(scope)
    pairs = scope.run(
        f"""
        select distinct measure, name
        from (select cohort, sample_id, measure from measured_samples {scope.where()})
        join metadata using (cohort, sample_id) where value is not null order by all
        """
    ).fetchall()
    among = ", among := 'chosen'" * (scope.cohort is not None)
    inserts = [
        f"insert into tests select '{kind}', source, feature, {literal(name)}, "
        f"{'level' if tests[name] == 'rank_test' else 'null'}, n_subjects, effect, p_value\n"
        f"    from {tests[name]}('{kind}', {literal(name)}{among}) where cohort is null;"
        for kind, name in pairs
        if name in tests
    ]
    if inserts:
        chosen = f"create view chosen as select cohort, sample_id from samples {scope.where()};"
        yield Panel(
            "Top associations",
            f"The {_MOST_OF_EACH} least p-values of each kind. Each subject counts once, and is "
            "compared only within its cohort. The effect is a correlation: with a number, or with "
            "being of the level named. With more groups it is a share of variance. q is corrected "
            f"for all of the tests together. Tested: {', '.join(tests)}."
            + f" Not tested: {first_few(untested, 20)}; --variable chooses."
            * bool(untested),
            "\n".join([chosen * bool(among), _TABLE, *inserts, _RANKING]),
            _draw,
        )
    if scope.cohort is None:
        yield Panel(
            "Models",
            "The terms of the lake's models with the least p-values.",
            f"""
            select model, feature, term, level, n_subjects, estimate, se, p_value, q_value
            from model_results where term not in ('intercept', 'cohort') and p_value is not null
            order by p_value, model, feature, term, level limit {_MOST_SHOWN}
            """,
        )


def _tests(scope: Scope) -> tuple[dict[str, str], list[str]]:
    """The macro for each variable that was asked for, or else for those that look like traits."""
    types = dict(zip((view := scope.run("from samples")).columns, view.types, strict=True))
    columns = scope.run(
        f"""
        select name, count(distinct spelt), count(distinct (cohort, spelt)) > count(distinct cohort)
        from (select *, lower(value) as spelt from metadata {scope.where()})
        where spelt is not null group by name order by count(*) desc, name
        """
    ).fetchall()
    possible, traits = {}, []
    for name, values, varies_in_a_cohort in columns:
        if str(types[name]) in ("BIGINT", "DOUBLE") and values > 2:
            possible[name] = "correlation_test"
        elif values <= _MOST_GROUPS or scope.variables:
            possible[name] = "rank_test"
        if name in possible and varies_in_a_cohort and not _BOOKKEEPING.search(name):
            traits.append(name)
    by_heading = {plain_heading(name): name for name in possible}
    if unknown := [name for name in scope.variables if plain_heading(name) not in by_heading]:
        raise InputError(
            f"the samples have no {first_few(unknown)}, only {first_few(list(possible), 20)}"
        )
    asked = [
        name if name in possible else by_heading[plain_heading(name)] for name in scope.variables
    ]
    tests = {name: possible[name] for name in asked or traits[:_MOST_VARIABLES]}
    return tests, [name for name, *_ in columns if name not in tests and not asked]


def _draw(rows: Rows) -> Figure:
    names = [("type " * (row["kind"] == "cst") + row["feature"], row["variable"]) for row in rows]
    q_values = np.array([row["q_value"] for row in rows])
    return draw_significance(names, [row["kind"] for row in rows], q_values)
