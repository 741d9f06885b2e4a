-- Each measure of each case in each run: its median sample, on the slowest rank or process, as in the gate.
with by_place as (
    select
        run, name, benchmark, phase, measure, unit, per, median(value) as middle, sum(covers) as covers,
        median(tokens) filter (phase = 'prefill') as prompt,
        list(distinct source_id) over (partition by run, name) as source_ids
    from (select *, concat_ws(': ', variant, benchmark) as name from samples join variants using (source_id))
    group by run, name, benchmark, phase, measure, unit, per, source_id, device_id
)

select
    run, name, min(benchmark) as benchmark, min(phase) as phase, measure, unit, per,
    max(middle) as amount, count(*) as places, max(covers) as covers, max(prompt) as prompt,
    first(source_ids) as source_ids
from by_place
group by run, name, measure, unit, per
