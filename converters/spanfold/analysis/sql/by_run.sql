-- A row for each run. Its times are those of its longest case of each kind.
with described as (
    select
        run, min(position) as position, min(labels) as labels, count(*) as sources,
        string_agg(distinct producer, ', ' order by producer) as producer,
        string_agg(distinct device, ', ' order by device) as device,
        string_agg(distinct model, ', ' order by model) as model
    from sources
    join run_order using (run)
    group by run
),

timed as (
    select
        run,
        first(amount order by covers desc, name) filter (is_step) as step_ns,
        first(benchmark order by covers desc, name) filter (is_step) as step_name,
        first(1e9 / amount order by covers desc, name) filter (per = 'token' and phase = 'prefill') as prefill,
        first(1e9 / amount order by covers desc, name) filter (per = 'token' and phase = 'decode') as decode,
        first(amount order by covers desc, name) filter (per = 'token' and phase is null) as token_ns
    from (select *, per in ('step', 'call') and phase is null as is_step from run_cases)
    where measure = 'elapsed' and unit = 'ns' and amount > 0
    group by run
),

-- The time, or else the cycles or cost, of all its samples.
totals as (
    select run, unit, sum(covers) as total
    from run_cases
    group by run, unit
    qualify row_number() over (partition by run order by total is null, unit != 'ns', unit) = 1
),

idle as (
    select run, sum(idle_ns) / nullif(sum(window_ns), 0) as idle_share
    from by_device
    join sources using (source_id)
    group by run
)

select
    run, labels, producer, device, model, sources, step_ns, nullif(step_name, 'step') as step_name,
    1e9 / token_ns as tokens_per_s,
    prefill as prefill_tokens_per_s, decode as decode_tokens_per_s, idle_share, run as name, total, unit
from described
left join timed using (run)
left join totals using (run)
left join idle using (run)
order by position
