-- The call tree: the `figures` of its `nodes`, with each one's shares. Siblings are in order.
with joined as materialized (
    select
        figures.*, nodes.name, node.producer, node.basis, node.lane, node.role, node.standing,
        -- A child on another basis is a root of that basis's section.
        if(node.basis is not distinct from parent.basis, above, null) as parent_entry,
        node.lane is not null and (parent_entry is null or node.lane is distinct from parent.lane) as opens_lane,
        figures.total / nullif(caller.total, 0) as parent_share
    from figures
    join nodes using (entry, unit)
    join paths as node on entry = node.path
    left join paths as parent on above = parent.path
    left join figures as caller on above = caller.entry and figures.unit = caller.unit
),

-- A section's whole is the sum of its roots or, where they are in lanes, that of the longest lane.
roots as (
    select producer, basis, unit, lane, sum(total) as total
    from joined
    where parent_entry is null and standing = 'part'
    group by all
),

wholes as (select producer, basis, unit, max(total) as whole from roots group by all)

select
    joined.*, all_calls as calls, position,
    if(standing = 'part' and opens_lane, 'parallel', standing) as relation,
    if(standing = 'overlap', null, total / nullif(whole, 0)) as share
from joined
join sections
    on (joined.producer, joined.unit) = (sections.producer, sections.unit)
    and joined.basis is not distinct from sections.basis
left join wholes
    on (joined.producer, joined.unit) = (wholes.producer, wholes.unit)
    and joined.basis is not distinct from wholes.basis
order by joined.unit != 'ns', joined.unit != 'cycles', joined.unit, standing != 'part', total desc, entry
