local owner, channel = ...

if holder ~= owner then return 'lost' end
redis.call('HDEL', key, 'owner', 'expires', 'awaited')
redis.call('PEXPIRE', key, REMEMBER_MS)

-- On Cluster a message goes to every node, so none is sent for nobody.
local front_id = front()
if awaited then
  -- A waiter that does not know the queue hears only this channel. The others hear it too.
  redis.call('PUBLISH', channel, key)
elseif front_id then
  wake(channel, front_id)
end
return 'ok'
