-- Each communication kernel, with the `collective` that it shares with the kernels of other ranks.
-- A series is one kind and content of collective, of one group in one step. Its nth is the same on every rank.
with numbered as materialized (
    select
        * exclude (description),
        dense_rank() over (order by run, kind, process_group, content, step) as series,
        row_number() over (partition by member, kind, process_group, content, step order by called_ns, id) as nth
    from communication
    join messages using (description)
),

lengths as (
    select
        series, kind, member, count(*) as length,
        bool_and((step is not null or process_group is not null) and not before_recording) as is_anchored
    from numbered
    group by all
),

-- Where ranks have different numbers, only a step or a recorded group says that they began together.
-- Among more than two ranks, nothing says who sent to whom.
aligned as (
    select series
    from lengths
    group by series, kind
    having if(
        kind = 'send-recv',
        min(length) = max(length) and count(*) = 2,
        min(length) = max(length) or bool_and(is_anchored)
    )
),

-- In these kinds every rank needs something from every other, so none can end before the last has begun.
compared as (
    select
        member, id, end_ns, duration_ns,
        first(member) over ranks as other, first(duration_ns) over ranks as other_ns,
        first(end_ns) over ranks - end_ns as earlier_ns
    from numbered
    semi join aligned using (series)
    where kind in ('all-reduce', 'all-gather', 'all-to-all', 'reduce-scatter')
    window ranks as (partition by series, nth order by member)
),

-- So the median difference between two ranks' ends is that between their clocks, which may jitter and drift.
-- With differences of 70, 71 and 400 ms, the third pair did not run together, and is not one collective.
apart as (
    select member, id, true as is_apart
    from compared
    window pair as (partition by member, other)
    qualify earlier_ns - quantile_disc(earlier_ns, 0.5) over pair
        not between -duration_ns - (1e6 + 1e-4 * (end_ns - min(end_ns) over pair))
        and other_ns + (1e6 + 1e-4 * (end_ns - min(end_ns) over pair))
),

matched as (
    select
        numbered.*,
        dense_rank() over (order by series, nth, if(is_apart or series not in (from aligned), member, 0))
            as collective
    from numbered
    left join apart using (member, id)
)

-- The kernel of the rank that came last is the shortest. The others waited for the rest of their time.
select
    *,
    count(*) over ranks > 1 as is_matched,
    min(duration_ns) over ranks as latency, duration_ns - latency as waiting,
    arg_min(member, (duration_ns, member)) over ranks as last_member
from matched
window ranks as (partition by collective)
