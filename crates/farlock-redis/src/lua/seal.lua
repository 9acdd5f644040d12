-- Redlock's second round: gives votes the ticket that their majority agreed on, and raises the floor
-- of later tickets to it. A sealed claim has a permit count of one, so that those whom it blocks can
-- tell a holder from a rival in a split vote.
--
-- ARGV: settings, claimant, one byte for each claim, the names, then the details. A detail is a lone holder's value
-- up to and including its ticket. A missing claim whose byte is one is added if it fits, even in a
-- restart grace.
-- That is no vote: it only spreads a claim that a majority has just granted or renewed.
-- Returns for each claim whether it was here already.

local format = require("format")

local KEY, ARGV, sub = KEYS[1], ARGV, string.sub
local lease = struct.unpack(">d", ARGV[1])
local count = #ARGV[3]
local NAMES, DETAILS = 3, 3 + count

local found = redis.call("HMGET", KEY, format.META, unpack(ARGV, NAMES + 1, NAMES + count))
local last_ticket, grace_began = format.unpack_meta(found[1])
local reply, sets, slow = {}, {}, {}
for index = 1, count do
  local name, detail, value = ARGV[NAMES + index], ARGV[DETAILS + index], found[index + 1]
  last_ticket, reply[index] = math.max(last_ticket, (struct.unpack(">d", detail, 35))), 1
  if value and sub(value, 1, 25) == sub(detail, 1, 25) then
    sets[#sets + 1] = name
    sets[#sets + 1] = detail .. sub(value, 43)
  else
    slow[#slow + 1] = index
  end
end
format.allow_upkeep()
redis.call("HSET", KEY, format.META, format.pack_meta(last_ticket, grace_began), unpack(sets))
if #slow == 0 then
  return reply
end

local queue = require("queue")
local now = format.now()

---@param q Queue
---@param sealed Claim
---@param spread boolean
---@return boolean
local function seal(q, sealed, spread)
  local claim = queue.store.find(q, sealed.id)
  if claim then
    q.used = q.used + sealed.permits - claim.permits
    claim.permits, claim.ticket = sealed.permits, sealed.ticket
    queue.store.touch(q, claim)
  elseif spread and queue.is_open_to(q, sealed) then
    queue.append(q, sealed)
  end
  return claim ~= false
end

local queues = {}
local visit = queue.visitor(queues, now)
local rest = struct.pack(">dd", now, now + lease) .. ARGV[2]
for _, index in ipairs(slow) do
  local claim = queue.store.unpack_lone(ARGV[DETAILS + index] .. rest)
  local sound, sealed = visit(ARGV[NAMES + index], seal, claim, ARGV[3]:byte(index) == 1)
  reply[index] = sound and sealed and 1 or 0
end
for _, index in ipairs(slow) do
  reply[index] = queues[ARGV[NAMES + index]] and reply[index] or 0
end
queue.store.save(queues, {}, true)
return reply
