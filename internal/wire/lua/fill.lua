return each(function(key, token, body, ttl, bus, wakeUp)
  -- Rule 1 in docs/consistency.md: store only if the key still holds the lease.
  -- If the lease is gone, a write that this load did not see may have removed
  -- it.
  local state = leaseState(key, token)
  if not state then return SUPERSEDED end

  local verdict = store(key, body, ttl)
  if state == 'R' then redis.call('PUBLISH', bus, wakeUp) end
  return verdict
end)
