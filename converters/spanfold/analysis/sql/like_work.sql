-- How many times as often the entries of `old` ran in `now`. Those with half of the time decide.
-- Where the names that both have hold under half of it, all the calls do.
with shared as (
    select now.calls / old.calls as ratio, coalesce(old.self, 0) + coalesce(now.self, 0) as weight
    from old
    join now using (name)
    where old.calls > 0
),

ranked as (
    select ratio, sum(weight) over (order by abs(ratio - 1), ratio) >= sum(weight) over () / 2 as is_past_half
    from shared
    qualify sum(weight) over () >= ((select sum(self) from old) + (select sum(self) from now)) / 2
)

select
    coalesce(
        first(ranked.ratio order by abs(ranked.ratio - 1)), (select sum(calls) from now) / (select sum(calls) from old), 1
    ) as ratio
from ranked
where is_past_half
