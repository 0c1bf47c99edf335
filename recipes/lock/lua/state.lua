-- The key outlasts its lease by this long, so that the next token is larger
-- even if the clock has been set back.
local REMEMBER_MS = 60000

local state = redis.call('HMGET', key, 'owner', 'expires', 'token', 'awaited')
local holder, left = state[1], tonumber(state[2] or 0) - now
local last_token, awaited = tonumber(state[3] or 0), state[4]
if left <= 0 then holder = false end

local function hold(owner, token, ms)
  redis.call('HSET', key, 'owner', owner, 'expires', whole(now + ms * 1000), 'token', whole(token))
  redis.call('PEXPIRE', key, whole(ms + REMEMBER_MS))
end

-- Gives the lock to owner, and returns its token.
local function grant(owner, ms)
  local token = math.max(last_token + 1, now)
  hold(owner, token, ms)
  holder, left = owner, ms * 1000
  return token
end

