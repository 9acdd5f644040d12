-- Listing, revoking and sweeping. ARGV: the restart grace, which errand, and its arguments.

local format = require("format")
local queue = require("queue")
local store = queue.store

local KEY = KEYS[1]
-- Few enough that one step does not hold the server up.
local FIELDS_PER_STEP = 500
local LONGEST_SWEEP_PAUSE = 30000000

local _, grace_began = format.unpack_meta(redis.call("HGET", KEY, format.META))
local now, grace = format.now(), ARGV[1] + 0
local queues, sets = {}, {}
local visit = queue.visitor(queues, now)
local errands = {}

---@param q Queue
---@return string[]
local function describe(q)
  local rows = {}
  for index, c in ipairs(queue.claims(q, now)) do
    rows[index] = struct.pack(
      ">c24BI4I4BBdddI4", c.id, c.kind, c.permits, c.limit, c.granted and 1 or 0, c.revoked and 1 or 0,
      c.ticket, math.max(now - c.arrived, 0), queue.end_of(c) - now, #c.claimant
    ) .. c.claimant
  end
  return rows
end

---One string, which is far cheaper to send and to read than nested arrays.
---@param names string[]
---@return string listed For each: its name, whether it is damaged, and its claims.
local function describe_all(names)
  local listed = {}
  for index, name in ipairs(names) do
    local sound, rows = visit(name, describe)
    rows = sound and rows or {}
    listed[index] = struct.pack(">I4", #name) .. name .. struct.pack(">BI4", sound and 0 or 1, #rows)
      .. table.concat(rows)
  end
  return table.concat(listed)
end

---@param field string
---@return boolean
local function is_name(field)
  return (field:byte() or 0) < format.CLAIM:byte()
end

---@param name string
---@return table
function errands.show(name)
  return { "0", describe_all({ name }) }
end

---@param prefix string
---@param cursor string
---@return table
function errands.scan(prefix, cursor)
  local next_cursor, fields = unpack(redis.call("HSCAN", KEY, cursor, "COUNT", FIELDS_PER_STEP))
  local names = {}
  for index = 1, #fields, 2 do
    if is_name(fields[index]) and fields[index]:sub(1, #prefix) == prefix then
      names[#names + 1] = fields[index]
    end
  end
  return { next_cursor, describe_all(names) }
end

---@param name string
---@param ticket string
---@return integer revoked One or zero, or minus one if the lock is damaged.
function errands.revoke(name, ticket)
  local sound, revoked = visit(name, function(q)
    for _, claim in ipairs(queue.claims(q, now)) do
      if claim.granted and claim.ticket == tonumber(ticket) then
        claim.revoked, claim.keep_end = true, 0
        queue.hint(q, claim, 0)
        queue.shortened(q, now, claim)
        return 1
      end
    end
    return 0
  end)
  return sound and revoked or -1
end

---@param field string
---@param value string
local function sweep_field(field, value)
  if is_name(field) then
    local readable, lone = pcall(store.unpack_lone, value)
    if value:sub(1, 1) ~= "L" or (readable and lone.lease_end <= now) then
      visit(field, queue.claims, now)
    end
  elseif field:sub(1, 1) == format.CLAIM then
    -- Left behind when an operator deletes a damaged lock's field.
    local header = redis.call("HGET", KEY, field:sub(26))
    if not header or header:sub(1, 1) == "L" then
      redis.call("HDEL", KEY, field)
    end
  end
end

---All clients share one cursor and one pause, so more clients make no more work.
---@param pause string
---@return integer more
function errands.sweep(pause)
  local cursor, resume = (redis.call("HGET", KEY, format.SWEEP) or ""):match("^(%d+) (%d+)$")
  local wait = (tonumber(resume) or 0) - now
  if wait > 0 and wait <= LONGEST_SWEEP_PAUSE then
    return 0
  end
  local next_cursor, fields = unpack(redis.call("HSCAN", KEY, cursor or "0", "COUNT", FIELDS_PER_STEP))
  for index = 1, #fields, 2 do
    sweep_field(fields[index], fields[index + 1])
  end
  local done = next_cursor == "0"
  resume = done and now + math.min(pause + 0, LONGEST_SWEEP_PAUSE) or 0
  sets = { format.SWEEP, string.format("%s %.0f", next_cursor, resume) }
  return done and 0 or 1
end

format.allow_upkeep()
local result = errands[ARGV[2]](unpack(ARGV, 3))
store.save(queues, sets, grace > 0 and grace_began + grace > now)
return result
