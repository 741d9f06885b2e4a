-- Each device's allocations and releases, numbered in time order. A release has a negative `change`.
with events as materialized (
    select
        source_id, rank, id, parent_id, step, start_ns, start_ns - first_ns as after_ns,
        json_extract_string(
            if(json_valid(args), args, '{}'),
            ['Device Type', 'Device Id', 'Total Allocated', 'Total Reserved', 'Bytes', 'Addr', 'tf_op']
        ) as recorded
    from memory_records
    join memory_sources using (source_id)
    where start_ns is not null
),

named as (
    select
        * exclude (recorded),
        concat_ws(
            ' ',
            coalesce($device_types[try_cast(recorded[1] as usmallint) + 1], 'device'),
            try_cast(recorded[2] as uinteger)
        ) as device,
        if(try_cast(recorded[3] as bigint) >= 0, recorded[3]::bigint, null) as allocated,
        try_cast(recorded[4] as bigint) as reserved,
        try_cast(recorded[5] as bigint) as change, recorded[5] is not null and change is null as is_garbled,
        recorded[6] as address,
        -- XLA names the operator in the event.
        nullif(nullif(recorded[7], ''), '(null)') as op
    from events
)

select *, row_number() over (partition by source_id, device, allocated is null order by start_ns, id) as nth
from named
