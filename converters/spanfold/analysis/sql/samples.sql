-- What the gate and `trend` go by: a row for each measure of each sample of each case, on each rank or process.
-- A sample is a whole step or a stage. A recording that has neither is one sample.
--   benchmark With whatever tells its source from the others, this names the case.
--   measure   `elapsed`, `device work`, or a sum on another basis, such as `device cycles`.
--   value     In `unit`, and `per` token, call, step or run.
--   covers    The time of the whole sample, in `unit`. Only the first of a sample's measures has it.
--   job       Its run, but one for all the processes that were recorded together.
with whole_steps as materialized (
    select steps.*, basis, start_ns is not null or device_id is not null as is_span
    from steps
    left join (select source_id, step_id as id, basis from own_steps) using (source_id, id)
    where total is not null and detail is distinct from 'empty'
    qualify status = if(bool_or(status = 'whole') over (partition by source_id), 'whole', 'restated')
),

-- Stages that restate others, as a log's last summary does, serve where nothing else has a phase.
own_stages as materialized (
    select * from stages
    where not restates or source_id not in (
        select source_id from whole_steps where phase is not null
        union all
        select source_id from stages where not restates and lane is null
    )
),

-- A request is as long as its reply, and so says nothing that its stages do not.
requests as (
    select source_id, step_id as id, count(tokens) > 0 as has_tokens from own_stages group by all
),

-- A collective lasts as long as it waits for another rank, so it is no work.
launched as materialized (
    select source_id, device_id, step, sum(duration_ns) as work_ns
    from device_work
    where type != 'communication' and not before_recording
    group by all
),

-- KTransformers' printed table counts a token once in each layer.
in_layers as (
    select source_id, step_id as id, nullif(count(distinct layer), 0) as layers
    from outline
    where counts_tokens and not is_step
    group by all
),

of_steps as materialized (
    select
        source_id, device_id, step, id, phase, tokens, layers, basis, unit, total,
        concat_ws(
            ' ',
            if(basis = 'predicted', basis, null),
            coalesce(detail, if(is_span, 'step', regexp_replace(name, $step_number, '\1', 'gi').rtrim(' #_:=.-'))),
            -- Tokens that run at once cost less each, so each batch size is a case.
            if(is_span and phase is not null, '(batch of ' || tokens || ')', null)
        ) as benchmark,
        case
            when tokens is not null and phase is distinct from 'mixed' then 'token'
            when calls is not null and not is_span then 'call'
            else 'step'
        end as per,
        case per when 'token' then tokens when 'call' then nullif(calls, 0) else 1 end as times
    from whole_steps
    left join requests using (source_id, id)
    left join in_layers using (source_id, id)
    where has_tokens is null or detail is not null or (is_span and not has_tokens)
),

within_steps as (
    select source_id, step_id as id, basis, unnest(['ns', 'cycles']) as unit,
        unnest([sum(counted_ns), sum(counted_cycles)]) as total
    from outline
    where not is_span
    group by source_id, step_id, basis
),

stepless as materialized (
    select source_id, source_id in (select source_id from device_names) as has_device
    from sources
    anti join (select source_id from steps where total is not null union select source_id from stages) using (source_id)
    -- A process that only starts the others is no case.
    where has_device or run not in (
        select run from sources
        semi join (select source_id from steps union select source_id from device_names) using (source_id)
    )
),

sections_summed as materialized (
    select
        source_id, basis, has_device, unnest(['ns', 'cycles', coalesce(min(cost_unit), 'cost')]) as unit,
        unnest([sum(counted_ns), sum(counted_cycles), sum(cost) filter (parent_id is null)]::double[]) as total,
        max(start_ns + duration_ns) filter (counted_ns > 0) - min(start_ns) filter (counted_ns > 0) as extent_ns
    from records
    join stepless using (source_id)
    where basis != 'device' or not has_device
    group by source_id, basis, has_device
),

of_recordings as (
    select
        source_id, device_id, null as basis, 'ns' as unit, unnest(['elapsed', 'device work']) as measure,
        unnest([max(end_ns) - min(start_ns), sum(duration_ns) filter (type != 'communication')]::double[]) as total
    from device_work
    semi join stepless using (source_id)
    where not before_recording
    group by source_id, device_id
    union all by name
    select source_id, unit, 'elapsed' as measure, coalesce(extent_ns, total) as total
    from sections_summed
    where (basis, unit, has_device) = ('wall', 'ns', false)
    union all by name
    select
        source_id, basis, unit, total,
        if((basis, unit) = ('wall', 'ns'), 'time summed over threads', basis || ' ' || if(unit = 'ns', 'time', unit))
            as measure
    from sections_summed
    where (basis, unit) != ('wall', 'ns') or extent_ns is not null
),

measured as (
    select *, 'elapsed' as measure, total as covers from of_steps
    union all by name
    select of_steps.* replace (coalesce(work_ns, 0) as total), 'device work' as measure
    from of_steps
    left join launched using (device_id, step)
    where device_id is not null
    union all by name
    select of_steps.* replace (paced_ns as total), 'elapsed time on the device' as measure
    from of_steps
    join device_paces using (source_id, device_id, step)
    union all by name
    -- Where no launch ties a device's work to a step, each step has its share of all of it.
    select of_steps.* replace (
        launched.device_id as device_id, work_ns / count(*) over (partition by launched.device_id) as total
    ), 'device work' as measure
    from of_steps
    join (from launched anti join (from steps where device_id is not null) using (source_id)) as launched using (source_id)
    union all by name
    select of_steps.* replace (within.unit as unit, within.total as total),
        within.basis || ' ' || if(within.unit = 'ns', 'time', within.unit) as measure
    from of_steps
    join within_steps as within using (source_id, id)
    where (within.basis, within.unit) != (of_steps.basis, of_steps.unit)
    union all by name
    select
        source_id, step, phase, tokens, 'elapsed' as measure, 'ns' as unit, duration_ns as total, total as covers,
        concat_ws(' ', detail, 'model=' || model, 'in ' || lane) as benchmark,
        if(tokens is null, 'call', 'token') as per, coalesce(tokens, nullif(calls, 0), 1) as times
    from own_stages
    left join step_models using (source_id, step_id)
    union all by name
    select
        *, if(basis = 'predicted', 'prediction', 'whole recording') as benchmark, 'run' as per, 1 as times,
        if(rank() over (partition by source_id order by measure != 'elapsed', measure) = 1, total, null) as covers
    from of_recordings
    where total is not null
)

select
    run, job, source_id, rank, device_id, benchmark, phase,
    measure, unit, per, step, tokens, layers, total / times as value, covers::double as covers
from measured
join sources using (source_id)
join jobs using (source_id)
where value is not null
