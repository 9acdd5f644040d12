-- The stored format. One hash holds a namespace. A lock's field is its name; the other fields start
-- with a byte that UTF-8 never has. Numbers are packed big-endian, and times and tickets are
-- doubles, which are exact for microseconds where Lua's own number formatting is not.
--
-- A lock with one plain holder is one field:
--   name          "L" id mode ticket arrived lease_end claimant
-- Any other is a doubly linked list, so that no step costs more in a longer queue:
--   name          "Q" head tail frontier count holders kind used limit mixed first_end
--   \254 id name  "C" previous next mode ticket arrived lease_end keep_end granted revoked claimant
-- An id is a client's uuid and a serial. A mode is a kind, a permit count and a limit.

local VERSION = 1

local format = {
  META = "\255meta",
  SERVER = "\255server",
  SWEEP = "\255sweep",
  REPLICAS = "\255replicas",
  -- Followed by a claim's id and its lock's name.
  CLAIM = "\254",
  -- The id that no claim has.
  NONE = "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
  -- The kinds below these are exclusive.
  READ = 3,
  PERMITS = 4,
  LONE = ">c24BI4I4ddd",
  HEADER = ">c24c24c24I4I4BI4I4Bd",
  LINKED = ">c24c24BI4I4ddddBB",
}

---The server's time in microseconds.
---@return number
function format.now()
  local time = redis.call("TIME")
  return time[1] * 1000000 + time[2]
end

---Lets the rest of a script write on a server whose memory is full, which refuses only a first write
---that could grow it. What is already there must still be renewed, released and swept.
function format.allow_upkeep()
  redis.call("HDEL", KEYS[1], "")
end

---@param id string
---@param ticket number The claim's ticket for "granted", or zero for "look".
---@return string
function format.hint(id, ticket)
  return id:sub(17) .. struct.pack(">d", ticket)
end

---@param client string
---@param hints string
function format.wake(client, hints)
  -- A user without channel rights must not fail here, after the writes.
  redis.pcall("PUBLISH", "farlock:wake:" .. client, hints)
end

---@param last_ticket number The floor of later tickets, in case the clock steps back.
---@param grace_began number When the server last may have forgotten holders.
---@return string
function format.pack_meta(last_ticket, grace_began)
  return struct.pack(">Bdd", VERSION, last_ticket, grace_began)
end

---Raises an error unless this version wrote the value.
---@param value string|false
---@return number last_ticket
---@return number grace_began
function format.unpack_meta(value)
  if not value then
    error({ err = "FARLOCK_RESET" })
  end
  local version = value:byte() or 0
  if version > VERSION then
    error({ err = "FARLOCK_FORMAT " .. version })
  end
  if version == VERSION and #value == 17 then
    local last_ticket, grace_began = struct.unpack(">dd", value, 2)
    if last_ticket >= 0 and last_ticket < 2 ^ 53 and grace_began >= 0 then
      return last_ticket, grace_began
    end
  end
  error({ err = "FARLOCK_DAMAGED" })
end

return format
