-- What work was queued behind in the gaps whose cause is `other`, as far as the host's calls tell.
with queued as materialized (
    select gaps.device_id, gaps.duration_ns, 2 * (launch_end_ns - gaps.start_ns) > gaps.duration_ns as in_launch,
        launch_track_id, launch_start_ns
    from device_work as work
    join gaps on work.source_id = gaps.source_id and work.id = work_id
    where cause = 'other'
),

calls as materialized (
    select
        track_id, start_ns, name, regexp_matches(name, $event_wait) as waits,
        regexp_matches(name, $graph_launch) as replays, launch_id is not null as has_work
    from (
        select source_id, id, track_id, start_ns, name from runtime_records
        where track_id in (select launch_track_id from queued)
    ) as calls
    left join (select distinct source_id, launch_id from device_work) as launches
        on calls.source_id = launches.source_id and id = launch_id
    where has_work or waits or replays or regexp_matches(name, $kernel_launch)
)

select
    device_id, 'queued behind' as what,
    case
        when in_launch then 'its own launch, which had not yet returned'
        when own.replays then 'other nodes of its graph'
        when before.waits then 'an event (' || before.name || ')'
        when not before.has_work then 'unrecorded work (' || before.name || ')'
        else '(not recorded)'
    end as name,
    sum(duration_ns)::bigint as total
from queued
asof left join calls as own on launch_track_id = own.track_id and launch_start_ns >= own.start_ns
asof left join calls as before on launch_track_id = before.track_id and launch_start_ns > before.start_ns
group by 1, 2, 3
