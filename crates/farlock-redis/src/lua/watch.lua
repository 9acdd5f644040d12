-- Runs another script, unless the server's role has changed since the connection last looked. A
-- server can be demoted, lose writes and be promoted again without a connection breaking. So can a
-- slot move away and back.
--
-- The last two of ARGV are the run id that the hash must have been greeted with, or "" for any, and
-- the replication id that the connection knows the server to be promoted from.
-- Returns the most replicas that this hash has known, how many keep up now, and the script's reply.

local format = require("format")

local info = redis.call("INFO", "replication")
if not info:find("role:master", 1, true) then
  error({ err = "READONLY" })
end
local promoted_from = info:match("master_replid2:0*(%x*)") or ""
if promoted_from ~= "" and promoted_from ~= ARGV[#ARGV] then
  error({ err = "FARLOCK_RESET" })
end
local run_id = ARGV[#ARGV - 1]
if run_id ~= "" and (redis.call("HGET", KEYS[1], format.SERVER) or ""):sub(1, #run_id) ~= run_id then
  error({ err = "FARLOCK_RESET" })
end

local reply = require("main")

local online, prompt = 0, 0
for lag in info:gmatch("state=online,offset=%d+,lag=(%d+)") do
  -- A replica reports once a second.
  online, prompt = online + 1, prompt + (lag + 0 <= 1 and 1 or 0)
end
local known = math.max(online, tonumber(redis.call("HGET", KEYS[1], format.REPLICAS)) or 0)
if known > 0 then
  -- Written even if it is unchanged, since WAIT proves nothing after a call that wrote nothing.
  format.allow_upkeep()
  redis.call("HSET", KEYS[1], format.REPLICAS, known)
end
return { known, prompt, reply }
