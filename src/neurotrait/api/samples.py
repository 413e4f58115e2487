"""`match` and `pool`, which put together the people of a study."""

from collections.abc import Sequence

from neurotrait.api.command import command
from neurotrait.matching.options import Matching, MatchOptions
from neurotrait.options import Codes, Columns, PathLike, Tables
from neurotrait.storage.folders import Cohort


@command
def match(
    table: Tables,
    *,
    target: str,
    out: PathLike,
    on: Columns = (),
    exact: Columns = (),
    caliper: Sequence[str] = (),
    max_difference: float = 0.1,
    family: str | None = None,
    split: str | None = None,
    where: Sequence[str] = (),
    id_column: str | None = None,
    codes: Codes = (),
    seed: int = 0,
    overwrite: bool = False,
) -> Matching:
    """Pair people of two classes so that the classes are alike, and show their balance.

    Parameters
    ----------
    table
        A participants table, a data frame or a cohort. Further tables are joined by id.
    target
        The column whose two classes are paired.
    out
        The table to write. It has the matched people, with the columns pair and sample added.
    on
        Numeric columns, such as age, in which the classes should be alike.
    exact
        Columns that must be equal within a pair, such as site.
    caliper
        The largest difference allowed within a pair. age=3 is in that column's units, and 0.2 is in
        standard deviations of each --on column. By default there is no limit. Repeatable.
    max_difference
        The largest standardised difference allowed between the classes in any --on column. People
        are left out until every sample meets this limit. Give inf to keep every pair.
    family
        A column that marks families. At most one person is taken from each family.
    split
        Divide the pairs into separate samples, by shares (0.6,0.4) or numbers of people (434,310).
    where
        Keep only people who meet a condition, such as site!=Cambridge. Repeatable.
    id_column
        The table's column of ids, if it is not called participant_id.
    codes
        What a column's codes stand for, such as SEX:1=male,2=female. Repeatable.
    seed
        The random seed for breaking ties, choosing family members and dividing the pairs.
    overwrite
        Replace a different table that is already there.

    Returns
    -------
    Matching
        Its `table` has the pairs. Its `balance` compares the classes before and after matching, and
        `excluded` lists the people who were left out.

    Examples
    --------
    >>> import neurotrait
    >>> matching = neurotrait.match(
    ...     "participants.tsv", target="group", on="age", exact="site", out="pairs.tsv"
    ... )
    >>> pairs = matching.table.groupby("pair")
    >>> set(pairs["group"].nunique()), set(pairs["site"].nunique())
    ({2}, {1})
    >>> after = matching.balance.query("stage == 'after'")
    >>> all(after["difference"].abs() <= 0.1)
    True
    """
    options = MatchOptions.of(locals())

    from neurotrait.matching.people import match_people

    return match_people(options)


@command
def pool(
    cohorts: Sequence[PathLike],
    *,
    out: PathLike,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Cohort:
    """Join fMRI cohorts or EEG cohorts into one, keeping the parcels or channels that they share.

    The new column cohort says where each person came from. A study of the pooled cohort computes
    its scores and permutes its labels within each original cohort.

    Parameters
    ----------
    cohorts
        Two or more folders that `prepare` wrote.
    out
        Folder to write the pooled cohort to.
    jobs
        Worker processes; by default one per core.
    overwrite
        Replace a cohort that a different command wrote.

    Returns
    -------
    Cohort
        One cohort with the people of all the given cohorts.

    Examples
    --------
    >>> import neurotrait
    >>> import pandas as pd
    >>> people = pd.read_table("participants.tsv")
    >>> sites = [
    ...     neurotrait.fmri.prepare("series", participants=rows, out=f"{site}-cohort")
    ...     for site, rows in people.groupby("site")
    ... ]
    >>> pooled = neurotrait.pool(sites, out="both-sites")
    >>> pooled.participants.groupby("cohort").size().to_dict()
    {'north-cohort': 20, 'south-cohort': 20}
    """
    from neurotrait.cohorts.options import PoolOptions

    options = PoolOptions.of(locals())

    from neurotrait.api.modalities import modality_of
    from neurotrait.cohorts.pooling import pool_cohorts
    from neurotrait.reporting import add_report

    modality = modality_of(Cohort.open(options.cohorts[0]))
    return pool_cohorts(options, modality.same_data, modality.write_pool, add_report)
