-- The tracks of the host that launch each device's work.
select device_id, list(distinct launch_track_id) as threads
from device_work
where launch_track_id is not null
group by device_id
