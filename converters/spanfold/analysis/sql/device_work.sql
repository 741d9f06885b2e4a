-- The kernels, copies and fills that keep a device busy, each with its launch.
with spans as materialized (
    select
        source_id, rank, id, work_type, track_id, step, start_ns, duration_ns, launch_id,
        launch_op is not null as has_operator
    from device_records
    where kind = 'span' and start_ns is not null and duration_ns is not null
        and (counted_ns is not null or (lane is not null and relation not in ('alternative', 'overlap')))
),

launches as (
    select source_id, id as launch_id, track_id, start_ns, start_ns + duration_ns as end_ns, role
    from launch_records
),

linked as (
    select
        spans.*, device_id, device,
        launches.track_id as launch_track_id, launches.start_ns as launch_start_ns,
        launches.end_ns as launch_end_ns, launches.role = 'operator' as launched_by_operator,
        -- A cut may have dropped the launch that gave the work its step or its operator.
        launch_id is not null or (is_cut and (step is not null or has_operator)) as had_launch
    from spans
    join tracks using (track_id)
    join cuts using (source_id)
    left join launches using (source_id, launch_id)
),

on_stream as (select track_id, min(start_ns) as first_ns from linked where had_launch group by track_id),

on_device as (select device_id, min(start_ns) as first_ns from linked where had_launch group by device_id)

select
    source_id, rank, device_id, device, id, work_type as type, step,
    start_ns, start_ns + duration_ns as end_ns, duration_ns,
    launch_id, launch_track_id, launch_start_ns, launch_end_ns, launched_by_operator,
    -- It has no launch, and was queued ahead of all that has one: on its stream, or else on its device.
    coalesce(not had_launch and start_ns < coalesce(on_stream.first_ns, on_device.first_ns), false)
        as before_recording
from linked
left join on_stream using (track_id)
left join on_device using (device_id)
