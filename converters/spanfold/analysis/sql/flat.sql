-- A flat table: the `figures` of its `keys`, with each entry's share of its section.
with entries as (
    select
        producer, basis, unit, lane, keys.name, shape, layer, standing as relation, entry, holds_only, is_rest,
        all_calls as calls, if($nested, total, self) as total, self,
        self / nullif(sum(self) over (partition by producer, basis, unit, lane), 0) as share,
        figures.* exclude (entry, unit, all_calls, total, self)
    from figures
    join keys on entry = keys.path
    join paths on entry = paths.path
)

select entries.* exclude (holds_only, is_rest)
from entries
join sections
    on (entries.producer, entries.unit) = (sections.producer, sections.unit)
    and entries.basis is not distinct from sections.basis
-- A row that only holds others, such as a step, is no entry of a table that divides up self time.
where total is not null and ($shows_uncounted or (relation = 'part' and not (holds_only and self is not distinct from 0)))
order by
    position, lane nulls first, relation != 'part',
    -- ONNX Runtime records its own start-up, which must not lead a table of the model's operators.
    is_rest and entries.producer = 'onnxruntime',
    if($by_number, layer, -coalesce(self, 0)), total desc, entry
