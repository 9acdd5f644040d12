-- The two steps that a busy mutex consists of, in a third of the time that it takes to open its queue.
-- Neither weighs one mode against another, since an exclusive holder fits with nobody. Each reads only
-- the claims that it changes, and leaves anything but the plain case to operations.lua.

local format = require("format")

local KEY, call, sub, pack, unpack = KEYS[1], redis.call, string.sub, struct.pack, struct.unpack
local HEADER, LINKED, NONE, READ, PERMITS = format.HEADER, format.LINKED, format.NONE, format.READ, format.PERMITS
local HEADER_BYTES, LINKED_BYTES = 99, 92
-- Where a linked claim has the id of the next.
local NEXT_FROM, NEXT_TO = 26, 49

---@param value string|false
---@return boolean
local function is_header(value)
  return value and #value == HEADER_BYTES and sub(value, 1, 1) == "Q"
end

---@param value string|false
---@return boolean
local function is_linked(value)
  return value and #value >= LINKED_BYTES and sub(value, 1, 1) == "C"
end

local shortcuts = {}

---Releases the only holder, and grants the exclusive waiter behind it.
---@param name string
---@param header string|false
---@param id string
---@param now number
---@return true? done
function shortcuts.hand_over(name, header, id, now)
  if not is_header(header) then
    return
  end
  local head, tail, heir, count, holders = unpack(HEADER, header, 2)
  if head ~= id or holders ~= 1 or count < 2 then
    return
  end
  local own_field, heir_field = format.CLAIM .. id .. name, format.CLAIM .. heir .. name
  local found = call("HMGET", KEY, own_field, heir_field)
  if not (is_linked(found[1]) and is_linked(found[2])) then
    return
  end
  local own_previous, own_next, _, _, _, _, _, own_lease_end, own_keep_end, own_granted = unpack(LINKED, found[1], 2)
  local previous, next, kind, permits, limit, ticket, arrived, lease_end, keep_end, granted, _, rest =
    unpack(LINKED, found[2], 2)
  local is_plain = own_previous == NONE and own_next == heir and own_granted == 1
    and own_lease_end > now and own_keep_end == 0
    and previous == id and (next == NONE) == (count == 2) and granted == 0 and keep_end == 0
    and kind >= 1 and kind < READ and lease_end > now and ticket >= 1 and ticket < 2 ^ 53
  if not is_plain then
    return
  end
  call("HDEL", KEY, own_field)
  call(
    "HSET", KEY, name, "Q" .. pack(HEADER, heir, tail, next, count - 1, 1, kind, permits, limit, 0, lease_end),
    heir_field,
    "C" .. pack(LINKED, NONE, next, kind, permits, limit, ticket, arrived, lease_end, 0, 1, 0) .. sub(found[2], rest)
  )
  format.wake(sub(heir, 1, 16), format.hint(heir, ticket))
  return true
end

---Puts a new claim at the end of the line behind a live exclusive holder.
---@param name string
---@param header string|false
---@param lone string The claim, as it would be stored if it were a lone holder.
---@param meta string What records its ticket as the last.
---@param max_claims integer
---@return integer? ahead
function shortcuts.join(name, header, lone, meta, max_claims)
  if not is_header(header) then
    return
  end
  local head, tail, frontier, count, holders, held_as, used, held_limit, _, first_end = unpack(HEADER, header, 2)
  local id, kind, permits, limit, ticket, now, lease_end, rest = unpack(format.LONE, lone, 2)
  if not (holders == 1 and held_as < READ and first_end > now and kind ~= PERMITS and count < max_claims) then
    return
  end
  local own_field, tail_field = format.CLAIM .. id .. name, format.CLAIM .. tail .. name
  local found = call("HMGET", KEY, own_field, tail_field)
  local last = found[2]
  if found[1] or not is_linked(last) or sub(last, NEXT_FROM, NEXT_TO) ~= NONE then
    return
  end
  frontier = frontier == NONE and id or frontier
  call(
    "HSET", KEY, format.META, meta,
    name, "Q" .. pack(HEADER, head, id, frontier, count + 1, 1, held_as, used, held_limit, 0, first_end),
    tail_field, sub(last, 1, NEXT_FROM - 1) .. id .. sub(last, NEXT_TO + 1),
    own_field,
    "C" .. pack(LINKED, tail, NONE, kind, permits, limit, ticket, now, lease_end, 0, 0, 0) .. sub(lone, rest)
  )
  return count
end

return shortcuts
