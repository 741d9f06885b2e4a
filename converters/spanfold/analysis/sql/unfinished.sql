-- The largest `share` of a source's launches that were still queued when its recording ended, and the `excess`
-- of that over what does no harm. They shorten the last step, which a median of three or more passes over.
-- Where there are no steps, `like_work` also compares the amounts of work.
with launched as (
    select source_id, count(distinct launch_id) as done, count(distinct step) as steps from device_work group by all
),

shares as (
    select
        queued / (queued + done) as share,
        if(steps in (1, 2), 0.02, greatest(0.1, 32 / (queued + done))) as harmless
    from lost_launches
    join launched using (source_id)
)

select coalesce(max(share), 0) as share, coalesce(max(share - harmless), 0) as excess from shares
