-- The parameters and multiply-accumulates that a table of layers states. A layer that ran again has no more parameters.
with stated as (
    select
        path, name, coalesce(calls, 1) as calls,
        try(json_extract(args, '$.params')::bigint) as params, try(json_extract(args, '$.macs')::bigint) as macs
    from records
    where kind = 'total' and role = 'operator' and (contains(args, '"params"') or contains(args, '"macs"'))
)

select path, params * (row_number() over (partition by stated.name order by path) = 1)::int as params, macs * calls as macs
from stated
join (select path from paths where standing = 'part') using (path)
where params is not null or macs is not null
