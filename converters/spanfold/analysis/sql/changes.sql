-- A row for each entry that has time in `old` or in `now`, a section at a time, the largest change first.
-- With no section in common, the first of each side are compared by their shares.
with old_entries as materialized (select *, row_number() over () as place from old),

now_entries as materialized (select *, row_number() over () as place from now),

both_sides as (
    select *, true as is_base from old_entries union all by name select *, false as is_base from now_entries
),

in_sections as (
    select
        *, struct_pack(producer, basis, unit, lane) as section,
        min(place) over (partition by is_base, producer, basis, unit, lane) as first_place
    from both_sides
    qualify not $by_share or first_place = 1
),

paired as (
    select
        name, if($by_share, null, section) as within, min([not is_base, first_place, place]::bigint[]) as position,
        first(section) filter (is_base) as ours, first(section) filter (not is_base) as theirs,
        sum(self) filter (is_base)::double as base, sum(self) filter (not is_base)::double as new,
        sum(calls) filter (is_base)::bigint as base_calls, sum(calls) filter (not is_base)::bigint as new_calls
    from in_sections
    group by name, within
),

placed as (
    select
        * replace (
            coalesce(within, any_value(ours) over ()) as ours, coalesce(within, any_value(theirs) over ()) as theirs
        ),
        min(position) over (partition by within) as section_position
    from paired
),

-- A cost model covers only some of the work, so its shares are of what both sides have.
weighed as (
    select
        *,
        (ours.basis is not distinct from 'predicted') = (theirs.basis is not distinct from 'predicted')
            or (base is not null and new is not null) as is_shared,
        if(is_shared, coalesce(base, 0), null) / nullif(sum(base) filter (is_shared) over section, 0) as of_base,
        if(is_shared, coalesce(new, 0), null) / nullif(sum(new) filter (is_shared) over section, 0) as of_new
    from placed
    window section as (partition by within)
)

select
    ours.*, theirs.producer as new_producer, theirs.basis as new_basis, theirs.unit as new_unit,
    if($by_share, 'share', 'amount') as compared, name,
    case when base is null then 'added' when new is null then 'removed' else 'matched' end as status,
    base, new,
    if(not $by_share or (ours.unit = 'ns' and theirs.unit = 'ns'), coalesce(new, 0) - coalesce(base, 0), null)
        as change,
    if(base is null, null, of_base) as base_share, if(new is null, null, of_new) as new_share,
    of_new - of_base as share_change, base_calls, new_calls
from weighed
where base != 0 or new != 0
order by section_position, abs(if($by_share, share_change, change)) desc, position
