local now, deadline = clock()

return each(function(key, nonce, stamp, cleared, seen, refresh, keep)
  local token = nonce .. now
  -- Most keys are absent, and then one command does it all. If this one is
  -- not, or Redis is full, the steps below find out.
  if seen == '' then
    local reply = redis.pcall('SET', key, HEAD .. 'r' .. token .. stamp .. deadline, 'PX', LEASE_TEXT, 'NX')
    if reply and reply.ok then return GRANTED .. token end
  end

  local lease, body = read(key)
  if body ~= '' and (seen == '' or body:sub(1, #seen) ~= seen) then return CHANGED .. body end

  if lease then
    -- This request has run before, and its reply was lost.
    if lease.token:sub(1, 8) == nonce then return GRANTED .. lease.token end

    -- Respect the lease only if it has not expired and no Clear has overtaken
    -- it. A deadline too far ahead means a damaged value, or a clock that was
    -- set back.
    local left = (tonumber(lease.deadline) or 0) - tonumber(now)
    if left > 0 and left <= 2 * LEASE_MS * 1000 and lease.stamp >= cleared then
      local writer = lease.state == 'w' or lease.state == 'W'
      if refresh == '' and lease.state ~= 'R' and lease.state ~= 'W' then
        redis.pcall('SETRANGE', key, 3, writer and 'W' or 'R')
      end
      return (writer and WRITER_HAS or READER_HAS) .. lease.token
    end
  end

  local refusal = hold(key, 'r', token, stamp, deadline, keep ~= '' and body or '')
  if refusal then return REFUSED .. refusal end
  return GRANTED .. token
end)
