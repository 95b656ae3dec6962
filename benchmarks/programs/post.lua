-- For wrk: POSTs the file named after the URL, and ends with the totals as one line of JSON.
function init(args)
  wrk.method = "POST"
  wrk.body = assert(io.open(args[1], "rb")):read("*a")
end

function done(summary)
  local e = summary.errors
  print(string.format('{"answers": %d, "seconds": %f, "errors": %d}',
    summary.requests, summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout))
end
