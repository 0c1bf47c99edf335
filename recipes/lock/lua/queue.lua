-- The queue is a line with the last ticket given, and then an entry for each waiting
-- process, 'TICKET ID EXPIRES\n', in order. It is a string so that it needs no command
-- that an ACL for the lock may lack. Entries have one width, so that a call need not
-- parse them all.
local FIELD = 16
local HEADER, ENTRY = FIELD + 1, 3 * (FIELD + 1)

local function field(number) return string.format('%016d', number) end

-- The lock is safe without its queue, so one that cannot be read counts as empty.
local function read_queue()
  local text = redis.pcall('GET', KEYS[3])
  if type(text) ~= 'string' or #text % ENTRY ~= HEADER then return 0, '' end
  return tonumber(text:sub(1, FIELD)) or 0, text:sub(HEADER + 1)
end

local last_ticket, entries = read_queue()

local function id_at(offset) return entries:sub(offset + FIELD + 2, offset + 2 * FIELD + 1) end

-- Drops expired entries from the front. Returns the id of the first that is left, and the
-- microseconds until it expires; or nothing.
local function front()
  for offset = 0, #entries - ENTRY, ENTRY do
    local expires = tonumber(entries:sub(offset + ENTRY - FIELD, offset + ENTRY - 1)) or 0
    if expires > now then
      if offset > 0 then entries = entries:sub(offset + 1) end
      return id_at(0), expires - now
    end
  end
  entries = ''
  return nil
end

local function remove(id)
  local at = entries:find(' ' .. id .. ' ', 1, true)
  if at then entries = entries:sub(1, at - FIELD - 1) .. entries:sub(at - FIELD + ENTRY) end
end

local function insert(ticket, id, expires)
  local entry = field(ticket) .. ' ' .. id .. ' ' .. field(expires) .. '\n'
  local low, high = 0, math.floor(#entries / ENTRY)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if entries:sub(middle * ENTRY + 1, (middle + 1) * ENTRY) < entry then low = middle + 1 else high = middle end
  end
  entries = entries:sub(1, low * ENTRY) .. entry .. entries:sub(low * ENTRY + 1)
end

-- Other processes' entries may last longer than ms.
local function write_queue(ticket, ms)
  local keep = math.max(tonumber(ms), redis.call('PTTL', KEYS[3]))
  redis.call('SET', KEYS[3], field(ticket) .. '\n' .. entries, 'PX', whole(keep))
end

local function wake(channel, id) redis.call('PUBLISH', channel .. ':' .. id, key) end

