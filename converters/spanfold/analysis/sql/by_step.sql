with in_stages as (
    select
        source_id, step_id as id,
        sum(tokens) filter (phase = 'prefill')::bigint as prefill_tokens,
        sum(duration_ns) filter (phase = 'prefill') / prefill_tokens as prefill_per_token,
        sum(tokens) filter (phase = 'decode')::bigint as decode_tokens,
        sum(duration_ns) filter (phase = 'decode') / decode_tokens as decode_per_token
    from stages
    where tokens is not null
    group by source_id, step_id
),

of_steps as (
    select
        1 as position,
        concat_ws(
            ' ', 'step', step,
            coalesce(detail, if(step is null or count(distinct id) over numbered > 1, name, null)),
            if(status = 'partial', '(in part)', null)
        ) as name,
        source_id, rank, device, step, phase, unit, total, elapsed_ns, busy_ns, idle_ns, compute_ns,
        communication_ns, exposed_communication_ns, tokens,
        if(phase is not distinct from 'mixed', null, total / tokens) as per_token,
        prefill_tokens, prefill_per_token, decode_tokens, decode_per_token,
        if(calls > 1, calls, null) as repeats, total / repeats as per_repeat, id, device_id
    from steps
    left join in_stages using (source_id, id)
    window numbered as (partition by source_id, step)
),

-- Work outside the steps may lie on both sides of them, so it has no one length.
in_no_step as (
    select
        if(scope = 'before', 0, 2) as position,
        if(scope = 'before', $before, '(outside any step)') as name,
        source_id, rank, device, 'ns' as unit,
        if(scope = 'before', last_ns - first_ns, null) as elapsed_ns, elapsed_ns::double as total,
        busy_ns, elapsed_ns - busy_ns as idle_ns, compute_ns, communication_ns, exposed_communication_ns,
        device_id
    from busy
    join device_names using (device_id)
    where scope != 'device' and exists (select 1 from steps)
)

select * exclude (position, id, device_id, source_number)
from (select * from of_steps union all by name select * from in_no_step)
join (select source_id, rowid as source_number from cuts) using (source_id)
order by position, step, rank nulls first, source_number, id, device_id
