-- Applies a batch: releases first, claims last.
--
-- ARGV: settings, claimant, one action byte for each operation, the names, then the details.
-- A detail starts as a lone holder's value does, so the usual release is one comparison and the
-- usual claim one concatenation.
--
-- Returns the ticket of the claims that found their lock free, then four numbers for each
-- operation that was not such a claim or a lone holder's release: index, code, ticket, ahead.

local format = require("format")

local KEY, ARGV, call, sub = KEYS[1], ARGV, redis.call, string.sub
local lease, grace, max_claims, releases, first_claim = struct.unpack(">ddI4I4I4", ARGV[1])
local count = #ARGV[3]
local NAMES, DETAILS = 3, 3 + count
-- See operations.lua.
local WAIT, QUEUED = "\4", 2

local only_claims = first_claim == 1
local found = call("HMGET", KEY, format.META, unpack(ARGV, NAMES + 1, NAMES + (only_claims and count or releases)))
local stored_ticket, grace_began = format.unpack_meta(found[1])
local slow, slow_count = {}, 0

local freed, freed_count = {}, 0
for index = 1, releases do
  local value = found[index + 1]
  if value and sub(value, 1, 25) == ARGV[DETAILS + index] then
    freed_count = freed_count + 1
    freed[freed_count] = ARGV[NAMES + index]
  else
    slow_count = slow_count + 1
    slow[slow_count] = index
  end
end
if freed_count > 0 then
  call("HDEL", KEY, unpack(freed))
  if freed_count == count then
    return { 0 }
  end
end

for index = releases + 1, first_claim - 1 do
  slow_count = slow_count + 1
  slow[slow_count] = index
end

local now = format.now()
local grace_left = grace > 0 and grace_began + grace - now or 0
local reply = { 0 }
-- A batch of one that the short paths miss is most likely a step of a busy mutex.
local may_cut_short = count == 1 and grace_left <= 0

if may_cut_short and releases == 1 then
  if require("shortcuts").hand_over(ARGV[NAMES + 1], found[2], sub(ARGV[DETAILS + 1], 2), now) then
    return reply
  end
end
if freed_count == 0 and not only_claims then
  format.allow_upkeep()
end

if first_claim <= count then
  if not only_claims then
    found = call("HMGET", KEY, format.META, unpack(ARGV, NAMES + first_claim, NAMES + count))
  end
  local ticket = math.max(stored_ticket + 1, now)
  local rest = struct.pack(">ddd", ticket, now, now + lease) .. ARGV[2]
  local sets, length, taken = { format.META, format.pack_meta(ticket, grace_began) }, 2, {}
  for index = first_claim, count do
    local name = ARGV[NAMES + index]
    if found[index - first_claim + 2] or taken[name] or grace_left > 0 then
      slow_count = slow_count + 1
      slow[slow_count] = index
    else
      taken[name], length = true, length + 2
      sets[length - 1], sets[length] = name, ARGV[DETAILS + index] .. rest
    end
  end
  if length > 2 then
    call("HSET", KEY, unpack(sets))
    reply[1], stored_ticket = ticket, ticket
  elseif may_cut_short and ARGV[3] == WAIT then
    local lone = ARGV[DETAILS + 1] .. rest
    local ahead = require("shortcuts").join(ARGV[NAMES + 1], found[2], lone, sets[2], max_claims)
    if ahead then
      return { 0, 1, QUEUED, ticket, ahead }
    end
  end
end
if slow_count == 0 then
  return reply
end

local operations = require("operations")
---@type Batch
local batch = {
  now = now, lease = lease, grace_left = grace_left, claimant = ARGV[2],
  max_claims = max_claims, last_ticket = stored_ticket,
}
local queues = {}
local visit = operations.queue.visitor(queues, now)
for position, index in ipairs(slow) do
  local sound, code, ticket, ahead =
    visit(ARGV[NAMES + index], operations.apply, batch, ARGV[3]:byte(index), ARGV[DETAILS + index])
  local at = 4 * position - 2
  reply[at], reply[at + 1], reply[at + 2], reply[at + 3] = index, sound and code or 0, ticket or 0, ahead or 0
end
-- Damage that shows late also voids the lock's earlier answers, since none of them is saved.
for position, index in ipairs(slow) do
  if not queues[ARGV[NAMES + index]] then
    reply[4 * position - 1] = operations.DAMAGED
  end
end
local sets = {}
if batch.last_ticket > stored_ticket then
  sets = { format.META, format.pack_meta(batch.last_ticket, grace_began) }
end
operations.queue.store.save(queues, sets, grace_left > 0)
return reply
