-- The kernels that communicate. A `description` has the arguments of `nccl.message`.
-- Each device of a process is a `member` of its run's job, which is to say a rank.
with kernels as materialized (select * from device_work where type = 'communication'),

described as materialized (
    select
        source_id, id, path, row, parameters_row, inputs_row, name, op,
        json_extract(if(json_valid(args), args, '{}'), $message_keys) as recorded
    from message_records
    semi join kernels using (source_id)
),

jobs as (select source_id, run, max(world_size) over (partition by run) as world_size from sources)

select
    run, world_size, kernels.source_id, rank, device, kernels.id, step, before_recording,
    dense_rank() over (order by run, rank, kernels.source_id, device_id) as member,
    coalesce(launch_start_ns, start_ns) as called_ns, end_ns, duration_ns,
    json_array(
        [paths.collective, own.op, own.name], own.recorded,
        coalesce(parameters.recorded, own.recorded), coalesce(inputs.recorded, own.recorded), world_size
    )::text as description
from kernels
join jobs using (source_id)
join described as own using (source_id, id)
join paths using (path)
left join described as parameters on parameters.row = own.parameters_row
left join described as inputs on inputs.row = own.inputs_row
