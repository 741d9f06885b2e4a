-- A run is a job. But traces that have no ranks, and ran at the same time, are the processes of one.
-- Labels say that a file is a run, except for rocprofv3's, which writes a file for each process.
with extents as (
    select source_id, min(start_ns) as start_ns, max(end_ns) as end_ns
    from (select source_id, start_ns, end_ns from device_work union all select source_id, start_ns, end_ns from own_steps)
    group by source_id
),

ordered as (
    select
        source_id, run, start_ns,
        if(rank is null and start_ns is not null and (labels is null or producer = 'rocprofv3'),
            [producer, labels], [run]) as peers,
        start_ns >= max(end_ns) over (
            partition by peers order by start_ns, source_id rows between unbounded preceding and 1 preceding
        ) and len(peers) > 1 as begins
    from sources
    left join extents using (source_id)
),

numbered as (
    select *, count(*) filter (begins) over (partition by peers order by start_ns, source_id) as number
    from ordered
)

select source_id, min(run) over (partition by peers, number) as job, start_ns is not null as is_trace
from numbered
