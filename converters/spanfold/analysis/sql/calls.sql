-- The calls whose work may be known, summed where their arguments agree. Those of an operator inside a graph
-- are in the `extra` of its first kernel.
with each as (
    select
        path, source_id, callers.op, callers.shape, device_ns, kernels, duration_ns, cycles, calls, bytes,
        if(in_graph, try(json_extract(extra, '$.captured')::varchar), args) as arguments
    from called
    join launched using (row)
    join callers using (path)
),

parsed as (
    select
        *,
        try(json_extract(arguments, $keys)::varchar[]) as given,
        if(
            regexp_matches(arguments, '"(flops|macs|gflops|bytes_accessed|input_types|provider)"'),
            try(json_extract_string(
                arguments, ['$.flops', '$.macs', '$.gflops', '$.bytes_accessed', '$.input_types', '$.provider']
            )),
            null
        ) as stated
    from each
)

select
    path, source_id, op, shape, given, device_ns > 0 as launches, kernels > 0 as has_kernel,
    coalesce(stated[6], 'CPUExecutionProvider') = 'CPUExecutionProvider' as may_be_on_host,
    sum(calls)::double as repeats, sum(device_ns)::double as launched_ns,
    sum(duration_ns)::double as own_ns, sum(cycles)::double as own_cycles,
    sum(coalesce(
        coalesce(try_cast(stated[1] as double), 2 * try_cast(stated[2] as double)) * calls,
        try_cast(stated[3] as double) * duration_ns
    )) as stated_flops,
    -- A ggml node's `bytes` includes its operands only where they were recorded with their types.
    sum(coalesce(try_cast(stated[4] as double) * calls, if(stated[5] is null, null, bytes))) as stated_bytes
from parsed
group by 1, 2, 3, 4, 5, 6, 7, 8, stated[1] is null, stated[2] is null, stated[3] is null, stated[4] is null
