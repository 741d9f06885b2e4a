-- What each source spent on each call path, in each unit.
with by_path as materialized (
    select
        path, source_id, rank, min(track_id) as first_track, max(track_id) as last_track,
        sum(calls) as calls, sum(bytes) as bytes,
        sum(duration_ns) as ns, sum(coalesce(counted_ns, self_ns)) as own_ns,
        sum(cycles) as cycles, sum(coalesce(counted_cycles, self_cycles)) as own_cycles, sum(cost) as cost
    from records
    where path is not null
    group by all
),

by_unit as materialized (
    select
        path, source_id, rank, unit, first_track, last_track, above, is_part,
        calls::double as calls, bytes::double as bytes,
        (case unit when 'ns' then ns when 'cycles' then cycles else cost end)::double as total,
        (case unit when 'ns' then own_ns when 'cycles' then own_cycles end)::double as stored
    from by_path
    join units using (path)
),

parts as (
    select above as path, source_id, rank, unit, sum(total) as total from by_unit where is_part group by all
),

-- No self time is stored for a cost, nor for some rows that do not count. It is what their parts leave.
rests as (
    select whole.*, whole.total - coalesce(parts.total, 0) as rest
    from by_unit as whole
    left join parts
        on (whole.path, whole.source_id, whole.unit) = (parts.path, parts.source_id, parts.unit)
        and whole.rank is not distinct from parts.rank
)

select
    path, source_id, rank, unit, first_track, last_track, calls, bytes, total,
    coalesce(stored, case when abs(rest) <= abs(total) * 1e-12 then 0 when rest > 0 then rest end) as self
from rests
