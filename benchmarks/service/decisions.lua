-- New decisions for wrk: every participant in a scattered order, slot after slot, each with their own token.
-- Arguments: the number of participants, the first date in Unix seconds, and how many requests came before.
local participants, first, sent
local body = '{"available": true, "context": {"location": "home", "steps_prev_30min": %d, "steps_yesterday": 6400, '
  .. '"steps_sd_7d": 512.5, "temperature": 14.2}}'
local threads = {}
created = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  participants, first, sent = tonumber(arguments[1]), tonumber(arguments[2]), tonumber(arguments[3])
end

function request()
  local key, point = sent * 7919 % participants + 1, math.floor(sent / participants)
  local date = os.date("!%Y-%m-%d", first + 86400 * math.floor(point / 5))
  sent = sent + 1
  local path = string.format("/v1/participants/p%d/decisions/%s/%d", key, date, point % 5 + 1)
  local headers = { ["Authorization"] = "Bearer token" .. key, ["Content-Type"] = "application/json" }
  return wrk.format("PUT", path, headers, string.format(body, sent % 2000))
end

function response(status)
  created = created + (status == 201 and 1 or 0)
end

function done(summary, latency)
  local failed = summary.requests - threads[1]:get("created")
  for _, kind in ipairs({ "connect", "read", "write", "timeout" }) do
    failed = failed + summary.errors[kind]
  end
  print(summary.requests, failed, summary.duration / 1e6, latency:percentile(99) / 1e3)
end
