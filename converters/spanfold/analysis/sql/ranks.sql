-- Each rank's time in collectives, how much of it was waiting, and how much waiting it `caused` the others.
with own as (
    select
        member, run, source_id, rank, device, world_size,
        sum(duration_ns)::bigint as total, sum(waiting)::bigint as waiting, bool_or(is_matched) as is_matched
    from collectives
    group by all
),

blamed as (select last_member as member, sum(waiting)::bigint as caused from collectives group by all),

titled as (
    select
        own.*, coalesce(caused, 0) as caused,
        coalesce('rank ' || own.rank, if((select count(*) from sources) > 1, sources.name, null)) as title,
        bool_or(is_matched) over (partition by own.run) as can_tell
    from own
    join sources using (source_id)
    left join blamed using (member)
)

select
    source_id, rank, device,
    concat_ws(', ', title, if(title is null or count(*) over (partition by source_id) > 1, device, null)) as name,
    total, if(can_tell, waiting, null) as waiting, if(can_tell, caused, null) as caused,
    run, member, count(*) over (partition by run) as ranks, world_size::bigint as world_size
from titled
order by member
