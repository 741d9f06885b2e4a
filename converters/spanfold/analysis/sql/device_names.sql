-- The devices that have work.
select device_id, min(source_id) as source_id, min(rank) as rank, min(device) as device
from device_work
group by device_id
