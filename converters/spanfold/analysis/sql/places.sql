-- What to call each device: with its run and its rank, where the devices differ in those.
select
    device_id, source_id, run, device_names.device,
    concat_ws(
        ', ',
        if(count(distinct run) over () > 1, run, null),
        if(count(distinct device_names.rank) over () > 1, 'rank ' || device_names.rank, null),
        if(count(*) over (partition by run, device_names.rank, device_names.device) > 1, sources.name, null),
        device_names.device
    ) as place
from device_names
join sources using (source_id)
