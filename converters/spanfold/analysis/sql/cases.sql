-- Each measure of each case of one side of a comparison, as named by `qualifiers`.
-- It is that of the slowest rank or process. Where the side has several runs, each is one sample.
-- `mean` leaves out the slowest sample, and with under five it is the median.
with named as (
    select
        concat_ws(': ', variant, benchmark) as name, measure, unit, per, job, source_id, device_id, phase, tokens,
        producer, model, covers, value / if($by_layer, coalesce(layers, 1), 1) as value,
        phase = 'prefill' and tokens is null and is_cached as is_cached
    from samples
    join qualifiers using (source_id)
    join (select source_id, producer, model from sources) using (source_id)
),

by_place as (
    select name, measure, unit, per, job, list(value) as sampled, median(value) as middle, steady_mean(sampled) as mean
    from named
    group by name, measure, unit, per, job, source_id, device_id
),

by_job as (
    select
        name, measure, unit, per, first(sampled order by middle desc, mean desc, sampled) as sampled,
        max(middle) as middle, max(mean) as mean
    from by_place
    group by name, measure, unit, per, job
),

by_case as (
    select
        name, measure, unit, per, count(*) as runs, if(runs = 1, first(sampled), list(middle)) as each_value,
        steady_mean(list(mean)) as mean
    from by_job
    group by name, measure, unit, per
),

described as (
    select
        name, measure, unit, per, coalesce(sum(covers), 0) as covers,
        min(producer) as producer, min(model) as model, bool_or(is_cached) is true as is_cached,
        median(tokens) filter (phase = 'prefill') as prompt
    from named
    group by all
)

select
    name, measure, unit, per, list_median(each_value) as median, mean,
    if(len(each_value) < 8, list_min(each_value), list_aggregate(each_value, 'quantile_cont', 0.25)) as low,
    if(len(each_value) < 8, list_max(each_value), list_aggregate(each_value, 'quantile_cont', 0.75)) as high,
    len(each_value) as samples, runs, covers, producer, model, prompt, is_cached
from by_case
join described using (name, measure, unit, per)
order by sum(covers) over (partition by name) desc, name, measure != 'elapsed', measure, unit
