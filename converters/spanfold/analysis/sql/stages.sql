-- The prefills and decodes that were timed apart, within a step that may hold both or in none.
select source_id, rank, step, step_id, id, phase, detail, lane, tokens, calls, duration_ns, restates
from outline
where is_stage and duration_ns > 0 and not (is_span and source_id in (select source_id from device_work))
