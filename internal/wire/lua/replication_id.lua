-- Returns '' if the server does not tell scripts its replication id.
local info = redis.pcall('INFO', 'replication')
return type(info) == 'string' and info:match('master_replid:(%w+)') or ''
