-- The tests of llama.cpp's benchmarks. Each repetition is a record, and those of one test have the same `args`.
-- The mean and deviation of their rates stand in where the benchmark's own were not kept.
select
    source_id, test as name, 'ns' as unit,
    min(tokens) as tokens, count(*) as calls, sum(duration_ns)::bigint as total,
    avg(1e9 * tokens / duration_ns) as tokens_per_s, stddev_samp(1e9 * tokens / duration_ns) as stddev,
    args
from (select *, regexp_extract(name, '^\w+ (\S+(?: @ d\d+)?(?: B=\d+)?)', 1) as test from records) as tests
where category = 'bench' and role = 'step' and tokens > 0 and duration_ns > 0
group by source_id, test, tests.name, args
order by min(min(step)) over (partition by test), test, min(step), source_id
