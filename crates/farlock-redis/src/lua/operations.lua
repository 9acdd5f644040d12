-- One operation on one queue, for whatever the short paths of apply.lua do not cover.

---@class Batch
---@field now number
---@field lease number
---@field grace_left number
---@field claimant string
---@field max_claims integer
---@field last_ticket number

local queue = require("queue")
local store = queue.store

-- These numbers are also in wire.rs.
local RELEASE, UNKEEP, TRY, WAIT, RENEW, DOWNGRADE, KEEP = 1, 2, 3, 4, 6, 7, 8
local GRANTED, QUEUED, BUSY, REVOKED, RELEASED, GONE, MIXED, FULL, DAMAGED, GRACE = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
local SEALED, WITHHELD = 11, 12

local operations = { queue = queue, DAMAGED = DAMAGED }

---@param q Queue
---@param claim Claim
---@return integer code
---@return number ticket
---@return integer ahead
local function standing(q, claim)
  local code = claim.revoked and REVOKED or claim.granted and GRANTED or QUEUED
  return code, claim.ticket, claim.id == q.frontier and q.holders or q.count - 1
end

---@param q Queue
---@param batch Batch
---@param id string
---@param action integer
---@param detail string
---@return integer code
---@return number? ticket
---@return integer? ahead
local function join(q, batch, id, action, detail)
  if batch.grace_left > 0 then
    return GRACE, batch.grace_left
  end
  local kind, permits, limit = struct.unpack(">BI4I4", detail, 26)
  if q.count > 0 and (q.kind == queue.PERMITS) ~= (kind == queue.PERMITS) then
    return MIXED
  end
  if q.count >= batch.max_claims then
    return FULL
  end
  local claim = {
    id = id, previous = store.NONE, next = store.NONE, kind = kind, permits = permits, limit = limit,
    ticket = math.max(batch.last_ticket + 1, batch.now), arrived = batch.now,
    lease_end = batch.now + batch.lease, keep_end = 0,
    granted = false, revoked = false, claimant = batch.claimant,
  }
  if action == TRY and not queue.is_open_to(q, claim) then
    -- See seal.lua.
    if kind ~= queue.PERMITS and q.used > 0 then
      return SEALED, assert(store.find(q, q.head)).ticket
    end
    return BUSY
  end
  batch.last_ticket = claim.ticket
  queue.append(q, claim)
  return standing(q, claim)
end

---@param q Queue
---@param batch Batch
---@param action integer
---@param detail string
---@return integer code
---@return number? ticket
---@return integer? ahead
function operations.apply(q, batch, action, detail)
  local now, id = batch.now, detail:sub(2, 25)
  local claim = store.find(q, id)
  if claim and queue.end_of(claim) <= now then
    queue.shortened(q, now, claim)
    claim = false
  end
  local claiming = action == TRY or action == WAIT
  if not claim then
    if claiming then
      return join(q, batch, id, action, detail)
    end
    return GONE
  end
  if action == RELEASE or action == UNKEEP then
    claim.lease_end, claim.keep_end = 0, action == UNKEEP and 0 or claim.keep_end
    queue.shortened(q, now, claim)
    return RELEASED
  end
  local ticket, duration = claim.ticket, 0
  if not claiming then
    ticket, duration = struct.unpack(">dd", detail, 26)
  end
  if ticket ~= claim.ticket then
    return GONE
  elseif claim.revoked then
    return REVOKED
  elseif claiming or action == RENEW then
    claim.lease_end = math.max(claim.lease_end, now + batch.lease)
    store.touch(q, claim)
  elseif action == KEEP and claim.granted then
    claim.keep_end = math.max(claim.keep_end, now + duration)
    store.touch(q, claim)
  elseif action == DOWNGRADE and claim.granted and claim.kind < queue.READ then
    claim.kind, q.kind = queue.READ, queue.READ
    store.touch(q, claim)
    queue.settle(q, now)
  end
  -- The server may have forgotten the renewal of a claim that was ahead of this one.
  if batch.grace_left > 0 then
    if action == TRY then
      return GRACE, batch.grace_left
    end
    return WITHHELD, claim.ticket, batch.grace_left
  end
  return standing(q, claim)
end

return operations
