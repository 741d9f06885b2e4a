"""How evenly parallel branches, such as KTransformers' `tp.N`, share their work."""

from collections.abc import Iterator

from spanfold.analysis.database import Database
from spanfold.analysis.tables import Finding, Table
from spanfold.support.figures import amount


def _findings(database: Database) -> Iterator[Finding]:
    if not database.rows("select 1 from paths where lane is not null limit 1"):
        return
    for row in database.rows("select * from by_lane where over_mean >= 0.05 order by over_mean desc limit 1"):
        yield Finding(
            row["total"] * row["over_mean"] / (1 + row["over_mean"]),
            f"The lanes are uneven: {row['name']} took {row['over_mean']:.1%} more than their mean, "
            f"most of all in {row['stage']} (+{amount(row['stage_over_mean'], row['unit'])}).",
        )


TABLE = Table(
    "Lanes that run side by side",
    {"basis": ("basis", "place"), "total": ("total", "amount"), "over_mean": ("over the mean", "share")},
    "the profile has no branches that run in parallel, as KTransformers' tp.N do",
    _findings,
)
