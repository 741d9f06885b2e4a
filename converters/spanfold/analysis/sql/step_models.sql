-- Which model answered each request, in a log of the responses of several.
select source_id, id as step_id, 'model=' || (args ->> 'model') as model
from records
semi join (select source_id from sources where model like '%, %') using (source_id)
where role = 'step'
