-- Returns the most replicas that this hash has known, and those of the commands in ARGV that this
-- user may not run. Servers before Redis 7 cannot tell, and give false for them.

local format = require("format")

local known = tonumber(redis.call("HGET", KEYS[1], format.REPLICAS)) or 0
if not redis.acl_check_cmd then
  return { known, false }
end
local missing = {}
for _, command in ipairs(ARGV) do
  local words = {}
  for word in command:gmatch("%S+") do
    words[#words + 1] = word
  end
  if not redis.acl_check_cmd(unpack(words)) then
    missing[#missing + 1] = words[1]
  end
end
return { known, missing }
