-- Shared by the lease scripts. A stored value is one of
--
--   HEAD, '-', body
--   HEAD, state, token (24), stamp (16), deadline (16), body
--
-- where state is 'r' for a reader's lease or 'w' for a writer's, in upper case
-- once somebody waits for it.
--
-- A script's reply is a one-character verdict followed by its text.
--
-- No script starts with "#!lua", because a server that is out of memory would
-- refuse to run such a script at all.
local HEAD, LEASE_MS = '\193T\1', 3000
-- LEASE_MS as text, because Redis is slow to format a number.
local LEASE_TEXT = '3000'
local GRANTED, CHANGED, READER_HAS, WRITER_HAS, STORED, SUPERSEDED, REFUSED = 'G', 'C', 'R', 'W', 'S', 'X', '!'

-- Returns the current time and the deadline of a lease that starts now, both in
-- microseconds and as text. tostring would lose the last digits.
local function clock()
  local now = micros()
  return string.format('%016d', now), string.format('%016d', now + LEASE_MS * 1000)
end

-- Returns the key's lease, or nil, and its body. A value that tiercache did not
-- write has neither.
local function read(key)
  local value = redis.pcall('GET', key)
  if type(value) ~= 'string' or value:sub(1, 3) ~= HEAD then return nil, '' end
  local state = value:sub(4, 4)
  if state == '-' then return nil, value:sub(5) end
  if #value < 60 then return nil, '' end
  return {state = state, token = value:sub(5, 28), stamp = value:sub(29, 44), deadline = value:sub(45, 60)}, value:sub(61)
end

-- Returns the state of the key's lease if that has this token, and otherwise nil.
-- It is quicker than read, which makes a table and five strings.
local function leaseState(key, token)
  local value = redis.pcall('GET', key)
  if type(value) ~= 'string' or #value < 60 or value:sub(5, 28) ~= token or value:sub(1, 3) ~= HEAD then return nil end
  local state = value:sub(4, 4)
  return state ~= '-' and state or nil
end

-- Runs SET, and returns Redis's error, if any. A refused SET leaves the old value.
local function set(key, value, ...)
  return redis.pcall('SET', key, value, ...).err
end

-- Writes a lease. If a body stays in the key, so does its expiry, unless the key
-- would then expire before the lease does.
local function hold(key, state, token, stamp, deadline, body)
  local value = HEAD .. state .. token .. stamp .. deadline .. body
  local left = body ~= '' and redis.call('PTTL', key) or 0
  if left == -1 or left > LEASE_MS then return set(key, value, 'KEEPTTL') end
  return set(key, value, 'PX', LEASE_TEXT)
end

-- Replaces the key with a body, or deletes it if Redis is out of memory. Once the
-- script has run that DEL, Redis would accept any further write from it, so the
-- refusal is remembered in full and applied to the remaining keys.
local full
local function store(key, body, ttl)
  local value = HEAD .. '-' .. body
  if ttl == '0' then full = full or set(key, value) else full = full or set(key, value, 'PX', ttl) end
  if not full then return STORED end
  redis.call('DEL', key)
  return REFUSED .. full
end
