-- The grant rule on one queue: the twin of farlock-core's `rule` and `memory::Table`.
-- Nothing here writes, so a lock that turns out to be damaged is left as it was.

local format = require("format")
local store = require("store")

local NONE = store.NONE
local READ, PERMITS = format.READ, format.PERMITS

local queue = { store = store, READ = READ, PERMITS = PERMITS }

---@param claim Claim
---@return number
local function end_of(claim)
  return math.max(claim.lease_end, claim.keep_end)
end
queue.end_of = end_of

---@param q Queue
---@param id string
---@return Claim
local function get(q, id)
  return assert(store.find(q, id)) --[[@as Claim]]
end

---Whether a claim fits together with the holders.
---@param q Queue
---@param claim Claim
---@return boolean
local function fits(q, claim)
  if q.holders == 0 then
    return true
  elseif claim.kind == PERMITS and q.kind == PERMITS then
    return q.used + claim.permits <= math.min(q.limit, claim.limit)
  end
  return claim.kind == READ and q.kind == READ
end

---@param q Queue
---@param claim Claim
local function count_holder(q, claim)
  if q.holders == 0 then
    q.kind, q.used, q.limit, q.mixed, q.first_end = claim.kind, 0, claim.limit, false, math.huge
  end
  q.holders, q.used = q.holders + 1, q.used + claim.permits
  q.mixed, q.limit = q.mixed or claim.limit ~= q.limit, math.min(q.limit, claim.limit)
  q.first_end = math.min(q.first_end, end_of(claim))
end

---@param q Queue
---@param claim Claim
local function unlink(q, claim)
  if claim.previous == NONE then
    assert(q.head == claim.id)
    q.head = claim.next
  else
    local previous = get(q, claim.previous)
    assert(previous.next == claim.id)
    previous.next = claim.next
    store.touch(q, previous)
  end
  if claim.next == NONE then
    assert(q.tail == claim.id)
    q.tail = claim.previous
  else
    local next = get(q, claim.next)
    assert(next.previous == claim.id)
    next.previous = claim.previous
    store.touch(q, next)
  end
  if q.frontier == claim.id then
    q.frontier = claim.next
  end
  q.count, q.claims[claim.id] = q.count - 1, false
  assert(q.count >= 0 and (q.count == 0) == (q.head == NONE))
  store.touch(q, claim)
end

---Removes the claims before `stop` that have ended, and visits the others in order.
---@param q Queue
---@param now number
---@param first string
---@param stop string
---@param visit fun(q: Queue, claim: Claim)
local function walk(q, now, first, stop, visit)
  local id, seen = first, {}
  while id ~= stop do
    local claim = get(q, id)
    -- This rules out a cycle in a damaged list.
    assert(not seen[id])
    seen[id] = true
    id = claim.next
    if end_of(claim) <= now then
      unlink(q, claim)
    else
      visit(q, claim)
    end
  end
end

---@param q Queue
---@param now number
local function recount_holders(q, now)
  q.holders, q.dirty = 0, true
  walk(q, now, q.head, q.frontier, count_holder)
end

---@param q Queue
---@param claim Claim
---@param ticket number The claim's ticket for "granted", or zero for "look".
function queue.hint(q, claim, ticket)
  local client = claim.id:sub(1, 16)
  local messages = q.hints[client] or {}
  messages[#messages + 1] = format.hint(claim.id, ticket)
  q.hints[client] = messages
end

---Removes the holders that have ended, and lets in the waiters that fit.
---@param q Queue
---@param now number
function queue.settle(q, now)
  if q.holders > 0 and now >= q.first_end then
    recount_holders(q, now)
  end
  while q.frontier ~= NONE do
    local claim = get(q, q.frontier)
    assert(not claim.granted)
    if end_of(claim) <= now then
      unlink(q, claim)
    elseif fits(q, claim) then
      assert(q.holders > 0 or claim.id == q.head)
      claim.granted, q.frontier = true, claim.next
      count_holder(q, claim)
      store.touch(q, claim)
      queue.hint(q, claim, claim.ticket)
    else
      return
    end
  end
end

---Acts on a claim whose end may have come closer, or passed.
---@param q Queue
---@param now number
---@param claim Claim
function queue.shortened(q, now, claim)
  if end_of(claim) > now then
    q.first_end = math.min(q.first_end, end_of(claim))
    store.touch(q, claim)
    return
  end
  unlink(q, claim)
  if claim.granted then
    q.holders, q.used = q.holders - 1, q.used - claim.permits
    assert(q.holders >= 0 and q.used >= 0 and (q.holders == 0) == (q.head == q.frontier))
    if q.mixed then
      recount_holders(q, now)
    end
  end
  queue.settle(q, now)
end

---All live claims of a settled queue, in order. This also removes dead waiters far down the line.
---@param q Queue
---@param now number
---@return Claim[]
function queue.claims(q, now)
  local claims = {}
  walk(q, now, q.head, NONE, function(_, claim)
    claims[#claims + 1] = claim
  end)
  return claims
end

---Whether a new claim would be granted at once.
---@param q Queue
---@param claim Claim
---@return boolean
function queue.is_open_to(q, claim)
  return q.frontier == NONE and fits(q, claim)
end

---@param q Queue
---@param claim Claim
function queue.append(q, claim)
  claim.granted, claim.previous = queue.is_open_to(q, claim), q.tail
  if q.tail == NONE then
    q.head = claim.id
  else
    local tail = get(q, q.tail)
    assert(tail.next == NONE)
    tail.next = claim.id
    store.touch(q, tail)
  end
  q.tail, q.count, q.claims[claim.id] = claim.id, q.count + 1, claim
  store.touch(q, claim)
  if claim.granted then
    count_holder(q, claim)
  elseif q.frontier == NONE then
    q.frontier = claim.id
  end
end

---Gives a function that runs `step` on a settled queue, and tells whether the lock was sound.
---@param queues table<string, Queue|false> Takes each queue opened, or false if it is damaged.
---@param now number
---@return fun(name: string, step: function, ...: any): boolean, ...
function queue.visitor(queues, now)
  local function attempt(name, step, ...)
    local q = queues[name]
    if q == nil then
      q = store.open(name)
      queue.settle(q, now)
    end
    queues[name] = assert(q)
    return step(q, ...)
  end
  local function finish(name, sound, ...)
    if not sound then
      local cause = ...
      -- The server's own errors, such as a missing right, are not the lock's fault.
      if type(cause) == "table" or cause:find("^%u+ ") then
        error(cause, 0)
      end
      queues[name] = false
    end
    return sound, ...
  end
  return function(name, step, ...)
    return finish(name, pcall(attempt, name, step, ...))
  end
end

return queue
