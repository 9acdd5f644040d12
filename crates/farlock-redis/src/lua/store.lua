-- Reads and writes one lock's queue.

---@class Claim
---@field id string
---@field previous string
---@field next string
---@field kind integer
---@field permits integer
---@field limit integer
---@field ticket number
---@field arrived number
---@field lease_end number
---@field keep_end number
---@field granted boolean
---@field revoked boolean
---@field claimant string

---@class Queue
---@field name string
---@field head string
---@field tail string
---@field frontier string The first waiter. The claims before it are the holders.
---@field count integer
---@field holders integer
---@field kind integer The holders' kind.
---@field used integer The holders' permits.
---@field limit integer The smallest of the holders' limits.
---@field mixed boolean Whether the holders' limits differ.
---@field first_end number No holder ends before this.
---@field claims table<string, Claim|false> Those read so far; false for none.
---@field changed table<string, true> The claims to write or delete.
---@field dirty boolean
---@field linked boolean Whether it is stored as a list.
---@field hints table<string, string[]> The messages for each client.

local format = require("format")

local KEY = KEYS[1]
local NONE, LONE, HEADER, LINKED = format.NONE, format.LONE, format.HEADER, format.LINKED
-- Lua unpacks at most 8,000 values.
local ARGUMENTS_PER_CALL = 2000

local store = { NONE = NONE }

---@param claim Claim
---@return Claim
local function checked(claim)
  assert(claim.kind >= 1 and claim.kind <= 4 and claim.ticket >= 1 and claim.ticket < 2 ^ 53)
  assert(claim.arrived >= 0 and claim.lease_end >= 0 and claim.keep_end >= 0)
  return claim
end

---@param value string
---@return Claim
function store.unpack_lone(value)
  local id, kind, permits, limit, ticket, arrived, lease_end, rest = struct.unpack(LONE, value, 2)
  return checked({
    id = id, previous = NONE, next = NONE, kind = kind, permits = permits, limit = limit,
    ticket = ticket, arrived = arrived, lease_end = lease_end, keep_end = 0,
    granted = true, revoked = false, claimant = value:sub(rest),
  })
end

---@param id string
---@param value string
---@return Claim
function store.unpack_linked(id, value)
  assert(value:sub(1, 1) == "C")
  local previous, next, kind, permits, limit, ticket, arrived, lease_end, keep_end, granted, revoked, rest =
    struct.unpack(LINKED, value, 2)
  return checked({
    id = id, previous = previous, next = next, kind = kind, permits = permits, limit = limit,
    ticket = ticket, arrived = arrived, lease_end = lease_end, keep_end = keep_end,
    granted = granted == 1, revoked = revoked == 1, claimant = value:sub(rest),
  })
end

---Raises an error if the lock is damaged.
---@param name string
---@return Queue
function store.open(name)
  local value = redis.call("HGET", KEY, name)
  local q = {
    name = name, head = NONE, tail = NONE, frontier = NONE, count = 0, holders = 0, kind = 0,
    used = 0, limit = 0, mixed = false, first_end = math.huge,
    claims = {}, changed = {}, dirty = false, linked = false, hints = {},
  }
  if not value then
    return q
  end
  if value:sub(1, 1) == "L" then
    local claim = store.unpack_lone(value)
    q.head, q.tail, q.count, q.holders = claim.id, claim.id, 1, 1
    q.kind, q.used, q.limit, q.first_end = claim.kind, claim.permits, claim.limit, claim.lease_end
    q.claims[claim.id] = claim
  else
    assert(value:sub(1, 1) == "Q" and #value == 1 + struct.size(HEADER))
    local mixed
    q.head, q.tail, q.frontier, q.count, q.holders, q.kind, q.used, q.limit, mixed, q.first_end =
      struct.unpack(HEADER, value, 2)
    q.mixed, q.linked = mixed == 1, true
    assert(q.holders >= 1 and q.holders <= q.count and q.head ~= NONE and q.first_end >= 0)
    assert((q.frontier == NONE) == (q.holders == q.count) and q.head ~= q.frontier)
  end
  return q
end

---@param q Queue
---@param id string
---@return Claim|false
function store.find(q, id)
  local claim = q.claims[id]
  if claim == nil then
    local value = q.linked and redis.call("HGET", KEY, format.CLAIM .. id .. q.name)
    claim = value and store.unpack_linked(id, value)
    q.claims[id] = claim
  end
  return claim
end

---@param q Queue
---@param claim Claim
function store.touch(q, claim)
  q.changed[claim.id], q.dirty = true, true
end

---@param command string
---@param arguments string[]
local function call_in_chunks(command, arguments)
  for first = 1, #arguments, ARGUMENTS_PER_CALL do
    local last = math.min(first + ARGUMENTS_PER_CALL - 1, #arguments)
    redis.call(command, KEY, unpack(arguments, first, last))
  end
end

---@param q Queue
---@param sets string[]
---@param deletes string[]
local function plan_writes(q, sets, deletes)
  local only = q.count == 1 and not q.linked and q.claims[q.head]
  if only and only.keep_end == 0 and not only.revoked then
    sets[#sets + 1] = q.name
    sets[#sets + 1] = "L" .. struct.pack(
      LONE, only.id, only.kind, only.permits, only.limit, only.ticket, only.arrived, only.lease_end
    ) .. only.claimant
    return
  end
  if q.count == 0 then
    deletes[#deletes + 1] = q.name
  else
    sets[#sets + 1] = q.name
    sets[#sets + 1] = "Q" .. struct.pack(
      HEADER, q.head, q.tail, q.frontier, q.count, q.holders, q.kind, q.used, q.limit,
      q.mixed and 1 or 0, q.first_end
    )
  end
  for id in pairs(q.linked and q.changed or q.claims) do
    local c, field = q.claims[id], format.CLAIM .. id .. q.name
    if c then
      sets[#sets + 1] = field
      sets[#sets + 1] = "C" .. struct.pack(
        LINKED, c.previous, c.next, c.kind, c.permits, c.limit, c.ticket, c.arrived, c.lease_end,
        c.keep_end, c.granted and 1 or 0, c.revoked and 1 or 0
      ) .. c.claimant
    elseif q.linked then
      deletes[#deletes + 1] = field
    end
  end
end

---Writes the queues, with any other fields in `sets`, and then wakes their clients.
---@param queues table<string, Queue|false>
---@param sets string[]
---@param quietly boolean Wakes nobody.
function store.save(queues, sets, quietly)
  local deletes = {}
  for _, q in pairs(queues) do
    if q and q.dirty then
      plan_writes(q, sets, deletes)
    end
  end
  -- A server that is out of memory lets a script go on once it has deleted something.
  call_in_chunks("HDEL", deletes)
  call_in_chunks("HSET", sets)
  for _, q in pairs(queues) do
    if q and not quietly then
      for client, messages in pairs(q.hints) do
        format.wake(client, table.concat(messages))
      end
    end
  end
end

return store
