-- What `--gate sums` judges in diff's `entries`: the sum of each section that both sides have, or else shares.
select
    if(count(distinct producer) over () > 1, producer, '') as name,
    concat_ws(' ', basis, if(unit = 'ns', 'time', unit), 'in ' || lane) as measure, unit,
    sum(base) as base, sum(new) as new
from entries
where compared = 'amount'
group by producer, basis, unit, lane
having count(base) > 0 and count(new) > 0
union all
select name, 'share', 'share', coalesce(base_share, 0), coalesce(new_share, 0)
from entries
where compared = 'share' and share_change is not null
order by name, measure
