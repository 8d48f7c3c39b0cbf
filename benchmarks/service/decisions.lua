-- New decisions for wrk: every participant in a scattered order, slot after slot.
-- Arguments: the number of participants, the first date in Unix seconds, slots a day, the context, the size of a batch
-- and its token, and how many decisions came before. With a size of 0 each participant asks with their own token.
local participants, first, slots, context, size, token, sent
local threads = {}
created = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  participants, first, slots = tonumber(arguments[1]), tonumber(arguments[2]), tonumber(arguments[3])
  context, size, token, sent = arguments[4], tonumber(arguments[5]), arguments[6], tonumber(arguments[7])
end

local function next_point()
  local key, point = sent * 7919 % participants + 1, math.floor(sent / participants)
  sent = sent + 1
  local facts = '"available": true, "context": ' .. string.format(context, sent % 2000)
  return key, os.date("!%Y-%m-%d", first + 86400 * math.floor(point / slots)), point % slots + 1, facts
end

local function headers(bearer)
  return { ["Authorization"] = "Bearer " .. bearer, ["Content-Type"] = "application/json" }
end

function request()
  if size == 0 then
    local key, date, slot, facts = next_point()
    local path = string.format("/v1/participants/p%d/decisions/%s/%d", key, date, slot)
    return wrk.format("PUT", path, headers("token" .. key), "{" .. facts .. "}")
  end
  local items = {}
  for index = 1, size do
    items[index] = string.format('{"participant": "p%d", "date": "%s", "slot": %d, %s}', next_point())
  end
  return wrk.format("POST", "/v1/decisions", headers(token), '{"decisions": [' .. table.concat(items, ",") .. "]}")
end

function response(status, _, body)
  if size == 0 then
    created = created + (status == 201 and 1 or 0)
  else
    created = created + select(2, body:gsub('"status":201', ""))
  end
end

function done(summary, latency)
  local errors = 0
  for _, kind in ipairs({ "connect", "read", "write", "timeout" }) do
    errors = errors + summary.errors[kind]
  end
  print(summary.requests, threads[1]:get("created"), errors, summary.duration / 1e6, latency:percentile(99) / 1e3)
end
