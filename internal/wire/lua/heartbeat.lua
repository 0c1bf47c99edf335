local echo, nonce, cluster = ARGV[1], ARGV[2], ARGV[3] ~= ''

-- This write fails on a replica, and succeeds on a primary even if it is out of memory.
redis.call('DEL', KEYS[1])

local info = redis.pcall('INFO', 'replication')
local primary = type(info) == 'string' and info:match('master_replid:(%w+)') or ''
local predecessor = type(info) == 'string' and info:match('master_replid2:(%w+)') or ''

-- Receiving the nonce does not prove that the subscription is on this server:
-- PUBLISH also reaches its replicas, such as a demoted primary.
--
-- Where scripts may not call PUBSUB, PUBLISH gives the number instead. It counts only
-- this server's subscribers, but among them those of any pattern that matches.
local subscribers = redis.pcall('PUBSUB', 'NUMSUB', echo)[2]
if nonce ~= '' or not subscribers and echo ~= '' then
  local receivers = redis.call('PUBLISH', echo, nonce)
  subscribers = subscribers or receivers
end

local myself = ''
local nodes = cluster and redis.pcall('CLUSTER', 'NODES')
if type(nodes) == 'string' then
  for line in nodes:gmatch('[^\n]+') do
    if line:find(' myself,', 1, true) then myself = line end
  end
end

return {micros(), primary, subscribers or 0, myself, predecessor}
