-- Runs on every new connection: creates the namespace, and starts the restart grace if this server
-- may have forgotten holders. A restart breaks every connection, so nothing gets past this.
--
-- ARGV: the grace, the server's run id, the replication id that it was promoted from or "", how
-- long it has surely been up, "1" if this client has seen the namespace before, how long an old
-- primary may go on after a promotion, and "1" on a cluster.
-- Returns what is left of the grace. Times are in microseconds.

local format = require("format")

local KEY = KEYS[1]
local grace, run_id, promoted_from, uptime, seen_before = ARGV[1] + 0, ARGV[2], ARGV[3], ARGV[4] + 0, ARGV[5] == "1"
local now = format.now()

local meta, server = unpack(redis.call("HMGET", KEY, format.META, format.SERVER))
local last_ticket, grace_began = 0, 0
if meta then
  last_ticket, grace_began = format.unpack_meta(meta)
end
local known_run_id, known_promotion = (server or ""):match("^(.*) (.*)$")

local promoted = promoted_from ~= "" and promoted_from ~= known_promotion
-- Its leases end by another node's clock, and that node may itself have forgotten holders.
local may_have_moved = ARGV[7] == "1" and meta and run_id ~= known_run_id

local forgot_at
-- No promotion, move or flush leaves its time behind.
if promoted or may_have_moved then
  forgot_at = now + ARGV[6]
elseif seen_before and not meta then
  forgot_at = now
elseif run_id ~= known_run_id or not meta then
  forgot_at = now - uptime
end
if forgot_at then
  grace_began = math.max(grace_began, forgot_at)
  format.allow_upkeep()
  redis.call(
    "HSET", KEY,
    format.META, format.pack_meta(last_ticket, grace_began),
    format.SERVER, run_id .. " " .. promoted_from
  )
end
return grace > 0 and math.max(grace_began + grace - now, 0) or 0
