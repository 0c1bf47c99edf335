-- Takes the lock for a process's first waiter if it is that waiter's turn, and brings the
-- process's entry up to date. first and second are the tickets of its first two waiters,
-- each a number, 'new' if the waiter has no ticket yet, or 'none' if there is no waiter.
--
-- Returns the token or 0, the ticket for the new waiters, and the microseconds after
-- which the lock may be free without a message.
local id, first, second, entry_ms, owner, lease, channel = ...

local stored, stored_front = entries, id_at(0)
local new_ticket = math.max(last_ticket + 1, now)

local function enter(ticket)
  remove(id)
  if ticket ~= 'none' then insert(tonumber(ticket) or new_ticket, id, now + entry_ms * 1000) end
end

local token = 0
enter(first)
if not holder and front() == id then
  token = grant(owner, lease)
  enter(second)
end

local front_id, front_left = front()
if front_id or entries ~= stored then write_queue(new_ticket, entry_ms) end

if front_id and not holder then
  left = front_left
  if front_id ~= stored_front then wake(channel, front_id) end
elseif front_id and not awaited and holder:sub(1, 2) ~= 'q:' then
  -- This holder does not know the queue, and announces its release only if asked to.
  redis.call('HSET', key, 'awaited', 1)
end
return whole(token) .. ' ' .. whole(new_ticket) .. ' ' .. whole(math.max(left, 0))
