-- `device_work` with its names, which our own queries seldom need and which take most of its memory.
select
    source_id, rank, device_id, device, thread as stream, id, name, role, type, step,
    start_ns, end_ns, duration_ns,
    launch_id, launch_track_id, launch_start_ns, launch_end_ns, launch_op, launch_shape, before_recording
from (select source_id, id, thread, name, role, launch_op, launch_shape from device_records)
join device_work using (source_id, id)
