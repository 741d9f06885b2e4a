-- Each step as its own records have it, before any device's work is looked at.
with own as (
    select
        source_id, step_id,
        first(rank)::int as rank, first(step) as step, first(name order by id) as name,
        first(basis order by id) as basis, first(phase order by id) as phase,
        first(detail order by id) as detail, first(tokens order by id) as tokens,
        first(calls order by id) as calls, bool_and(restates) as restates, bool_or(is_mixed) as is_mixed,
        min(start_ns) as start_ns, max(start_ns + duration_ns) as end_ns,
        coalesce(max(start_ns + duration_ns) - min(start_ns), first(duration_ns)) as duration_ns,
        bool_or(from_marker) as from_marker, first(cycles) as cycles, first(cost) as cost, first(cost_unit) as cost_unit
    from outline
    where is_step
    group by source_id, step_id
),

-- Beside a device, a stage's own length says nothing of the work that it queued. It only names its step.
named as (
    select
        source_id, step_id,
        if(count(distinct phase) = 1, first(phase), 'mixed') as phase,
        if(count(distinct detail) = 1, first(detail), null) as detail,
        if(count(tokens) = count(*), sum(tokens)::bigint, null) as tokens
    from outline
    where is_stage and is_span and source_id in (select source_id from device_work)
    group by source_id, step_id
),

-- The stages of a step all see the same tokens.
seen as (
    select source_id, step_id, max(tokens) as tokens from outline where counts_tokens group by all
)

select
    own.* exclude (phase, detail, tokens, is_mixed),
    coalesce(own.phase, named.phase) as phase,
    coalesce(own.detail, named.detail, named.phase) as detail,
    case
        when own.phase is null and named.phase is not null then named.tokens
        when own.phase is not null or not is_mixed then coalesce(own.tokens, seen.tokens)
    end as tokens,
    -- A window keeps a step's span whole, but not the work that it launched outside the window.
    -- Nor is a step whole whose end was not recorded.
    coalesce(start_ns < from_ns or end_ns > until_ns, false) or (start_ns is not null and duration_ns is null)
        as is_partial,
    -- Steps that follow one another, with no step or work cut out between them, share a stretch.
    if(skips_steps, step - dense_rank() over in_order, 0) + count(waiting) over in_order as stretch
from own
join cuts using (source_id)
left join named using (source_id, step_id)
left join seen using (source_id, step_id)
left join (select distinct source_id, step, step as waiting from backlogs) using (source_id, step)
window in_order as (partition by source_id order by step)
